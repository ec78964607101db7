//! Which values depend on the values of a model's inputs, judged without running anything. The others fold away once
//! the shapes are fixed.

use std::collections::HashSet;

use crate::graph::Node;

pub struct Varying<'a> {
    values: HashSet<&'a str>,
    /// The nodes that make them, in order. Those of a subgraph follow the node that holds it.
    pub nodes: Vec<&'a Node>,
}

impl<'a> Varying<'a> {
    /// Follows `inputs` through `nodes`. A node that `varies_alone` starts a trail of its own.
    pub fn of(
        nodes: impl IntoIterator<Item = &'a Node>,
        inputs: impl IntoIterator<Item = &'a str>,
        varies_alone: fn(&Node) -> bool,
    ) -> Self {
        let mut varying = Self { values: inputs.into_iter().collect(), nodes: Vec::new() };
        nodes.into_iter().for_each(|node| varying.visit(node, varies_alone));
        varying
    }

    pub fn contains(&self, value: &str) -> bool {
        self.values.contains(value)
    }

    fn visit(&mut self, node: &'a Node, varies_alone: fn(&Node) -> bool) {
        let reads_only_shapes = matches!(node.op.as_str(), "Shape" | "Size");
        if reads_only_shapes || !(varies_alone(node) || node.reads().iter().any(|name| self.contains(name))) {
            return;
        }
        self.nodes.push(node);
        for inner in node.subgraphs() {
            self.values.extend(inner.input_names());
            inner.nodes.iter().for_each(|node| self.visit(node, varies_alone));
        }
        self.values.extend(node.outputs.iter().map(String::as_str).filter(|name| !name.is_empty()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{Graph, ValueInfo};

    #[test]
    fn values_are_followed_into_subgraphs_and_not_through_shapes() {
        let body = Graph {
            inputs: vec![ValueInfo { name: "carried".into(), ..ValueInfo::default() }],
            nodes: vec![Node::new("Neg", &["w"], &["fixed"]), Node::new("Neg", &["carried"], &["inner"])],
            ..Graph::default()
        };
        let nodes = [
            Node::new("Shape", &["x"], &["shape"]),
            Node::new("Abs", &["shape"], &["sizes"]),
            Node::new("RandomUniformLike", &["w"], &["noise"]),
            Node::new("Loop", &["", "", "x"], &["looped"]).with("body", body),
            Node::new("Add", &["looped", "sizes"], &["y"]),
        ];
        let labels = |varies_alone| {
            Varying::of(&nodes, ["x"], varies_alone).nodes.into_iter().map(Node::label).collect::<Vec<_>>()
        };
        assert_eq!(labels(|_| false), ["looped", "inner", "y"]);
        assert_eq!(labels(Node::is_random), ["noise", "looped", "inner", "y"]);
    }
}
