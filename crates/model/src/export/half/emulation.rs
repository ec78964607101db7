//! A copy of an fp16 model that computes in fp32, and rounds each value as fp16 would. Engines on the CPU widen fp16,
//! which hides its overflows and most of its error.

use std::convert::Infallible;

use contract::reports::Obstacle;
use tensor::DType;

use crate::graph::{Model, Node};
use crate::lower;
use crate::operators::Cost;
use crate::rewrite::{Emit, rewrite};
use crate::types;

/// Whatever is as large rounds to infinity.
const OVERFLOWING: f64 = 65520.0;
/// Under this, fp16's steps stay as they are.
const SMALLEST_NORMAL: f64 = 1.0 / 16384.0;

pub fn emulating_fp16(model: &Model) -> Result<Model, Obstacle> {
    let mut model = lower::modernise(model)?;
    let types = types::infer(&model.graph);
    let Ok(_) = rewrite(&mut model.graph, |node, emit| {
        let computes = node.operator().cost != Cost::MovesData || node.op.starts_with("Cast");
        let is_half = |name: &&mut String| types.get(*name) == Some(&DType::F16);
        let mut exact = node.clone();
        let renamed =
            exact.outputs.iter_mut().filter(|name| computes && node.subgraphs().next().is_none() && is_half(name));
        let names: Vec<(String, String)> =
            renamed.map(|name| (std::mem::replace(name, emit.fresh()), name.clone())).collect();
        if !names.is_empty() {
            emit.node(exact);
            names.iter().for_each(|(rounded, exact)| round(exact, rounded, emit));
        }
        Ok::<_, Infallible>(())
    });
    super::widen(&mut model.graph);
    Ok(model)
}

/// In fp32's own arithmetic, since an engine would drop a cast to fp16 and back.
fn round(exact: &str, rounded: &str, emit: &mut Emit) {
    let mut with = |op: &str, value: &str, constant: f64| {
        let constant = emit.scalar(DType::F32, constant);
        emit.op(op, &[value, &constant])
    };
    // Veltkamp's split leaves the top 11 of fp32's 24 bits.
    let scaled = with("Mul", exact, 8193.0);
    // Beside 0.75, fp32's steps are fp16's smallest.
    let raised = with("Add", exact, 0.75);
    let subnormal = with("Sub", &raised, 0.75);
    let infinite = with("Mul", exact, 1e38);
    let rest = emit.op("Sub", &[&scaled, exact]);
    let normal = emit.op("Sub", &[&scaled, &rest]);
    let magnitude = emit.op("Abs", &[exact]);
    let [is_subnormal, is_finite] = [SMALLEST_NORMAL, OVERFLOWING].map(|limit| {
        let limit = emit.scalar(DType::F32, limit);
        emit.op("Less", &[&magnitude, &limit])
    });
    let finite = emit.op("Where", &[&is_subnormal, &subnormal, &normal]);
    emit.node(Node::new("Where", &[&is_finite, &finite, &infinite], &[rounded]));
}
