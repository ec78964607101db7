//! A model's nodes as one list, with every `If` that holds modules opened.

use std::collections::{HashMap, HashSet};

use super::scopes;
use crate::graph::{Graph, Node};
use crate::trace::{Fact, Trace};

#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub graph: &'a Graph,
    /// The innermost opened `If` around it whose branch the inputs' values choose.
    pub chosen_by: Option<&'a Node>,
}

pub struct Step<'a> {
    pub node: &'a Node,
    pub place: Place<'a>,
    /// False in a branch that the trace did not take.
    pub runs: bool,
}

/// The steps are the same with a trace and without.
pub struct Flat<'a> {
    pub graph: &'a Graph,
    pub steps: Vec<Step<'a>>,
    /// What must be computed though no step reads it: the model's outputs, and the conditions of opened `If`s.
    results: Vec<&'a str>,
    /// From an opened `If`'s outputs to those of the branch it took.
    aliases: HashMap<&'a str, &'a str>,
    node_count: usize,
}

impl<'a> Flat<'a> {
    pub fn of(graph: &'a Graph, trace: Option<&Trace>) -> Self {
        let results = graph.outputs.iter().map(|output| output.name.as_str()).collect();
        let node_count = graph.all_nodes().count();
        let mut flat = Self { graph, steps: Vec::new(), results, aliases: HashMap::new(), node_count };
        flat.add(Place { graph, chosen_by: None }, true, trace);
        flat
    }

    fn add(&mut self, place: Place<'a>, runs: bool, trace: Option<&Trace>) {
        for node in &place.graph.nodes {
            if !self.holds_modules(node) {
                self.steps.push(Step { node, place, runs });
                continue;
            }
            let is_fixed = trace.is_none_or(|trace| is_constant(trace, node.input(0)));
            let chosen_by = if is_fixed { place.chosen_by } else { Some(node) };
            for graph in node.subgraphs() {
                let is_taken = |trace: &Trace| trace.taken(node).is_some_and(|taken| std::ptr::eq(taken, graph));
                let runs = runs && trace.is_none_or(is_taken);
                self.add(Place { graph, chosen_by }, runs, trace);
                if runs {
                    self.results.push(node.input(0));
                    for (outer, inner) in node.outputs.iter().zip(&graph.outputs) {
                        self.aliases.insert(outer, self.resolve(&inner.name));
                    }
                }
            }
        }
    }

    /// An `If` that lies within one module, as the exporters' own do, stays one node.
    fn holds_modules(&self, node: &Node) -> bool {
        let inner = || node.subgraphs().flat_map(Graph::all_nodes);
        node.op == "If" && {
            let own = scopes::of(node);
            inner().filter_map(scopes::of).any(|scope| Some(&scope) != own.as_ref())
                || (own.is_none() && inner().count() * 2 > self.node_count)
        }
    }

    /// The name under which a step makes `value`.
    pub fn resolve<'b>(&self, value: &'b str) -> &'b str
    where
        'a: 'b,
    {
        self.aliases.get(value).copied().unwrap_or(value)
    }

    pub fn reads(&self, node: &'a Node) -> impl Iterator<Item = &'a str> {
        node.reads().into_iter().map(|name| self.resolve(name))
    }

    pub fn results(&self) -> impl Iterator<Item = &'a str> {
        self.results.iter().map(|name| self.resolve(name))
    }

    /// For each step, whether it carries the inputs' values towards a result.
    pub fn working(&self, trace: &Trace) -> Vec<bool> {
        let mut needed: HashSet<&str> = self.results().collect();
        let mut working = vec![false; self.steps.len()];
        for (at, step) in self.steps.iter().enumerate().rev().filter(|(_, step)| step.runs) {
            if step.node.outputs.iter().any(|name| needed.contains(name.as_str()) && !is_constant(trace, name)) {
                working[at] = true;
                needed.extend(self.reads(step.node));
            }
        }
        working
    }
}

pub fn is_constant(trace: &Trace, value: &str) -> bool {
    trace.facts.get(value).is_some_and(Fact::is_constant)
}
