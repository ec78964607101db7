//! Which inputs' values a tensor's values and shape depend on. Only what depends on none may be folded: a mask baked
//! into a graph would pass the output check and time less work.

use std::ops::{BitOr, Range};

use super::Facts;
use crate::graph::{Graph, Node};
use crate::operators::Randomness;
use crate::varying::Varying;

/// A set of the model's inputs, and randomness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sources(u128);

impl Sources {
    pub const NONE: Self = Self(0);
    const RANDOM: Self = Self(1 << 127);

    /// Inputs past the 126th share a bit, which errs towards dependence.
    pub(super) fn input(index: usize) -> Self {
        Self(1 << index.min(126))
    }

    pub fn has_input(self, index: usize) -> bool {
        self.0 & Self::input(index).0 != 0
    }
}

impl BitOr for Sources {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The sources of the values, and of the shapes, of `node`'s outputs.
pub fn of_outputs(node: &Node, facts: &Facts) -> (Sources, Sources) {
    let mut values = Sources::NONE;
    let mut shapes = Sources::NONE;
    let sizing = sizing_inputs(&node.op);
    for fact in node.reads().into_iter().filter_map(|name| facts.get(name)) {
        values = values | fact.value_from;
        shapes = shapes | fact.shape_from;
    }
    for fact in node.inputs.iter().take(sizing.end).skip(sizing.start).filter_map(|name| facts.get(name)) {
        shapes = shapes | fact.value_from;
    }
    if is_random(node, facts) || node.subgraphs().flat_map(Graph::all_nodes).any(Node::is_random) {
        values = values | Sources::RANDOM;
    }
    match node.op.as_str() {
        "Shape" | "Size" => (shapes, shapes),
        // Anything that such a loop reads may end it.
        "Loop" if !is_counted(node, facts) => (values, values),
        _ => (values | shapes, shapes),
    }
}

/// Whether the turns of a loop, and every size in its body, follow from its first two inputs and from sizes alone.
fn is_counted(node: &Node, facts: &Facts) -> bool {
    let Some(body) = node.graph("body") else { return false };
    let captured =
        body.captures().into_iter().filter(|name| facts.get(*name).is_none_or(|fact| fact.value_from != Sources::NONE));
    let varying = Varying::of(&body.nodes, body.input_names().skip(2).chain(captured), Node::is_random);
    let is_sized_by_values = |node: &Node| {
        let sizing = sizing_inputs(&node.op);
        let mut sizes = node.inputs.iter().take(sizing.end).skip(sizing.start);
        node.subgraphs().count() > 0 || sizes.any(|name| varying.contains(name))
    };
    body.outputs.first().is_some_and(|going| !varying.contains(&going.name))
        && !body.nodes.iter().any(is_sized_by_values)
}

/// Like [`Node::is_random`], but knowing whether a `Dropout` is really in training mode.
pub fn is_random(node: &Node, facts: &Facts) -> bool {
    let is_off = |switch: usize| facts.get(node.input(switch)).and_then(|f| f.constant.as_ref()?.item()) == Some(0.0);
    node.is_random() && !matches!(node.operator().randomness, Randomness::InTraining(switch) if is_off(switch))
}

/// The inputs whose values set the shape of an output.
fn sizing_inputs(op: &str) -> Range<usize> {
    match op {
        "ConstantOfShape" | "NonZero" | "Unique" => 0..1,
        "Loop" => 0..2,
        "Range" | "NonMaxSuppression" => 0..5,
        "Reshape" | "Expand" | "Tile" | "Pad" | "TopK" | "OneHot" | "Split" | "Squeeze" | "Unsqueeze" | "Compress"
        | "SplitToSequence" | "SequenceAt" | "SequenceErase" => 1..2,
        "Slice" | "Resize" | "Upsample" | "DFT" | "STFT" => 1..5,
        _ if op.starts_with("Reduce") => 1..2,
        _ => 0..0,
    }
}
