//! The boxes that a graph can show, as a tree. No group has many children, so each is quick to lay out and to read.

use std::collections::{BTreeSet, HashMap};
use std::ops::{Index, Range};

use contract::format::{self, count};
use contract::protocol::diagram::{Key, Outline};
use contract::reports::operators_label;

pub const ROOT: usize = 0;
const MOST_CHILDREN: usize = 40;
/// So many nodes in a row, beside modules, become one box.
const SHORTEST_STRETCH: usize = 4;
/// A graph starts with no more boxes than this, unless its top level has.
const BOXES_AT_FIRST: usize = 45;

pub struct Part {
    pub key: Key,
    pub title: String,
    pub class: Option<String>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// In [`Parts::order`].
    span: Range<usize>,
}

/// Each part is followed by those inside it.
#[derive(Default)]
pub struct Parts {
    parts: Vec<Part>,
    /// The outline's nodes, so that each part's lie together.
    order: Vec<usize>,
    /// By node, its place in `order`.
    places: Vec<usize>,
    by_key: HashMap<Key, usize>,
}

impl Index<usize> for Parts {
    type Output = Part;

    fn index(&self, part: usize) -> &Part {
        &self.parts[part]
    }
}

/// A part before it has its place.
struct PartTree {
    /// Its own, and then those of the modules that hold nothing but it.
    keys: Vec<Key>,
    title: String,
    class: Option<String>,
    children: Vec<PartTree>,
    /// Its first node and its last, which for a node are itself.
    ends: (usize, usize),
}

struct TreeBuilder<'a> {
    outline: &'a Outline,
    modules_in: Vec<Vec<usize>>,
    nodes_in: Vec<Vec<usize>>,
    nodes_within: HashMap<usize, Vec<usize>>,
}

impl Parts {
    pub fn of(outline: &Outline) -> Self {
        let tree = &outline.tree;
        let mut nodes_within = HashMap::<_, Vec<_>>::new();
        let mut nodes_in = vec![Vec::new(); tree.modules.len()];
        for (at, node) in outline.nodes.iter().enumerate() {
            let holder = tree.lineage(node.module).find(|&module| !tree.modules[module].is_own()).unwrap_or(ROOT);
            node.within.map_or(&mut nodes_in[holder], |outer| nodes_within.entry(outer).or_default()).push(at);
        }
        let builder = TreeBuilder { outline, modules_in: tree.children(), nodes_in, nodes_within };
        let mut parts = Self { places: vec![0; outline.nodes.len()], ..Self::default() };
        let children = builder.inside(ROOT);
        let keys = vec![Key::Module(String::new())];
        parts.add(PartTree { keys, title: tree.name(ROOT).into(), class: None, children, ends: (0, 0) }, None);
        parts
    }

    fn add(&mut self, PartTree { keys, title, class, children, ends }: PartTree, parent: Option<usize>) -> usize {
        let at = self.parts.len();
        let start = self.order.len();
        if matches!(keys[0], Key::Node(_)) {
            self.places[ends.0] = start;
            self.order.push(ends.0);
        }
        self.parts.push(Part { key: keys[0].clone(), title, class, parent, children: Vec::new(), span: 0..0 });
        self.by_key.extend(keys.into_iter().map(|key| (key, at)));
        self.parts[at].children = children.into_iter().map(|child| self.add(child, Some(at))).collect();
        self.parts[at].span = start..self.order.len();
        at
    }

    pub fn find(&self, key: &Key) -> Option<usize> {
        self.by_key.get(key).copied()
    }

    pub fn lineage(&self, part: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(part), |&at| self[at].parent)
    }

    pub fn nodes(&self, part: usize) -> &[usize] {
        &self.order[self[part].span.clone()]
    }

    /// The node that a part is, if it is no group.
    pub fn node(&self, part: usize) -> Option<usize> {
        matches!(self[part].key, Key::Node(_)).then(|| self.nodes(part)[0])
    }

    /// Which of a group's children holds `node`, by its place among them.
    pub fn child_with(&self, group: usize, node: usize) -> Option<usize> {
        let Part { children, span, .. } = &self[group];
        let place = self.places[node];
        span.contains(&place).then(|| children.partition_point(|&child| self[child].span.end <= place))
    }

    pub fn holds(&self, outline: &Outline, part: usize) -> String {
        let mut counts = HashMap::new();
        self.nodes(part).iter().for_each(|&node| *counts.entry(outline.nodes[node].op.as_str()).or_default() += 1);
        operators_label(counts)
    }

    /// A module that holds most of the model says little while it is closed.
    pub fn open_at_first(&self) -> BTreeSet<usize> {
        let mut boxes = self[ROOT].children.len();
        let most_of = |&group: &usize| {
            let is_most = |&child: &usize| 2 * self[child].span.len() > self.order.len() && self.node(child).is_none();
            let child = self[group].children.iter().copied().find(is_most)?;
            boxes += self[child].children.len();
            (boxes <= BOXES_AT_FIRST).then_some(child)
        };
        std::iter::successors(Some(ROOT), most_of).collect()
    }

    /// The outermost parts that match, and inside those the nodes of that very operator.
    pub fn search(&self, outline: &Outline, text: &str) -> Vec<usize> {
        let text = text.trim().to_lowercase();
        let has = |name: &str| !text.is_empty() && name.to_lowercase().contains(&text);
        let mut found = Vec::new();
        let mut covered_to = 0;
        for (at, part) in self.parts.iter().enumerate() {
            let is_named = match &part.key {
                Key::Module(name) | Key::Node(name) => has(name) || has(&part.title),
                _ => false,
            };
            let is_operator = |node: usize| format::operator(&outline.nodes[node].op).eq_ignore_ascii_case(&text);
            let is_outermost = at != ROOT && part.span.start >= covered_to;
            if (is_outermost && (is_named || part.class.as_deref().is_some_and(has)))
                || self.node(at).is_some_and(is_operator)
            {
                found.push(at);
                covered_to = covered_to.max(part.span.end);
            }
        }
        found
    }
}

impl TreeBuilder<'_> {
    fn inside(&self, module: usize) -> Vec<PartTree> {
        let modules = self.modules_in[module].iter().filter_map(|&inner| self.module(inner));
        let mut children = Vec::from_iter(modules.chain(self.nodes_in[module].iter().map(|&node| self.node(node))));
        children.sort_by_key(|child| child.ends.1);
        if children.iter().any(|child| !child.children.is_empty()) {
            children = self.with_stretches(children);
        }
        self.few(children)
    }

    /// `None` where it has no node.
    fn module(&self, module: usize) -> Option<PartTree> {
        let tree = &self.outline.tree;
        let mut children = self.inside(module);
        let key = Key::Module(tree.modules[module].path.clone());
        let name = tree.name(module);
        if children.len() > 1 {
            return Some(PartTree { class: tree.modules[module].class.clone(), ..group(key, name.into(), children) });
        }
        let mut only = children.pop()?;
        let is_module = only.keys.iter().any(|key| matches!(key, Key::Module(_)));
        only.title = if is_module { format!("{name}.{}", only.title) } else { format!("{name} · {}", only.title) };
        only.keys.push(key);
        Some(only)
    }

    fn node(&self, at: usize) -> PartTree {
        let node = &self.outline.nodes[at];
        let keys = vec![Key::Node(node.name.clone())];
        let title = format::operator(&node.op).to_string();
        let own = PartTree { keys, title: title.clone(), class: None, children: Vec::new(), ends: (at, at) };
        let Some(inner) = self.nodes_within.get(&at) else { return own };
        let children = inner.iter().map(|&inner| self.node(inner)).chain([own]).collect();
        group(Key::Body(node.name.clone()), title, self.few(children))
    }

    fn with_stretches(&self, children: Vec<PartTree>) -> Vec<PartTree> {
        let mut joined = Vec::new();
        let mut children = children.into_iter().peekable();
        let is_loose = |child: &PartTree| matches!(child.keys[..], [Key::Node(_)]);
        while children.peek().is_some() {
            let loose = Vec::from_iter(std::iter::from_fn(|| children.next_if(is_loose)));
            if loose.len() >= SHORTEST_STRETCH {
                joined.push(self.stretch(loose))
            } else {
                joined.extend(loose)
            }
            joined.extend(children.next());
        }
        joined
    }

    /// Too many are joined in tens, hundreds and so on.
    fn few(&self, children: Vec<PartTree>) -> Vec<PartTree> {
        let sizes = std::iter::successors(Some(1_usize), |size| size.checked_mul(10));
        let size = sizes.take_while(|size| children.len().div_ceil(*size) > MOST_CHILDREN).last().map(|size| 10 * size);
        let Some(size) = size else { return children };
        let mut children = children.into_iter();
        let next = || match Vec::from_iter(children.by_ref().take(size)) {
            mut last if last.len() < 2 => last.pop(),
            several => Some(self.stretch(several)),
        };
        std::iter::from_fn(next).collect()
    }

    fn stretch(&self, children: Vec<PartTree>) -> PartTree {
        let first = &children[0];
        let last = &children[children.len() - 1];
        let key =
            Key::Stretch(self.outline.nodes[first.ends.1].name.clone(), self.outline.nodes[last.ends.1].name.clone());
        let title = match children.iter().all(|child| child.children.is_empty()) {
            true => format!("{} nodes", count(children.len() as u64)),
            false => format!("{} … {}", first.title, last.title),
        };
        group(key, title, self.few(children))
    }
}

fn group(key: Key, title: String, children: Vec<PartTree>) -> PartTree {
    let ends =
        children.iter().fold((usize::MAX, 0), |ends, child| (ends.0.min(child.ends.0), ends.1.max(child.ends.1)));
    PartTree { keys: vec![key], title, class: None, children, ends }
}
