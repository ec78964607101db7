//! ONNX Runtime Web as an engine, through `public/onnxruntime.js`, so that it is timed by the same loop as the others.

use std::cell::Cell;

use contract::protocol::{Failure, LoadOptions, Request};
use contract::spec::Optimize;
use contract::timing::Engine;
use js_sys::{Array, Uint8Array};
use port::runner::{Backend, Runner};
use tensor::{DType, Tensor, Tensors};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "./onnxruntime.js")]
extern "C" {
    type Session;
    #[wasm_bindgen(js_name = setThreads)]
    fn set_threads(threads: usize);
    #[wasm_bindgen(catch)]
    async fn open(model: &[u8], feeds: Vec<Named>, webgpu: bool, level: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn run(this: &Session) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn outputs(this: &Session) -> Vec<Named>;
    #[wasm_bindgen(method)]
    fn release(this: &Session);
    #[wasm_bindgen(js_name = memoryBytes)]
    fn memory_bytes() -> Vec<f64>;

    type Named;
    #[wasm_bindgen(constructor)]
    fn new(name: &str, code: i32, shape: Array, bytes: Uint8Array) -> Named;
    #[wasm_bindgen(method, getter)]
    fn name(this: &Named) -> String;
    #[wasm_bindgen(method, getter)]
    fn code(this: &Named) -> i32;
    #[wasm_bindgen(method, getter)]
    fn shape(this: &Named) -> Vec<usize>;
    #[wasm_bindgen(method, getter)]
    fn bytes(this: &Named) -> Vec<u8>;
}

#[wasm_bindgen(js_name = handleOnnxRuntime)]
pub async fn handle(message: JsValue) {
    thread_local!(static RUNNER: Cell<Runner<OnnxRuntime>> = Cell::default());
    port::answer(message, async |request, parts| match request {
        Request::Runner(request) => Runner::handle_in(&RUNNER, request, parts).await,
        Request::Builder(_) => Err(Failure::refused("This worker does not build.")),
    })
    .await;
}

struct OnnxRuntime(Session);

impl Backend for OnnxRuntime {
    type Engine = Self;

    async fn start(threads: usize) -> Result<(), String> {
        set_threads(threads);
        Ok(())
    }

    async fn load(model: Vec<u8>, feeds: Tensors, options: LoadOptions) -> Result<Self, String> {
        let level = match options.optimize {
            Optimize::None => "disabled",
            Optimize::O1 => "basic",
            Optimize::O2 => "extended",
            Optimize::O3 | Optimize::O4 => "all",
        };
        let named = |(name, tensor): (&String, &Tensor)| {
            let shape = tensor.shape.iter().map(|&size| JsValue::from(size)).collect();
            Named::new(name, tensor.dtype as i32, shape, Uint8Array::from(&tensor.data[..]))
        };
        let session = open(&model, feeds.iter().map(named).collect(), options.webgpu, level).await;
        Ok(Self(session.map_err(|error| port::describe(&error))?.unchecked_into()))
    }

    /// ONNX Runtime's own memory: this module's holds only a passing copy of the file.
    fn memory() -> (u64, u64) {
        let bytes = memory_bytes();
        (bytes[0] as u64, bytes[1] as u64)
    }
}

impl Engine for OnnxRuntime {
    async fn run(&mut self) -> Result<(), String> {
        self.0.run().await.map_err(|error| port::describe(&error))
    }

    fn outputs(&self) -> Result<Tensors, String> {
        let tensor = |named: Named| {
            let dtype = DType::from_code(named.code().into());
            let tensor = Tensor { dtype, shape: named.shape(), data: named.bytes().into() };
            if dtype.is_numeric() {
                Ok((named.name(), tensor))
            } else {
                Err(format!("output \"{}\" is not numeric", named.name()))
            }
        };
        self.0.outputs().into_iter().map(tensor).collect()
    }
}

impl Drop for OnnxRuntime {
    fn drop(&mut self) {
        self.0.release();
    }
}
