//! Leads from the kernels that an engine ran back to the user's nodes.
//!
//! Engines tell of a kernel by name alone, and many files name no node. So each node of the build gets a *tag*, its place,
//! as its name.

mod assignment;
mod fusions;
mod rows;

use std::collections::{HashMap, HashSet};

use runner::profile::Step;

use crate::graph::{Graph, Model, Node};
use crate::lower::cpu::MAX_DEPTH;
use crate::provenance::{self, NodeId};
use crate::trace::{Facts, Trace};
pub use rows::{ProfileOptions, Traces};

const DELIMITER: char = '@';

/// A standard build whose nodes are their own origins, and are named by their tags.
pub struct TaggedModel {
    pub model: Model,
    /// Among the source's nodes, by tag.
    origins: HashMap<NodeId, Vec<NodeId>>,
}

impl TaggedModel {
    pub fn of(mut model: Model) -> Self {
        let origins = Vec::from_iter(model.graph.all_nodes().map(|node| node.provenance.origins()));
        provenance::mark_as_source(&mut model.graph);
        let origins = model.graph.all_nodes().map(Node::id).zip(origins).collect();
        name_by_tags(&mut model.graph);
        Self { model, origins }
    }
}

/// Names each node of a [`TaggedModel`] model, or of its lowered form, after the tags that it came from.
pub fn name_by_tags(graph: &mut Graph) {
    let mut count = 0;
    graph.for_each_graph(&mut |graph| {
        for node in &mut graph.nodes {
            let tag = |id| {
                if let NodeId::Source(place) = id { format!("{DELIMITER}{place}{DELIMITER}") } else { String::new() }
            };
            count += 1;
            node.name = node.provenance.origins().into_iter().map(tag).chain([format!("n{count}")]).collect();
        }
    });
}

fn tags_in(name: &str) -> impl Iterator<Item = NodeId> {
    name.split(DELIMITER).skip(1).step_by(2).filter_map(|place| place.parse().ok()).map(NodeId::Source)
}

/// `lowered` is named by tags, and `trace` is of the build that it was lowered from.
pub fn steps(lowered: &Graph, segment: usize, trace: Option<&Trace>) -> Vec<Step> {
    let none = Facts::new();
    let facts = trace.map_or(&none, |trace| &trace.facts);
    let mut constants: HashSet<&str> = lowered.weights.keys().map(String::as_str).collect();
    let mut depths: HashMap<&str, usize> = HashMap::new();
    let mut steps = Vec::new();
    for node in &lowered.nodes {
        let mut reads = node.reads();
        let follows_from_constants = reads.iter().all(|name| constants.contains(name)) && !node.is_random();
        let is_constant = follows_from_constants || facts.get(node.output(0)).is_some_and(|fact| fact.is_constant());
        let depth = 1 + reads.iter().filter_map(|name| depths.get(name)).max().unwrap_or(&0);
        depths.extend(node.outputs.iter().map(|name| (name.as_str(), depth)));
        constants.extend(node.outputs.iter().map(String::as_str).filter(|_| is_constant));
        // rten's optimizer may compute a shape from those of the model's inputs.
        reads.extend(lowered.input_names().filter(|_| node.op == "Shape"));
        steps.push(Step {
            name: node.name.clone(),
            segment,
            reads: reads.into_iter().filter(|name| !lowered.weights.contains_key(*name)).map(String::from).collect(),
            writes: node.outputs.iter().filter(|name| !name.is_empty()).cloned().collect(),
            // To find out, rten recurses as deep as the node lies.
            may_be_folded: is_constant && depth < MAX_DEPTH,
        });
    }
    steps
}
