//! ONNX Runtime's `Attention` and `QAttention`, in the plain form that O2 writes.

use tensor::DType;

use super::attention::swap_middle_axes;
use super::{ExpandError, concat, with_ints, with_scalar};
use crate::graph::Node;
use crate::rewrite::Emit;
use crate::trace::Facts;

/// What ONNX Runtime adds to the score of a position whose flag is zero.
const HIDDEN: f32 = -10_000.0;

/// Whether it has no cache, and no attribute but its heads and its scale.
pub fn is_plain(node: &Node) -> bool {
    let cache = if node.op.ends_with("QAttention") { 8 } else { 4 };
    let has_own = node.attrs.len() == 2 && node.int("num_heads") > Some(0) && node.float("scale") > Some(0.0);
    has_own && node.input(cache).is_empty() && node.inputs.len() <= cache + 2 && node.outputs.len() == 1
}

pub fn attention(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    let on_codes = node.op.ends_with("QAttention");
    let (Some(heads), Some(scale), true) = (node.int("num_heads"), node.float("scale"), is_plain(node)) else {
        return Err(ExpandError::Unsupported("this form of it".into()));
    };
    if on_codes && [6, 7].iter().any(|&zero| node.input(zero).is_empty()) {
        return Err(ExpandError::Unsupported("leaving out its zero points".into()));
    }
    // The weights are split, and not their product, so that engines find the layers that they know.
    let mut split = |input: usize, axis: i64| thirds(emit, node.input(input), axis);
    let matrices = split(1, 1);
    let biases = split(2, 0);
    let of_codes = on_codes.then(|| [split(4, 0), split(7, 0)]);
    let [query, key, value] = [0, 1, 2].map(|at| {
        let product = match &of_codes {
            None => emit.op("MatMul", &[node.input(0), &matrices[at]]),
            Some([scales, zeros]) => {
                let sums = emit.op("MatMulInteger", &[node.input(0), &matrices[at], node.input(6), &zeros[at]]);
                let factors = [emit.cast(&sums, DType::F32), emit.op("Mul", &[node.input(3), &scales[at]])];
                emit.op("Mul", &[&factors[0], &factors[1]])
            }
        };
        let projected = emit.op("Add", &[&product, &biases[at]]);
        let apart = with_ints(emit, "Reshape", &projected, &[0, 0, heads, -1]);
        emit.node(
            Node::new("Transpose", &[&apart], &[])
                .with("perm", if at == 1 { vec![0, 2, 3, 1] } else { vec![0, 2, 1, 3] }),
        )
    });
    let product = emit.op("MatMul", &[&query, &key]);
    let mut scores = with_scalar(emit, "Mul", &product, scale);
    let [flags, added] = if on_codes { [node.input(5), ""] } else { [node.input(3), node.input(5)] };
    if !flags.is_empty() {
        let flags = emit.cast(flags, DType::F32);
        let one = emit.scalar(DType::F32, 1.0);
        let is_padding = emit.op("Sub", &[&one, &flags]);
        let mask = with_scalar(emit, "Mul", &is_padding, HIDDEN);
        let mask = with_ints(emit, "Unsqueeze", &mask, &[1, 2]);
        // It changes nothing, but fails for the masks of other ranks, which mean other things.
        let mask = swap_middle_axes(emit, &mask);
        scores = emit.op("Add", &[&scores, &mask]);
    }
    if !added.is_empty() {
        scores = emit.op("Add", &[&scores, added]);
    }
    let weights = emit.node(Node::new("Softmax", &[&scores], &[]).with("axis", -1));
    let mixed = emit.op("MatMul", &[&weights, &value]);
    let together = swap_middle_axes(emit, &mixed);
    Ok(with_ints(emit, "Reshape", &together, &[0, 0, -1]))
}

fn thirds(emit: &mut Emit, x: &str, axis: i64) -> [String; 3] {
    let shape = emit.op("Shape", &[x]);
    let size = with_ints(emit, "Gather", &shape, &[axis]);
    let third = with_ints(emit, "Div", &size, &[3]);
    let sizes = concat(emit, 0, vec![&third; 3]);
    let parts = [(); 3].map(|()| emit.fresh());
    emit.node(Node { outputs: parts.to_vec(), ..Node::new("Split", &[x, &sizes], &[]).with("axis", axis) });
    parts
}
