//! Stores a model's weights in 8 or 4 bits. Each node is rewritten by itself, in a form that engines fuse or fold.

mod alone;
mod blocks;
mod calibrated;
mod codebook;
mod dynamic;
pub mod gptq;
mod probe;
mod quantised_weights;
mod rounding;
pub mod smoothing;
mod uses;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use contract::settings::{KeepAs, Precision};

use super::{Guidance, tidy};
use crate::graph::{Graph, Model, Node};
use crate::modules::Kept;
use crate::operators::composite::projected;
use crate::rewrite::{Emit, Index, Outcome, rewrite};
use crate::statics::among;
pub use alone::quantise_alone;
use calibrated::Calibrated;
pub use codebook::Codebook;
pub use probe::{Probe, SWITCHES};
use quantised_weights::QuantisedWeights;
use uses::{Role, Use, Uses};

/// The values that static quantisation may round. The last layers stay in floats: scores and boxes are read from them,
/// and 256 steps would show there. That is unless the model has no others.
pub fn before_a_layer(model: &Model) -> HashSet<String> {
    let index = Index::of(&model.graph);
    let uses = Uses::of(&model.graph, &index);
    let is_layer =
        |node: &&Node| uses.by(node).first().is_some_and(|used| matches!(used.role, Role::Product | Role::Filters));
    let has_inner_layer = model.graph.all_nodes().filter(is_layer).any(|node| uses.leads_to_a_layer(node));
    let inner =
        model.graph.all_nodes().filter(|node| uses.leads_to_a_layer(node) || (is_layer(node) && !has_inner_layer));
    inner.map(|node| node.output(0).into()).collect()
}

/// How a node reads a weight once that is quantised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Form {
    /// As floats again, which an engine makes once, when it loads the model.
    Widened,
    Dynamic,
    Calibrated,
    Blocks,
}

struct Quantiser<'a> {
    index: &'a Index<'a>,
    uses: &'a Uses<'a>,
    precision: Precision,
    keep_as: KeepAs,
    /// The weights that a kept node reads. Rounding one for its other readers would only add to the file.
    kept: HashSet<&'a str>,
    /// By the weight, where it is set.
    block_sizes: HashMap<&'a str, usize>,
    accuracy_level: Option<i64>,
    calibrated: Calibrated<'a>,
    quantised: QuantisedWeights<'a>,
    counts: HashMap<Form, usize>,
}

/// With a `probe`, each rewritten node can be switched back to what it was.
pub fn quantise(
    model: &mut Model,
    precision: Precision,
    keep_as: KeepAs,
    guidance: &Guidance,
    mut probe: Option<&mut Probe>,
) -> Outcome {
    let before = model.graph.clone();
    let index = Index::of(&before);
    let uses = Uses::of(&before, &index);
    let weights_of = |layers: &Kept| {
        Vec::from_iter(
            before.all_nodes().filter(|node| layers.has(node)).flat_map(|node| uses.by(node)).map(|used| used.name),
        )
    };
    let sized = guidance
        .block_sizes
        .iter()
        .rev()
        .flat_map(|(size, layers)| weights_of(layers).into_iter().map(|name| (name, *size)));
    let mut quantiser = Quantiser {
        index: &index,
        uses: &uses,
        precision,
        keep_as,
        kept: weights_of(&guidance.kept).into_iter().collect(),
        block_sizes: sized.collect(),
        accuracy_level: guidance.accuracy_level,
        calibrated: Calibrated::new(&index, guidance, probe.is_some()),
        quantised: QuantisedWeights::new(guidance.codebook),
        counts: HashMap::new(),
    };
    quantiser.plan(&before);
    let mut touched = HashSet::new();
    let Ok(_) = rewrite(&mut model.graph, |node, emit| {
        let form = quantiser.rewrite(node, emit);
        if !emit.nodes.is_empty() {
            touched.extend(uses.by(node).iter().flat_map(|used| used.steps.clone()));
            touched.extend(emit.nodes.iter().map(|node| node.output(0).to_string()));
            let has_a_finer_form = keep_as == KeepAs::Source || form != Some(Form::Widened);
            probe
                .iter_mut()
                .for_each(|probe| probe.switch(node, uses.by(node), has_a_finer_form, guidance.codebook, emit));
        }
        Ok::<_, Infallible>(())
    });
    let Quantiser { quantised, calibrated, counts, .. } = quantiser;
    model.graph.weights.extend(calibrated.into_constants());
    let from_codebook = guidance.codebook.map(|_| quantised.from_codebook);
    quantised.put_into(&mut model.graph);
    let is_ours = |node: &Node, ops: &str| among(&node.op, ops) && touched.contains(node.output(0));
    tidy::merge_nodes(&mut model.graph, |node| is_ours(node, "DynamicQuantizeLinear QuantizeLinear"));
    tidy::drop_unread(&mut model.graph, |node| is_ours(node, "Transpose Identity Cast DequantizeLinear"));
    if counts.contains_key(&Form::Blocks) {
        model.opsets.entry(blocks::DOMAIN.into()).or_insert(1);
    }
    let count = |form: Form| counts.get(&form).copied().unwrap_or(0);
    // Without its own form, the build would be int8-weights under another name. That may be what `keep` asks for.
    let is_in_form = match precision {
        _ if keep_as == KeepAs::Int8Weights && !guidance.kept.is_empty() => true,
        Precision::Int8Static => count(Form::Calibrated) > 0,
        Precision::Q4 | Precision::Q4f16 => count(Form::Blocks) > 0,
        _ => true,
    };
    Outcome {
        rewrites: if is_in_form { counts.values().sum() } else { 0 },
        note: note(count, uses.spared, from_codebook),
    }
}

impl<'a> Quantiser<'a> {
    fn form(&self, node: &Node, used: &Use) -> Option<Form> {
        if self.kept.contains(used.name) {
            return (self.keep_as == KeepAs::Int8Weights).then_some(Form::Widened);
        }
        // A head that is tied to a table shares its codes.
        let is_tied = self.uses.is_table(used.name);
        Some(match (self.precision, used.role) {
            (Precision::Int8, Role::Product) => Form::Dynamic,
            (Precision::Int8, Role::Projections) if projected::is_plain(node) && node.input(5).is_empty() => {
                Form::Dynamic
            }
            (Precision::Int8Static, Role::Product) if is_tied => Form::Dynamic,
            (Precision::Int8Static, Role::Product | Role::Filters) if self.calibrated.takes(node) => Form::Calibrated,
            (Precision::Q4 | Precision::Q4f16, Role::Product) if !is_tied => Form::Blocks,
            _ => Form::Widened,
        })
    }

    fn plan(&mut self, graph: &'a Graph) {
        for (node, used) in graph.all_nodes().flat_map(|node| self.uses.by(node).iter().map(move |used| (node, used))) {
            if let Some(form @ (Form::Widened | Form::Dynamic)) = self.form(node, used) {
                self.quantised.expect(used, form == Form::Dynamic);
            }
        }
    }

    /// Returns the form of its first weight.
    fn rewrite(&mut self, node: &Node, emit: &mut Emit) -> Option<Form> {
        let uses = self.uses.by(node);
        let Some(first) = uses.first() else {
            self.calibrated.follow(node, emit);
            return None;
        };
        let form = self.form(node, first);
        match form {
            Some(Form::Dynamic) if first.role == Role::Projections => {
                dynamic::attention(node, first, &mut self.quantised, emit)
            }
            Some(Form::Dynamic) => dynamic::product(node, first, &mut self.quantised, emit),
            Some(Form::Blocks) => {
                let block = blocks::block_size(first, self.block_sizes.get(first.name).copied());
                blocks::product(node, first, block, self.accuracy_level, &mut self.quantised, emit)
            }
            Some(Form::Calibrated) if self.calibrated.product(node, first, &mut self.quantised, emit) => {}
            Some(Form::Widened) if first.role == Role::Table && !self.uses.is_a_minor_table(first) => {
                self.quantised.look_up(node, first, emit)
            }
            _ => return self.in_floats(node, uses, emit),
        }
        if matches!(form, Some(Form::Dynamic | Form::Blocks)) {
            emit.absorb_bypassed(self.index);
        }
        *self.counts.entry(form?).or_default() += 1;
        form
    }

    fn in_floats(&mut self, node: &Node, uses: &[Use<'a>], emit: &mut Emit) -> Option<Form> {
        let mut reader = node.clone();
        for used in uses {
            if used.is_worth_storing() && self.form(node, used).is_some() {
                reader.inputs[used.input] = self.quantised.widened(used, emit);
            }
        }
        let is_widened = reader != *node;
        self.calibrated.screen(&mut reader, emit);
        if reader != *node {
            emit.finish(reader);
        }
        is_widened.then(|| *self.counts.entry(Form::Widened).or_default() += 1).and(Some(Form::Widened))
    }
}

fn note(count: impl Fn(Form) -> usize, spared: usize, from_codebook: Option<usize>) -> Option<String> {
    let parts = [
        (count(Form::Dynamic), "In int8, with activations rounded as they come"),
        (count(Form::Calibrated), "In int8, with calibrated activations"),
        (count(Form::Blocks), "In floats, from 4-bit weights"),
        (count(Form::Widened), "In floats, from 8-bit weights"),
        (spared, "Left exact, as positions, masks or the decoding of boxes"),
    ];
    let sentence = |(count, how): (usize, &str)| format!("{how}: {count}.");
    let calibrated = from_codebook.map(|count| (count, "Weights whose rounding is calibrated"));
    let note =
        Vec::from_iter(parts.into_iter().filter(|(count, _)| *count > 0).chain(calibrated).map(sentence)).join(" ");
    (!note.is_empty()).then_some(note)
}
