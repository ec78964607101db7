//! The engines of a workload's parts. All that they are fed passes here, so that it can be recorded.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tensor::{Tensor, Tensors};

use crate::slots::loaded;
use crate::{Engine, EngineError};

/// An inference whose inputs were recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedStep {
    pub name: String,
    pub part: usize,
    /// How many of the run's inferences it stands for.
    pub calls: usize,
}

pub(super) struct Parts<'a, E> {
    slots: &'a [usize],
    engines: &'a mut [Option<E>],
    /// How many inferences of each kind are to be recorded.
    records: usize,
    /// What each part holds as its inputs, while any are.
    fed: HashMap<usize, Tensors>,
    pub recorded: Vec<(RecordedStep, Tensors)>,
}

impl<'a, E: Engine> Parts<'a, E> {
    pub fn new(slots: &'a [usize], engines: &'a mut [Option<E>], records: usize) -> Self {
        Self { slots, engines, records, fed: HashMap::new(), recorded: Vec::new() }
    }

    pub fn get(&mut self, part: usize) -> Result<&mut E, EngineError> {
        loaded(self.engines, *self.slots.get(part).ok_or(EngineError::BadRequest)?)
    }

    pub fn feed(&mut self, part: usize, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        if self.records > 0 {
            self.fed.entry(part).or_default().insert(input.into(), tensor.clone());
        }
        self.get(part)?.feed(input, tensor)
    }

    pub async fn carry(&mut self, part: usize, output: &str, input: &str) -> Result<(), EngineError> {
        if self.records > 0 {
            let tensor = self.get(part)?.read(output).await?;
            self.fed.entry(part).or_default().insert(input.into(), tensor);
        }
        self.get(part)?.carry(output, input)
    }

    /// It is inference number `at` of the `count` that are called `name`.
    pub async fn run(&mut self, part: usize, name: &str, at: usize, count: usize) -> Result<(), EngineError> {
        let spans = self.records.min(count);
        if (0..spans).any(|span| at == (2 * span + 1) * count / (2 * spans)) {
            let step = RecordedStep { name: name.into(), part, calls: count / spans };
            self.recorded.push((step, self.fed.get(&part).cloned().unwrap_or_default()));
        }
        self.get(part)?.run().await
    }
}
