//! A model's modules, and the ways to choose among them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// The last segment of the part that holds a parent's own nodes, such as a residual sum. With it, the children of
/// every module hold each of its nodes exactly once.
pub const OWN: &str = "(own)";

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

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("module: nothing in this model matches \"{pattern}\". {}", advice(.nearest))]
pub struct NoMatch {
    pub pattern: String,
    pub nearest: Vec<String>,
}

fn advice(nearest: &[String]) -> String {
    match nearest {
        [] => "It is too small to have modules: leave the setting empty.".into(),
        _ => format!("The nearest names are {}.", nearest.join(", ")),
    }
}

impl Module {
    pub fn is_own(&self) -> bool {
        self.path.ends_with(OWN)
    }
}

fn glob_matches(glob: &[WildMatch], path: &str) -> bool {
    path.split('.').count() == glob.len() && glob.iter().zip(path.split('.')).all(|(glob, part)| glob.matches(part))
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

    /// The paths that `pattern` names: as a path, else as a glob over paths, else as a class.
    pub fn select(&self, pattern: &str) -> Result<Vec<String>, NoMatch> {
        let glob: Vec<_> = pattern.split('.').map(WildMatch::new).collect();
        let readings: [&dyn Fn(&Module) -> bool; 3] =
            [&|module| module.path == pattern, &|module| glob_matches(&glob, &module.path), &|module| {
                module.class.as_deref() == Some(pattern)
            }];
        let paths = |matches| self.parts().iter().filter(move |&m| (matches as &dyn Fn(&Module) -> bool)(m));
        let mut found = readings.into_iter().map(|matches| paths(matches).map(|m| m.path.clone()).collect::<Vec<_>>());
        found
            .find(|paths| !paths.is_empty())
            .ok_or_else(|| NoMatch { pattern: pattern.into(), nearest: self.nearest(pattern) })
    }

    fn nearest(&self, pattern: &str) -> Vec<String> {
        let names = self.parts().iter().flat_map(|module| std::iter::once(&module.path).chain(&module.class));
        let wanted = pattern.to_lowercase();
        let likeness = |name: &str| {
            let name = name.to_lowercase();
            strsim::normalized_damerau_levenshtein(&wanted, &name) + f64::from(name.ends_with(&wanted))
        };
        let mut scored: Vec<_> = names.map(|name| (likeness(name), name)).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let distinct: indexmap::IndexSet<_> = scored.into_iter().map(|(_, name)| name).collect();
        distinct.into_iter().take(3).cloned().collect()
    }
}
