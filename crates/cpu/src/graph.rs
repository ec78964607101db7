//! One graph on rten.

use std::borrow::Cow;
use std::collections::HashMap;

use rten::{ModelOptions, NodeId, RunError, Value, ValueOrView};
use runner::chain::Reads;
use runner::profile::{Kernel, Step};
use runner::{EngineError, LoadOptions, Optimizer};
use tensor::Tensors;

use crate::stepping::Stepper;
use crate::values::{to_tensor, to_value};

pub struct Graph {
    model: rten::Model,
    reads: Vec<NodeId>,
    writes: Vec<NodeId>,
    /// Asked for first, they bound the depth of rten's planning.
    waypoints: Vec<NodeId>,
    is_optimised: bool,
    /// Kept for the next run, which has the values to find the kernels with.
    to_profile: Option<Vec<Step>>,
    stepper: Option<Stepper>,
}

fn failed(error: RunError) -> EngineError {
    EngineError::Run(error.to_string())
}

fn load(file: Vec<u8>, asked: &LoadOptions) -> Result<rten::Model, EngineError> {
    let mut options = ModelOptions::with_all_ops();
    options.enable_optimization(asked.optimizer != Optimizer::Off).prepack_weights(!asked.saves_memory);
    options.load(file).map_err(|error| EngineError::Load(error.to_string()))
}

impl Graph {
    /// The graph's ports are taken by their places, since the optimizer may leave an output with no name.
    pub fn load(file: Vec<u8>, writes: usize, asked: &LoadOptions) -> Result<Self, EngineError> {
        let model = load(file, asked)?;
        let outputs = model.output_ids();
        let (waypoints, writes) = outputs.split_at(outputs.len().checked_sub(writes).ok_or(EngineError::BadRequest)?);
        Ok(Self {
            reads: model.input_ids().into(),
            writes: writes.into(),
            waypoints: waypoints.into(),
            is_optimised: asked.optimizer != Optimizer::Off,
            to_profile: None,
            stepper: None,
            model,
        })
    }

    pub fn run(&mut self, reads: Reads<Value>, wanted: &[usize], now: fn() -> f64) -> Result<Vec<Value>, EngineError> {
        let given = self.reads.iter().zip(reads).filter_map(|(&id, value)| Some((id, value?)));
        // The optimizer makes equal outputs one, and rten will not be asked for one twice.
        let mut asked = self.waypoints.clone();
        let mut takers = HashMap::<NodeId, usize>::new();
        for id in wanted.iter().map(|&at| self.writes[at]) {
            let count = takers.entry(id).or_default();
            asked.extend((*count == 0).then_some(id));
            *count += 1;
        }
        let mut made = if self.to_profile.is_some() || self.stepper.is_some() {
            let given = Vec::from_iter(given);
            let stepper = match self.to_profile.take() {
                Some(steps) => self.stepper.insert(Stepper::new(&self.model, &given, &steps).map_err(failed)?),
                None => self.stepper.as_mut().ok_or(EngineError::BadRequest)?,
            };
            stepper.run(&self.model, given, now).map_err(failed)?
        } else {
            let give = |value| match value {
                Cow::Borrowed(lent) => ValueOrView::from(lent),
                Cow::Owned(spent) => ValueOrView::Value(spent),
            };
            let made = self.model.run(given.map(|(id, value)| (id, give(value))).collect(), &asked, None);
            asked.iter().copied().zip(made.map_err(failed)?).collect()
        };
        let take = |id: &NodeId| {
            let left = takers.get_mut(id)?;
            *left -= 1;
            if *left > 0 { made.get(id).cloned() } else { made.remove(id) }
        };
        wanted.iter().map(|&at| &self.writes[at]).map(take).collect::<Option<_>>().ok_or(EngineError::BadRequest)
    }

    pub fn start_profile(&mut self, mut steps: Vec<Step>) {
        steps.iter_mut().for_each(|step| step.may_be_folded &= self.is_optimised);
        self.to_profile = Some(steps);
    }

    pub fn end_profile(&mut self) -> Vec<Kernel> {
        self.stepper.take().map(Stepper::into_kernels).unwrap_or_default()
    }
}

/// Loads an ONNX file that was lowered for rten, and runs it once.
pub fn run_once(file: Vec<u8>, feeds: &Tensors, optimizer: bool) -> Result<Tensors, EngineError> {
    let optimizer = if optimizer { Optimizer::All } else { Optimizer::Off };
    let model = load(file, &LoadOptions { optimizer, ..LoadOptions::default() })?;
    let mut given = Vec::new();
    for (input, tensor) in feeds {
        let id = model.find_node(input).ok_or_else(|| EngineError::NoInput(input.clone()))?;
        given.push((id, to_value(tensor).ok_or_else(|| EngineError::NotATensor(input.clone()))?.into()));
    }
    let named = |(&id, value): (&NodeId, Value)| {
        let name = model.node_info(id).and_then(|info| info.name()).unwrap_or_default();
        Ok((name.to_string(), to_tensor(value).map_err(|_| EngineError::NotATensor(name.into()))?))
    };
    model.output_ids().iter().zip(model.run(given, model.output_ids(), None).map_err(failed)?).map(named).collect()
}
