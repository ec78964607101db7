//! A quantised model in which each layer can be switched back to floats, so that one load of it measures them all.

use std::collections::HashMap;

use contract::reports::{Layer, StorageChoice};
use indexmap::IndexMap;
use tensor::DType;

use super::codebook::{Codebook, Entry};
use super::uses::Use;
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::modules::LayerNames;
use crate::rewrite::Emit;
use crate::types;

/// The input that holds a truth value for each switch. The first is for all that has no finer form to be kept in.
pub const SWITCHES: &str = "workbench.switches";

pub struct Probe {
    names: LayerNames,
    types: HashMap<String, DType>,
    layers: IndexMap<String, Layer>,
    /// By the weights and the values that it rounds.
    switches: HashMap<String, usize>,
}

impl Probe {
    /// `model` is what will be quantised.
    pub fn new(names: LayerNames, model: &Model) -> Self {
        Self { names, types: types::infer(&model.graph), layers: IndexMap::new(), switches: HashMap::new() }
    }

    /// Puts what was emitted for `node` in one branch of an `If`, and the node itself in the other.
    pub(super) fn switch(
        &mut self,
        node: &Node,
        uses: &[Use],
        has_a_finer_form: bool,
        codebook: Option<&Codebook>,
        emit: &mut Emit,
    ) {
        // A node with no weights follows the layer before it.
        let owner = uses.first().map_or(node.input(0), |used| used.name);
        let switch = self.switches.get(owner).copied().unwrap_or_else(|| {
            if !has_a_finer_form || uses.is_empty() {
                return 0;
            }
            let layer = self.layers.entry(self.names.of(node));
            let switch = layer.index() + 1;
            let layer = layer.or_default();
            layer.parameters += uses.iter().map(|used| used.weight.len() as u64).sum::<u64>();
            add_choices(layer, codebook.map_or(&[], |codebook| codebook.entries(&uses[0])));
            switch
        });
        self.switches.extend(node.outputs.iter().cloned().chain([owner.into()]).map(|name| (name, switch)));
        let [rounded, exact] = [std::mem::take(&mut emit.nodes), vec![node.clone()]].map(|nodes| {
            let port =
                |name: &String| ValueInfo { name: name.clone(), dtype: self.types[name], ..ValueInfo::default() };
            let outputs = node.outputs.iter().filter(|name| !name.is_empty()).map(port).collect();
            let mut branch = Graph { name: emit.fresh(), nodes, outputs, ..Graph::default() };
            let own: HashMap<String, String> =
                branch.outputs.iter().map(|port| (port.name.clone(), emit.fresh())).collect();
            branch.rename(&|name| own.get(name).cloned());
            branch
        });
        let switch = emit.scalar(DType::I64, switch as f64);
        let is_on = emit.op("Gather", &[SWITCHES, &switch]);
        let outputs = node.outputs.iter().filter(|name| !name.is_empty()).cloned().collect();
        emit.node(Node {
            outputs,
            ..Node::new("If", &[&is_on], &[]).with("then_branch", rounded).with("else_branch", exact)
        });
    }

    /// Gives `model` its switches, and returns the layers of the second switch and on.
    pub fn finish(self, model: &mut Model) -> Vec<Layer> {
        model.graph.inputs.push(ValueInfo::fixed(SWITCHES, DType::Bool, &[self.layers.len() + 1]));
        self.layers.into_iter().map(|(name, layer)| Layer { name, ..layer }).collect()
    }
}

/// Those of one more of its weights. A name stands for them all, so they are stored alike.
fn add_choices(layer: &mut Layer, entries: &[Entry]) {
    for new in entries.iter().map(Entry::choice) {
        match layer.choices.iter_mut().find(|known| known.block == new.block) {
            Some(known) => {
                *known = StorageChoice { bytes: known.bytes + new.bytes, loss: known.loss + new.loss, ..new }
            }
            None => layer.choices.push(new),
        }
    }
}
