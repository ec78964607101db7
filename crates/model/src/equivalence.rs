//! Whether two models give the very same outputs, told without running either. It trusts no pass's account of itself.

use std::collections::{HashMap, HashSet};

use crate::graph::{Graph, Model, Node};

/// A graph, with the node that makes each value, and which of its outputs that is.
struct Producers<'a>(&'a Graph, HashMap<&'a str, (&'a Node, usize)>);

impl<'a> Producers<'a> {
    fn of(graph: &'a Graph) -> Self {
        let made = |node: &'a Node| node.outputs.iter().enumerate().map(move |(at, name)| (name.as_str(), (node, at)));
        Self(graph, graph.nodes.iter().flat_map(made).filter(|(name, _)| !name.is_empty()).collect())
    }

    fn behind_identities(&self, mut name: &'a str) -> &'a str {
        while let Some((node, _)) = self.1.get(name).filter(|(node, _)| node.op == "Identity") {
            name = node.input(0);
        }
        name
    }
}

/// True only if each output of both comes by the same operators from the same inputs and weights. Names, dead nodes,
/// identities and duplicates make no difference.
pub fn compute_alike(a: &Model, b: &Model) -> bool {
    if a.opsets != b.opsets || a.graph.inputs != b.graph.inputs || a.graph.outputs != b.graph.outputs {
        return false;
    }
    let a = Producers::of(&a.graph);
    let b = Producers::of(&b.graph);
    let mut pending = Vec::from_iter(a.0.outputs.iter().map(|output| (output.name.as_str(), output.name.as_str())));
    let mut seen = HashSet::new();
    while let Some((x, y)) = pending.pop() {
        let x = a.behind_identities(x);
        let y = b.behind_identities(y);
        if !seen.insert((x, y)) {
            continue;
        }
        let is_alike = match (a.1.get(x), b.1.get(y)) {
            (Some((one, at)), Some((other, other_at))) => {
                // Equal subgraphs capture the same names, whose values are compared with the inputs'.
                pending.extend(one.reads().into_iter().zip(other.reads()));
                at == other_at && are_one_operation(one, other)
            }
            (None, None) => match (a.0.weights.get(x), b.0.weights.get(y)) {
                (None, None) => x == y,
                (one, other) => one == other,
            },
            _ => false,
        };
        if !is_alike {
            return false;
        }
    }
    true
}

fn are_one_operation(a: &Node, b: &Node) -> bool {
    let same_gaps = |a: &[String], b: &[String]| a.iter().map(String::is_empty).eq(b.iter().map(String::is_empty));
    let is_same_call = same_gaps(&a.inputs, &b.inputs) && same_gaps(&a.outputs, &b.outputs);
    a.op == b.op && a.attrs == b.attrs && is_same_call && !a.is_random()
}

#[cfg(test)]
mod tests {
    use tensor::{DType, Tensor};

    use super::*;
    use crate::graph::ValueInfo;

    /// Each node is its operator, its outputs and its inputs: `Add y x,one`.
    fn model(nodes: &str) -> Model {
        let node = |text: &str| {
            let words: Vec<Vec<&str>> = text.split(' ').map(|word| word.split(',').collect()).collect();
            Node::new(words[0][0], &words[2], &words[1])
        };
        let port = |name| ValueInfo::fixed(name, DType::F32, &[2]);
        let weight = |(name, value): (&str, f32)| (name.into(), Tensor::f32s(&[], vec![value]));
        let weights = [("one", 1.0), ("unit", 1.0), ("two", 2.0)].map(weight).into();
        let nodes = nodes.split("; ").map(node).collect();
        let inputs = vec![port("x"), port("z")];
        let outputs = vec![port("y")];
        Model::new(Graph { nodes, weights, inputs, outputs, ..Graph::default() }, 17)
    }

    #[test]
    fn names_dead_nodes_identities_and_duplicates_make_no_difference() {
        let source = model("Add a x,one; Add b x,unit; Neg dead z; Mul c a,b; Identity y c");
        assert!(compute_alike(&source, &model("Add sum x,one; Mul y sum,sum")));
    }

    #[test]
    fn any_other_change_does() {
        let pairs = [
            ("Add y x,one", "Add y x,two"),
            ("Add y x,one", "Add y z,one"),
            ("Add y x,one", "Sub y x,one"),
            ("Sub y x,z", "Sub y z,x"),
            ("Clip y x,,one", "Clip y x,one,"),
            ("Split y,rest x", "Split rest,y x"),
            ("Add sum one,one; Add y x,sum", "Add y x,two"),
            ("RandomNormalLike y x", "RandomNormalLike y x"),
        ];
        for (a, b) in pairs {
            assert!(!compute_alike(&model(a), &model(b)), "{a} and {b}");
        }
        let mut steeper = model("Elu y x");
        steeper.graph.nodes[0].attrs.insert("alpha".into(), 2.0.into());
        assert!(!compute_alike(&model("Elu y x"), &steeper));
    }
}
