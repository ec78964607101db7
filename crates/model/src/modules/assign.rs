//! Gives every node to exactly one leaf of the module tree.

use std::collections::{HashMap, HashSet};

use contract::reports::{Module, ModuleTree, Naming, OWN};

use super::flat::Flat;
use super::scopes::{Level, Scope};
use super::{blocks, scopes};

const ROOT: usize = 0;

pub struct Assignment {
    /// Paths, classes and parents: no figures yet.
    pub tree: ModuleTree,
    /// The leaf of each step.
    pub owners: Vec<usize>,
}

impl Assignment {
    pub fn of(flat: &Flat) -> Self {
        let (naming, scopes) = read_scopes(flat);
        let tree = ModuleTree { naming, modules: vec![Module::default()] };
        let mut builder = Builder { tree, children: HashMap::new(), paths: HashSet::new() };
        let named = scopes.into_iter().map(|scope| Some(scope?.into_iter().fold(ROOT, |at, l| builder.child(at, l))));
        let named: Vec<_> = named.collect();
        let mut owners = adopt_unscoped(flat, &builder.tree, named);
        let parents: HashSet<usize> = builder.tree.modules.iter().filter_map(|module| module.parent).collect();
        for owner in owners.iter_mut().filter(|owner| parents.contains(owner)) {
            let path = match builder.tree.modules[*owner].path.as_str() {
                "" => OWN.into(),
                parent => format!("{parent}.{OWN}"),
            };
            *owner = builder.child(*owner, Level { path, class: None });
        }
        in_running_order(flat, builder.tree, &owners)
    }
}

fn read_scopes(flat: &Flat) -> (Naming, Vec<Option<Scope>>) {
    let nodes = || flat.steps.iter().map(|step| step.node);
    let scopes: Vec<_> = nodes().map(scopes::of).collect();
    // A few stray slashes do not make a tree.
    if scopes.iter().flatten().filter(|scope| !scope.is_empty()).count() * 10 <= scopes.len() {
        (Naming::NarrowPoints, blocks::split(flat))
    } else if nodes().any(|node| scopes::from_metadata(node).is_some()) {
        (Naming::NodeMetadata, scopes)
    } else {
        (Naming::NodeNames, scopes)
    }
}

struct Builder {
    tree: ModuleTree,
    children: HashMap<(usize, String), usize>,
    paths: HashSet<String>,
}

impl Builder {
    fn child(&mut self, parent: usize, Level { path, class }: Level) -> usize {
        *self.children.entry((parent, path)).or_insert_with_key(|(_, path)| {
            let index = self.tree.modules.len();
            // A module that two parents call is two instances, and a path must name one.
            let mut path = path.clone();
            while !self.paths.insert(path.clone()) {
                path = format!("{path}@{index}");
            }
            self.tree.modules.push(Module { path, class, parent: Some(parent), ..Module::default() });
            index
        })
    }
}

/// A node with no scope joins the innermost module that holds all of its users. With no users, it joins its source.
fn adopt_unscoped(flat: &Flat, tree: &ModuleTree, mut owners: Vec<Option<usize>>) -> Vec<usize> {
    let around_both = |a: usize, b: usize| tree.lineage(a).find(|&a| tree.lineage(b).any(|b| a == b)).unwrap_or(ROOT);
    let mut users: HashMap<&str, usize> = HashMap::new();
    for (step, owner) in flat.steps.iter().zip(&mut owners).rev() {
        let of_outputs = step.node.outputs.iter().filter_map(|name| users.get(name.as_str()).copied());
        *owner = owner.or_else(|| of_outputs.reduce(around_both));
        if let Some(owner) = *owner {
            for name in step.node.reads() {
                users.entry(name).and_modify(|user| *user = around_both(*user, owner)).or_insert(owner);
            }
        }
    }
    let mut makers: HashMap<&str, usize> = HashMap::new();
    let mut settled = Vec::new();
    for (step, owner) in flat.steps.iter().zip(owners) {
        let sources = step.node.reads().into_iter().filter_map(|name| makers.get(name).copied());
        let owner = owner.or_else(|| sources.reduce(around_both)).unwrap_or(ROOT);
        makers.extend(step.node.outputs.iter().map(|name| (name.as_str(), owner)));
        settled.push(owner);
    }
    settled
}

/// Siblings go by their last node, since tools hoist a module's constants to the top of the graph.
fn in_running_order(flat: &Flat, tree: ModuleTree, owners: &[usize]) -> Assignment {
    let mut ends = vec![None; tree.modules.len()];
    for (at, (step, &owner)) in flat.steps.iter().zip(owners).enumerate() {
        let graph = std::ptr::from_ref(step.place.graph);
        for holder in tree.lineage(owner) {
            // A merged decoder has each module twice: the first branch decides.
            if ends[holder].is_none_or(|(_, first)| first == graph) {
                ends[holder] = Some((at, graph));
            }
        }
    }
    let mut children = tree.children();
    let mut order = Vec::new();
    let mut pending = vec![ROOT];
    while let Some(next) = pending.pop() {
        order.push(next);
        children[next].sort_by_key(|&child| std::cmp::Reverse(ends[child].map(|(at, _)| at)));
        pending.extend(&children[next]);
    }
    let mut moved_to = vec![ROOT; order.len()];
    order.iter().enumerate().for_each(|(new, &old)| moved_to[old] = new);
    let moved = |module: &Module| Module { parent: module.parent.map(|parent| moved_to[parent]), ..module.clone() };
    let modules = order.iter().map(|&old| moved(&tree.modules[old])).collect();
    Assignment { tree: ModuleTree { modules, ..tree }, owners: owners.iter().map(|&old| moved_to[old]).collect() }
}
