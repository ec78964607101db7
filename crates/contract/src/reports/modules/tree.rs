//! A model's modules.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The last segment of the part that holds a parent's own nodes, such as a residual sum. With it, the children of
/// every module hold each of its nodes exactly once.
pub const OWN: &str = "(own)";
const WHOLE: &str = "whole model";

/// Where the tree comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    #[default]
    NodeNames,
    NodeMetadata,
    /// The file names no modules.
    NarrowPoints,
}

impl Naming {
    /// What the paths of [`Naming::NarrowPoints`] start with.
    pub const BLOCK: &str = "block.";
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Operator {
    pub nodes: usize,
    pub flops: u64,
}

/// Its figures include those of the modules inside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    /// As PyTorch writes it. The whole model's is empty.
    pub path: String,
    pub class: Option<String>,
    pub parent: Option<usize>,
    pub nodes: usize,
    pub parameters: u64,
    pub flops: Option<u64>,
    pub operators: BTreeMap<String, Operator>,
    /// All that it computes follows from weights and shapes, or lies in a branch not taken: there is nothing to time.
    pub idle: bool,
}

/// The whole model comes first, and each module is followed by those inside it, in the order they run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleTree {
    pub naming: Naming,
    pub modules: Vec<Module>,
}

/// What a group of nodes is, from how many it has of each operator. Those that do a network's work come first.
pub fn operators_label<'a>(counts: impl IntoIterator<Item = (&'a str, usize)>) -> String {
    const NAMED: usize = 3;
    let is_layer =
        |op: &str| ["Conv", "MatMul", "Gemm", "Attention", "LSTM", "GRU"].iter().any(|kind| op.contains(kind));
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(op, nodes)| (!is_layer(op), std::cmp::Reverse(nodes), op));
    let named = counts.iter().take(NAMED).map(|(op, nodes)| format!("{nodes} {}", crate::format::operator(op)));
    Vec::from_iter(named.chain((counts.len() > NAMED).then(|| "…".into()))).join(", ")
}

impl Module {
    pub fn label(&self) -> &str {
        if self.path.is_empty() { WHOLE } else { &self.path }
    }

    /// Whether its path, its class or one of its operators is what a search asks for.
    pub fn is_found_by(&self, search: &str) -> bool {
        let search = search.trim().to_lowercase();
        let mut names = std::iter::once(&self.path).chain(&self.class);
        names.any(|name| name.to_lowercase().contains(&search))
            || self.operators.keys().any(|op| op.eq_ignore_ascii_case(&search))
    }

    /// Such as "40 Conv, 38 Mul, …".
    pub fn holds(&self) -> String {
        operators_label(self.operators.iter().map(|(op, operator)| (op.as_str(), operator.nodes)))
    }

    pub fn is_own(&self) -> bool {
        self.path.ends_with(OWN)
    }
}

impl ModuleTree {
    /// Every module but the whole model.
    pub fn parts(&self) -> &[Module] {
        self.modules.get(1..).unwrap_or_default()
    }

    pub fn index_of(&self, path: &str) -> Option<usize> {
        self.modules.iter().position(|module| module.path == path)
    }

    /// A module and those around it, innermost first.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        // A saved report may hold anything, so only a parent that comes earlier is believed.
        std::iter::successors(Some(index), |&at| self.modules.get(at)?.parent.filter(|&parent| parent < at))
    }

    /// The children of each module.
    pub fn children(&self) -> Vec<Vec<usize>> {
        let mut children = vec![Vec::new(); self.modules.len()];
        for index in 0..self.modules.len() {
            self.lineage(index).nth(1).into_iter().for_each(|parent| children[parent].push(index));
        }
        children
    }

    pub fn depth(&self, index: usize) -> usize {
        self.lineage(index).count() - 1
    }

    /// The path without its parent's.
    pub fn name(&self, index: usize) -> &str {
        let Some(parent) = self.lineage(index).nth(1) else { return WHOLE };
        let path = &self.modules[index].path;
        path.strip_prefix(&self.modules[parent].path).and_then(|rest| rest.strip_prefix('.')).unwrap_or(path)
    }
}
