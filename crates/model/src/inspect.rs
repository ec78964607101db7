//! What can be said of a model without running it.

use std::collections::HashSet;

use contract::summary::{ModelSummary, OperatorCount, Port};
use indexmap::IndexMap;
use tensor::{DType, Tensor};

use crate::cost::Parameters;
use crate::graph::{Model, Node, ValueInfo, resolve_axis};
use crate::lower;
use crate::rewrite::Index;

pub fn summarise(model: &Model) -> ModelSummary {
    let mut parameters = Parameters::of(&model.graph);
    let mut operators: IndexMap<&str, OperatorCount> = IndexMap::new();
    for node in model.graph.all_nodes() {
        let count =
            operators.entry(&node.op).or_insert_with(|| OperatorCount { op: node.op.clone(), ..Default::default() });
        count.nodes += 1;
        count.parameters = count.parameters.saturating_add(parameters.claim(node));
    }
    operators.sort_by(|_, a, _, b| b.nodes.cmp(&a.nodes));
    let domain = |name: &String| if name.is_empty() { "ai.onnx".into() } else { name.clone() };
    let index = Index::of(&model.graph);
    ModelSummary {
        producer: format!("{} {}", model.producer, model.producer_version).trim().into(),
        ir_version: model.ir_version,
        opsets: model.opsets.iter().map(|(name, &version)| (domain(name), version)).collect(),
        inputs: model.graph.inputs.iter().map(|input| describe_input(input, &index)).collect(),
        outputs: model.graph.outputs.iter().map(port).collect(),
        parameters: operators.values().fold(0, |sum, count| sum.saturating_add(count.parameters)),
        operators: operators.into_values().collect(),
        rten_obstacles: lower::cpu::obstacles(model),
        wonnx_obstacles: lower::gpu::obstacles(model),
    }
}

fn port(value: &ValueInfo) -> Port {
    Port { name: value.name.clone(), dtype: value.dtype, shape: value.shape.clone(), ..Port::default() }
}

const RESHAPING: [&str; 13] = [
    "Cast",
    "Concat",
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
];

fn describe_input(input: &ValueInfo, index: &Index) -> Port {
    let uses = |through: &[&str]| uses(&input.name, through, index);
    let mut port = port(input);
    if input.dtype.is_integer() {
        port.table_rows = uses(&["Where"]).into_iter().filter_map(|(node, at)| table_rows(node, at, index)).min();
    }
    if input.dtype == DType::Bool && input.shape.iter().flatten().all(|dim| dim.to_string() == "1") {
        port.switch = uses(&["Not", "Equal", "And", "Or"]).iter().any(|(node, _)| node.op == "If");
    }
    if input.shape.as_ref().is_some_and(|shape| shape.len() > 2) {
        let channels = |(node, at): (&Node, usize)| {
            let per_group =
                *stored_weight(node.input(1), index).filter(|_| node.op == "Conv" && at == 0)?.shape.get(1)?;
            per_group.checked_mul(usize::try_from(node.int("group").unwrap_or(1)).ok()?)
        };
        port.channels = uses(&["Add", "Sub", "Mul", "Div", "Pad"])
            .into_iter()
            .find_map(channels)
            .filter(|_| !input.name.contains("past"));
    }
    port
}

/// The nodes that read `value`, with the position at which they do, looking past reshaping and past `through`.
fn uses<'a>(value: &'a str, through: &[&str], index: &Index<'a>) -> Vec<(&'a Node, usize)> {
    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::from([value]), vec![value]);
    while let Some(value) = pending.pop() {
        for &node in index.readers(value) {
            let at = node.inputs.iter().position(|input| input == value).unwrap_or(0);
            let op = node.op.as_str();
            if through.contains(&op) || (RESHAPING.contains(&op) && (at == 0 || op == "Concat")) {
                pending.extend(node.outputs.iter().map(String::as_str).filter(|output| seen.insert(output)));
            } else {
                found.push((node, at));
            }
        }
    }
    found
}

/// The weight behind `value`, which may be stored in a narrower type.
fn stored_weight<'a>(value: &str, index: &Index<'a>) -> Option<&'a Tensor> {
    let widening = || ["Cast", "DequantizeLinear", "Identity"].into_iter().find_map(|op| index.made_by(value, op));
    index.weight(value).or_else(|| index.weight(widening()?.input(0)))
}

fn table_rows(node: &Node, at: usize, index: &Index) -> Option<usize> {
    let (table, axis) = match (node.op.as_str(), at) {
        ("Gather" | "GatherElements", 1) => (0, node.int("axis").unwrap_or(0)),
        ("com.microsoft.GatherBlockQuantized", 1) => (0, node.int("gather_axis").unwrap_or(0)),
        ("com.microsoft.EmbedLayerNormalization", 0) => (2, 0),
        ("com.microsoft.RotaryEmbedding", 1) => (2, 0),
        ("OneHot", 0) => return Some(index.weight(node.input(1))?.item()? as usize),
        _ => return None,
    };
    let shape = &stored_weight(node.input(table), index)?.shape;
    Some(shape[resolve_axis(axis, shape.len())?])
}
