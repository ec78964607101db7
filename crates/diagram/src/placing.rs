//! Places boxes in layers from the top down, and routes the edges between them. dagre does all but the buses.

use contract::protocol::diagram::Rect;
use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};
use indexmap::IndexSet;

pub type Size = (f64, f64);
type Point = (f64, f64);

/// A box with edges to so many groups, such as a mask that every layer reads, gets a bus. dagre would give each of them a
/// lane, and so make a staircase of the layers.
const BUS_EDGES: usize = 4;
/// In pixels.
const LANE: f64 = 10.0;
const GAP: f64 = 24.0;
const BEND: f64 = 8.0;

#[derive(Default)]
pub struct Placed {
    pub size: Size,
    pub boxes: Vec<Rect>,
    pub edges: Vec<Vec<Point>>,
}

impl Placed {
    pub fn shift(&mut self, right: f64, down: f64) {
        self.boxes.iter_mut().for_each(|rect| (rect.x, rect.y) = (rect.x + right, rect.y + down));
        self.edges.iter_mut().flatten().for_each(|point| *point = (point.0 + right, point.1 + down));
    }

    /// The top left, and the bottom right.
    fn corners(&self) -> [Point; 2] {
        let of_boxes =
            self.boxes.iter().flat_map(|rect| [(rect.x, rect.y), (rect.x + rect.width, rect.y + rect.height)]);
        let points = of_boxes.chain(self.edges.iter().flatten().copied());
        [f64::min, f64::max]
            .map(|pick| points.clone().reduce(|a, b| (pick(a.0, b.0), pick(a.1, b.1))).unwrap_or_default())
    }

    /// Down one new lane: on the left for what spreads, and on the right for what gathers. It gets there and back in the
    /// gaps between the layers, where no box is.
    fn add_bus(&mut self, edges: &[(usize, usize)], spreads: bool) {
        let [(left, _), (right, _)] = self.corners();
        let (lane, inwards) = if spreads { (left - LANE, BEND) } else { (right + LANE, -BEND) };
        // From the top or the bottom of a box to the lane. A route is smoothed between its points, so corners have three.
        let to_lane = |rect: Rect, down: f64| {
            let x = if spreads { rect.x + 2.0 * LANE } else { rect.x + rect.width - 2.0 * LANE };
            let middle = rect.y + rect.height / 2.0;
            let layer = self.boxes.iter().filter(|other| (other.y..other.y + other.height).contains(&middle));
            let y = middle + down * (layer.map(|other| other.height).fold(0.0, f64::max) + GAP) / 2.0;
            [
                (x, middle + down * rect.height / 2.0),
                (x, y),
                (x - inwards, y),
                (lane + inwards, y),
                (lane, y),
                (lane, y + down * BEND),
            ]
        };
        let route = |&(from, to): &(usize, usize)| {
            to_lane(self.boxes[from], 1.0).into_iter().chain(to_lane(self.boxes[to], -1.0).into_iter().rev()).collect()
        };
        let routes = Vec::from_iter(edges.iter().map(route));
        self.edges.extend(routes);
    }
}

/// Its top left is at zero. Boxes are in the order that they run.
pub fn place(sizes: &[Size], edges: &IndexSet<(usize, usize)>, is_group: impl Fn(usize) -> bool) -> Placed {
    let mut edges = edges.clone();
    let mut buses = Vec::new();
    for (hub, spreads) in (0..sizes.len()).flat_map(|hub| [(hub, true), (hub, false)]) {
        let is_its = |&(from, to): &(usize, usize)| {
            if spreads { from == hub && is_group(to) } else { to == hub && is_group(from) }
        };
        let mut own = Vec::from_iter(edges.iter().copied().filter(is_its));
        if own.len() >= BUS_EDGES {
            // The nearest stays, which keeps the hub in its layer.
            own.sort_unstable();
            own.remove(if spreads { 0 } else { own.len() - 1 });
            edges.retain(|edge| !own.contains(edge));
            buses.push((own, spreads));
        }
    }
    let mut placed = if sizes.is_empty() { Placed::default() } else { by_dagre(sizes, &edges) };
    buses.iter().for_each(|(edges, spreads)| placed.add_bus(edges, *spreads));
    let [low, high] = placed.corners();
    placed.shift(-low.0, -low.1);
    Placed { size: (high.0 - low.0, high.1 - low.1), ..placed }
}

fn by_dagre(sizes: &[Size], edges: &IndexSet<(usize, usize)>) -> Placed {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for (at, &(width, height)) in sizes.iter().enumerate() {
        graph.set_node(at.to_string(), Some(NodeLabel { width, height, ..NodeLabel::default() }));
    }
    for (from, to) in edges {
        graph.set_edge(from.to_string(), to.to_string(), Some(EdgeLabel::default()), None);
    }
    dagre::layout(
        &mut graph,
        Some(LayoutOptions { nodesep: 16.0, edgesep: LANE, ranksep: GAP, ..LayoutOptions::default() }),
    );
    let rect = |(at, &(width, height)): (usize, &Size)| {
        let (x, y) = graph.node(&at.to_string()).and_then(|node| node.x.zip(node.y)).unwrap_or_default();
        Rect { x: x - width / 2.0, y: y - height / 2.0, width, height }
    };
    let route = |(from, to): &(usize, usize)| {
        let edge = graph.edge(&from.to_string(), &to.to_string(), None)?;
        Some(edge.points.iter().map(|point| (point.x, point.y)).collect())
    };
    Placed {
        boxes: sizes.iter().enumerate().map(rect).collect(),
        edges: edges.iter().filter_map(route).collect(),
        size: (0.0, 0.0),
    }
}
