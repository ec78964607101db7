//! Finds the nodes whose work each kernel does.
//!
//! rten and wonnx name them all. ONNX Runtime names one at most, so there the others are inferred: they are nodes that have
//! no kernel of their own, of the types that such a kernel fuses, at that place in the order of the run.

use std::collections::HashMap;

use contract::format;
use runner::profile::Kernel;

use super::fusions::{self, Fusion};
use super::tags_in;
use crate::graph::Node;
use crate::statics::among;
use crate::trace::{Fact, Facts};

/// `nodes` are in the order that they run. Returns places among them, for each kernel.
pub fn members(nodes: &[&Node], facts: &Facts, kernels: &[Kernel]) -> Vec<Vec<usize>> {
    let places: HashMap<_, _> = nodes.iter().enumerate().map(|(at, node)| (node.id(), at)).collect();
    let named = |kernel: &Kernel| Vec::from_iter(tags_in(&kernel.name).filter_map(|id| places.get(&id).copied()));
    let named = Vec::from_iter(kernels.iter().map(named));
    if kernels.iter().all(|kernel| kernel.op.is_empty()) {
        return named;
    }
    let mut assignment = Assignment::new(nodes, facts, kernels.len());
    // A kernel that the engine adds beside a node, such as a Reshape, may bear that node's name too.
    let fits: [fn(&Kernel, &Node) -> bool; 3] = [
        |kernel, node| kernel.op == format::operator(&node.op),
        |kernel, _| fusions::of_kernel(&kernel.op).is_some(),
        |kernel, _| !kernel.is_copy() && !among(&kernel.op, "Cast Reshape Transpose"),
    ];
    for fits in fits {
        for (at, kernel) in kernels.iter().enumerate() {
            let is_free = |&&node: &&usize| assignment.owners[node].is_none() && assignment.members[at].is_empty();
            if let Some(&node) = named[at].first().filter(is_free).filter(|&&node| fits(kernel, nodes[node])) {
                assignment.assign(node, at);
            }
        }
    }
    let windows = assignment.windows();
    for (at, kernel) in kernels.iter().enumerate().filter(|&(at, kernel)| named[at].is_empty() && !kernel.is_copy()) {
        assignment.key_of(kernel, at, &windows).into_iter().for_each(|node| assignment.assign(node, at));
    }
    let windows = assignment.windows();
    for (at, kernel) in kernels.iter().enumerate() {
        fusions::of_kernel(&kernel.op).into_iter().for_each(|fusion| assignment.spread(at, fusion, &windows));
    }
    assignment.members
}

/// The last kernel that a node depends on, and the first that depends on it.
type Window = (Option<usize>, usize);

struct Assignment<'a> {
    nodes: &'a [&'a Node],
    facts: &'a Facts,
    producers: Vec<Vec<usize>>,
    readers: Vec<Vec<usize>>,
    owners: Vec<Option<usize>>,
    members: Vec<Vec<usize>>,
}

impl<'a> Assignment<'a> {
    fn new(nodes: &'a [&'a Node], facts: &'a Facts, kernels: usize) -> Self {
        let mut made = HashMap::new();
        let mut producers = Vec::new();
        let mut readers = vec![Vec::new(); nodes.len()];
        for (at, node) in nodes.iter().enumerate() {
            let own: Vec<usize> = node.inputs.iter().filter_map(|name| made.get(name).copied()).collect();
            own.iter().for_each(|&producer| readers[producer].push(at));
            producers.push(own);
            made.extend(node.outputs.iter().filter(|name| !name.is_empty()).map(|name| (name, at)));
        }
        Self { nodes, facts, producers, readers, owners: vec![None; nodes.len()], members: vec![Vec::new(); kernels] }
    }

    fn assign(&mut self, node: usize, kernel: usize) {
        self.owners[node] = Some(kernel);
        self.members[kernel].push(node);
    }

    fn output(&self, node: usize) -> Option<&Fact> {
        self.facts.get(self.nodes[node].output(0))
    }

    fn windows(&self) -> Vec<Window> {
        let mut windows: Vec<Window> = vec![(None, usize::MAX); self.nodes.len()];
        // The engine may find a shape without the value that it is of.
        let follows_values = |&node: &usize| self.nodes[node].op != "Shape";
        for node in (0..self.nodes.len()).filter(follows_values) {
            windows[node].0 = self.producers[node].iter().filter_map(|&at| self.owners[at].or(windows[at].0)).max();
        }
        for node in (0..self.nodes.len()).rev() {
            let readers = self.readers[node].iter().copied().filter(follows_values);
            windows[node].1 = readers.map(|at| self.owners[at].unwrap_or(windows[at].1)).min().unwrap_or(usize::MAX);
        }
        windows
    }

    /// For a kernel with no tag. Of several that fit, it is the one whose result is needed soonest.
    fn key_of(&self, kernel: &Kernel, at: usize, windows: &[Window]) -> Option<usize> {
        let fusion = fusions::of_kernel(&kernel.op);
        // A branch that was not taken has no facts.
        let has_run = |node: usize| self.facts.is_empty() || self.output(node).is_some();
        let is_key = |node: usize| match (fusion, self.output(node).zip(kernel.output.as_ref())) {
            (Some(fusion), _) => among(format::operator(&self.nodes[node].op), fusion.keys),
            (None, shapes) => self.nodes[node].op == kernel.op && shapes.is_none_or(|(a, b)| a.shape == b.shape),
        };
        let fits = |&node: &usize| {
            let (after, before) = windows[node];
            self.owners[node].is_none() && after < Some(at) && at < before && is_key(node) && has_run(node)
        };
        (0..self.nodes.len()).filter(fits).min_by_key(|&node| windows[node].1)
    }

    fn spread(&mut self, kernel: usize, fusion: &Fusion, windows: &[Window]) {
        let mut may_follow = Vec::from_iter(fusion.after.split_whitespace());
        let mut next = 0;
        while let Some(&member) = self.members[kernel].get(next) {
            next += 1;
            for producer in self.producers[member].clone() {
                if self.is_loose(producer) && among(&self.nodes[producer].op, fusion.before) {
                    self.assign(producer, kernel);
                }
            }
            for reader in self.readers[member].clone() {
                let listed = may_follow.iter().position(|op| *op == self.nodes[reader].op);
                if let Some(listed) = listed.filter(|_| self.is_loose(reader) && windows[reader].0 <= Some(kernel)) {
                    may_follow.swap_remove(listed);
                    self.assign(reader, kernel);
                }
            }
        }
    }

    fn is_loose(&self, node: usize) -> bool {
        self.owners[node].is_none() && !self.output(node).is_some_and(Fact::is_constant)
    }
}
