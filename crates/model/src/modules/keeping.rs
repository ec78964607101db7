//! The nodes that `keep` names, and the name by which it can keep a layer.

use std::collections::{HashMap, HashSet};

use contract::reports::{ModuleTree, Naming, NoMatch};

use super::node_names::leaves;
use crate::graph::{Model, Node};
use crate::provenance::NodeId;

/// Nodes of the source.
#[derive(Clone, Default)]
pub struct Kept(HashSet<NodeId>);

impl Kept {
    /// `pattern` is written as for `module`, and may name single nodes too.
    pub fn of(source: &Model, pattern: Option<&str>) -> Result<Self, NoMatch> {
        let Some(pattern) = pattern else { return Ok(Self::default()) };
        let (tree, leaves) = leaves(source);
        let labels: HashSet<&str> = leaves.iter().map(|(node, _)| node.label()).collect();
        let is_whole = labels.contains(pattern) || tree.select(pattern).is_ok();
        let items: Vec<&str> = if is_whole { vec![pattern] } else { pattern.split(',').map(str::trim).collect() };
        let mut modules = HashSet::new();
        for item in items.iter().filter(|item| !item.is_empty()) {
            match tree.select(item) {
                Ok(paths) => modules.extend(paths),
                Err(_) if labels.contains(item) => {}
                Err(error) => return Err(NoMatch { parameter: "keep", ..error }),
            }
        }
        let is_kept = |&&(node, leaf): &&(&Node, usize)| {
            items.contains(&node.label()) || tree.lineage(leaf).any(|at| modules.contains(&tree.modules[at].path))
        };
        Ok(Self(leaves.iter().filter(is_kept).map(|(node, _)| node.id()).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `node` may be one that a pass made.
    pub fn has(&self, node: &Node) -> bool {
        !self.is_empty() && node.provenance.origins().iter().any(|origin| self.0.contains(origin))
    }
}

pub struct LayerNames {
    tree: ModuleTree,
    names: HashMap<NodeId, String>,
    /// The leaf of each matrix product.
    products: HashMap<NodeId, usize>,
}

impl LayerNames {
    /// A block of a nameless graph holds many layers, so there each goes by its node.
    pub fn new(source: &Model) -> Self {
        let (tree, leaves) = leaves(source);
        let name = |&(node, leaf): &(&Node, usize)| {
            let module = &tree.modules[leaf];
            let by_node = tree.naming == Naming::NarrowPoints || module.is_own() || module.path.is_empty();
            (node.id(), if by_node && !node.label().contains(',') { node.label() } else { &module.path }.into())
        };
        let products = leaves.iter().filter(|(node, _)| node.op == "MatMul").map(|&(node, leaf)| (node.id(), leaf));
        Self { names: leaves.iter().map(name).collect(), products: products.collect(), tree }
    }

    /// A fusion of several products goes by the module that holds them all.
    pub fn of(&self, node: &Node) -> String {
        let origins = node.provenance.origins();
        let leaves: Vec<usize> = origins.iter().filter_map(|origin| self.products.get(origin).copied()).collect();
        let holds_all = |module: &usize| leaves.iter().all(|&leaf| self.tree.lineage(leaf).any(|at| at == *module));
        let is_named = self.tree.naming != Naming::NarrowPoints;
        let holder = leaves.get(1).filter(|_| is_named).and_then(|&leaf| {
            self.tree.lineage(leaf).filter(holds_all).max_by_key(|&at| self.tree.lineage(at).count())
        });
        let own = || {
            origins
                .iter()
                .filter(|origin| leaves.is_empty() || self.products.contains_key(origin))
                .find_map(|origin| self.names.get(origin))
        };
        let holder = holder
            .map(|module| &self.tree.modules[module])
            .filter(|module| !module.is_own() && !module.path.is_empty());
        holder.map(|module| &module.path).or_else(own).cloned().unwrap_or_default()
    }
}
