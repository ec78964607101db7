//! The source's outputs, kept from one build's evaluation for the next, so that a search runs it once.

use std::collections::HashMap;

use contract::protocol::evaluator::StartEvaluation;
use contract::reports::InputPlan;
use contract::settings::InputSettings;
use tensor::Tensors;

/// Past this, the source answers the rest again for each build.
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct OutputCache {
    /// What they depend on. `None` where nothing is kept.
    of: Option<(usize, InputSettings, Option<InputPlan>)>,
    outputs: HashMap<usize, Tensors>,
    bytes: usize,
}

impl OutputCache {
    /// Returns the examples that it still has.
    pub fn start(&mut self, request: &StartEvaluation) -> Vec<usize> {
        let of = request.source.map(|source| (source, request.settings.clone(), request.bound.clone()));
        if of != self.of {
            *self = Self { of, ..Self::default() };
        }
        self.outputs.keys().copied().collect()
    }

    /// Makes the source's outputs the first of `sides`.
    pub fn complete(&mut self, example: usize, sides: &mut Vec<Tensors>) {
        if let Some(outputs) = self.outputs.get(&example) {
            return sides.insert(0, outputs.clone());
        }
        if let Some(outputs) = sides.first().filter(|_| self.of.is_some() && self.bytes < MOST_BYTES) {
            self.bytes += outputs.values().map(|output| output.data.len()).sum::<usize>();
            self.outputs.insert(example, outputs.clone());
        }
    }
}
