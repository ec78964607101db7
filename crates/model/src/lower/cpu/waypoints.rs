//! rten plans a run by recursion from each output in turn, and a deep graph would overflow a worker's call stack.
//! It stops at what is already planned, so inner values listed before the real outputs bound its depth.
//!
//! rten refuses a graph in which its optimizer has made two outputs one. So each waypoint is an `Unsqueeze` of its own,
//! which is never removed, of a value that the inputs' values decide, which is never made a shared constant.

use std::collections::HashMap;

use tensor::Tensor;

use crate::graph::{Graph, Node, ValueInfo};
use crate::rewrite::Names;
use crate::varying::Varying;

pub const MAX_DEPTH: usize = 1000;

/// Returns how many outputs were added, which is none for all but the deepest graphs.
pub fn add(graph: &mut Graph) -> usize {
    if graph.nodes.len() < MAX_DEPTH || find(graph).is_empty() {
        return 0;
    }
    // An output would bring a dead node to life, and into the time.
    graph.remove_dead();
    let values = find(graph);
    let mut names = Names::of(graph);
    for (at, value) in values.iter().enumerate() {
        let [axes, name] = [(); 2].map(|()| names.fresh("waypoint"));
        graph.nodes.push(Node::new("Unsqueeze", &[value, &axes], &[&name]));
        graph.weights.insert(axes, Tensor::i64s(&[1], vec![0]));
        graph.outputs.insert(at, ValueInfo { name, ..ValueInfo::default() });
    }
    values.len()
}

fn find(graph: &Graph) -> Vec<String> {
    let varying = Varying::of(&graph.nodes, graph.input_names(), |_| false);
    let mut depths = HashMap::new();
    let mut found = Vec::new();
    for node in &graph.nodes {
        let mut depth = 1 + node.reads().iter().filter_map(|name| depths.get(name)).max().unwrap_or(&0);
        if depth >= MAX_DEPTH && varying.contains(node.output(0)) && gives_a_tensor(node) {
            found.push(node.output(0).to_string());
            depth = 0;
        }
        depths.extend(node.outputs.iter().map(|name| (name.as_str(), depth)));
    }
    found
}

/// The others may give a sequence.
fn gives_a_tensor(node: &Node) -> bool {
    !node.op.contains("Sequence") && !matches!(node.op.as_str(), "Identity" | "If" | "Loop")
}
