//! Lays out each open group by itself, innermost first. An edge joins two of its children, or one of them and a port.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use contract::diagram::{Figures, Form, Item, Key, Outline, Rect, Scene};
use contract::format::count;
use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};
use indexmap::{IndexMap, IndexSet};

use crate::measured::Measured;
use crate::parts::{Parts, ROOT};

/// In pixels. A character's is of an average one, erring wide.
const CHARACTER: f64 = 6.9;
const BOX_HEIGHT: f64 = 38.0;
const PORT_HEIGHT: f64 = 20.0;
const HEADER: f64 = 24.0;
const MARGIN: f64 = 12.0;
const WIDEST: f64 = 300.0;
/// For a figure, beside the title.
const FIGURE: f64 = 72.0;
/// More on one side of a group are shown as one.
const MOST_PORTS: usize = 6;

type Size = (f64, f64);

/// One group's inside, from its own top left. Its boxes are its children, and then its ports.
struct Layout {
    size: Size,
    boxes: Vec<Rect>,
    ports: Vec<(Key, String)>,
    edges: Vec<Vec<(f64, f64)>>,
}

/// By group: the sizes of its children when it was last laid out, and how.
#[derive(Default)]
pub struct Layouts(HashMap<usize, (Vec<Size>, Rc<Layout>)>);

struct Drafting<'a> {
    outline: &'a Outline,
    parts: &'a Parts,
    measured: &'a Measured,
    open: &'a BTreeSet<usize>,
}

impl Layouts {
    pub fn scene(&mut self, outline: &Outline, parts: &Parts, measured: &Measured, open: &BTreeSet<usize>) -> Scene {
        let drafting = Drafting { outline, parts, measured, open };
        let (width, height) = self.of(&drafting, ROOT).size;
        let mut scene = Scene { width, height, ..Scene::default() };
        self.put(&drafting, ROOT, None, (0.0, 0.0), &mut scene);
        scene
    }

    fn of(&mut self, drafting: &Drafting, group: usize) -> Rc<Layout> {
        let size = |&child: &usize| match drafting.form(child) {
            Form::Open => self.of(drafting, child).size,
            _ => (drafting.width(child), BOX_HEIGHT),
        };
        let sizes = Vec::from_iter(drafting.parts[group].children.iter().map(size));
        if self.0.get(&group).is_none_or(|(known, _)| *known != sizes) {
            let layout = drafting.lay_out(group, &sizes);
            self.0.insert(group, (sizes, layout.into()));
        }
        self.0[&group].1.clone()
    }

    fn put(&self, drafting: &Drafting, group: usize, parent: Option<usize>, (x, y): (f64, f64), scene: &mut Scene) {
        let (layout, parts) = (&self.0[&group].1, drafting.parts);
        let mut boxes = layout.boxes.iter().map(|rect| Rect { x: rect.x + x, y: rect.y + y, ..*rect });
        for (&child, rect) in parts[group].children.iter().zip(boxes.by_ref()) {
            let (key, title, form) = (parts[child].key.clone(), parts[child].title.clone(), drafting.form(child));
            let (caption, figures) = (drafting.caption(child), drafting.measured.figures(parts.nodes(child)));
            scene.items.push(Item { key, form, title, caption, rect, parent, figures });
            if form == Form::Open {
                self.put(drafting, child, Some(scene.items.len() - 1), (rect.x, rect.y), scene);
            }
        }
        for ((key, title), rect) in layout.ports.iter().cloned().zip(boxes) {
            let (caption, figures) = (String::new(), Figures::default());
            scene.items.push(Item { key, form: Form::Port, title, caption, rect, parent, figures });
        }
        let moved = |points: &Vec<(f64, f64)>| points.iter().map(|at| ((at.0 + x) as i32, (at.1 + y) as i32)).collect();
        scene.edges.extend(layout.edges.iter().map(moved));
    }
}

fn text_width(text: &str) -> f64 {
    CHARACTER * text.chars().count() as f64 + 16.0
}

impl Drafting<'_> {
    fn form(&self, part: usize) -> Form {
        match self.parts.node(part) {
            Some(_) => Form::Node,
            None if self.open.contains(&part) => Form::Open,
            None => Form::Closed,
        }
    }

    fn caption(&self, part: usize) -> String {
        let Some(node) = self.parts.node(part).map(|node| &self.outline.nodes[node]) else {
            return self.parts.holds(self.outline, part);
        };
        let shape = node.writes.first().and_then(|&value| self.outline.values[value].shape.clone());
        shape.unwrap_or_else(|| node.name.rsplit('/').next().unwrap_or_default().into())
    }

    fn width(&self, part: usize) -> f64 {
        (text_width(&self.parts[part].title) + FIGURE).max(0.9 * text_width(&self.caption(part))).min(WIDEST).round()
    }

    fn lay_out(&self, group: usize, sizes: &[Size]) -> Layout {
        let (mut edges, ports) = (IndexSet::new(), &mut Vec::new());
        let (mut entering, mut leaving) = (IndexMap::<_, IndexSet<_>>::new(), IndexMap::<_, IndexSet<_>>::new());
        let child_with = |node: usize| self.parts.child_with(group, node);
        for (child, &part) in self.parts[group].children.iter().enumerate() {
            for node in self.parts.nodes(part).iter().map(|&node| &self.outline.nodes[node]) {
                for &value in node.reads.iter().filter(|&&value| self.outline.values[value].weight_bytes.is_none()) {
                    match self.measured.makers[value].and_then(child_with) {
                        Some(maker) => edges.extend((maker != child).then_some((maker, child))),
                        None => _ = entering.entry(value).or_default().insert(child),
                    }
                }
                let is_read_outside =
                    |value: usize| self.measured.readers[value].iter().any(|&n| child_with(n).is_none());
                for &value in node.writes.iter().filter(|&&v| self.outline.values[v].is_output || is_read_outside(v)) {
                    leaving.entry(value).or_default().insert(child);
                }
            }
        }
        for (values, enters) in [(entering, true), (leaving, false)] {
            for (port, children) in self.ports(group, values) {
                let at = sizes.len() + ports.len();
                ports.push(port);
                edges.extend(children.into_iter().map(|child| if enters { (at, child) } else { (child, at) }));
            }
        }
        let of_ports = ports.iter().map(|(_, title)| ((0.9 * text_width(title)).min(WIDEST).round(), PORT_HEIGHT));
        let layout = by_dagre(&Vec::from_iter(sizes.iter().copied().chain(of_ports)), &edges);
        let (top, least) = if group == ROOT { (0.0, 0.0) } else { (HEADER - MARGIN / 2.0, self.width(group)) };
        let left = (least - layout.size.0).max(0.0) / 2.0;
        Layout {
            size: (layout.size.0 + 2.0 * left, layout.size.1 + top),
            boxes: layout.boxes.iter().map(|rect| Rect { x: rect.x + left, y: rect.y + top, ..*rect }).collect(),
            edges: layout.edges.iter().map(|edge| edge.iter().map(|(x, y)| (x + left, y + top)).collect()).collect(),
            ports: std::mem::take(ports),
        }
    }

    /// Each with the children that it joins. Inside the model a value's name says less than its shape.
    fn ports(&self, group: usize, values: IndexMap<usize, IndexSet<usize>>) -> Vec<((Key, String), IndexSet<usize>)> {
        let port = |value: usize| {
            let (own, is_input) = (&self.outline.values[value], self.measured.makers[value].is_none());
            let title = match &own.shape {
                Some(shape) if group == ROOT => format!("{}  {shape}", own.name),
                Some(shape) if !is_input && !own.is_output => shape.clone(),
                _ => own.name.rsplit('/').next().unwrap_or_default().into(),
            };
            (Key::Value(own.name.clone()), title)
        };
        let alone = if values.len() > MOST_PORTS { MOST_PORTS / 2 } else { MOST_PORTS };
        let mut values = values.into_iter();
        let mut ports = Vec::from_iter(values.by_ref().take(alone).map(|(value, children)| (port(value), children)));
        let title = format!("{} more values", count(values.len() as u64));
        let rest = values.reduce(|(first, all), (_, more)| (first, &all | &more));
        ports.extend(rest.map(|(first, children)| ((port(first).0, title), children)));
        ports
    }
}

fn by_dagre(sizes: &[Size], edges: &IndexSet<(usize, usize)>) -> Layout {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for (at, &(width, height)) in sizes.iter().enumerate() {
        graph.set_node(at.to_string(), Some(NodeLabel { width, height, ..NodeLabel::default() }));
    }
    for (from, to) in edges {
        graph.set_edge(from.to_string(), to.to_string(), Some(EdgeLabel::default()), None);
    }
    let options = LayoutOptions { nodesep: 16.0, edgesep: 10.0, ranksep: 22.0, ..LayoutOptions::default() };
    if !sizes.is_empty() {
        dagre::layout(&mut graph, Some(options));
    }
    let rect = |(at, &(width, height)): (usize, &Size)| {
        let (x, y) = graph.node(&at.to_string()).and_then(|node| node.x.zip(node.y)).unwrap_or_default();
        Rect { x: x - width / 2.0, y: y - height / 2.0, width, height }
    };
    let route = |(from, to): &(usize, usize)| {
        let edge = graph.edge(&from.to_string(), &to.to_string(), None)?;
        Some(Vec::from_iter(edge.points.iter().map(|point| (point.x, point.y))))
    };
    let (mut boxes, mut edges) =
        (Vec::from_iter(sizes.iter().enumerate().map(rect)), Vec::from_iter(edges.iter().filter_map(route)));

    // dagre's own extent leaves out the edges that pass beside the boxes.
    let corners = boxes.iter().flat_map(|rect| [(rect.x, rect.y), (rect.x + rect.width, rect.y + rect.height)]);
    let points = Vec::from_iter(corners.chain(edges.iter().flatten().copied()));
    let [low, high] = [f64::min, f64::max]
        .map(|pick| points.iter().copied().reduce(|a, b| (pick(a.0, b.0), pick(a.1, b.1))).unwrap_or_default());
    let (right, down) = (MARGIN - low.0, MARGIN - low.1);
    boxes.iter_mut().for_each(|rect| (rect.x, rect.y) = (rect.x + right, rect.y + down));
    edges.iter_mut().flatten().for_each(|point| *point = (point.0 + right, point.1 + down));
    Layout { size: (high.0 + right + MARGIN, high.1 + down + MARGIN), boxes, ports: Vec::new(), edges }
}
