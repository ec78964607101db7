//! Cuts a graph into pieces that run in turn, where some of its nodes must run apart from the others.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexSet;

use crate::graph::{Graph, Node, ValueInfo};

pub struct Piece {
    pub graph: Graph,
    pub is_apart: bool,
}

/// `port` describes a value that passes between pieces. What follows from the weights alone is in each piece that needs it.
pub fn cut(graph: &Graph, is_apart: &dyn Fn(&Node) -> bool, port: &dyn Fn(&str) -> ValueInfo) -> Vec<Piece> {
    let reads = Vec::from_iter(graph.nodes.iter().map(Node::reads));
    let places = graph.nodes.iter().enumerate();
    let makers: HashMap<&str, usize> =
        places.flat_map(|(at, node)| node.outputs.iter().map(move |name| (name.as_str(), at))).collect();
    let turns = turns(graph, &reads, &makers, is_apart);
    let turn_of = |name: &str| turns[*makers.get(name)?];

    let mut wanted: BTreeMap<usize, IndexSet<&str>> = BTreeMap::new();
    let last_together = turns.iter().flatten().copied().filter(|turn| turn % 2 == 0).max().unwrap_or(0);
    for output in &graph.outputs {
        wanted.entry(turn_of(&output.name).unwrap_or(last_together)).or_default().insert(&output.name);
    }
    let mut pieces = Vec::new();
    while let Some((turn, outputs)) = wanted.pop_last() {
        let mut members = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = Vec::from_iter(outputs.iter().copied());
        let mut piece = Graph { name: graph.name.clone(), ..Graph::default() };
        while let Some(name) = pending.pop() {
            match (makers.get(name), turn_of(name)) {
                _ if !seen.insert(name) => {}
                (Some(&maker), made_in) if made_in.is_none_or(|made_in| made_in == turn) => {
                    members.push(maker);
                    pending.extend(&reads[maker]);
                }
                (_, Some(earlier)) => {
                    wanted.entry(earlier).or_default().insert(name);
                    piece.inputs.push(port(name));
                }
                _ => match graph.weights.get(name) {
                    Some(weight) => _ = piece.weights.insert(name.into(), weight.clone()),
                    None => piece.inputs.extend(graph.inputs.iter().find(|input| input.name == name).cloned()),
                },
            }
        }
        members.sort_unstable();
        members.dedup();
        piece.nodes = members.into_iter().map(|at| graph.nodes[at].clone()).collect();
        piece.outputs = outputs.into_iter().map(port).collect();
        pieces.push(Piece { graph: piece, is_apart: turn % 2 == 1 });
    }
    pieces.reverse();
    pieces
}

/// Odd turns are for the nodes that are apart, which run as soon as they can. The others run as late as they can, which keeps
/// each with its reader, for an engine to fuse. A node that follows from the weights has no turn.
fn turns(
    graph: &Graph,
    reads: &[Vec<&str>],
    makers: &HashMap<&str, usize>,
    is_apart: &dyn Fn(&Node) -> bool,
) -> Vec<Option<usize>> {
    let inputs = HashSet::<&str>::from_iter(graph.input_names());
    let mut turns = Vec::<Option<usize>>::new();
    for (node, reads) in graph.nodes.iter().zip(reads) {
        let turn_of = |name: &&str| makers.get(name).map_or(inputs.contains(name).then_some(0), |&maker| turns[maker]);
        let is_apart = is_apart(node);
        let is_random = node.subgraphs().flat_map(Graph::all_nodes).chain([node]).any(Node::is_random);
        let soonest = reads.iter().filter_map(turn_of).max().or((is_apart || is_random).then_some(0));
        turns.push(soonest.map(|turn| turn + (turn + usize::from(is_apart)) % 2));
    }
    let mut needed_by = vec![None::<usize>; turns.len()];
    for at in (0..turns.len()).rev() {
        let Some(turn) = &mut turns[at] else { continue };
        if let Some(latest) = needed_by[at].filter(|_| *turn % 2 == 0) {
            *turn = latest - latest % 2;
        }
        for &maker in reads[at].iter().filter_map(|name| makers.get(name)) {
            needed_by[maker] = Some(needed_by[maker].map_or(*turn, |other| other.min(*turn)));
        }
    }
    turns
}

#[cfg(test)]
mod tests {
    use tensor::Tensor;

    use super::*;

    #[test]
    fn nodes_apart_run_together_where_they_can_and_the_others_beside_their_readers() {
        let port = |name: &str| ValueInfo { name: name.into(), ..ValueInfo::default() };
        let nodes = ["Neg w c", "Abs x late", "Add x,c a", "Apart a q", "Apart a k", "Neg x dead", "Sum q,k,late,c y"]
            .map(|node| {
                let [op, inputs, output] = Vec::from_iter(node.split(' '))[..] else { unreachable!() };
                Node::new(op, &Vec::from_iter(inputs.split(',')), &[output])
            });
        let graph = Graph {
            nodes: nodes.into(),
            weights: [("w".into(), Tensor::f32s(&[], vec![1.0]))].into(),
            inputs: vec![port("x")],
            outputs: ["y", "k", "x", "c"].map(port).into(),
            ..Graph::default()
        };
        let describe = |Piece { graph, is_apart }: &Piece| {
            let sorted = |ports: &[ValueInfo]| {
                let names = std::collections::BTreeSet::from_iter(ports.iter().map(|port| port.name.as_str()));
                Vec::from_iter(names).join(",")
            };
            let nodes = Vec::from_iter(graph.nodes.iter().map(Node::label)).join(" ");
            format!("{is_apart}: {} > {nodes} > {}", sorted(&graph.inputs), sorted(&graph.outputs))
        };
        let pieces = cut(&graph, &|node| node.op == "Apart", &port);
        assert_eq!(
            Vec::from_iter(pieces.iter().map(describe)),
            ["false: x > c a > a", "true: a > q k > k,q", "false: k,q,x > c late y > c,x,y"]
        );
    }
}
