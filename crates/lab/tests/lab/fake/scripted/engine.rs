use std::cell::Cell;
use std::rc::Rc;

use contract::protocol::builder::Target;
use runner::calls::Start;
use runner::profile::{Kernel, Step};
use runner::{Backend, Bytes, Engine, EngineError, LoadOptions, Memory};
use tensor::Tensor;

use crate::fake::{Fake, Fault, Moment};

#[derive(Clone)]
pub struct FakeBackend {
    pub fake: Fake,
    pub has_crashed: Rc<Cell<bool>>,
    pub library: String,
}

impl Backend for FakeBackend {
    type Engine = FakeEngine;
    type File = Bytes;

    async fn start(&mut self, options: &Start) -> Result<(), EngineError> {
        self.library = options.library.clone().map(|library| library.folder).unwrap_or_default();
        Ok(())
    }

    /// The model is its target and its cost, as JSON.
    async fn load(&mut self, model: Bytes, _: Option<Bytes>, options: &LoadOptions) -> Result<FakeEngine, EngineError> {
        let (target, cost_ms) = serde_json::from_slice(&model).unwrap();
        let loads = self.fake.loaded.borrow().iter().filter(|earlier| **earlier == model).count();
        self.fake.loaded.borrow_mut().push(model.into());
        Ok(FakeEngine {
            worker: self.clone(),
            options: options.clone(),
            target,
            cost_ms,
            batch: 0.0,
            runs: 0,
            loads,
            is_right: false,
        })
    }

    fn memory(&self) -> Memory {
        Memory { wasm_bytes: 1000, gpu_bytes: 0 }
    }
}

/// Its one input is the batch's size, and its one output is 1 when it is right.
pub struct FakeEngine {
    worker: FakeBackend,
    options: LoadOptions,
    target: Target,
    cost_ms: f64,
    batch: f64,
    runs: usize,
    loads: usize,
    is_right: bool,
}

impl Engine for FakeEngine {
    fn feed(&mut self, _input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        self.batch = tensor.item().unwrap();
        Ok(())
    }

    fn fetch(&mut self, _outputs: Option<&[String]>) -> Result<(), EngineError> {
        Ok(())
    }

    async fn run(&mut self) -> Result<(), EngineError> {
        let FakeBackend { fake, has_crashed, library } = &self.worker;
        let LoadOptions { webgpu, optimizer, .. } = self.options;
        let fault = (fake.setup.engine_fault)(&Moment {
            webgpu,
            optimizer,
            library,
            target: &self.target,
            runs: self.runs,
            loads: self.loads,
        });
        // A cold run, and a wrong one, each have a time that would show in a report.
        let factor = if self.runs == 0 {
            3.0
        } else if fault.is_some() {
            0.1
        } else {
            1.0
        };
        fake.spend(self.cost_ms * self.batch * factor);
        self.runs += 1;
        self.is_right = fault.is_none();
        has_crashed.set(has_crashed.get() || fault == Some(Fault::Crash));
        if fault == Some(Fault::Error) { Err(EngineError::Run("on cue".into())) } else { Ok(()) }
    }

    fn carry(&mut self, output: &str, _input: &str) -> Result<(), EngineError> {
        Err(EngineError::NoOutput(output.into()))
    }

    fn start_profile(&mut self, _: &[Step]) -> Result<(), EngineError> {
        assert!(self.options.is_profiled);
        Ok(())
    }

    /// Its TopK has no shader.
    async fn end_profile(&mut self) -> Result<Vec<Kernel>, EngineError> {
        let ms = vec![self.cost_ms * self.batch / 2.0; self.runs];
        let kernel = |op: &str, on_gpu| Kernel { op: op.into(), on_gpu, ms: ms.clone(), ..Kernel::default() };
        Ok(vec![kernel("MatMul", self.options.webgpu), kernel("TopK", false)])
    }

    fn outputs(&self) -> Vec<String> {
        vec!["y".into()]
    }

    async fn read(&self, _output: &str) -> Result<Tensor, EngineError> {
        Ok(Tensor::f32s(&[1], vec![self.is_right.into()]))
    }
}
