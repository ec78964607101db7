//! Moves outliers from activations into weights. A channel of an activation is divided by a factor, and the weights that
//! read it are multiplied by the same, so the model computes what it did. One loud channel then no longer takes all of
//! the 256 steps. Before a product this is SmoothQuant (Xiao and others, 2022), and between convolutions it is
//! equalisation (Nagel and others, 2019).

mod factors;
mod regions;

use std::collections::HashMap;

use tensor::{DType, Tensor};

use crate::graph::{Graph, Model, Node};
use crate::rewrite::{Names, Outcome};
pub use factors::Channels;
use regions::{Reader, Region};

/// Ends the name of a value whose channels are each scaled by a factor.
pub const EQUALISED: &str = "/equalised";

/// The factors of each region that gains by any, by the region's first value.
#[derive(Clone, Default)]
pub struct Smoothing(HashMap<String, Vec<f32>>);

/// The values that could be smoothed, each with whether its channels are along its last axis, and else its second.
pub fn candidates(model: &Model, has_convolutions: bool) -> HashMap<String, bool> {
    let regions = regions::of(&model.graph).into_iter().filter(|region| has_convolutions || region.is_of_products());
    regions
        .flat_map(|region| Vec::from_iter(region.values.iter().map(|value| (value.clone(), region.is_of_products()))))
        .collect()
}

impl Smoothing {
    /// `seen` is of the [`candidates`].
    pub fn choose(model: &Model, seen: &HashMap<String, Channels>) -> Self {
        let choose = |region: Region| Some((region.values[0].clone(), factors::choose(&region, seen)?));
        Self(regions::of(&model.graph).into_iter().filter_map(choose).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What it scales gets a new name, so that it is never taken for the source's value.
    pub fn apply(&self, model: &mut Model) -> Outcome {
        let mut names = Names::of(&model.graph);
        let mut scaled = HashMap::new();
        let mut renamed = HashMap::new();
        let mut counts = [0; 2];
        for region in regions::of(&model.graph) {
            let Some(factors) = self.0.get(&region.values[0]).filter(|factors| factors.len() == region.channels) else {
                continue;
            };
            let inverses = Vec::from_iter(factors.iter().map(|factor| factor.recip()));
            // A convolution between two regions is scaled on both sides.
            for reader in &region.readers {
                let values = scaled.entry(reader.weight_name.clone()).or_insert_with(|| reader.weight.clone());
                *values = scale_inputs(reader, values, factors);
            }
            for (name, weight) in &region.makers {
                let values = scaled.entry(name.clone()).or_insert_with(|| weight.clone());
                *values = scale_outputs(values, &inverses);
            }
            if region.is_of_products() {
                divide_before(&mut model.graph, &region, inverses, &mut names);
            } else {
                renamed.extend(region.values.iter().map(|value| (value.clone(), format!("{value}{EQUALISED}"))));
            }
            counts[usize::from(region.is_of_products())] += 1;
        }
        model.graph.for_each_graph(&mut |graph| {
            for (name, weight) in &mut graph.weights {
                scaled.remove(name).into_iter().for_each(|new| *weight = new);
            }
        });
        model.graph.rename(&|name| renamed.get(name).cloned());
        let kinds = ["Equalised between convolutions", "Smoothed before products"].into_iter().zip(counts);
        let note = Vec::from_iter(kinds.filter(|(_, count)| *count > 0).map(|(how, count)| format!("{how}: {count}.")))
            .join(" ");
        Outcome { rewrites: counts.iter().sum(), note: (!note.is_empty()).then_some(note) }
    }
}

fn scale_inputs(reader: &Reader, weight: &Tensor, factors: &[f32]) -> Tensor {
    let mut values = weight.to_f32s();
    values.iter_mut().zip(reader.places()).for_each(|(value, (channel, _))| *value *= factors[channel]);
    Tensor::f32s(&weight.shape, values)
}

/// Of a convolution's filters, or its bias.
fn scale_outputs(weight: &Tensor, factors: &[f32]) -> Tensor {
    let mut values = weight.to_f32s();
    for (filter, factor) in values.chunks_mut(weight.len() / factors.len()).zip(factors) {
        filter.iter_mut().for_each(|value| *value *= factor);
    }
    Tensor::f32s(&weight.shape, values)
}

/// With a `Mul` of its own, since what makes a transformer's value seldom has one reader.
fn divide_before(graph: &mut Graph, region: &Region, inverses: Vec<f32>, names: &mut Names) {
    let value = &region.values[0];
    let smoothed = format!("{value}/smoothed");
    let is_reader = |node: &Node| region.readers.iter().any(|reader| reader.node == node.output(0));
    let constant = names.fresh(&smoothed);
    graph.for_each_graph(&mut |graph| {
        let Some(first) = graph.nodes.iter().position(is_reader) else { return };
        graph.nodes.iter_mut().filter(|node| is_reader(node)).for_each(|node| node.inputs[0].clone_from(&smoothed));
        let provenance = graph.nodes[first].provenance.derived();
        graph.nodes.insert(first, Node { provenance, ..Node::new("Mul", &[value, &constant], &[&smoothed]) });
        graph.weights.insert(constant.clone(), Tensor::from_elements(DType::F32, &[inverses.len()], inverses.clone()));
    });
}
