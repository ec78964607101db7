//! Parameters and floating-point operations. A multiply-add counts as two.

use std::collections::{HashMap, HashSet};

use tensor::{DType, element_count};

use crate::graph::{Graph, Node};
use crate::operators::{Cost, Learned};
use crate::rewrite::Index;
use crate::trace::Trace;

/// Counts each weight once, for the first node that asks.
pub struct Parameters<'a> {
    index: Index<'a>,
    counted: HashSet<&'a str>,
}

impl<'a> Parameters<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        Self { index: Index::of(graph), counted: HashSet::new() }
    }

    /// The learned values that `node` reads: no shapes, indices, scalars, scales or zero points.
    pub fn claim(&mut self, node: &'a Node) -> u64 {
        let is_scale = |input: &String| self.index.made_by(input, "DynamicQuantizeLinear").is_some();
        let learned = match node.operator().learned {
            Learned::PackedMatrix => {
                let size = |name: &str| node.int(name).unwrap_or(0).unsigned_abs();
                return if self.counted.insert(node.input(1)) { size("K").saturating_mul(size("N")) } else { 0 };
            }
            Learned::First(count) => count,
            Learned::All if node.op == "Mul" && node.inputs.iter().any(is_scale) => 0,
            Learned::All => node.inputs.len(),
        };
        let weights = node.inputs.iter().take(learned).filter_map(|name| Some((name, self.index.weight(name)?)));
        weights
            .filter(|(_, w)| w.len() > 1 && !matches!(w.dtype, DType::I64 | DType::I32 | DType::Bool))
            .filter(|(name, _)| self.counted.insert(name))
            .map(|(_, weight)| element_count(&weight.shape))
            .sum()
    }
}

/// The work of one inference at the traced shapes. `None` when that of some node is unknown.
pub fn total_flops(trace: &Trace) -> Option<u64> {
    trace.executed(&trace.model.graph).into_iter().map(|node| flops(node, trace)).sum()
}

/// Without the nodes whose work is unknown.
pub fn flops_by_operator(trace: &Trace) -> HashMap<String, u64> {
    let mut totals = HashMap::new();
    for node in trace.executed(&trace.model.graph) {
        if let Some(flops) = flops(node, trace) {
            *totals.entry(node.op.clone()).or_default() += flops;
        }
    }
    totals
}

/// Moving data, and arithmetic that no input's values reach, count as nothing. `None` for a loop, and for an operator
/// of unknown cost.
pub fn flops(node: &Node, trace: &Trace) -> Option<u64> {
    if node.subgraphs().next().is_some() {
        return None;
    }
    let Some(output) = node.outputs.iter().find_map(|name| trace.facts.get(name)).filter(|fact| !fact.is_constant())
    else {
        return Some(0);
    };
    let shape = |index: usize| trace.facts.get(node.input(index)).map_or(&[][..], |fact| &fact.shape);
    let from_end = |index: usize, back: usize| shape(index).iter().nth_back(back).map_or(1, |&size| size as u64);
    let per_filter = |index: usize| element_count(shape(index).get(1..).unwrap_or_default());
    let inputs = element_count(shape(0));
    let outputs = element_count(&output.shape);
    let bias = |index: usize| if node.input(index).is_empty() { 0 } else { outputs };
    Some(match node.operator().cost {
        Cost::Unknown => return None,
        Cost::MovesData => 0,
        Cost::Elementwise => outputs,
        Cost::PerInput(operations) => operations * inputs,
        Cost::MatMul => 2 * outputs * from_end(0, 0),
        Cost::Gemm => 2 * outputs * from_end(0, usize::from(node.int("transA") == Some(1))) + bias(2),
        Cost::Conv { filters, bias: at } => 2 * outputs * per_filter(filters) + at.map_or(0, bias),
        Cost::ConvTranspose => 2 * inputs * per_filter(1) + bias(2),
        Cost::Pool => outputs * node.ints("kernel_shape").unwrap_or_default().iter().product::<i64>() as u64,
        Cost::Recurrent => 2 * inputs / from_end(0, 0).max(1) * (element_count(shape(1)) + element_count(shape(2))),
        Cost::Einsum => 2 * einsum_terms(node, &shape),
        Cost::Attention => {
            let keys = trace.facts.get(node.output(1)).map_or(shape(1), |present| &present.shape);
            4 * outputs * keys.iter().nth_back(1).map_or(1, |&length| length as u64)
        }
        Cost::ProjectedAttention => 2 * inputs * from_end(1, 0) + 4 * outputs * from_end(0, 1),
        // 5 n log₂ n for each frame, whose output has a real and an imaginary part.
        Cost::ShortTimeFourier => 5 * outputs / 2 * u64::from(output.shape.iter().nth_back(1)?.max(&1).ilog2()),
    })
}

/// The product of the sizes of an equation's distinct indices.
fn einsum_terms<'a>(node: &Node, shape: &dyn Fn(usize) -> &'a [usize]) -> u64 {
    let equation = node.text("equation").unwrap_or_default().replace(' ', "");
    let mut sizes: HashMap<char, u64> = HashMap::new();
    for (index, term) in equation.split("->").next().unwrap_or_default().split(',').enumerate() {
        let (front, back) = term.split_once("...").unwrap_or((term, ""));
        let mut axes = shape(index).iter().map(|&size| size as u64);
        sizes.extend(front.chars().zip(axes.by_ref()));
        sizes.extend(back.chars().rev().zip(axes.by_ref().rev()));
        let stacked = sizes.entry('.').or_insert(1);
        *stacked = axes.product::<u64>().max(*stacked);
    }
    sizes.values().product()
}
