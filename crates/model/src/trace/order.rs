//! The order in which a graph's nodes are traced.

use std::collections::HashMap;

use crate::graph::{Graph, Node};

/// The graph's own order, but a node that reads only constants waits until its value is needed. Quantisers write every
/// weight's `DequantizeLinear` first, and those values do not all fit in memory at once.
pub fn unpacking_last<'a>(graph: &'a Graph, is_constant: &dyn Fn(&str) -> bool) -> Vec<&'a Node> {
    let mut makers: HashMap<&str, usize> = HashMap::new();
    let mut is_waiting = vec![false; graph.nodes.len()];
    let mut order = Vec::new();
    for (at, node) in graph.nodes.iter().enumerate() {
        if node.reads().into_iter().all(|name| is_constant(name) || makers.contains_key(name)) {
            makers.extend(node.outputs.iter().map(|name| (name.as_str(), at)));
            is_waiting[at] = true;
            continue;
        }
        let mut due = vec![at];
        let mut visited = 0;
        while let Some(&reader) = due.get(visited) {
            let read = graph.nodes[reader].reads().into_iter().filter_map(|name| makers.get(name).copied());
            due.extend(read.filter(|&maker| std::mem::take(&mut is_waiting[maker])));
            visited += 1;
        }
        due.sort_unstable();
        order.extend(due);
    }
    order.extend((0..graph.nodes.len()).filter(|&at| is_waiting[at]));
    order.into_iter().map(|at| &graph.nodes[at]).collect()
}
