//! Sequences and optionals, which the operators that pass any value on have taken only since some version.

use std::collections::HashMap;

use crate::graph::{Graph, Node};
use crate::types::Container;

pub struct Containers(HashMap<String, Container>);

impl Containers {
    pub fn of(graph: &Graph) -> Self {
        let ports = graph.all_graphs().into_iter().flat_map(|graph| graph.inputs.iter().chain(&graph.outputs));
        let mut found: HashMap<_, _> =
            ports.filter_map(|port| Some((port.name.clone(), Container::of_port(port)?))).collect();
        for node in graph.all_nodes() {
            let made = match node.op.as_str() {
                "Optional" => Some(Container::Optional),
                "Identity" => found.get(node.input(0)).copied(),
                "SequenceConstruct" | "SequenceEmpty" | "SequenceErase" | "SequenceInsert" | "SequenceMap"
                | "SplitToSequence" => Some(Container::Sequence),
                _ => None,
            };
            found.extend(made.into_iter().flat_map(|made| node.outputs.iter().map(move |name| (name.clone(), made))));
        }
        Self(found)
    }

    /// What `node` does that it could not before `version`.
    pub fn added_use(&self, version: i64, node: &Node) -> Option<&'static str> {
        let holds = |container: Container| {
            let inner = node.subgraphs().flat_map(|graph| &graph.outputs).map(|port| &port.name);
            node.inputs.iter().chain(inner).any(|name| self.0.get(name) == Some(&container))
        };
        match (version, node.op.as_str()) {
            (13, "If" | "Loop") | (14, "Identity") if holds(Container::Sequence) => Some("passing on a sequence"),
            (16, "Identity" | "If" | "Loop") if holds(Container::Optional) => Some("passing on an optional"),
            (18, "OptionalGetElement" | "OptionalHasElement") if !holds(Container::Optional) => {
                Some("an input that may not be an optional")
            }
            _ => None,
        }
    }
}
