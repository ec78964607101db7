//! rten plans a run by recursion from each output in turn, and a deep graph would overflow a worker's call stack.
//! It stops at what is already planned, so inner values listed before the real outputs bound its depth.

use std::collections::{HashMap, HashSet};

use crate::graph::{Graph, Node, ValueInfo};

const MAX_DEPTH: usize = 1000;

/// Returns how many outputs were added, which is none for all but the deepest graphs.
pub fn add(graph: &mut Graph) -> usize {
    if graph.nodes.len() < MAX_DEPTH || find(graph).is_empty() {
        return 0;
    }
    // An output would bring a dead node to life, and into the time.
    graph.remove_dead();
    let waypoints = find(graph);
    let count = waypoints.len();
    graph.outputs.splice(0..0, waypoints);
    count
}

fn find(graph: &Graph) -> Vec<ValueInfo> {
    let outputs: HashSet<&str> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
    let (mut depths, mut waypoints) = (HashMap::new(), Vec::new());
    for node in &graph.nodes {
        let mut depth = 1 + node.reads().iter().filter_map(|name| depths.get(name)).max().unwrap_or(&0);
        let name = node.output(0);
        if depth >= MAX_DEPTH && gives_a_tensor(node) && !name.is_empty() && !outputs.contains(name) {
            waypoints.push(ValueInfo { name: name.into(), ..ValueInfo::default() });
            depth = 0;
        }
        depths.extend(node.outputs.iter().filter(|name| !name.is_empty()).map(|name| (name.as_str(), depth)));
    }
    waypoints
}

/// The others may give a sequence, which an engine cannot hand back.
fn gives_a_tensor(node: &Node) -> bool {
    !(node.op.contains("Sequence") || matches!(node.op.as_str(), "Identity" | "If" | "Loop"))
}
