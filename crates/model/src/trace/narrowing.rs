//! Where rten's 32 bits may not be enough. It computes float64 in `f32` and every wider whole number in `i32`, and
//! notices no overflow, so its own values cannot show one: they are bounded from each node's inputs.

use tensor::{DType, Tensor, element_count};

use super::{Fact, Facts};
use crate::graph::{Graph, Node};
use crate::operators::Cost;
use crate::types;

const SATURATED: f64 = i32::MAX as f64;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Narrowing {
    #[error("{0} computes in float64, which rten and wonnx hold in 32 bits")]
    Float64(Place),
    #[error("{0} may give whole numbers that rten and wonnx do not hold as {1} would")]
    WholeNumbers(Place, DType),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{op} (node \"{node}\")")]
pub struct Place {
    op: String,
    node: String,
}

impl Place {
    fn of(node: &Node) -> Self {
        Self { op: node.op.clone(), node: node.label().into() }
    }
}

/// `node` has just run.
pub fn at<'a>(node: &Node, facts: &Facts, value_of: &dyn Fn(&str) -> Option<&'a Tensor>) -> Option<Narrowing> {
    let mut values = node.inputs.iter().chain(&node.outputs).filter_map(|name| facts.get(name));
    if values.any(|fact| fact.dtype == DType::F64) {
        return Some(Narrowing::Float64(Place::of(node)));
    }
    // A saturated number is right as a slice's bound, and stays saturated as it is moved, so its last reader decides.
    let only_moves = node.op != "Cast" && (node.operator().cost == Cost::MovesData || node.op == "Min");
    let saturated =
        node.inputs.iter().filter_map(|name| facts.get(name)).find(|fact| !only_moves && is_saturated(fact));
    let overflowing = facts.get(node.output(0)).filter(|output| is_narrowed(output.dtype)).filter(|output| {
        let is_unsigned = matches!(output.dtype, DType::U16 | DType::U32 | DType::U64);
        let is_negative = || value_of(node.output(0)).is_some_and(|all| all.to_i64s().iter().any(|&value| value < 0));
        bound(node, facts, value_of).max(output.max_abs.min(SATURATED - 1.0)) >= room(output.dtype)
            || (is_unsigned && is_negative())
    });
    let own = saturated.or(overflowing).map(|fact| Narrowing::WholeNumbers(Place::of(node), fact.dtype));
    own.or_else(|| node.subgraphs().find_map(|body| in_loop(body, facts)))
}

pub fn at_output(name: &str, fact: &Fact) -> Option<Narrowing> {
    let place = Place { op: "Output".into(), node: name.into() };
    match fact.dtype {
        DType::F64 => Some(Narrowing::Float64(place)),
        dtype => is_saturated(fact).then_some(Narrowing::WholeNumbers(place, dtype)),
    }
}

fn is_narrowed(dtype: DType) -> bool {
    dtype.is_integer() && dtype.on_cpu() != dtype
}

fn largest(fact: &Fact) -> f64 {
    fact.constant.as_ref().filter(|_| fact.dtype.is_integer()).map_or(fact.max_abs, Tensor::max_abs)
}

fn is_saturated(fact: &Fact) -> bool {
    is_narrowed(fact.dtype) && largest(fact) >= SATURATED
}

/// The least magnitude at which `dtype` and `i32` may part.
fn room(dtype: DType) -> f64 {
    match dtype {
        DType::I16 => i16::MAX.into(),
        DType::U16 => u16::MAX.into(),
        _ => SATURATED,
    }
}

/// Of the magnitude of a result, for the operators whose results can outgrow their inputs.
fn bound<'a>(node: &Node, facts: &Facts, value_of: &dyn Fn(&str) -> Option<&'a Tensor>) -> f64 {
    let inputs: Vec<f64> = node.inputs.iter().map(|name| facts.get(name).map_or(0.0, largest)).collect();
    let terms = facts.get(node.input(0)).map_or(1, |fact| element_count(&fact.shape)) as f64;
    let factors = || value_of(node.input(0)).map(Tensor::to_f64s).unwrap_or_default();
    match (node.op.as_str(), &inputs[..]) {
        ("Add" | "Sub" | "Sum", all) => all.iter().sum(),
        ("Mul", all) => all.iter().product(),
        ("MatMul" | "Gemm" | "Einsum", all) => terms * all.iter().map(|x| x.max(1.0)).product::<f64>(),
        ("CumSum" | "ReduceSum" | "ReduceL1", [x, ..]) => terms * x,
        ("ReduceSumSquare" | "ReduceL2", [x, ..]) => terms * x * x,
        ("ReduceProd" | "CumProd", _) => factors().iter().map(|factor| factor.abs().max(1.0)).product(),
        ("ScatterElements" | "ScatterND", [x, _, updates]) => match node.text("reduction") {
            Some("add") => x + updates * facts.get(node.input(2)).map_or(1, |fact| element_count(&fact.shape)) as f64,
            Some("mul") => f64::INFINITY,
            _ => 0.0,
        },
        ("Pow", [base, exponent]) => base.powf(*exponent),
        ("BitShift", [x, places]) => x * places.exp2(),
        _ => 0.0,
    }
}

/// A loop's body runs as one node, so nothing bounds its values.
fn in_loop(body: &Graph, facts: &Facts) -> Option<Narrowing> {
    let mut types =
        body.captures().into_iter().filter_map(|name| Some((name.into(), facts.get(name)?.dtype))).collect();
    types::infer_into(body, &mut types);
    body.all_nodes().find_map(|node| {
        let place = Place::of(node);
        let grows = matches!(
            node.op.as_str(),
            "Add" | "Sub" | "Mul" | "Pow" | "MatMul" | "CumSum" | "ReduceSum" | "ReduceProd" | "Cast"
        );
        match *types.get(node.output(0))? {
            DType::F64 => Some(Narrowing::Float64(place)),
            dtype if grows && is_narrowed(dtype) => Some(Narrowing::WholeNumbers(place, dtype)),
            _ => None,
        }
    })
}
