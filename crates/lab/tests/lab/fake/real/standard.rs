//! Stands in for ONNX Runtime, which exists only in a browser: it takes a standard file, and runs that on rten. So it
//! shows what the lab does with a second runtime, and nothing of what ONNX Runtime computes.

use std::collections::HashMap;

use model::file::{self, Parsed};
use model::graph::{Model, ValueInfo};
use model::lower;
use model::rewrite::PassLog;
use runner::calls::Start;
use runner::chain::{Chain, Executor, Reads};
use runner::plan::{Kind, Plan, Segment};
use runner::profile::{Kernel, Step};
use runner::{Backend, Bytes, DATA_LOCATION, EngineError, LoadOptions, Memory};
use tensor::{Tensor, Tensors};

pub struct StandardBackend;

fn names(values: &[ValueInfo]) -> Vec<String> {
    values.iter().map(|value| value.name.clone()).collect()
}

impl Backend for StandardBackend {
    type Engine = Chain<StandardModel>;
    type File = Bytes;

    async fn start(&mut self, _: &Start) -> Result<(), EngineError> {
        Ok(())
    }

    async fn load(&mut self, file: Bytes, data: Option<Bytes>, _: &LoadOptions) -> Result<Self::Engine, EngineError> {
        let data = HashMap::from_iter(data.map(|data| (DATA_LOCATION.to_string(), data)));
        let model = Parsed::new(file).unwrap().into_model(&data).unwrap();
        let lowered = lower::cpu::lower(&model, None, &mut PassLog::default());
        let lowered = file::encode(&lowered.map_err(|obstacle| EngineError::Load(obstacle.to_string()))?);
        let graph = &model.graph;
        let whole = Segment {
            kind: Kind::Rten,
            reads: names(&graph.inputs),
            writes: names(&graph.outputs),
            bytes: 0,
            repeats: Vec::new(),
        };
        Chain::new(&Plan::of(whole), vec![StandardModel { model, lowered }])
    }

    fn memory(&self) -> Memory {
        Memory::default()
    }
}

pub struct StandardModel {
    model: Model,
    lowered: Vec<u8>,
}

impl Executor for StandardModel {
    type Value = Tensor;

    fn take_in(tensor: &Tensor) -> Option<Tensor> {
        Some(tensor.clone())
    }

    fn hand_over(value: &Tensor) -> Option<Tensor> {
        Some(value.clone())
    }

    async fn run(&mut self, reads: Reads<'_, Tensor>, wanted: &[usize]) -> Result<Vec<Tensor>, EngineError> {
        let given = names(&self.model.graph.inputs).into_iter().zip(reads);
        let feeds: Tensors = given.filter_map(|(name, value)| Some((name, value?.into_owned()))).collect();
        let made = cpu::run_once(self.lowered.clone(), &feeds, false)?;
        let as_declared = |output: &ValueInfo| made[&output.name].cast(output.dtype);
        Ok(wanted.iter().map(|&at| as_declared(&self.model.graph.outputs[at])).collect())
    }

    fn start_profile(&mut self, _: Vec<Step>) -> Result<(), EngineError> {
        Err(EngineError::Run("the stand-in has no profiler".into()))
    }

    fn end_profile(&mut self) -> Vec<Kernel> {
        Vec::new()
    }
}
