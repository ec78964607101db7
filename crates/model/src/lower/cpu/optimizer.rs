//! Keeps from rten's optimizer the valid graphs that it breaks. Everything else stays in the forms that it fuses.
//!
//! The tool is a screen: an `Unsqueeze` of no axes. It works in place and changes nothing, but no pattern matches
//! across it, and shape inference carries no values through it.

mod fusions;
mod inference;

use std::collections::HashSet;
use std::convert::Infallible;

use crate::graph::{Graph, Node};
use crate::rewrite::{Emit, Index, rewrite};
use crate::statics::Statics;
use crate::varying::Varying;

/// A graph as the optimizer will see it.
struct View<'a> {
    index: Index<'a>,
    statics: Statics,
    varying: Varying<'a>,
    /// The values whose elements shape inference follows.
    followed: HashSet<&'a str>,
}

/// What stands between a node and the optimizer.
enum Guard {
    /// A screen before each of these inputs.
    Inputs(Vec<usize>),
    /// A screen after the first output.
    Output,
    /// This input is first raised to this rank.
    Rank { input: usize, rank: usize },
    /// The sizes of this input are hidden.
    Sizes(usize),
}

/// Returns how many nodes were guarded.
pub fn guard(graph: &mut Graph) -> usize {
    let rules: [fn(&View, &Node) -> Option<Guard>; 3] = [fusions::lost_rank, fusions::misfit, inference::misread];
    let mut guarded = 0;
    // A guard changes what the next rule sees, and one node may need several.
    for rule in rules.into_iter().chain([inference::nameless_output as _]) {
        let before = graph.clone();
        let view = View {
            index: Index::of(&before),
            statics: Statics::of(&before),
            varying: Varying::of(&before.nodes, before.input_names(), Node::is_random),
            followed: inference::followed(&before),
        };
        let Ok(count) = rewrite(graph, |node, emit| {
            rule(&view, node).into_iter().for_each(|guard| place(guard, node, emit));
            Ok::<_, Infallible>(())
        });
        guarded += count;
    }
    guarded
}

fn screen(value: &str, emit: &mut Emit) -> Node {
    Node::new("Unsqueeze", &[value, &emit.ints(&[])], &[])
}

fn screened(value: &str, emit: &mut Emit) -> String {
    let screen = screen(value, emit);
    emit.node(screen)
}

fn place(guard: Guard, node: &Node, emit: &mut Emit) {
    let mut last = node.clone();
    match guard {
        Guard::Inputs(inputs) => inputs.into_iter().for_each(|at| last.inputs[at] = screened(node.input(at), emit)),
        Guard::Output => last = screen(&emit.node(Node { outputs: Vec::new(), ..last }), emit),
        Guard::Rank { input, rank } => {
            let ones = emit.ints(&vec![1; rank]);
            last.inputs[input] = emit.op("Expand", &[node.input(input), &ones]);
        }
        Guard::Sizes(input) => {
            let shape = screened(&emit.op("Shape", &[node.input(input)]), emit);
            last.inputs[input] = emit.op("Reshape", &[node.input(input), &shape]);
        }
    }
    emit.finish(last);
}

impl<'a> View<'a> {
    /// Whether the optimizer may fold `value`.
    fn is_constant(&self, value: &str) -> bool {
        !value.is_empty() && !self.varying.contains(value)
    }

    /// The node that makes `value`, past those that the optimizer removes first.
    fn maker(&self, value: &str) -> Option<&'a Node> {
        let is = |node: &Node, neutral: f64| self.statics.weight(node.input(1)).and_then(|w| w.item()) == Some(neutral);
        let is_removed = |node: &Node| match node.op.as_str() {
            "Identity" => true,
            "Cast" => self.statics.dtype(node.input(0)).on_cpu() == self.statics.dtype(node.output(0)).on_cpu(),
            "Add" | "Sub" => is(node, 0.0),
            "Mul" | "Div" => is(node, 1.0),
            _ => false,
        };
        std::iter::successors(self.index.producer(value), |node| self.index.producer(node.input(0)))
            .find(|node| !is_removed(node))
    }

    fn made_by(&self, value: &str, op: &str) -> Option<&'a Node> {
        self.maker(value).filter(|node| node.op == op)
    }
}
