//! Makes outputs of a build's inner values, so that an engine shows them, and pairs each with one of the user's nodes.

use std::collections::{HashMap, HashSet};

use contract::reports::{Baseline, Spot};
use tensor::{DType, element_count};

use crate::export::{EQUALISED, FP16_MAX};
use crate::graph::{Model, Node, ValueInfo};
use crate::modules::{Kept, LayerNames, NodeNames};
use crate::rewrite::{Index, Names};
use crate::trace::Trace;

/// The engine holds every tapped value at once, and the builder holds them twice.
const MOST_ELEMENTS: u64 = 64_000_000;
const MOST_TAPS: usize = 1500;

pub struct Tap {
    pub value: String,
    /// The value that it should equal: the source's, or its own on the reference.
    pub counterpart: String,
    pub spot: Spot,
    /// The nearest taps that it is computed from.
    pub after: Vec<usize>,
    /// Whether its node has a matrix of weights, which a build may round.
    pub is_layer: bool,
    /// Whether `keep` names that node already. An error that grows there came from before it.
    pub is_kept: bool,
}

impl Tap {
    /// Whether it should equal its counterpart only up to a factor for each channel.
    pub fn is_equalised(&self) -> bool {
        self.value.strip_suffix(EQUALISED) == Some(&self.counterpart)
    }
}

pub struct Taps {
    pub taps: Vec<Tap>,
    /// How many there would be with room for all.
    pub values: usize,
    pub first_overflow: Option<Spot>,
}

/// `built` has no `If` left. `trace` is of it, and `must` is a value to tap whatever the room.
pub fn add(
    built: &mut Model,
    trace: &Trace,
    (source, of_source): (&Model, &Trace),
    against: Baseline,
    must: Option<&str>,
    kept: &Kept,
) -> Taps {
    let node_names = NodeNames::of(source);
    let layers = LayerNames::new(source);
    let index = Index::of(&source.graph);
    let counterpart = |node: &Node| {
        let name = node.output(0);
        let fact = trace.facts.get(node.output(0))?;
        // An fp16 build computes a copy of each value, which is named after it.
        let original = Names::stem(name).filter(|_| fact.dtype == DType::F16 && node.op != "Cast");
        let is_alike = |name: &&str| of_source.facts.get(*name).is_some_and(|own| own.shape == fact.shape);
        [Some(name), original, name.strip_suffix(EQUALISED)].into_iter().flatten().find(is_alike).map(String::from)
    };
    let own_node = |node: &Node| {
        let maker = counterpart(node).and_then(|name| index.producer(&name)).filter(|maker| maker.op != "If");
        let origins = Vec::from_iter(node.provenance.origins().into_iter().filter_map(|id| node_names.node(id)));
        origins.iter().copied().find(|origin| origin.op == node.op).or(maker).or(origins.last().copied())
    };
    let spot = |node: &Node, figure: Option<f64>| {
        own_node(node).map(|own| Spot {
            node: node_names.name(own.id()),
            op: own.op.clone(),
            keep: layers.of(node),
            figure,
        })
    };
    let nodes = &built.graph.nodes;
    let output = |node: &Node| trace.facts.get(node.output(0)).filter(|fact| !fact.is_constant());
    let first_overflow = nodes.iter().find_map(|node| {
        let fact = output(node).filter(|fact| fact.dtype == DType::F16 && fact.max_abs > FP16_MAX)?;
        // Only a source that is in fp16 already has one, and no conversion is left to keep the node from.
        Some(Spot { keep: String::new(), ..spot(node, Some(fact.max_abs))? })
    });

    let is_matrix = |name: &String| of_source.facts.get(name).is_some_and(|w| w.is_constant() && w.shape.len() > 1);
    let is_layer = |node: &&Node| own_node(node).is_some_and(|own| own.inputs.iter().any(is_matrix));
    // A calibrated layer does its activation's work too, and only the activation's output is left to compare.
    let of_built = Index::of(&built.graph);
    let unseen_maker = |node: &&Node| of_built.producer(node.input(0)).filter(|maker| counterpart(maker).is_none());
    let layer_behind = |node| std::iter::successors(Some(node), unseen_maker).find(is_layer);
    let mut paired = HashSet::new();
    let candidate = |(at, node)| {
        let fact = output(node).filter(|fact| element_count(&fact.shape) > 0 && fact.dtype.is_numeric())?;
        let (counterpart, layer) = match against {
            Baseline::Source => (counterpart(node).filter(|_| fact.dtype.is_float())?, layer_behind(node)),
            Baseline::Reference => (node.output(0).into(), is_layer(&node).then_some(node)),
        };
        let value = node.output(0).into();
        let spot = spot(layer.unwrap_or(node), None)?;
        let is_kept = against == Baseline::Source && kept.has(layer.unwrap_or(node));
        let tap = Tap { value, spot, after: Vec::new(), is_layer: layer.is_some(), is_kept, counterpart };
        paired.insert(tap.counterpart.clone()).then(|| (at, tap, element_count(&fact.shape)))
    };
    let candidates = Vec::from_iter(nodes.iter().enumerate().filter_map(candidate));
    let values = candidates.len();
    let taps = linked(nodes, within_room(candidates, must));

    let outputs: HashSet<String> = built.graph.outputs.iter().map(|output| output.name.clone()).collect();
    let port =
        |tap: &Tap| ValueInfo { name: tap.value.clone(), dtype: trace.facts[&tap.value].dtype, ..Default::default() };
    built.graph.outputs.extend(taps.iter().filter(|tap| !outputs.contains(&tap.value)).map(port));
    Taps { taps, values, first_overflow }
}

/// Each candidate has its node's place and its size. Where they do not all fit, the layers come first, and each kind is
/// thinned evenly.
fn within_room(candidates: Vec<(usize, Tap, u64)>, must: Option<&str>) -> HashMap<usize, Tap> {
    let mut chosen = HashMap::new();
    let mut room = MOST_ELEMENTS;
    let (layers, others): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|(_, tap, _)| tap.is_layer);
    for kind in [layers, others] {
        let elements: u64 = kind.iter().map(|(.., elements)| elements).sum();
        let by_count = kind.len().div_ceil(MOST_TAPS.saturating_sub(chosen.len()).max(1));
        let every = (by_count as u64).max(elements.div_ceil(room.max(1)));
        for (place, (at, tap, elements)) in (0_u64..).zip(kind) {
            if (place.is_multiple_of(every) && elements <= room) || must == Some(&tap.value) {
                room = room.saturating_sub(elements);
                chosen.insert(at, tap);
            }
        }
    }
    chosen
}

/// `chosen` goes by the places of their nodes.
fn linked(nodes: &[Node], mut chosen: HashMap<usize, Tap>) -> Vec<Tap> {
    let mut taps = Vec::new();
    let mut nearest = HashMap::<&str, Vec<usize>>::new();
    for (at, node) in nodes.iter().enumerate() {
        let mut after =
            Vec::from_iter(node.reads().into_iter().filter_map(|name| nearest.get(name)).flatten().copied());
        after.sort_unstable();
        after.dedup();
        if let Some(tap) = chosen.remove(&at) {
            let own = vec![taps.len()];
            taps.push(Tap { after: std::mem::replace(&mut after, own), ..tap });
        }
        nearest.extend(node.outputs.iter().map(|name| (name.as_str(), after.clone())));
    }
    taps
}
