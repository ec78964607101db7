//! A real engine whose runs take a time that follows from its file's size alone, so that every machine gets one report.

use runner::calls::Start;
use runner::chain::Chain;
use runner::profile::{Kernel, Step};
use runner::{Backend, Bytes, Engine, EngineError, LoadOptions, Memory};
use tensor::Tensor;

use crate::fake::Fake;

const BYTES_PER_MS: usize = 10_000;
const SHORTEST_RUN_MS: usize = 10;

pub struct RtenBackend;

impl Backend for RtenBackend {
    type Engine = Chain<cpu::OnCpu>;
    type File = Bytes;

    async fn start(&mut self, _: &Start) -> Result<(), EngineError> {
        Ok(())
    }

    async fn load(
        &mut self,
        plan: Bytes,
        _: Option<Bytes>,
        options: &LoadOptions,
    ) -> Result<Self::Engine, EngineError> {
        cpu::load(plan.into(), options, || 0.0)
    }

    fn memory(&self) -> Memory {
        Memory::default()
    }
}

/// A backend, or one of its engines.
pub struct Clocked<T> {
    inner: T,
    fake: Fake,
    /// Of an engine's file, or of all that a backend has loaded.
    bytes: usize,
}

impl<T> Clocked<T> {
    pub fn new(fake: &Fake, inner: T) -> Self {
        Self { inner, fake: fake.clone(), bytes: 0 }
    }

    fn run_ms(&self) -> f64 {
        (SHORTEST_RUN_MS + self.bytes / BYTES_PER_MS) as f64
    }
}

impl<B: Backend<File = Bytes>> Backend for Clocked<B> {
    type Engine = Clocked<B::Engine>;
    type File = Bytes;

    async fn start(&mut self, options: &Start) -> Result<(), EngineError> {
        self.inner.start(options).await
    }

    async fn load(
        &mut self,
        model: Bytes,
        data: Option<Bytes>,
        options: &LoadOptions,
    ) -> Result<Self::Engine, EngineError> {
        let bytes = model.len() + data.as_ref().map_or(0, Bytes::len);
        self.bytes += bytes;
        Ok(Clocked { inner: self.inner.load(model, data, options).await?, fake: self.fake.clone(), bytes })
    }

    fn memory(&self) -> Memory {
        Memory { wasm_bytes: self.bytes as u64, gpu_bytes: 0 }
    }
}

impl<E: Engine> Engine for Clocked<E> {
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        self.inner.feed(input, tensor)
    }

    fn fetch(&mut self, outputs: Option<&[String]>) -> Result<(), EngineError> {
        self.inner.fetch(outputs)
    }

    async fn run(&mut self) -> Result<(), EngineError> {
        self.fake.spend(self.run_ms());
        self.inner.run().await
    }

    fn carry(&mut self, output: &str, input: &str) -> Result<(), EngineError> {
        self.inner.carry(output, input)
    }

    fn outputs(&self) -> Vec<String> {
        self.inner.outputs()
    }

    async fn read(&self, output: &str) -> Result<Tensor, EngineError> {
        self.inner.read(output).await
    }

    fn start_profile(&mut self, steps: &[Step]) -> Result<(), EngineError> {
        self.inner.start_profile(steps)
    }

    /// The kernels share a run's time evenly.
    async fn end_profile(&mut self) -> Result<Vec<Kernel>, EngineError> {
        let mut kernels = self.inner.end_profile().await?;
        let each_ms = self.run_ms() / kernels.len() as f64;
        kernels.iter_mut().for_each(|kernel| kernel.ms.fill(each_ms));
        Ok(kernels)
    }
}
