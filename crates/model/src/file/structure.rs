//! Establishes what every pass takes for granted: nodes in order, and each name defined once in the whole model.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use super::{ReadError, invalid};
use crate::graph::{Graph, Node};

pub fn normalise(graph: &mut Graph) -> Result<(), ReadError> {
    if graph.outputs.is_empty() {
        return Err(invalid("its graph has no outputs"));
    }
    if let Some(name) = graph.captures().first() {
        return Err(invalid(format!("\"{name}\" is used, but nothing produces it")));
    }
    normalise_graph(graph, &mut HashSet::new())
}

fn normalise_graph(graph: &mut Graph, taken: &mut HashSet<String>) -> Result<(), ReadError> {
    let mut own = HashSet::new();
    if let Some(name) = graph.defines().find(|name| !own.insert(*name)) {
        return Err(invalid(format!("\"{name}\" is produced twice")));
    }
    // The two branches of an `If` may use the same names, and merged decoders do.
    let mut renamed = HashMap::new();
    for name in graph.defines() {
        let mut unique = name.to_string();
        while taken.contains(&unique) || (unique != name && own.contains(unique.as_str())) {
            unique = format!("{unique}~{}", taken.len());
        }
        if unique != name {
            renamed.insert(name.to_string(), unique.clone());
        }
        taken.insert(unique);
    }
    if !renamed.is_empty() {
        graph.rename(&|name| renamed.get(name).cloned());
    }
    sort(&mut graph.nodes)?;
    graph.nodes.iter_mut().flat_map(Node::subgraphs_mut).try_for_each(|inner| normalise_graph(inner, taken))
}

/// A topological sort that leaves sorted nodes as they are. Some converters append their casts at the end.
fn sort(nodes: &mut Vec<Node>) -> Result<(), ReadError> {
    let producers: HashMap<&str, usize> =
        nodes.iter().enumerate().flat_map(|(at, node)| node.outputs.iter().map(move |n| (n.as_str(), at))).collect();
    let mut waits = vec![0; nodes.len()];
    let mut readers = vec![Vec::new(); nodes.len()];
    for (at, node) in nodes.iter().enumerate() {
        for &producer in node.reads().into_iter().filter_map(|name| producers.get(name)) {
            waits[at] += 1;
            readers[producer].push(at);
        }
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&at| waits[at] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(at)) = ready.pop() {
        order.push(at);
        for &reader in &readers[at] {
            waits[reader] -= 1;
            if waits[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    if let Some(stuck) = waits.iter().position(|&waits| waits > 0) {
        return Err(invalid(format!("node \"{}\" waits on a cycle", nodes[stuck].label())));
    }
    *nodes = order.into_iter().map(|at| std::mem::take(&mut nodes[at])).collect();
    Ok(())
}
