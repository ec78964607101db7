//! Compound operators written out, in the forms that PyTorch exports and that engines' optimizers therefore know.
//! Each function emits all but the last node, and returns that one, or `None` if it lacks a type or a rank.

use std::f64::consts::SQRT_2;

use tensor::{DType, Tensor};

use crate::graph::Node;
use crate::rewrite::Emit;
use crate::statics::Statics;

/// √(2/π), in the tanh form of GELU.
pub const TANH_SCALE: f64 = 0.797_884_560_802_865_4;
pub const CUBE_SCALE: f64 = 0.044_715;

pub fn with_scalar(op: &str, x: &str, scalar: f64, dtype: DType, emit: &mut Emit) -> String {
    let scalar = emit.scalar(dtype, scalar);
    emit.op(op, &[x, &scalar])
}

/// The type for a constant, if it is known.
fn known(dtype: DType) -> Option<DType> {
    dtype.is_numeric().then_some(dtype)
}

fn gated(node: &Node, gate: &str) -> Node {
    Node::new("Mul", &[node.input(0), gate], &[])
}

pub fn hard_swish(node: &Node, _: DType, emit: &mut Emit) -> Option<Node> {
    let gate = Node::new("HardSigmoid", &[node.input(0)], &[]).with("alpha", 1.0 / 6.0).with("beta", 0.5);
    Some(gated(node, &emit.node(gate)))
}

pub fn mish(node: &Node, _: DType, emit: &mut Emit) -> Option<Node> {
    let softplus = emit.op("Softplus", &[node.input(0)]);
    Some(gated(node, &emit.op("Tanh", &[&softplus])))
}

pub fn swish(node: &Node, dtype: DType, emit: &mut Emit) -> Option<Node> {
    let scaled = with_scalar("Mul", node.input(0), node.float("alpha").unwrap_or(1.0).into(), known(dtype)?, emit);
    Some(gated(node, &emit.op("Sigmoid", &[&scaled])))
}

pub fn celu(node: &Node, dtype: DType, emit: &mut Emit) -> Option<Node> {
    let alpha = emit.scalar(known(dtype)?, node.float("alpha").unwrap_or(1.0).into());
    let scaled = emit.op("Div", &[node.input(0), &alpha]);
    Some(Node::new("Mul", &[&emit.op("Elu", &[&scaled]), &alpha], &[]))
}

pub fn gelu(node: &Node, dtype: DType, emit: &mut Emit) -> Option<Node> {
    let form = if node.text("approximate") == Some("tanh") { tanh_gelu } else { erf_gelu };
    Some(form(node.input(0), known(dtype)?, emit))
}

/// `SwiGLU` and `GeGLU`: an activation of the first input, times the second.
pub fn gated_unit(node: &Node, _: DType, emit: &mut Emit) -> Option<Node> {
    let activation = Node::new(if node.op == "SwiGLU" { "Swish" } else { "Gelu" }, &[node.input(0)], &[]);
    Some(Node::new("Mul", &[&emit.node(Node { attrs: node.attrs.clone(), ..activation }), node.input(1)], &[]))
}

/// `near` where `x` is so close to 0 that `far` would lose its digits.
fn near_zero_or(x: &str, near: &str, far: &str, dtype: DType, emit: &mut Emit) -> Node {
    let is_near = with_scalar("Less", &emit.op("Abs", &[x]), 0.5, dtype, emit);
    Node::new("Where", &[&is_near, near, far], &[])
}

/// Near 0 it is 2t / (1 − t), with t = tanh(x / 2).
pub fn exp_minus_one(node: &Node, dtype: DType, emit: &mut Emit) -> Option<Node> {
    let x = node.input(0);
    let one = emit.scalar(known(dtype)?, 1.0);
    let half = with_scalar("Mul", x, 0.5, dtype, emit);
    let tanh = emit.op("Tanh", &[&half]);
    let twice = emit.op("Add", &[&tanh, &tanh]);
    let rest = emit.op("Sub", &[&one, &tanh]);
    let near = emit.op("Div", &[&twice, &rest]);
    let power = emit.op("Exp", &[x]);
    Some(near_zero_or(x, &near, &emit.op("Sub", &[&power, &one]), dtype, emit))
}

/// Near 0 the logarithm is corrected by what rounding 1 + x has lost.
pub fn log_of_one_plus(node: &Node, dtype: DType, emit: &mut Emit) -> Option<Node> {
    let x = node.input(0);
    let one = emit.scalar(known(dtype)?, 1.0);
    let sum = emit.op("Add", &[x, &one]);
    let far = emit.op("Log", &[&sum]);
    let kept = emit.op("Sub", &[&sum, &one]);
    let lost = emit.op("Sub", &[x, &kept]);
    let correction = emit.op("Div", &[&lost, &sum]);
    Some(near_zero_or(x, &emit.op("Add", &[&far, &correction]), &far, dtype, emit))
}

fn erf_gelu(x: &str, dtype: DType, emit: &mut Emit) -> Node {
    let scaled = with_scalar("Div", x, SQRT_2, dtype, emit);
    let gate = with_scalar("Add", &emit.op("Erf", &[&scaled]), 1.0, dtype, emit);
    Node::new("Mul", &[&emit.op("Mul", &[x, &gate]), &emit.scalar(dtype, 0.5)], &[])
}

pub fn tanh_gelu(x: &str, dtype: DType, emit: &mut Emit) -> Node {
    let half = with_scalar("Mul", x, 0.5, dtype, emit);
    let cubic = with_scalar("Mul", &with_scalar("Pow", x, 3.0, dtype, emit), CUBE_SCALE, dtype, emit);
    let scaled = with_scalar("Mul", &emit.op("Add", &[x, &cubic]), TANH_SCALE, dtype, emit);
    let gate = with_scalar("Add", &emit.op("Tanh", &[&scaled]), 1.0, dtype, emit);
    Node::new("Mul", &[&half, &gate], &[])
}

/// `LayerNormalization` for opset 16, or `RMSNormalization` for opset 22. Half types are normalised in fp32.
pub fn normalisation(node: &Node, statics: &Statics, emit: &mut Emit) -> Option<Node> {
    let given = statics.dtype(node.input(0));
    let centred = node.op == "LayerNormalization";
    let first =
        statics.axis_from_back(node.input(0), node.int("axis").unwrap_or(-1)).filter(|axis| (-32..0).contains(axis))?;
    if !given.is_float() || node.outputs.iter().skip(1).any(|name| !name.is_empty()) {
        return None;
    }
    let axes: Vec<i64> = (first..0).collect();
    let mean = |value: &str, emit: &mut Emit| {
        if centred {
            emit.node(Node::new("ReduceMean", &[value], &[]).with("axes", axes.clone()))
        } else {
            let axes = emit.ints(&axes);
            emit.op("ReduceMean", &[value, &axes])
        }
    };
    let dtype = if given == DType::F64 { given } else { DType::F32 };
    let mut x = if dtype == given { node.input(0).into() } else { emit.cast(node.input(0), dtype) };
    if centred {
        let centre = mean(&x, emit);
        x = emit.op("Sub", &[&x, &centre]);
    }
    let variance = mean(&with_scalar("Pow", &x, 2.0, dtype, emit), emit);
    let padded = with_scalar("Add", &variance, node.float("epsilon").unwrap_or(1e-5).into(), dtype, emit);
    let deviation = emit.op("Sqrt", &[&padded]);
    x = emit.op("Div", &[&x, &deviation]);
    if dtype != given {
        x = emit.cast(&x, given);
    }
    let scaled = Node::new("Mul", &[&x, node.input(1)], &[]);
    Some(if node.input(2).is_empty() { scaled } else { Node::new("Add", &[&emit.node(scaled), node.input(2)], &[]) })
}

pub fn cast_like(node: &Node, statics: &Statics, _: &mut Emit) -> Option<Node> {
    Some(Node::new("Cast", &[node.input(0)], &[]).with("to", known(statics.dtype(node.input(1)))?))
}

/// Not the negation of the opposite, which would be true for NaN.
pub fn or_equal(node: &Node, _: DType, emit: &mut Emit) -> Option<Node> {
    let sides = [node.input(0), node.input(1)];
    let strictly = emit.op(node.op.trim_end_matches("OrEqual"), &sides);
    Some(Node::new("Or", &[&strictly, &emit.op("Equal", &sides)], &[]))
}

pub fn size_of_axis(x: &str, axis: i64, emit: &mut Emit) -> String {
    let shape = emit.op("Shape", &[x]);
    let axis = emit.constant(Tensor::i64s(&[], vec![axis]));
    emit.op("Gather", &[&shape, &axis])
}

pub fn triangle(node: &Node, dtype: DType, emit: &mut Emit) -> Option<Node> {
    let dtype = known(dtype)?;
    let x = node.input(0);
    let [zero, one] = [0.0, 1.0].map(|value| emit.scalar(DType::I64, value));
    let [rows, columns] = [-2, -1].map(|axis| {
        let size = size_of_axis(x, axis, emit);
        emit.op("Range", &[&zero, &size, &one])
    });
    let second_axis = emit.ints(&[1]);
    let mut diagonal = emit.op("Unsqueeze", &[&rows, &second_axis]);
    if !node.input(1).is_empty() {
        diagonal = emit.op("Add", &[&diagonal, node.input(1)]);
    }
    let outside = emit.op(if node.int("upper") == Some(0) { "Greater" } else { "Less" }, &[&columns, &diagonal]);
    Some(match dtype {
        DType::Bool => Node::new("And", &[&emit.op("Not", &[&outside]), x], &[]),
        _ => Node::new("Where", &[&outside, &emit.scalar(dtype, 0.0), x], &[]),
    })
}
