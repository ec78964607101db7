//! Quantises one weight by itself, for a model that is too large to be held in fp32.

use std::collections::HashMap;

use contract::settings::{KeepAs, Precision};
use tensor::{DType, Tensor, Tensors};

use super::{Guidance, quantise};
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::provenance;

/// `model` lacks the weight, and `readers` are all of its nodes that read it, in order. They are rewritten as a whole
/// build would rewrite them. Returns the weights that they read then.
pub fn quantise_alone(
    model: &mut Model,
    weight: (String, Tensor),
    readers: Vec<Node>,
    precision: Precision,
) -> Tensors {
    let mut graph = Graph { nodes: readers.clone(), weights: [weight].into(), ..Graph::default() };
    let port = |name: &str, dtype: DType| ValueInfo { name: name.into(), dtype, ..ValueInfo::default() };
    let is_index = |name: &str| readers.iter().any(|node| node.op == "Gather" && node.input(1) == name);
    graph.inputs = graph
        .captures()
        .into_iter()
        .map(|name| port(name, if is_index(name) { DType::I64 } else { DType::F32 }))
        .collect();
    let is_last = |node: &&Node| readers.iter().all(|other| !other.inputs.contains(&node.outputs[0]));
    graph.outputs = readers.iter().filter(is_last).map(|node| port(node.output(0), DType::F32)).collect();
    provenance::mark_as_source(&mut graph);
    let mut alone = Model::new(graph, model.opset());
    quantise(&mut alone, precision, KeepAs::Source, &Guidance::default(), None);

    // The nodes up to each output take the place of the one that made it.
    let Graph { nodes, weights, outputs, .. } = alone.graph;
    let mut replacements: HashMap<&str, &[Node]> = readers.iter().map(|node| (node.output(0), &[][..])).collect();
    for run in nodes.split_inclusive(|node| outputs.iter().any(|output| output.name == node.output(0))) {
        replacements.extend(run.last().map(|last| (last.output(0), run)));
    }
    model.graph.for_each_graph(&mut |graph| {
        for node in std::mem::take(&mut graph.nodes) {
            match replacements.get(node.output(0)) {
                Some(run) => graph.nodes.extend_from_slice(run),
                None => graph.nodes.push(node),
            }
        }
    });
    model.opsets.extend(alone.opsets);
    weights
}
