//! The web worker that times a lowered model on wonnx, and hands on those of its segments that are for the CPU.

mod cpu_side;
mod segments;
mod session;

use port::worker::{RunnerSlot, answer_as_runner, wasm_bytes};
use runner::calls::Start;
use runner::chain::Chain;
use runner::plan::Plan;
use runner::{Backend, Bytes, EngineError, LoadOptions, Memory};
use wasm_bindgen::prelude::*;

use segments::Loaded;

#[global_allocator]
static ALLOCATOR: port::crash::ReportingAllocator = port::crash::ReportingAllocator;

fn main() {}

#[wasm_bindgen]
pub async fn handle(message: JsValue) {
    thread_local!(static RUNNER: RunnerSlot<WonnxBackend> = RunnerSlot::default());
    answer_as_runner(&RUNNER, message).await;
}

#[derive(Default)]
struct WonnxBackend;

impl Backend for WonnxBackend {
    type Engine = Chain<Loaded>;
    type File = Bytes;

    async fn start(&mut self, _: &Start) -> Result<(), EngineError> {
        session::prepare().await
    }

    async fn load(
        &mut self,
        model: Bytes,
        _: Option<Bytes>,
        options: &LoadOptions,
    ) -> Result<Self::Engine, EngineError> {
        let (plan, files) = Plan::open(model.into())?;
        let mut executors = Vec::new();
        for (segment, file) in plan.segments.iter().zip(files) {
            executors.push(Loaded::new(segment, file, options).await?);
        }
        Chain::new(&plan, executors)
    }

    fn memory(&self) -> Memory {
        Memory { wasm_bytes: wasm_bytes() + cpu_side::wasm_bytes(), gpu_bytes: session::buffer_bytes() as u64 }
    }
}
