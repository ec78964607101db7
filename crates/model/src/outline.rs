//! The graph as the diagram needs it: nodes, values and modules, with no weight's contents.

use std::collections::HashMap;

use contract::format;
use contract::protocol::diagram::{Outline, OutlineNode, OutlineValue};
use contract::reports::Obstacle;
use indexmap::IndexSet;
use tensor::{DType, Tensor};

use crate::graph::{Attr, Graph, Model, Node};
use crate::modules::{self, Assignment, Flat, NodeNames};
use crate::trace::Trace;
use crate::{lower, types};

const LISTED_ELEMENTS: usize = 12;
const LONGEST_TEXT: usize = 200;

/// `stopped_by` is the node that a trace could not get past. With a trace, a branch that it did not take is left out.
pub fn outline(model: &Model, trace: Option<&Trace>, stopped_by: Option<&Obstacle>) -> Outline {
    let flat = Flat::of(&model.graph, trace);
    let Assignment { tree, owners } = Assignment::of(&flat);
    let mut on_rten = lower::cpu::obstacles(model);
    let on_wonnx = reasons(lower::gpu::obstacles(model, &on_rten));
    on_rten.extend(stopped_by.cloned());
    let node_names = NodeNames::of(model);
    let on_rten = reasons(on_rten);
    let mut writer =
        Writer { flat: &flat, trace, node_names, on_rten, on_wonnx, values: IndexSet::new(), nodes: Vec::new() };
    for (step, &module) in flat.steps.iter().zip(&owners).filter(|(step, _)| step.runs) {
        writer.add(step.node, module);
    }

    let weights = model.graph.all_weights();
    let types = types::infer(&model.graph);
    let ports = model.graph.inputs.iter().chain(&model.graph.outputs);
    let declared: HashMap<&str, _> = ports.map(|port| (flat.resolve(&port.name), port)).collect();
    let outputs: HashMap<&str, &str> =
        model.graph.outputs.iter().map(|output| (flat.resolve(&output.name), output.name.as_str())).collect();
    let value = |&name: &&str| {
        let fact = trace.and_then(|trace| trace.facts.get(name));
        let weight = weights.get(name);
        let sizes = weight.map(|weight| &weight.shape).or(fact.map(|fact| &fact.shape));
        let as_declared = || Some(format::shape(declared.get(name)?.shape.as_ref()?));
        OutlineValue {
            name: outputs.get(name).copied().unwrap_or(name).into(),
            dtype: fact.map(|fact| fact.dtype).or(types.get(name).copied()).unwrap_or(DType::Unknown),
            shape: sizes.map(|sizes| format::shape(sizes)).or_else(as_declared),
            weight_bytes: weight.map(|weight| weight.data.len() as u64),
            is_output: outputs.contains_key(name),
        }
    };
    Outline { tree, values: writer.values.iter().map(value).collect(), nodes: writer.nodes }
}

fn reasons(obstacles: Vec<Obstacle>) -> HashMap<String, String> {
    obstacles.into_iter().rev().map(|obstacle| (obstacle.node, obstacle.reason)).collect()
}

struct Writer<'a> {
    flat: &'a Flat<'a>,
    trace: Option<&'a Trace>,
    node_names: NodeNames<'a>,
    on_rten: HashMap<String, String>,
    on_wonnx: HashMap<String, String>,
    values: IndexSet<&'a str>,
    nodes: Vec<OutlineNode>,
}

impl<'a> Writer<'a> {
    /// Returns its place.
    fn add(&mut self, node: &'a Node, module: usize) -> usize {
        let inner =
            Vec::from_iter(node.subgraphs().flat_map(|graph| &graph.nodes).map(|inner| self.add(inner, module)));
        let place = self.nodes.len();
        inner.into_iter().for_each(|inner| self.nodes[inner].within = Some(place));
        let results = node.subgraphs().flat_map(|graph| &graph.outputs).map(|output| &output.name);
        let reads = self.places(node.inputs.iter().chain(results));
        let writes = self.places(node.outputs.iter());
        let ran = self.trace.filter(|trace| trace.facts.contains_key(node.output(0)) && node.op != "If");
        self.nodes.push(OutlineNode {
            name: self.node_names.name(node.id()),
            op: node.op.clone(),
            module,
            within: None,
            reads,
            writes,
            attributes: node.attrs.iter().map(|(name, value)| (name.clone(), attribute(value))).collect(),
            flops: ran.and_then(|trace| modules::flops(node, trace)),
            stops_rten: self.on_rten.get(node.label()).cloned(),
            stops_wonnx: self.on_wonnx.get(node.label()).cloned(),
        });
        place
    }

    fn places(&mut self, names: impl Iterator<Item = &'a String>) -> Vec<usize> {
        names.filter(|name| !name.is_empty()).map(|name| self.values.insert_full(self.flat.resolve(name)).0).collect()
    }
}

fn attribute(value: &Attr) -> String {
    fn list<T: ToString>(items: &[T]) -> String {
        format!("[{}]", format::first_few(items.iter().map(T::to_string), LISTED_ELEMENTS).join(", "))
    }
    let tensor = |tensor: &Tensor| tensor.item().map_or(format::shape(&tensor.shape), |item| item.to_string());
    let text = match value {
        Attr::Float(number) => number.to_string(),
        Attr::Int(number) => number.to_string(),
        Attr::Text(text) => text.clone(),
        Attr::Tensor(value) => format!("{} {}", value.dtype, tensor(value)),
        Attr::Graph(Graph { nodes, .. }) => format!("a graph of {} nodes", nodes.len()),
        Attr::Floats(numbers) => list(numbers),
        Attr::Ints(numbers) => list(numbers),
        Attr::Texts(texts) => list(texts),
    };
    text.chars().take(LONGEST_TEXT).collect()
}
