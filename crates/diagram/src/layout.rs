//! Lays out each open group by itself, innermost first. An edge joins two of its children, or one of them and a port.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use contract::format::count;
use contract::protocol::diagram::{Figures, Form, Item, Key, Outline, Rect, Scene};
use indexmap::{IndexMap, IndexSet};

use crate::measured::Measured;
use crate::parts::{Parts, ROOT};
use crate::placing::{self, Size};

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

struct LayoutContext<'a> {
    outline: &'a Outline,
    parts: &'a Parts,
    measured: &'a Measured,
    open: &'a BTreeSet<usize>,
}

impl Layouts {
    pub fn scene(&mut self, outline: &Outline, parts: &Parts, measured: &Measured, open: &BTreeSet<usize>) -> Scene {
        let context = LayoutContext { outline, parts, measured, open };
        let (width, height) = self.of(&context, ROOT).size;
        let mut scene = Scene { width, height, ..Scene::default() };
        self.put(&context, ROOT, None, (0.0, 0.0), &mut scene);
        scene
    }

    fn of(&mut self, context: &LayoutContext, group: usize) -> Rc<Layout> {
        let size = |&child: &usize| match context.form(child) {
            Form::Open => self.of(context, child).size,
            _ => (context.width(child), BOX_HEIGHT),
        };
        let sizes = Vec::from_iter(context.parts[group].children.iter().map(size));
        if self.0.get(&group).is_none_or(|(known, _)| *known != sizes) {
            let layout = context.lay_out(group, &sizes);
            self.0.insert(group, (sizes, layout.into()));
        }
        self.0[&group].1.clone()
    }

    fn put(&self, context: &LayoutContext, group: usize, parent: Option<usize>, (x, y): (f64, f64), scene: &mut Scene) {
        let layout = &self.0[&group].1;
        let parts = context.parts;
        let mut boxes = layout.boxes.iter().map(|rect| Rect { x: rect.x + x, y: rect.y + y, ..*rect });
        for (&child, rect) in parts[group].children.iter().zip(boxes.by_ref()) {
            let key = parts[child].key.clone();
            let title = parts[child].title.clone();
            let form = context.form(child);
            let caption = context.caption(child);
            let figures = context.measured.figures(parts.nodes(child));
            scene.items.push(Item { key, form, title, caption, rect, parent, figures });
            if form == Form::Open {
                self.put(context, child, Some(scene.items.len() - 1), (rect.x, rect.y), scene);
            }
        }
        for ((key, title), rect) in layout.ports.iter().cloned().zip(boxes) {
            let caption = String::new();
            let figures = Figures::default();
            scene.items.push(Item { key, form: Form::Port, title, caption, rect, parent, figures });
        }
        let moved = |points: &Vec<(f64, f64)>| points.iter().map(|at| ((at.0 + x) as i32, (at.1 + y) as i32)).collect();
        scene.edges.extend(layout.edges.iter().map(moved));
    }
}

fn text_width(text: &str) -> f64 {
    CHARACTER * text.chars().count() as f64 + 16.0
}

impl LayoutContext<'_> {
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
        let mut edges = IndexSet::new();
        let mut ports = Vec::new();
        let mut entering = IndexMap::<_, IndexSet<_>>::new();
        let mut leaving = IndexMap::<_, IndexSet<_>>::new();
        let child_with = |node: usize| self.parts.child_with(group, node);
        for (child, &part) in self.parts[group].children.iter().enumerate() {
            for node in self.parts.nodes(part).iter().map(|&node| &self.outline.nodes[node]) {
                for &value in node.reads.iter().filter(|&&value| self.outline.values[value].weight_bytes.is_none()) {
                    match self.measured.producers[value].and_then(child_with) {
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
        let children = &self.parts[group].children;
        let is_group = |at: usize| children.get(at).is_some_and(|&child| self.parts.node(child).is_none());
        let mut placed = placing::place(&Vec::from_iter(sizes.iter().copied().chain(of_ports)), &edges, is_group);
        let (top, least) = if group == ROOT { (MARGIN, 0.0) } else { (HEADER + MARGIN / 2.0, self.width(group)) };
        let (inner, down) = placed.size;
        let width = (inner + 2.0 * MARGIN).max(least);
        placed.shift((width - inner) / 2.0, top);
        Layout { size: (width, top + down + MARGIN), boxes: placed.boxes, edges: placed.edges, ports }
    }

    /// Each with the children that it joins. Inside the model a value's name says less than its shape.
    fn ports(&self, group: usize, values: IndexMap<usize, IndexSet<usize>>) -> Vec<((Key, String), IndexSet<usize>)> {
        let name = |value: usize| self.outline.values[value].name.as_str();
        let is_inner = |value: usize| self.measured.producers[value].is_some() && !self.outline.values[value].is_output;
        // A cache's many inputs and outputs share the start of their names.
        let family = |value: usize| {
            name(value).split_once('.').filter(|_| values.len() > 3 && !is_inner(value)).map(|(stem, _)| stem)
        };
        let mut families: IndexMap<&str, Vec<usize>> = IndexMap::new();
        values.keys().for_each(|&value| families.entry(family(value).unwrap_or(name(value))).or_default().push(value));
        let mut families = Vec::from_iter(families.into_values());
        if families.len() > MOST_PORTS {
            let rest = families.split_off(MOST_PORTS - 1).concat();
            families.push(rest);
        }
        let port = |members: Vec<usize>| {
            let first = members[0];
            let many = count(members.len() as u64);
            let title = match (&self.outline.values[first].shape, family(first)) {
                (_, Some(stem)) if members.len() > 1 && members.iter().all(|&value| family(value) == Some(stem)) => {
                    format!("{many} × {stem}")
                }
                _ if members.len() > 1 => format!("{many} more values"),
                (Some(shape), _) if group == ROOT => format!("{}  {shape}", name(first)),
                (Some(shape), _) if is_inner(first) => shape.clone(),
                _ => name(first).rsplit('/').next().unwrap_or_default().into(),
            };
            (
                (Key::Value(name(first).into()), title),
                members.iter().flat_map(|value| &values[value]).copied().collect(),
            )
        };
        families.into_iter().map(port).collect()
    }
}
