//! Choosing modules, and the order to time them in.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexSet;
use wildmatch::WildMatch;

use super::{Module, ModuleTree};

/// The pattern for every module at every level.
pub const EVERYTHING: &str = "**";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{parameter}: nothing in this model matches \"{pattern}\". {}", advice(.nearest))]
pub struct NoMatch {
    pub parameter: &'static str,
    pub pattern: String,
    pub nearest: Vec<String>,
}

fn advice(nearest: &[String]) -> String {
    match nearest {
        [] => "It is too small to have modules: leave the setting empty.".into(),
        _ => format!("The nearest names are {}.", nearest.join(", ")),
    }
}

/// `*` stays inside one segment. A last segment of `**` takes one or more.
fn matches(glob: &[WildMatch], is_open: bool, path: &str) -> bool {
    let segments = path.split('.');
    let count = segments.clone().count();
    (count == glob.len() || (is_open && count > glob.len())) && glob.iter().zip(segments).all(|(g, s)| g.matches(s))
}

impl ModuleTree {
    /// The paths that `pattern` names, in the tree's order: a path, a glob over paths, a class, or several of these
    /// with commas between.
    pub fn select(&self, pattern: &str) -> Result<Vec<String>, NoMatch> {
        let mut chosen = self.named_by(pattern);
        if chosen.is_empty() {
            for one in pattern.split(',').map(str::trim) {
                let found = self.named_by(one);
                if found.is_empty() {
                    return Err(NoMatch { parameter: "module", pattern: one.into(), nearest: self.nearest(one) });
                }
                chosen.extend(found);
            }
        }
        Ok(chosen.into_iter().map(|at| self.modules[at].path.clone()).collect())
    }

    fn named_by(&self, pattern: &str) -> BTreeSet<usize> {
        let glob: Vec<_> = pattern.split('.').map(WildMatch::new).collect();
        let is_open = pattern.rsplit('.').next() == Some(EVERYTHING);
        let readings: [&dyn Fn(&Module) -> bool; 3] =
            [&|module| module.path == pattern, &|module| matches(&glob, is_open, &module.path), &|module| {
                module.class.as_deref() == Some(pattern)
            }];
        let found =
            readings.map(|is_named| (1..self.modules.len()).filter(|&at| is_named(&self.modules[at])).collect());
        found.into_iter().find(|found: &BTreeSet<_>| !found.is_empty()).unwrap_or_default()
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
        let distinct: IndexSet<_> = scored.into_iter().map(|(_, name)| name).collect();
        distinct.into_iter().take(3).cloned().collect()
    }

    /// The pattern for "all like this one": the same place in every repeat, or failing that the same class.
    pub fn like(&self, module: &Module) -> String {
        let any_index = |segment| if str::parse::<usize>(segment).is_ok() { "*" } else { segment };
        let glob = module.path.split('.').map(any_index).collect::<Vec<_>>().join(".");
        let found = self.named_by(&glob);
        let repeats = found.len() > 1 && found.iter().all(|&at| self.modules[at].class == module.class);
        module.class.clone().filter(|_| !repeats).unwrap_or(glob)
    }

    /// Sorts `paths` into rounds, outermost first, so that no module shares a round with one inside it. A round then
    /// does at most the whole model's work, and holds each weight about once.
    pub fn rounds(&self, paths: &[String]) -> Vec<Vec<String>> {
        let paths: HashSet<&String> = paths.iter().collect();
        let is_chosen = |&at: &usize| at > 0 && paths.contains(&self.modules[at].path);
        let mut rounds: Vec<Vec<String>> = Vec::new();
        for at in (0..self.modules.len()).filter(is_chosen) {
            let level = self.lineage(at).skip(1).filter(is_chosen).count();
            rounds.resize(rounds.len().max(level + 1), Vec::new());
            rounds[level].push(self.modules[at].path.clone());
        }
        rounds
    }
}
