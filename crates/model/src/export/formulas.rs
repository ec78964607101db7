//! Compound operators written out, in the forms that PyTorch exports and that engines' optimizers therefore know.
//! Each function emits all but the last node, and returns that one.

use std::f64::consts::SQRT_2;

use tensor::DType;

use super::statics::Statics;
use crate::graph::Node;
use crate::rewrite::Emit;

/// √(2/π), in the tanh form of GELU.
pub const TANH_SCALE: f64 = 0.797_884_560_802_865_4;
pub const CUBE_SCALE: f64 = 0.044_715;

fn with_scalar(op: &str, x: &str, scalar: f64, dtype: DType, emit: &mut Emit) -> String {
    let scalar = emit.scalar(dtype, scalar);
    emit.op(op, &[x, &scalar])
}

pub fn erf_gelu(x: &str, dtype: DType, emit: &mut Emit) -> Node {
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
    let (given, centred) = (statics.dtype(node.input(0)), node.op == "LayerNormalization");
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
