//! Which output may be an input's next value, whatever their names: the one of its shape that is nearest to it in the graph.

use std::collections::HashMap;

use contract::reports::Port;
use data::workloads::streaming;

use crate::graph::{Graph, Node};
use crate::operators::Cost;

/// Each takes a pass over the graph.
const MOST_FOLLOWED: usize = 200;

/// The fewest computing nodes between an input and each value that follows from it.
type Distances<'a> = HashMap<&'a str, usize>;

pub fn describe(inputs: &mut [Port], outputs: &[Port], graph: &Graph) {
    let mut pairs = Vec::new();
    let has_a_match = |input: &usize| outputs.iter().any(|output| streaming::fits(&inputs[*input], output));
    for input in streaming::possible_states(inputs).into_iter().filter(has_a_match).take(MOST_FOLLOWED) {
        let mut distances = Distances::from([(inputs[input].name.as_str(), 0)]);
        follow(graph, &mut distances);
        let fitting = outputs.iter().enumerate().filter(|(_, output)| streaming::fits(&inputs[input], output));
        pairs.extend(fitting.filter_map(|(at, output)| Some((*distances.get(output.name.as_str())?, input, at))));
    }
    pairs.sort_unstable();
    // The nearest pair of all is settled first. Where it has an equal that shares an end, neither says anything.
    while let Some(&(distance, input, output)) = pairs.first() {
        let shares_an_end =
            |&(_, other_input, other_output): &(usize, usize, usize)| other_input == input || other_output == output;
        let (rivals, others): (Vec<_>, Vec<_>) = pairs.into_iter().partition(shares_an_end);
        let tied = Vec::from_iter(rivals.into_iter().filter(|rival| rival.0 == distance));
        inputs[input].successor = (tied.len() == 1).then(|| outputs[output].name.clone());
        pairs =
            others.into_iter().filter(|pair| tied.iter().all(|rival| rival.1 != pair.1 && rival.2 != pair.2)).collect();
    }
}

fn follow<'a>(graph: &'a Graph, distances: &mut Distances<'a>) {
    for node in graph.nodes.iter().filter(|node| !matches!(node.op.as_str(), "Shape" | "Size")) {
        let branches = Vec::from_iter(node.subgraphs().filter(|_| node.op == "If"));
        branches.iter().for_each(|branch| follow(branch, distances));
        let reads = if branches.is_empty() { node.reads() } else { Vec::new() };
        for (at, output) in node.outputs.iter().enumerate().filter(|(_, output)| !output.is_empty()) {
            let of_branches =
                branches.iter().filter_map(|branch| distances.get(branch.outputs.get(at)?.name.as_str()).copied());
            let of_reads = reads.iter().filter_map(|name| Some(distances.get(name)? + length(node, name, at)));
            let nearest = of_reads.chain(of_branches).min();
            distances.extend(nearest.map(|distance| (output.as_str(), distance)));
        }
    }
}

/// Of the way through `node`. A recurrent operator gives its two states in the order that it takes them.
fn length(node: &Node, input: &str, output: usize) -> usize {
    match node.operator().cost {
        Cost::MovesData => 0,
        Cost::Recurrent if output == 0 || node.input(output + 4) != input => 2,
        _ => 1,
    }
}
