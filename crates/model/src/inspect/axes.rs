//! Follows the inputs' free axes through the graph, in one pass, and notes what its layers ask of each. An axis is
//! lost at any node that is not known here, so that what is noted can be trusted.

mod constraints;
mod moves;

use std::collections::HashMap;

use contract::reports::{AxisRole, Dim, Port};

use super::track::Track;
use super::{filters, stored_weight};
use crate::graph::{Graph, Node};
use crate::lower::window;
use crate::rewrite::Index;
use constraints::AxisConstraints;

/// For each axis of a value, the input's axis that it follows from.
type Axes = Vec<Option<Track>>;

/// Their output has the shape of their first input.
const KEEPING_SHAPE: &str = "Abs BatchNormalization Cast CastLike Ceil Clip Cos DequantizeLinear Dropout \
    DynamicQuantizeLinear Elu Erf Exp Floor Gelu GroupNormalization HardSigmoid HardSwish Identity \
    InstanceNormalization LRN LayerNormalization LeakyRelu Log LogSoftmax Mish Neg Not PRelu QuantizeLinear \
    Reciprocal Relu Round Selu Sigmoid Sin Softmax Softplus Sqrt Tanh";
const BROADCASTING: &str = "Add And Div Equal Greater Less Max Mean Min Mul Or Pow Sub Sum Where";
/// No kernel on features is as long as the shortest on sound.
const SHORTEST_FILTER_BANK: usize = 64;

pub fn describe(ports: &mut [Port], graph: &Graph, index: &Index) {
    let mut walk =
        Walk { index, values: HashMap::new(), constraints: AxisConstraints::default(), patches: HashMap::new() };
    for (port, input) in ports.iter().zip(&graph.inputs) {
        let track = |axis| Some(Track::new(walk.constraints.root(port.axis_name(axis)?)));
        let axes = (0..port.dims().len()).map(track).collect();
        walk.keep(&input.name, axes);
    }
    walk.graph(graph);
    walk.note_tables_of_patches(graph);
    for output in &graph.outputs {
        let Some((axes, dims)) = walk.values.get(output.name.as_str()).zip(output.shape.as_ref()) else { continue };
        for (track, dim) in axes.iter().zip(dims).filter(|_| axes.len() == dims.len()) {
            if let (Some(track), &Dim::Fixed(size @ 2..)) = (track, dim) {
                walk.constraints.suits(*track, size, "the model's declared output");
            }
        }
    }
    walk.constraints.write(ports);
}

struct Walk<'a, 'b> {
    index: &'b Index<'a>,
    values: HashMap<&'a str, Axes>,
    constraints: AxisConstraints,
    /// The sides of an image that was cut into patches, by the width of a patch's embedding.
    patches: HashMap<usize, [Track; 2]>,
}

impl<'a> Walk<'a, '_> {
    fn keep(&mut self, value: &'a str, axes: Axes) {
        if !value.is_empty() && axes.iter().any(Option::is_some) {
            self.values.insert(value, axes);
        }
    }

    fn graph(&mut self, graph: &'a Graph) {
        for node in &graph.nodes {
            if node.op == "If" {
                self.branches(node);
            } else if let Some(axes) = self.node(node) {
                self.keep(node.output(0), axes);
            }
        }
    }

    /// Exporters branch to drop or add an axis. The one with fewer is that of a model that got what it expects.
    fn branches(&mut self, node: &'a Node) {
        let Some((first, second)) = node.graph("then_branch").zip(node.graph("else_branch")) else { return };
        self.graph(first);
        self.graph(second);
        for (outer, inner) in node.outputs.iter().zip(first.outputs.iter().zip(&second.outputs)) {
            let followed = [inner.0, inner.1].into_iter().filter_map(|output| self.values.get(output.name.as_str()));
            self.keep(outer, followed.min_by_key(|axes| axes.len()).cloned().unwrap_or_default());
        }
    }

    /// A stream's buffer gets new frames at its end, and is then cut back to its own length.
    fn note_buffer(&mut self, concat: &Node) -> Option<()> {
        let axes = self.values.get(concat.input(0))?;
        let along = crate::graph::resolve_axis(concat.int("axis")?, axes.len())?;
        let list = |slice: &Node, input: usize| Some(self.index.weight(slice.input(input))?.to_i64s());
        let kept = |slice: &&Node| {
            let sliced = list(slice, 3)?
                .into_iter()
                .position(|axis| crate::graph::resolve_axis(axis, axes.len()) == Some(along))?;
            let reaches_the_end = *list(slice, 2)?.get(sliced)? >= i64::from(i32::MAX);
            usize::try_from(list(slice, 1)?.get(sliced)?.checked_neg()?)
                .ok()
                .filter(|&kept| kept > 0 && reaches_the_end)
        };
        let length =
            self.index.readers(concat.output(0)).iter().filter(|reader| reader.op == "Slice").find_map(kept)?;
        self.constraints.suits(axes[along]?, length, "the length that the model cuts it to");
        Some(())
    }

    /// The axes of its first output.
    fn node(&mut self, node: &Node) -> Option<Axes> {
        let is_among = |ops: &str| ops.split(' ').any(|op| op == node.op);
        let first = self.values.get(node.input(0)).cloned();
        match node.op.as_str() {
            "Concat" => {
                self.note_buffer(node);
                self.concatenated(node)
            }
            "LSTM" | "GRU" | "RNN" => {
                self.note_recurrence(node);
                None
            }
            _ if !node.inputs.iter().any(|input| self.values.contains_key(input.as_str())) => None,
            _ if is_among(BROADCASTING) => Some(self.broadcast(node)),
            _ if is_among(KEEPING_SHAPE) => first,
            "MaxPool" | "AveragePool" | "LpPool" => self.slid(node, first?, None),
            "MatMul" | "MatMulInteger" | "Gemm" => self.multiplied(node, first?),
            "STFT" => {
                self.constraints.acts_as((*first?.get(1)?)?, AxisRole::Samples);
                None
            }
            _ => match filters(node, self.index) {
                Some(weight) => self.slid(node, first?, Some(&weight.shape)),
                None => {
                    let moved = moves::apply(node, first?, self.index)?;
                    // Where the model keeps one element of many, it must have narrowed the axis down to that.
                    for track in moved.narrowed.into_iter().filter(|track| track.stride > 1) {
                        self.constraints.needs(track, 1, "the model's strides");
                    }
                    Some(moved.axes)
                }
            },
        }
    }

    fn broadcast(&mut self, node: &Node) -> Axes {
        let weights = || node.inputs.iter().filter_map(|input| stored_weight(input, self.index));
        let mut axes = self.joined(node, None);
        for weight in weights() {
            axes.splice(..0, vec![None; weight.shape.len().saturating_sub(axes.len())]);
            for (track, &size) in axes.iter().rev().zip(weight.shape.iter().rev()) {
                if let (Some(track), 2..) = (track, size) {
                    self.constraints.needs(*track, size, "the model's weights");
                }
            }
        }
        axes
    }

    fn concatenated(&mut self, node: &Node) -> Option<Axes> {
        let rank = node.inputs.iter().find_map(|input| self.values.get(input.as_str()))?.len();
        let along = crate::graph::resolve_axis(node.int("axis")?, rank)?;
        Some(self.joined(node, Some(rank - 1 - along)))
    }

    /// The axes of all its inputs, which must be equal but for the one that is `apart` from the last.
    fn joined(&mut self, node: &Node, apart: Option<usize>) -> Axes {
        let mut joined = Axes::new();
        for axes in node.inputs.iter().filter_map(|input| self.values.get(input.as_str())) {
            joined.resize(joined.len().max(axes.len()), None);
            for (at, (kept, track)) in joined.iter_mut().zip(axes.iter().rev()).enumerate() {
                match (*kept, *track) {
                    _ if Some(at) == apart => {}
                    (Some(kept), Some(track)) => self.constraints.equal(kept, track),
                    _ => *kept = kept.or(*track),
                }
            }
        }
        joined.reverse();
        joined
    }

    /// `filters` is the shape of a convolution's weight.
    fn slid(&mut self, node: &Node, mut axes: Axes, filters: Option<&[usize]>) -> Option<Axes> {
        // Automatic padding is least for a length of 0, which is a multiple of every stride.
        let lengths = vec![0; axes.len().checked_sub(2)?];
        let windows = window::of(node, filters.map(|shape| &shape[2..]), Some(&lengths)).ok()?;
        (windows.len() == lengths.len()).then_some(())?;
        for (axis, &window) in axes[2..].iter_mut().zip(&windows) {
            let Some(track) = axis else { continue };
            let is_long = window.size >= SHORTEST_FILTER_BANK || (window.size >= 10 && window.stride >= 4);
            if track.stride == 1 && is_long && matches!(filters, Some([_, 1, _])) {
                self.constraints.acts_as(*track, AxisRole::Samples);
            }
            *track = track.through(window);
            self.constraints.reaches(*track);
        }
        if let Some(filters) = filters {
            axes[1] = None;
            if let ([_, _, Some(height), Some(width)], [window, _]) = (&axes[..], &windows[..])
                && window.size == window.stride
                && window.size > 1
            {
                self.patches.entry(filters[0]).or_insert([*height, *width]);
            }
        }
        Some(axes)
    }

    fn multiplied(&mut self, node: &Node, mut axes: Axes) -> Option<Axes> {
        let weight = stored_weight(node.input(1), self.index).filter(|weight| weight.shape.len() == 2)?;
        node.int("transA").is_none_or(|transposed| transposed == 0).then_some(())?;
        if let Some(track) = axes.last_mut()?.take() {
            let rows = weight.shape[usize::from(node.int("transB") == Some(1))];
            self.constraints.needs(track, rows, "the model's weights");
        }
        Some(axes)
    }

    fn note_recurrence(&mut self, node: &Node) {
        let batch = usize::from(node.int("layout") != Some(1));
        for (at, axis, role) in [(0, batch, AxisRole::Batch), (0, 1 - batch, AxisRole::Sequence)]
            .into_iter()
            .chain([5, 6].map(|state| (state, batch, AxisRole::Batch)))
        {
            let track = self.values.get(node.input(at)).filter(|axes| axes.len() == 3).and_then(|axes| axes[axis]);
            if let Some(track) = track.filter(|track| track.is_unchanged()) {
                self.constraints.acts_as(track, role);
            }
        }
    }

    /// A table with a row for each patch of a square grid, and perhaps for a class token, one for distillation or
    /// four registers.
    fn note_tables_of_patches(&mut self, graph: &Graph) {
        for weight in graph.all_graphs().into_iter().flat_map(|graph| graph.weights.values()) {
            let [1, rows, width] = weight.shape[..] else { continue };
            let mut grids = [1, 0, 2, 5].into_iter().map(|extra| rows.saturating_sub(extra));
            let grid = grids.find(|&cells| cells >= 4 && cells.isqrt().pow(2) == cells);
            for (cells, sides) in grid.iter().zip(self.patches.get(&width)) {
                for &side in sides {
                    self.constraints.suits(side, cells.isqrt(), "the model's table of positions");
                }
            }
        }
    }
}
