//! A product of int8 weights with activations that are quantised as they come, in the pattern that rten's and ONNX
//! Runtime's optimizers fuse.

use tensor::{DType, Tensor};

use super::quantised_weights::QuantisedWeights;
use super::rounding::Grouping;
use super::uses::Use;
use crate::graph::Node;
use crate::rewrite::Emit;

pub fn product<'a>(node: &Node, factor: &Use<'a>, quantised: &mut QuantisedWeights<'a>, emit: &mut Emit) {
    let [codes, scales] = quantised.codes(factor, factor.grouping != Grouping::Columns, emit);
    let x = left_factor(node, emit);
    let columns = factor.grouping.count(&factor.weight.shape);
    let [x_codes, x_scale, x_zero, zeros] = rounded(&x, columns, emit);
    let scales = times(&scales, node.float("alpha"), DType::F32, emit);
    let scale = emit.op("Mul", &[&x_scale, &scales]);
    let sums = emit.op("MatMulInteger", &[&x_codes, &codes, &x_zero, &zeros]);
    let last = Node::new("Mul", &[&emit.cast(&sums, DType::F32), &scale], &[]);
    finish_with_bias(node, last, DType::F32, emit);
}

pub fn attention<'a>(node: &Node, matrices: &Use<'a>, quantised: &mut QuantisedWeights<'a>, emit: &mut Emit) {
    let [codes, scales] = quantised.codes(matrices, false, emit);
    let columns = matrices.weight.shape[1];
    let [x_codes, x_scale, x_zero, zeros] = rounded(node.input(0), columns, emit);
    let inputs = [&x_codes, &codes, node.input(2), &x_scale, &scales, node.input(3), &x_zero, &zeros];
    emit.finish(Node { attrs: node.attrs.clone(), ..Node::new("com.microsoft.QAttention", &inputs, &[]) });
}

/// The codes, the scale and the zero point of `x`, and the zero points of a weight with so many columns.
fn rounded(x: &str, columns: usize, emit: &mut Emit) -> [String; 4] {
    let zeros = emit.constant(Tensor::from_elements(DType::I8, &[columns], vec![0_i8; columns]));
    let [codes, scale, zero] = [(); 3].map(|()| emit.fresh());
    emit.node(Node::new("DynamicQuantizeLinear", &[x], &[&codes, &scale, &zero]));
    [codes, scale, zero, zeros]
}

pub fn left_factor(node: &Node, emit: &mut Emit) -> String {
    let is_transposed = node.int("transA").is_some_and(|flag| flag != 0);
    if is_transposed { emit.op("Transpose", &[node.input(0)]) } else { node.input(0).into() }
}

pub fn times(value: &str, factor: Option<f32>, dtype: DType, emit: &mut Emit) -> String {
    let Some(factor) = factor.filter(|&factor| factor != 1.0) else { return value.into() };
    let factor = emit.scalar(dtype, factor.into());
    emit.op("Mul", &[value, &factor])
}

/// That of a `Gemm`, if `node` has one.
pub fn finish_with_bias(node: &Node, mut last: Node, dtype: DType, emit: &mut Emit) {
    if !node.input(2).is_empty() {
        last = Node::new("Add", &[&emit.node(last), &times(node.input(2), node.float("beta"), dtype, emit)], &[]);
    }
    emit.finish(last);
}
