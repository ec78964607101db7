//! Gives our own kernels the layers that they are for, and rten the graphs between them.

mod activation;
mod attention;
mod context;
mod convolution;
mod elementwise;
mod epilogue;
mod heads;
mod linear;
mod parts;
mod sizes;
mod weights;

use std::collections::{BTreeSet, HashMap, HashSet};

use bytes::Bytes;
use kernels::KernelSpec;

use super::for_rten;
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::lower::cut::{Piece, cut};
use crate::lower::segments::names;
use crate::provenance::NodeId;
use crate::rewrite::{Index, Names};
use context::MatchContext;
pub use parts::Matched;
use parts::{Parts, Work};

/// Nodes that one kernel stands in for.
struct Layer<'a> {
    inputs: Vec<&'a str>,
    outputs: Vec<&'a str>,
    /// It takes the place of the last.
    nodes: Vec<&'a Node>,
    work: Work,
}

impl<'a> Layer<'a> {
    /// Its one output is that of its last node.
    fn new(inputs: Vec<&'a str>, nodes: Vec<&'a Node>, spec: KernelSpec, weights: Bytes) -> Self {
        let outputs = Vec::from_iter(nodes.last().map(|last| last.output(0)));
        Self { inputs, outputs, nodes, work: Work::Kernel(spec.into(), weights) }
    }
}

/// `None` where no layer suits a kernel of ours. `model` is lowered for rten, but not yet guarded from its optimizer.
pub fn match_layers(model: &Model) -> Option<Matched> {
    let makes_no_tensor = |node: &Node| node.op.contains("Sequence") || node.op.starts_with("Optional");
    if model.graph.all_nodes().any(makes_no_tensor) {
        return None;
    }
    Some(parts_of(model)).filter(Parts::has_kernels).map(Parts::finish)
}

fn parts_of(model: &Model) -> Parts {
    let mut context = MatchContext::new(model);
    let (mut graph, mut works) = with_stand_ins(&model.graph, layers_of(model, &mut context, true));
    // Something before an attention may read the cache that it now makes.
    if !is_in_order(&graph) {
        context = MatchContext::new(model);
        (graph, works) = with_stand_ins(&model.graph, layers_of(model, &mut context, false));
    }
    keep_orders(&graph, &mut works);
    let port = |name: &str| context.port(name);
    let model_of = |graph: Graph| Model { graph, opsets: model.opsets.clone(), ..Model::default() };
    let mut parts = Parts { inputs: names(&graph.inputs), outputs: names(&graph.outputs), parts: Vec::new() };
    let apart = HashSet::<NodeId>::from_iter(works.keys().copied());
    for Piece { graph, is_apart } in cut(&graph, &|node| apart.contains(&node.id()), &port) {
        if !is_apart {
            parts.parts.push((Model::default(), Work::Rten(for_rten(model_of(graph)).into())));
            continue;
        }
        // A kernel's input that follows from the weights is rten's to give.
        let is_kernel = |node: &Node| apart.contains(&node.id());
        let (nodes, constant): (Vec<_>, Vec<_>) = graph.nodes.into_iter().partition(is_kernel);
        let mut constants = Graph { nodes: constant, weights: graph.weights, ..Graph::default() };
        let defined = HashSet::<&str>::from_iter(constants.defines());
        let given = BTreeSet::from_iter(
            nodes.iter().flat_map(|node| &node.inputs).filter(|name| defined.contains(name.as_str())),
        );
        constants.outputs = given.into_iter().map(|name| port(name)).collect();
        if !constants.outputs.is_empty() {
            parts.parts.push((Model::default(), Work::Rten(for_rten(model_of(constants)).into())));
        }
        for node in nodes {
            let [inputs, outputs] =
                [&node.inputs, &node.outputs].map(|own| own.iter().map(|name| port(name)).collect());
            let work = works.remove(&node.id());
            let alone = model_of(Graph { nodes: vec![node], inputs, outputs, ..Graph::default() });
            parts.parts.extend(work.map(|work| (alone, work)));
        }
    }
    parts
}

fn layers_of<'a>(model: &'a Model, context: &mut MatchContext<'a>, may_append: bool) -> Vec<Layer<'a>> {
    let mut layers = Vec::new();
    for node in &model.graph.nodes {
        // rten folds what follows from the weights, once.
        if context.is_taken(node) || !context.varies(node.output(0)) {
            continue;
        }
        let found = match node.op.as_str() {
            "MatMul" | "Gemm" | "MatMulInteger" => Vec::from_iter(linear::at(node, context)),
            "Conv" | "MaxPool" => Vec::from_iter(convolution::at(node, context)),
            "Softmax" => Vec::from_iter(attention::at(node, context, may_append)),
            "com.microsoft.GroupQueryAttention" => Vec::from_iter(attention::grouped(node, context)),
            "If" | "Loop" => Vec::from_iter(with_bodies(node, model, context)),
            _ => elementwise::at(node, context),
        };
        for layer in found {
            context.take(&layer);
            layers.push(layer);
        }
    }
    layers
}

/// An `If` or a `Loop` that has a layer of ours inside. Each body takes what any of them reads from outside as inputs.
fn with_bodies<'a>(node: &'a Node, model: &Model, context: &MatchContext<'a>) -> Option<Layer<'a>> {
    let names: &[&str] = if node.op == "If" { &["then_branch", "else_branch"] } else { &["body"] };
    let bodies = names.iter().map(|name| node.graph(name)).collect::<Option<Vec<_>>>()?;
    let mut captured = Vec::from_iter(bodies.iter().flat_map(|body| body.captures()));
    captured.sort_unstable();
    captured.dedup();
    captured.retain(|name| context.recipe(name).is_none());
    let alone = |body: &&Graph| {
        let mut graph = (*body).clone();
        // What a body declares of its inputs need hold only for its first turn.
        graph.inputs.iter_mut().for_each(|input| *input = ValueInfo { shape: None, ..context.port(&input.name) });
        graph.inputs.extend(captured.iter().map(|name| context.port(name)));
        let mut known = HashSet::new();
        let recipes = body.captures().into_iter().filter_map(|name| context.recipe(name)).flatten();
        let nodes = Vec::from_iter(recipes.filter(|node| known.insert(node.id())).cloned());
        graph.nodes.splice(..0, nodes);
        let weights =
            graph.captures().into_iter().filter_map(|name| Some((name.into(), context.index.weight(name)?.clone())));
        let weights = Vec::from_iter(weights);
        graph.weights.extend(weights);
        parts_of(&Model { graph, opsets: model.opsets.clone(), ..Model::default() })
    };
    let bodies = Some(Vec::from_iter(bodies.iter().map(alone))).filter(|all| all.iter().any(Parts::has_kernels))?;
    let inputs =
        node.inputs.iter().map(String::as_str).filter(|name| !name.is_empty()).chain(captured).collect::<Vec<_>>();
    let outputs = Vec::from_iter(node.outputs.iter().map(String::as_str));
    let work = if node.op == "If" { Work::If(bodies) } else { Work::Loop(node.inputs.clone(), bodies) };
    (!inputs.is_empty() && outputs.iter().all(|name| !name.is_empty())).then_some(Layer {
        inputs,
        outputs,
        nodes: vec![node],
        work,
    })
}

/// Each layer becomes one node, which leaves those that it stands in for unread.
fn with_stand_ins(source: &Graph, layers: Vec<Layer>) -> (Graph, HashMap<NodeId, Work>) {
    let claimed = HashSet::<&str>::from_iter(layers.iter().flat_map(|layer| layer.outputs.clone()));
    let mut by_place = HashMap::<NodeId, Vec<Layer>>::new();
    for layer in layers {
        by_place.entry(layer.nodes[layer.nodes.len() - 1].id()).or_default().push(layer);
    }
    let mut names = Names::of(source);
    let mut graph = Graph { nodes: Vec::new(), ..source.clone() };
    let mut works = HashMap::new();
    for node in &source.nodes {
        let own = by_place.remove(&node.id()).unwrap_or_default();
        let is_replaced = own.len() == 1 && node.outputs.iter().all(|name| claimed.contains(name.as_str()));
        if !is_replaced {
            let unread = |name: &String| if claimed.contains(name.as_str()) { names.fresh(name) } else { name.clone() };
            graph.nodes.push(Node { outputs: node.outputs.iter().map(unread).collect(), ..node.clone() });
        }
        for Layer { inputs, outputs, nodes, work } in own {
            let mut provenance = if is_replaced { node.provenance.clone() } else { node.provenance.derived() };
            provenance.absorb(nodes.iter().map(|member| &member.provenance));
            let stand_in = Node { name: node.name.clone(), provenance, ..Node::new("Tuned", &inputs, &outputs) };
            works.insert(stand_in.id(), work);
            graph.nodes.push(stand_in);
        }
    }
    graph.remove_dead();
    (graph, works)
}

fn is_in_order(graph: &Graph) -> bool {
    let mut later = HashSet::<&str>::from_iter(graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str));
    later.remove("");
    graph.nodes.iter().all(|node| {
        let is_ready = node.reads().iter().all(|name| !later.contains(name));
        node.outputs.iter().for_each(|name| _ = later.remove(name.as_str()));
        is_ready
    })
}

/// An image keeps its channels last where all that read it are kernels for images.
fn keep_orders(graph: &Graph, works: &mut HashMap<NodeId, Work>) {
    let index = Index::of(graph);
    let for_images =
        HashSet::<NodeId>::from_iter(works.iter_mut().filter_map(|(&id, work)| work.image_epilogue().and(Some(id))));
    for node in &graph.nodes {
        if let Some(epilogue) = works.get_mut(&node.id()).and_then(Work::image_epilogue) {
            let output = node.output(0);
            epilogue.keeps_order = !index.is_output(output)
                && index.readers(output).iter().all(|reader| for_images.contains(&reader.id()));
        }
    }
}
