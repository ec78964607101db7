//! Which node is which through every pass, and which of the user's nodes each one came from.
//!
//! None of it is written to a file, so a built model that is read back is a source of its own.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::graph::{Graph, Node};
use crate::rewrite::Index;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NodeId {
    /// A node's place in the source, which is the same whenever that file is read.
    Source(u32),
    /// A node that a pass made. No number is given out twice.
    Made(u64),
}

/// A set of the source's nodes. A union shares its parts, so its cost is their count and not their sizes.
#[derive(Clone, Debug, Default)]
enum Origins {
    #[default]
    None,
    One(NodeId),
    Union(Arc<[Origins]>),
}

/// A node's id and origins. A clone of a node is that same node.
#[derive(Clone, Debug)]
pub struct Provenance {
    id: NodeId,
    origins: Origins,
}

/// A new id, and no origins yet.
impl Default for Provenance {
    fn default() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self { id: NodeId::Made(MADE.fetch_add(1, Ordering::Relaxed)), origins: Origins::None }
    }
}

/// Nodes are equal by what they compute, wherever they came from.
impl PartialEq for Provenance {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Provenance {
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// In the source's order. Empty only for a node that touches none of the source's, such as the `Cast` of an input
    /// that nothing reads.
    pub fn origins(&self) -> Vec<NodeId> {
        let mut found = BTreeSet::new();
        let mut opened = HashSet::new();
        let mut pending = vec![&self.origins];
        while let Some(origins) = pending.pop() {
            match origins {
                Origins::One(id) => _ = found.insert(*id),
                Origins::Union(parts) if opened.insert(Arc::as_ptr(parts)) => pending.extend(parts.iter()),
                _ => {}
            }
        }
        found.into_iter().collect()
    }

    /// For a new node with the same origins.
    pub(crate) fn derived(&self) -> Self {
        Self { origins: self.origins.clone(), ..Self::default() }
    }

    /// Adds the origins of `others`. Give them all at once: each call nests the set one deeper.
    pub(crate) fn absorb<'a>(&mut self, others: impl IntoIterator<Item = &'a Self>) {
        let all = others.into_iter().map(|other| other.origins.clone()).chain([self.origins.clone()]);
        let mut parts: Vec<Origins> = all.filter(|origins| !matches!(origins, Origins::None)).collect();
        self.origins = if parts.len() > 1 { Origins::Union(parts.into()) } else { parts.pop().unwrap_or_default() };
    }

    fn has_origins(&self) -> bool {
        !matches!(self.origins, Origins::None)
    }
}

/// Numbers the nodes of `graph`, subgraphs included, and makes each its own origin.
pub fn mark_as_source(graph: &mut Graph) {
    fn number(graph: &mut Graph, next: &mut u32) {
        for node in &mut graph.nodes {
            let id = NodeId::Source(*next);
            *next += 1;
            node.provenance = Provenance { id, origins: Origins::One(id) };
            node.subgraphs_mut().for_each(|inner| number(inner, next));
        }
    }
    number(graph, &mut 0);
}

/// Gives each node that has no origins those of the nodes that it serves: its readers, or else the maker of its input.
pub(crate) fn attribute_inserted(graph: &mut Graph) {
    let inserted: Vec<&Node> = graph.all_nodes().filter(|node| !node.provenance.has_origins()).collect();
    if inserted.is_empty() {
        return;
    }
    let index = Index::of(graph);
    let attributed = |node: &Node| {
        let mut provenance = node.provenance.clone();
        provenance.absorb(index.readers(node.output(0)).iter().map(|reader| &reader.provenance));
        if !provenance.has_origins() {
            provenance.absorb(index.producer(node.input(0)).map(|maker| &maker.provenance));
        }
        (node.id(), provenance)
    };
    let mut found: HashMap<NodeId, Provenance> = inserted.into_iter().map(attributed).collect();
    graph.for_each_graph(&mut |graph| {
        for node in &mut graph.nodes {
            if let Some(provenance) = found.remove(&node.id()) {
                node.provenance = provenance;
            }
        }
    });
}

/// Leads from a built or lowered node back to the source.
pub struct SourceNodes<'a>(HashMap<NodeId, &'a Node>);

impl<'a> SourceNodes<'a> {
    pub fn of(source: &'a Graph) -> Self {
        Self(source.all_nodes().map(|node| (node.id(), node)).collect())
    }

    /// The nodes that `built` came from, in the source's order.
    pub fn behind(&self, built: &Node) -> Vec<&'a Node> {
        built.provenance.origins().iter().filter_map(|id| self.0.get(id).copied()).collect()
    }

    pub fn labels(&self, built: &Node) -> Vec<&'a str> {
        self.behind(built).into_iter().map(Node::label).collect()
    }
}
