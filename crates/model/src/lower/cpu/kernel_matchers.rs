//! Gives our own kernels the layers that they are for, and rten the graphs between them.

mod activation;
mod convolution;
mod product;

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use contract::reports::Dim;
use kernels::KernelSpec;
use runner::plan::Kind;
use tensor::{DType, Tensor};

use super::for_rten;
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::lower::cut::{Piece, cut};
use crate::lower::segments::{File, Segment};
use crate::provenance::NodeId;
use crate::rewrite::Index;
use crate::statics::Statics;
use crate::trace::Kernel;

/// A weight that is computed by more nodes than this, one after another, is left to rten.
const DEEPEST_CONSTANT: usize = 6;

/// Nodes that one kernel stands in for.
struct Layer<'a> {
    input: &'a str,
    /// The last makes its output.
    nodes: Vec<&'a Node>,
    spec: KernelSpec,
    codes: Bytes,
}

struct MatchContext<'a> {
    index: Index<'a>,
    kernel: Kernel,
}

impl<'a> MatchContext<'a> {
    /// None for an output of the graph, which no layer may hide.
    fn readers(&self, value: &str) -> &[&'a Node] {
        if self.index.is_output(value) { &[] } else { self.index.readers(value) }
    }

    /// The one node that reads the output of `node`, if nothing else needs that.
    fn next(&self, node: &Node) -> Option<&'a Node> {
        if let [reader] = self.readers(node.output(0)) { Some(*reader) } else { None }
    }

    /// That node if it is an `op` of two inputs, with the other of them.
    fn next_with(&self, node: &Node, op: &str) -> Option<(&'a Node, &'a str)> {
        let next = self.next(node).filter(|next| next.op == op && next.inputs.len() == 2)?;
        Some((next, next.input(usize::from(next.input(0) == node.output(0)))))
    }

    /// A weight, or one that is stored in another form.
    fn constant(&self, name: &str) -> Option<Tensor> {
        self.constant_within(name, DEEPEST_CONSTANT)
    }

    fn constant_within(&self, name: &str, depth: usize) -> Option<Tensor> {
        self.index.weight(name).cloned().or_else(|| {
            let is_plain = |maker: &&Node| !maker.is_random() && maker.subgraphs().count() == 0;
            let maker = self.index.producer(name).filter(is_plain)?;
            let depth = depth.checked_sub(1)?;
            let input =
                |name: &String| if name.is_empty() { Some(None) } else { self.constant_within(name, depth).map(Some) };
            let inputs = maker.inputs.iter().map(input).collect::<Option<Vec<_>>>()?;
            let made = self.kernel.evaluate(maker, &Vec::from_iter(inputs.iter().map(Option::as_ref))).ok()?;
            let mut named = maker.outputs.iter().filter(|output| !output.is_empty()).zip(made);
            named.find_map(|(output, value)| (output == name).then_some(value))
        })
    }
}

/// One value for each of `count`, from a constant that has so many or only one.
fn spread<T: Clone>(values: Vec<T>, count: usize) -> Option<Vec<T>> {
    match &values[..] {
        [one] => Some(vec![one.clone(); count]),
        _ => Some(values).filter(|values| values.len() == count),
    }
}

pub struct Matched {
    pub segments: Vec<Segment>,
    /// Such as "17 depthwise convolutions".
    pub words: String,
}

/// `None` where no layer suits a kernel of ours. `model` is lowered for rten.
pub fn match_layers(model: &Model) -> Option<Matched> {
    let graph = &model.graph;
    let makes_no_tensor = |node: &Node| node.op.contains("Sequence") || node.op.starts_with("Optional");
    let context = MatchContext { index: Index::of(graph), kernel: Kernel::new(model) };
    let mut layers = HashMap::new();
    for node in &graph.nodes {
        let layer = product::at(node, &context)
            .or_else(|| convolution::at(node, &context, &|node| layers.contains_key(&node.id())));
        // rten folds a layer of constants, once.
        if let Some(layer) = layer.filter(|layer| context.constant(layer.input).is_none()) {
            layers.insert(layer.nodes.last()?.id(), layer);
        }
    }
    if layers.is_empty() || graph.all_nodes().any(makes_no_tensor) {
        return None;
    }

    let statics = Statics::of(graph);
    let port = |name: &str| {
        let size = |axis: usize| statics.size(name, axis as i64).map_or(Dim::Unknown, Dim::Fixed);
        let dtype = Some(statics.dtype(name).on_cpu()).filter(|dtype| dtype.is_numeric()).unwrap_or(DType::Unknown);
        let shape = statics.rank(name).map(|rank| (0..rank).map(size).collect());
        ValueInfo { name: name.into(), dtype, shape, other_type: None }
    };
    let mut segments = Vec::new();
    let mut kinds = BTreeMap::new();
    for Piece { graph, is_apart } in
        cut(&with_stand_ins(graph, &layers), &|node| layers.contains_key(&node.id()), &port)
    {
        if !is_apart {
            segments.push(for_rten(Model { graph, opsets: model.opsets.clone(), ..Model::default() }));
            continue;
        }
        for node in graph.nodes {
            let Layer { spec, codes, .. } = layers.get(&node.id())?;
            let kind = match spec {
                KernelSpec::Product(_) => "int8 product",
                KernelSpec::Convolution(convolution) if convolution.is_depthwise => "depthwise convolution",
                KernelSpec::Convolution(_) => "narrow convolution",
            };
            *kinds.entry(kind).or_insert(0) += 1;
            let inputs = vec![port(node.input(0))];
            let outputs = vec![port(node.output(0))];
            let alone =
                Model { graph: Graph { nodes: vec![node], inputs, outputs, ..Graph::default() }, ..Model::default() };
            segments.push(Segment::of(Kind::Tuned, alone, File::Other(vec![spec.encode().into(), codes.clone()])));
        }
    }
    let words = Vec::from_iter(
        kinds.iter().map(|(kind, &count)| format!("{count} {kind}{}", if count == 1 { "" } else { "s" })),
    );
    (!words.is_empty()).then(|| Matched { segments, words: words.join(", ") })
}

/// The last node of each layer becomes the whole of it, which leaves the others unread.
fn with_stand_ins(graph: &Graph, layers: &HashMap<NodeId, Layer>) -> Graph {
    let mut graph = graph.clone();
    for node in &mut graph.nodes {
        if let Some(layer) = layers.get(&node.id()) {
            node.op = "Tuned".into();
            node.inputs = vec![layer.input.into()];
            node.provenance.absorb(layer.nodes.iter().map(|member| &member.provenance));
        }
    }
    graph.remove_dead();
    graph
}
