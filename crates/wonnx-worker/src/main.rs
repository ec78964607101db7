//! The web worker that times a lowered model on wonnx, and hands on those of its segments that are for the CPU.

mod cpu_side;
mod model;
mod segments;
mod session;

use port::worker::{RunnerSlot, answer_as_runner, wasm_bytes};
use runner::calls::Start;
use runner::{Backend, Bytes, EngineError, LoadOptions, Memory};
use wasm_bindgen::prelude::*;

use model::Model;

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
    type Engine = Model;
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
        Model::load(model.into(), options).await
    }

    fn memory(&self) -> Memory {
        Memory { wasm_bytes: wasm_bytes() + cpu_side::wasm_bytes(), gpu_bytes: session::buffer_bytes() as u64 }
    }
}
