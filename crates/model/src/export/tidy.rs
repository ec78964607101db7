//! Removes what does no work: nodes that pass a value on, and repeats of a node or of a weight.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use tensor::{DType, Tensor};

use crate::graph::{Graph, Node};
use crate::provenance::{NodeId, Provenance};
use crate::statics::Statics;

/// The value that stands in for each one that was removed.
#[derive(Default)]
struct Aliases(HashMap<String, String>);

impl Aliases {
    fn redirect(&self, node: &mut Node) {
        for input in &mut node.inputs {
            if let Some(kept) = self.0.get(input) {
                input.clone_from(kept);
            }
        }
    }
}

/// The outputs of every graph. They keep their names, and so their nodes.
pub fn output_names(graph: &Graph) -> HashSet<String> {
    graph.all_graphs().into_iter().flat_map(|graph| &graph.outputs).map(|output| output.name.clone()).collect()
}

pub fn remove_identities(graph: &mut Graph) -> usize {
    let statics = Statics::of(graph);
    let outputs = output_names(graph);
    let mut aliases = Aliases::default();
    bypass(graph, &statics, &outputs, &mut aliases);
    // One that makes an output goes too, where the node before it can make that output instead.
    let mut renamed = HashMap::new();
    graph.for_each_graph(&mut |graph| {
        let mut made: HashSet<String> = graph.nodes.iter().flat_map(|node| node.outputs.clone()).collect();
        graph.nodes.retain(|node| {
            let goes = node.op == "Identity" && !outputs.contains(node.input(0)) && made.remove(node.input(0));
            renamed.extend(goes.then(|| (node.input(0).to_string(), node.output(0).to_string())));
            !goes
        });
    });
    graph.rename(&|name| renamed.get(name).cloned());
    aliases.0.len() + renamed.len()
}

fn bypass(graph: &mut Graph, statics: &Statics, outputs: &HashSet<String>, aliases: &mut Aliases) {
    graph.nodes.retain_mut(|node| {
        aliases.redirect(node);
        node.subgraphs_mut().for_each(|inner| bypass(inner, statics, outputs, aliases));
        if !passes_on(node, statics) {
            return true;
        }
        if outputs.contains(node.output(0)) {
            node.op = "Identity".into();
            node.attrs = Default::default();
            node.inputs.truncate(1);
            node.outputs.truncate(1);
            return true;
        }
        aliases.0.insert(node.output(0).into(), node.input(0).into());
        false
    });
}

/// Whether the node's one output is always its first input.
fn passes_on(node: &Node, statics: &Statics) -> bool {
    let scalar = |index: usize| statics.weight(node.input(index)).filter(|w| w.shape.is_empty()).and_then(Tensor::item);
    let same_type = || statics.dtype(node.input(0)) == statics.dtype(node.output(0));
    let passes = match node.op.as_str() {
        "Identity" => true,
        "Dropout" => node.output(1).is_empty() && (node.input(2).is_empty() || scalar(2) == Some(0.0)),
        "Cast" | "CastLike" => same_type() && statics.dtype(node.input(0)) != DType::Unknown,
        "Concat" | "Sum" | "Max" | "Min" | "Mean" => node.inputs.len() == 1,
        "Transpose" => node.ints("perm").is_some_and(|perm| perm.iter().copied().eq(0..perm.len() as i64)),
        "Mul" | "Div" => scalar(1) == Some(1.0),
        "Add" | "Sub" => scalar(1) == Some(0.0),
        _ => false,
    };
    passes && !node.input(0).is_empty() && !node.output(0).is_empty()
}

/// Merges equal weights, and then equal nodes, within each graph.
pub fn merge_duplicates(graph: &mut Graph) -> usize {
    let outputs = output_names(graph);
    let mut aliases = Aliases::default();
    graph.for_each_graph(&mut |graph| {
        // Keyed on their ends, so that large weights are compared only when they are likely to be equal.
        let mut first = HashMap::new();
        for (name, weight) in graph.weights.iter().filter(|(name, _)| !outputs.contains(*name)) {
            let data = &weight.data;
            let end = weight.data.len().min(256);
            let key = (weight.dtype, &weight.shape, &data[..end], &data[data.len() - end..]);
            let (kept, kept_data) = *first.entry(key).or_insert((name, data));
            aliases.0.extend((kept != name && kept_data == data).then(|| (name.clone(), kept.clone())));
        }
        graph.weights.retain(|name, _| !aliases.0.contains_key(name));
    });
    // An operator of another domain may keep state.
    let is_pure = |node: &Node| !node.is_random() && !node.op.contains('.') && node.subgraphs().next().is_none();
    merge(graph, &is_pure, &outputs, &mut aliases);
    aliases.0.len()
}

/// Merges the equal nodes among those that `may_merge`.
pub fn merge_nodes(graph: &mut Graph, may_merge: impl Fn(&Node) -> bool) {
    let outputs = output_names(graph);
    merge(graph, &may_merge, &outputs, &mut Aliases::default());
}

fn merge(graph: &mut Graph, may_merge: &impl Fn(&Node) -> bool, outputs: &HashSet<String>, aliases: &mut Aliases) {
    let mut seen: HashMap<String, (NodeId, Vec<String>)> = HashMap::new();
    let mut duplicates: HashMap<NodeId, Vec<Provenance>> = HashMap::new();
    graph.nodes.retain_mut(|node| {
        aliases.redirect(node);
        node.subgraphs_mut().for_each(|inner| merge(inner, may_merge, outputs, aliases));
        if !may_merge(node) {
            return true;
        }
        let named: Vec<bool> = node.outputs.iter().map(|name| !name.is_empty()).collect();
        match seen.entry(format!("{:?}", (&node.op, &node.inputs, &node.attrs, named))) {
            Entry::Vacant(entry) => _ = entry.insert((node.id(), node.outputs.clone())),
            Entry::Occupied(_) if node.outputs.iter().any(|name| outputs.contains(name)) => {}
            Entry::Occupied(entry) => {
                let (kept, kept_outputs) = entry.get();
                duplicates.entry(*kept).or_default().push(node.provenance.clone());
                let pairs = node.outputs.iter().cloned().zip(kept_outputs.iter().cloned());
                aliases.0.extend(pairs.filter(|(name, _)| !name.is_empty()));
                return false;
            }
        }
        true
    });
    for node in &mut graph.nodes {
        if let Some(duplicates) = duplicates.get(&node.id()) {
            node.provenance.absorb(duplicates);
        }
    }
}

/// Drops the weights that nothing reads, and the unread nodes that `may_go`. A pass clears up after itself with
/// this, since the source's own dead nodes must stay when optimisation is off.
pub fn drop_unread(graph: &mut Graph, may_go: impl Fn(&Node) -> bool) {
    graph.for_each_graph(&mut |graph| {
        let mut read: HashSet<String> = graph.outputs.iter().map(|output| output.name.clone()).collect();
        graph.nodes.reverse();
        graph.nodes.retain(|node| {
            let stays = !may_go(node) || node.outputs.iter().any(|output| read.contains(output));
            read.extend(node.reads().into_iter().filter(|_| stays).map(String::from));
            stays
        });
        graph.nodes.reverse();
        graph.weights.retain(|name, _| read.contains(name));
    });
}
