//! What each of the user's nodes is called, and which module it is in.

use std::collections::{HashMap, HashSet};

use contract::reports::ModuleTree;

use super::assign::Assignment;
use super::flat::Flat;
use crate::graph::{Graph, Model, Node};
use crate::provenance::NodeId;

/// Each node of the source, with its leaf.
pub(super) fn leaves(model: &Model) -> (ModuleTree, Vec<(&Node, usize)>) {
    let flat = Flat::of(&model.graph, None);
    let Assignment { tree, owners } = Assignment::of(&flat);
    let mut leaves = Vec::new();
    for (step, owner) in flat.steps.iter().zip(owners) {
        let inner = step.node.subgraphs().flat_map(Graph::all_nodes);
        leaves.extend(std::iter::once(step.node).chain(inner).map(|node| (node, owner)));
    }
    (tree, leaves)
}

pub struct NodeNames<'a> {
    tree: ModuleTree,
    leaves: HashMap<NodeId, usize>,
    names: HashMap<NodeId, (&'a Node, String)>,
}

impl<'a> NodeNames<'a> {
    pub fn of(source: &'a Model) -> Self {
        let (tree, leaves) = leaves(source);
        let mut taken = HashSet::new();
        let name = |(place, node): (usize, &'a Node)| {
            let is_first = taken.insert(node.label());
            (node.id(), (node, if is_first { node.label().into() } else { format!("{}@{place}", node.label()) }))
        };
        let names = source.graph.all_nodes().enumerate().map(name).collect();
        Self { tree, leaves: leaves.into_iter().map(|(node, leaf)| (node.id(), leaf)).collect(), names }
    }

    pub fn node(&self, id: NodeId) -> Option<&'a Node> {
        Some(self.names.get(&id)?.0)
    }

    /// No two are alike, though the file's may be.
    pub fn name(&self, id: NodeId) -> String {
        self.names.get(&id).map(|(_, name)| name.clone()).unwrap_or_default()
    }

    /// The path of the innermost module that holds them all.
    pub fn module_around(&self, ids: &[NodeId]) -> String {
        let leaves = Vec::from_iter(ids.iter().filter_map(|id| self.leaves.get(id).copied()));
        let holds_all = |&module: &usize| leaves.iter().all(|&leaf| self.tree.lineage(leaf).any(|at| at == module));
        let around = leaves.first().into_iter().flat_map(|&leaf| self.tree.lineage(leaf)).filter(holds_all);
        let module = around.map(|at| &self.tree.modules[at]).find(|module| !module.is_own());
        module.map(|module| module.path.clone()).unwrap_or_default()
    }
}
