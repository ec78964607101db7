//! The web worker that times a lowered model on wonnx. `public/gpu.js` watches the device that wonnx opens.

use std::cell::Cell;
use std::collections::HashMap;

use contract::protocol::{Failure, LoadOptions, Request};
use contract::timing::Engine;
use port::runner::{Backend, Runner};
use tensor::{Tensor, Tensors};
use wasm_bindgen::prelude::*;
use wonnx::utils::{InputTensor, OutputTensor};

#[global_allocator]
static ALLOCATOR: port::crash::ReportingAllocator = port::crash::ReportingAllocator;

#[wasm_bindgen(raw_module = "./gpu.js")]
extern "C" {
    #[wasm_bindgen(js_name = prepareForWonnx, catch)]
    async fn prepare_for_wonnx() -> Result<(), JsValue>;
    #[wasm_bindgen(js_name = settle)]
    async fn settle_gpu();
    #[wasm_bindgen(js_name = firstError)]
    fn first_error() -> Option<String>;
    #[wasm_bindgen(js_name = bufferBytes)]
    fn buffer_bytes() -> f64;
}

fn main() {}

/// `worker.js` passes on one message at a time.
#[wasm_bindgen]
pub async fn handle(message: JsValue) {
    thread_local!(static RUNNER: Cell<Runner<Wonnx>> = Cell::default());
    port::answer(message, async |request, parts| match request {
        Request::Runner(request) => Runner::handle_in(&RUNNER, request, parts).await,
        Request::Builder(_) => Err(Failure::refused("This worker does not build.")),
    })
    .await;
}

struct Wonnx {
    session: wonnx::Session,
    inputs: HashMap<String, InputTensor<'static>>,
    outputs: HashMap<String, OutputTensor>,
}

/// wonnx sees no GPU error: after one it returns zeros, far too fast.
fn unless_gpu_failed<T>(result: Result<T, wonnx::SessionError>) -> Result<T, String> {
    first_error().map_or(result.map_err(|error| error.to_string()), Err)
}

impl Backend for Wonnx {
    type Engine = Self;

    async fn start(_threads: usize) -> Result<(), String> {
        prepare_for_wonnx().await.map_err(|error| port::describe(&error))
    }

    async fn load(model: Vec<u8>, feeds: Tensors, _options: LoadOptions) -> Result<Self, String> {
        let session = wonnx::Session::from_bytes(&model).await;
        settle_gpu().await;
        let inputs = feeds.into_iter().map(|(name, feed)| (name, InputTensor::F32(feed.to_f32s().into()))).collect();
        Ok(Self { session: unless_gpu_failed(session)?, inputs, outputs: HashMap::new() })
    }

    fn memory() -> (u64, u64) {
        (port::wasm_bytes(), buffer_bytes() as u64)
    }
}

impl Engine for Wonnx {
    async fn run(&mut self) -> Result<(), String> {
        self.outputs = unless_gpu_failed(self.session.run(&self.inputs).await)?;
        Ok(())
    }

    fn outputs(&self) -> Result<Tensors, String> {
        let flat = |(name, output): (&String, &OutputTensor)| {
            let values = Vec::<f32>::try_from(output.clone()).map_err(|error| error.to_string())?;
            Ok((name.clone(), Tensor::f32s(&[values.len()], values)))
        };
        self.outputs.iter().map(flat).collect()
    }
}
