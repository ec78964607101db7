//! rten divides by a single element through its reciprocal, so that 41 / 41 is less than 1. Where the quotient is then
//! rounded, that is a whole step, and a true division takes its place.

use tensor::{DType, Tensor};

use super::faults::GraphContext;
use crate::graph::{Graph, Node};
use crate::rewrite::{Emit, Index};
use crate::statics::among;

/// The tracer makes every value an output, and cannot tell whether it is rounded.
pub fn may_round_wrongly(node: &Node, around: &GraphContext) -> bool {
    let rounds = |reader: &&Node| {
        among(&reader.op, "Ceil Floor Round") || (reader.op == "Cast" && around.dtype(reader.output(0)).is_integer())
    };
    let divisor = around.constant(node.input(1)).and_then(Tensor::item);
    let has_exact_reciprocal = divisor.is_some_and(|divisor| divisor.abs().log2().fract() == 0.0);
    let is_traced_alone = around.index.is_output(node.output(0)) && around.len(node.input(0)).is_some();
    around.len(node.input(1)).is_none_or(|len| len == 1)
        && !has_exact_reciprocal
        && (is_traced_alone || around.index.readers(node.output(0)).iter().any(rounds))
}

/// The first input of `node` over its second.
pub fn quotient(node: &Node, emit: &mut Emit, around: &GraphContext) -> Node {
    divide_exactly(node.input(0), node.input(1), around.len(node.input(0)).is_some_and(|len| len > 1), emit)
}

/// Inside a model rten's own operator stays, so that the time is real.
pub fn quantises_an_output(node: &Node, around: &GraphContext) -> bool {
    around.index.is_output(node.output(0)) && around.rank(node.input(1)) == Some(0)
}

/// Whether only a trace can tell if the graph [quantises an output](quantises_an_output) by a single scale.
pub fn needs_a_rank(graph: &Graph) -> bool {
    let is_output = |node: &Node| graph.outputs.iter().any(|output| output.name == node.output(0));
    let mut quantisers = graph.nodes.iter().filter(|node| node.op == "QuantizeLinear");
    quantisers.any(|node| !graph.weights.contains_key(node.input(1)) && is_output(node))
}

pub fn quantise(node: &Node, emit: &mut Emit, around: &GraphContext) {
    let steps = quotient(node, emit, around);
    let mut whole = node.clone();
    whole.inputs.splice(..2, [emit.node(steps), emit.scalar(DType::F32, 1.0)]);
    emit.finish(whole);
}

/// Spreads the divisor over the dividend's shape, and over two copies of it unless that `has_several` elements.
fn divide_exactly(dividend: &str, divisor: &str, has_several: bool, emit: &mut Emit) -> Node {
    let shape = emit.op("Shape", &[dividend]);
    let spread = emit.op("Expand", &[divisor, &shape]);
    if has_several {
        return Node::new("Div", &[dividend, &spread], &[]);
    }
    let front = emit.ints(&[0]);
    let first = emit.scalar(DType::I64, 0.0);
    let copy = emit.op("Unsqueeze", &[&spread, &front]);
    let twice = emit.node(Node::new("Concat", &[&copy, &copy], &[]).with("axis", 0));
    Node::new("Gather", &[&emit.op("Div", &[dividend, &twice]), &first], &[])
}

/// There rten's own operator stays: the exact form would be much of an int8 model's time.
pub fn feeds_integer_products(node: &Node, index: &Index) -> bool {
    let is_product = |reader: &&Node| matches!(reader.op.as_str(), "MatMulInteger" | "ConvInteger");
    !index.is_output(node.output(0)) && index.readers(node.output(0)).iter().all(is_product)
}

/// rten multiplies by the reciprocal of the scale, which can round a tie the other way, and scales zeros by 0.
pub fn quantise_dynamically(node: &Node, emit: &mut Emit) {
    let named =
        |at: usize, emit: &mut Emit| if node.output(at).is_empty() { emit.fresh() } else { node.output(at).into() };
    let found = emit.fresh();
    let scale = named(1, emit);
    let zero_point = named(2, emit);
    let outputs = vec![emit.fresh(), found.clone(), zero_point.clone()];
    emit.node(Node { outputs, ..node.clone() });
    let [zero, one] = [0.0, 1.0].map(|value| emit.scalar(DType::F32, value));
    let is_flat = emit.op("Equal", &[&found, &zero]);
    emit.node(Node::new("Where", &[&is_flat, &one, &found], &[&scale]));
    // A lone element is at an end of its range, and so no tie.
    let steps = divide_exactly(node.input(0), &scale, true, emit);
    let steps = emit.node(steps);
    let rounded = emit.op("Round", &[&steps]);
    let zero_point = emit.cast(&zero_point, DType::F32);
    let codes = emit.op("Add", &[&rounded, &zero_point]);
    // rten's cast saturates.
    emit.node(Node::new("Cast", &[&codes], &[node.output(0)]).with("to", DType::U8));
}
