//! rten as an engine. It is apart from `model` so that the threaded worker is built without the builder.

mod stepping;

use rten::{ModelOptions, NodeId, RunError, Value};
use rten_tensor::prelude::*;
use runner::profile::{Kernel, Step};
use runner::{Engine, EngineError, LoadOptions, Optimizer};
use tensor::{DType, Tensor, Tensors};

use stepping::Stepper;

pub struct Rten {
    model: rten::Model,
    inputs: Vec<(NodeId, Value)>,
    fetches: Vec<NodeId>,
    outputs: Vec<(NodeId, Value)>,
    is_optimised: bool,
    /// In milliseconds. It is read on whichever thread runs the model.
    now: fn() -> f64,
    stepper: Option<Stepper>,
}

fn failed(error: RunError) -> EngineError {
    EngineError::Run(error.to_string())
}

impl Rten {
    /// `file` is a model that was lowered for the CPU.
    pub fn load(file: Vec<u8>, asked: &LoadOptions, now: fn() -> f64) -> Result<Self, EngineError> {
        let (mut options, is_optimised) = (ModelOptions::with_all_ops(), asked.optimizer != Optimizer::Off);
        options.enable_optimization(is_optimised).prepack_weights(!asked.saves_memory);
        let model = options.load(file).map_err(|error| EngineError::Load(error.to_string()))?;
        let (inputs, outputs, stepper) = Default::default();
        Ok(Self { fetches: model.output_ids().to_vec(), model, inputs, outputs, is_optimised, now, stepper })
    }

    fn infer(&mut self) -> Result<(), EngineError> {
        self.outputs.clear();
        if let Some(stepper) = &mut self.stepper {
            let mut values = stepper.run(&self.model, &self.inputs, self.now).map_err(failed)?;
            self.outputs.extend(self.fetches.iter().filter_map(|id| values.remove_entry(id)));
            return Ok(());
        }
        let inputs = self.inputs.iter().map(|(id, value)| (*id, value.into())).collect();
        let values = self.model.run(inputs, &self.fetches, None).map_err(failed)?;
        self.outputs.extend(self.fetches.iter().copied().zip(values));
        Ok(())
    }

    fn name(&self, id: NodeId) -> &str {
        self.model.node_info(id).and_then(|info| info.name()).unwrap_or_default()
    }

    fn set_input(&mut self, input: &str, value: Value) -> Result<(), EngineError> {
        let id = self.model.input_ids().iter().copied().find(|&id| self.name(id) == input);
        let id = id.ok_or_else(|| EngineError::NoInput(input.into()))?;
        self.inputs.retain(|(known, _)| *known != id);
        self.inputs.push((id, value));
        Ok(())
    }

    fn place_of(&self, output: &str) -> Result<usize, EngineError> {
        let place = self.outputs.iter().position(|(id, _)| self.name(*id) == output);
        place.ok_or_else(|| EngineError::NoOutput(output.into()))
    }

    fn output(&self, output: &str) -> Result<Tensor, EngineError> {
        to_tensor(self.outputs[self.place_of(output)?].1.clone()).map_err(|_| EngineError::NotATensor(output.into()))
    }
}

impl Engine for Rten {
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        self.set_input(input, to_value(tensor).ok_or_else(|| EngineError::NotATensor(input.into()))?)
    }

    fn fetch(&mut self, outputs: Option<&[String]>) -> Result<(), EngineError> {
        let all = self.model.output_ids();
        let find = |output: &String| {
            all.iter().copied().find(|&id| self.name(id) == output).ok_or_else(|| EngineError::NoOutput(output.clone()))
        };
        self.fetches = outputs.map_or_else(|| Ok(all.to_vec()), |outputs| outputs.iter().map(find).collect())?;
        Ok(())
    }

    /// On a thread of the pool, as rten does with its own. From outside, every operator would wait for the pool to wake.
    async fn run(&mut self) -> Result<(), EngineError> {
        rayon::scope(|_| self.infer())
    }

    fn carry(&mut self, output: &str, input: &str) -> Result<(), EngineError> {
        let (_, value) = self.outputs.remove(self.place_of(output)?);
        self.set_input(input, value)
    }

    fn outputs(&self) -> Vec<String> {
        self.outputs.iter().map(|(id, _)| self.name(*id).into()).collect()
    }

    async fn read(&self, output: &str) -> Result<Tensor, EngineError> {
        self.output(output)
    }

    fn watch(&mut self, steps: &[Step]) -> Result<(), EngineError> {
        let as_loaded = |step: &Step| Step { may_be_folded: step.may_be_folded && self.is_optimised, ..step.clone() };
        let steps = Vec::from_iter(steps.iter().map(as_loaded));
        self.stepper = Some(rayon::scope(|_| Stepper::new(&self.model, &self.inputs, &steps)).map_err(failed)?);
        Ok(())
    }

    async fn recall(&mut self) -> Result<Vec<Kernel>, EngineError> {
        self.stepper.take().map(Stepper::into_kernels).ok_or(EngineError::BadRequest)
    }
}

/// Loads `file`, and runs it once.
pub fn run_once(file: Vec<u8>, feeds: &Tensors, optimizer: bool) -> Result<Tensors, EngineError> {
    let optimizer = if optimizer { Optimizer::All } else { Optimizer::Off };
    let mut engine = Rten::load(file, &LoadOptions { optimizer, ..LoadOptions::default() }, || 0.0)?;
    feeds.iter().try_for_each(|(input, tensor)| engine.feed(input, tensor))?;
    engine.infer()?;
    engine.outputs().into_iter().map(|output| Ok((output.clone(), engine.output(&output)?))).collect()
}

fn to_value(tensor: &Tensor) -> Option<Value> {
    let (held, shape) = (tensor.cast(tensor.dtype.on_cpu()), tensor.shape.as_slice());
    match held.dtype {
        DType::F32 => Value::from_shape(shape, held.elements::<f32>().into_owned()).ok(),
        DType::I32 => Value::from_shape(shape, held.elements::<i32>().into_owned()).ok(),
        DType::I8 => Value::from_shape(shape, held.elements::<i8>().into_owned()).ok(),
        DType::U8 => Value::from_shape(shape, held.elements::<u8>().into_owned()).ok(),
        _ => None,
    }
}

/// Gives a sequence back as it came.
pub fn to_tensor(value: Value) -> Result<Tensor, Box<Value>> {
    macro_rules! take {
        ($dtype:ident, $tensor:ident) => {{
            let shape = $tensor.shape().to_vec();
            Ok(Tensor::from_elements(DType::$dtype, &shape, $tensor.into_data()))
        }};
    }
    match value {
        Value::FloatTensor(tensor) => take!(F32, tensor),
        Value::Int32Tensor(tensor) => take!(I32, tensor),
        Value::Int8Tensor(tensor) => take!(I8, tensor),
        Value::UInt8Tensor(tensor) => take!(U8, tensor),
        sequence => Err(sequence.into()),
    }
}
