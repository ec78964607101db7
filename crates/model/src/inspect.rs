//! What can be said of a model without running it.

mod axes;
mod readers;
mod successors;
mod track;

use std::collections::HashSet;

use contract::reports::{Dim, Hint, ModelSummary, Obstacle, OperatorCount, Port};
use data::hints;
use indexmap::IndexMap;
use tensor::Tensor;

use crate::cost::Parameters;
use crate::graph::{Graph, Model, Node, ValueInfo};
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
    let on_rten = lower::cpu::obstacles(model);
    ModelSummary {
        producer: format!("{} {}", model.producer, model.producer_version).trim().into(),
        ir_version: model.ir_version,
        opsets: model.opsets.iter().map(|(name, &version)| (domain(name), version)).collect(),
        inputs: describe_inputs(model),
        outputs: model.graph.outputs.iter().map(port).collect(),
        parameters: operators.values().fold(0, |sum, count| sum.saturating_add(count.parameters)),
        operators: operators.into_values().collect(),
        wonnx_obstacles: one_for_each_operator(lower::gpu::obstacles(model, &on_rten)),
        rten_obstacles: one_for_each_operator(on_rten),
    }
}

fn one_for_each_operator(mut obstacles: Vec<Obstacle>) -> Vec<Obstacle> {
    let mut listed = HashSet::new();
    obstacles.retain(|obstacle| listed.insert(obstacle.op.clone()));
    obstacles
}

fn port(value: &ValueInfo) -> Port {
    Port { name: value.name.clone(), dtype: value.dtype, shape: value.shape.clone(), ..Port::default() }
}

fn describe_inputs(model: &Model) -> Vec<Port> {
    let graph = &model.graph;
    let index = Index::of(&model.graph);
    let mut ports: Vec<Port> = graph.inputs.iter().map(port).collect();
    readers::describe(&mut ports, graph, &index);
    axes::describe(&mut ports, graph, &index);
    successors::describe(&mut ports, &Vec::from_iter(graph.outputs.iter().map(port)), graph);
    let hints: Vec<Hint> = model.metadata.iter().filter_map(|(key, text)| hints::of_metadata(key, text)).collect();
    let locates = locates(graph);
    for port in ports.iter_mut().filter(|port| port.dims().iter().any(is_free)) {
        port.hints.clone_from(&hints);
        port.is_searched = locates && port.dims().len() > 2;
    }
    ports
}

fn is_free(dim: &Dim) -> bool {
    !matches!(dim, Dim::Fixed(_))
}

/// Whether an output holds boxes, or a map that was enlarged again towards the input's size.
fn locates(graph: &Graph) -> bool {
    let enlarges = graph.all_nodes().any(|node| matches!(node.op.as_str(), "Resize" | "Upsample" | "ConvTranspose"));
    let is_map = |output: &ValueInfo| matches!(output.shape.as_deref(), Some([_, _, h, w]) if is_free(h) && is_free(w));
    graph.outputs.iter().any(|output| output.name.to_lowercase().contains("box") || (enlarges && is_map(output)))
}

/// The weight behind `value`, which may be stored in a narrower type.
fn stored_weight<'a>(value: &str, index: &Index<'a>) -> Option<&'a Tensor> {
    let widening = || ["Cast", "DequantizeLinear", "Identity"].into_iter().find_map(|op| index.made_by(value, op));
    index.weight(value).or_else(|| index.weight(widening()?.input(0)))
}

/// The weight of a convolution: output channels, input channels for each group, and then the kernel.
fn filters<'a>(node: &Node, index: &Index<'a>) -> Option<&'a Tensor> {
    let at = match node.op.as_str() {
        "Conv" | "ConvInteger" | "com.microsoft.FusedConv" => 1,
        "QLinearConv" => 3,
        _ => return None,
    };
    stored_weight(node.input(at), index).filter(|weight| weight.shape.len() > 2)
}
