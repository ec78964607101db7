//! Splits a model that names no modules into blocks, where the fewest activations pass from one node to the next.

use std::collections::{HashMap, HashSet};

use contract::reports::Naming;

use super::flat::Flat;
use super::scopes::{Level, Scope};
use crate::graph::Node;
use crate::varying::Varying;

/// A gap that more activations cross is never called narrow.
const WIDEST: usize = 4;

/// A scope for each step that makes activations. Masks, shapes and constants get none, and so join their users.
pub fn split(flat: &Flat) -> Vec<Option<Scope>> {
    let weights = flat.graph.all_weights();
    let reads_weight = |node: &Node, rank: usize| {
        let mut read = node.inputs.iter().filter_map(|name| weights.get(name.as_str()));
        read.any(|weight| weight.len() > 1 && weight.shape.len() >= rank && weight.dtype.bits() <= 32)
    };
    let mut trunk = trunk(flat, &|node| reads_weight(node, 1));
    if trunk.is_empty() {
        trunk = self::trunk(flat, &|_| true);
    }
    let nodes: Vec<&Node> = trunk.iter().map(|&at| flat.steps[at].node).collect();
    let widths = widths(&nodes);
    let segments = |limit: usize| widths.split_inclusive(move |&width| width <= limit).map(<[_]>::len);
    let limit = (1..=WIDEST).find(|&limit| segments(limit).all(|length| length * 2 <= nodes.len())).unwrap_or(1);

    // A segment with no matrix or kernel, such as an activation function, ends the block before it.
    let is_heavy = |node: &&Node| reads_weight(node, 2) || node.op.starts_with("MatMul") || node.op.starts_with("Conv");
    let any_heavy = nodes.iter().any(is_heavy);
    let mut scopes = vec![None; flat.steps.len()];
    let mut start = 0;
    let mut begun = 0_usize;
    for length in segments(limit) {
        let segment = start..start + length;
        begun += usize::from(!any_heavy || nodes[segment.clone()].iter().any(is_heavy));
        let level = Level { path: format!("{}{}", Naming::BLOCK, begun.saturating_sub(1)), class: None };
        trunk[segment].iter().for_each(|&at| scopes[at] = Some(vec![level.clone()]));
        start += length;
    }
    scopes
}

/// The steps from where the inputs' values first meet a node that `starts` accepts.
fn trunk(flat: &Flat, starts: &dyn Fn(&Node) -> bool) -> Vec<usize> {
    let varying = Varying::of(flat.steps.iter().map(|step| step.node), flat.graph.input_names(), |_| false);
    let mut activations = HashSet::new();
    let mut trunk = Vec::new();
    for (at, node) in flat.steps.iter().map(|step| step.node).enumerate() {
        let is_fed = node.outputs.iter().any(|name| varying.contains(name));
        if is_fed && (starts(node) || node.reads().iter().any(|name| activations.contains(name))) {
            activations.extend(node.outputs.iter().map(String::as_str));
            trunk.push(at);
        }
    }
    trunk
}

/// How many values of `nodes` are still to be read after each of them.
fn widths(nodes: &[&Node]) -> Vec<usize> {
    let reads = nodes.iter().enumerate().flat_map(|(at, node)| node.reads().into_iter().map(move |name| (name, at)));
    let last_read: HashMap<&str, usize> = reads.collect();
    let mut ending = vec![0; nodes.len()];
    let mut width = 0;
    let after = |(at, node): (usize, &&Node)| {
        for &last in node.outputs.iter().filter_map(|name| last_read.get(name.as_str())).filter(|&&last| last > at) {
            ending[last] += 1;
            width += 1;
        }
        width -= ending[at];
        width
    };
    nodes.iter().enumerate().map(after).collect()
}
