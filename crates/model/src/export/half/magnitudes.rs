//! Finds the values that are too large for fp16, by a model whose one output is how large each of them gets.

use std::collections::BTreeSet;

use contract::reports::Obstacle;
use tensor::{DType, Tensor};

use super::HEAVY;
use crate::export::FP16_MAX;
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::lower;
use crate::rewrite::{Emit, Names};
use crate::statics::{Statics, among};
use crate::trace::Trace;

/// Other inputs will give somewhat larger values than those that were seen, and so may a product's partial sums.
const HEADROOM: f64 = 4.0;
/// Of the other operators that go to fp16, those whose result can be larger than their inputs.
const GROWING: &str = "Add Div Mul Sub";

pub fn is_large(magnitude: f64) -> bool {
    magnitude * HEADROOM > FP16_MAX
}

/// Those that were large on a trace's inputs.
pub fn large_in(trace: &Trace) -> BTreeSet<String> {
    let large = trace.facts.iter().filter(|(_, fact)| fact.dtype.is_float() && is_large(fact.max_abs));
    large.map(|(name, _)| name.clone()).collect()
}

/// The model, and the values whose magnitudes its output holds. `prepared` is about to be converted.
pub fn watching(prepared: &Model) -> Result<(Model, Vec<String>), Obstacle> {
    let mut model = lower::modernise(prepared)?;
    let statics = Statics::of(&model.graph);
    let count = model.graph.all_graphs().into_iter().map(|graph| watched(graph, &statics).len()).sum::<usize>() + 1;
    let mut watcher =
        Watcher { names: Names::of(&model.graph), statics, opset: model.opset(), count, values: Vec::new() };
    model.graph.outputs = vec![watcher.watch(&mut model.graph)];
    model.graph.remove_dead();
    Ok((model, watcher.values))
}

fn watched(graph: &Graph, statics: &Statics) -> BTreeSet<String> {
    let of_node = |node: &Node| match node.op.as_str() {
        op if among(op, HEAVY) => [&node.inputs[..], &node.outputs].concat(),
        op if among(op, GROWING) => node.outputs.clone(),
        _ => Vec::new(),
    };
    let is_activation = |name: &String| statics.dtype(name) == DType::F32 && statics.weight(name).is_none();
    graph.nodes.iter().flat_map(of_node).filter(is_activation).collect()
}

struct Watcher {
    names: Names,
    statics: Statics,
    opset: i64,
    /// The length of a row, which has room for every graph's values.
    count: usize,
    values: Vec<String>,
}

impl Watcher {
    /// Returns a row with the magnitudes of this graph's values and its subgraphs', and zeros for all others.
    fn watch(&mut self, graph: &mut Graph) -> ValueInfo {
        let own = watched(graph, &self.statics);
        let mut of_subgraphs = Vec::new();
        // A branch's outputs become its node's, and a body's further ones are stacked over its rounds.
        for node in graph.nodes.iter_mut().filter(|node| among(&node.op, "If Loop")) {
            for inner in node.subgraphs_mut() {
                let row = self.watch(inner);
                inner.outputs.push(row);
            }
            let given = node.subgraphs().next().map_or(0, |inner| inner.outputs.len() - usize::from(node.op == "Loop"));
            node.outputs.resize_with(given, || self.names.fresh("magnitudes"));
            of_subgraphs.extend(node.outputs.last().cloned());
        }
        let stem = Node::new("", &[], &["magnitudes"]);
        let mut emit = Emit::new(&stem, &mut self.names);
        let flat = emit.ints(&[-1]);
        // So that an empty value has a largest element too.
        let zero = emit.constant(Tensor::zeros(DType::F32, &[1]));
        let mut pieces = vec![emit.constant(Tensor::zeros(DType::F32, &[self.values.len()]))];
        for value in &own {
            let magnitudes = emit.op("Abs", &[value]);
            let row = emit.op("Reshape", &[&magnitudes, &flat]);
            let padded = emit.node(Node::new("Concat", &[&row, &zero], &[]).with("axis", 0));
            pieces.push(emit.op("ReduceMax", &[&padded]));
        }
        self.values.extend(own);
        pieces.push(emit.constant(Tensor::zeros(DType::F32, &[self.count - self.values.len()])));
        pieces.extend(of_subgraphs.iter().map(|rows| emit.op("Reshape", &[rows, &flat])).collect::<Vec<_>>());
        let joined = emit.node(Node { inputs: pieces, ..Node::new("Concat", &[], &[]).with("axis", 0) });
        let sizes = emit.ints(&[-1, self.count as i64]);
        let rows = emit.op("Reshape", &[&joined, &sizes]);
        let largest = match self.opset {
            18.. => Node::new("ReduceMax", &[&rows, &emit.ints(&[0])], &[]),
            _ => Node::new("ReduceMax", &[&rows], &[]).with("axes", vec![0]),
        };
        let row = emit.node(largest.with("keepdims", 0));
        graph.nodes.append(&mut emit.nodes);
        graph.weights.append(&mut emit.weights);
        ValueInfo::fixed(&row, DType::F32, &[self.count])
    }
}
