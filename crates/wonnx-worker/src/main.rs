//! The web worker that times a lowered model on wonnx. `public/gpu.js` watches the device that wonnx opens.

use std::collections::HashMap;

use port::worker::{Kept, answer_as_runner, wasm_bytes};
use runner::profile::{Kernel, Step};
use runner::{Backend, Bytes, Engine, EngineError, LoadOptions, Memory};
use tensor::Tensor;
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
    #[wasm_bindgen(js_name = takeBuffers)]
    fn take_buffers() -> JsValue;
    #[wasm_bindgen(js_name = destroyBuffers)]
    fn destroy_buffers(buffers: &JsValue);
    #[wasm_bindgen(js_name = openDevice)]
    fn open_device() -> JsValue;
}

#[wasm_bindgen(raw_module = "./timestamps.js")]
extern "C" {
    type PassTimer;
    #[wasm_bindgen(constructor, catch)]
    fn new(device: JsValue) -> Result<PassTimer, JsValue>;
    #[wasm_bindgen(method)]
    fn begin(this: &PassTimer);
    #[wasm_bindgen(method, catch)]
    async fn end(this: &PassTimer) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn finish(this: &PassTimer) -> String;
}

fn thrown(error: JsValue) -> EngineError {
    EngineError::Run(port::describe(&error))
}

fn main() {}

#[wasm_bindgen]
pub async fn handle(message: JsValue) {
    thread_local!(static RUNNER: Kept<WonnxBackend> = Kept::default());
    answer_as_runner(&RUNNER, message).await;
}

/// wonnx sees no GPU error: after one it returns zeros, far too fast.
fn unless_gpu_failed<T>(
    result: Result<T, wonnx::SessionError>,
    kind: fn(String) -> EngineError,
) -> Result<T, EngineError> {
    first_error().map_or(result.map_err(|error| error.to_string()), Err).map_err(kind)
}

/// wonnx leaves its buffers to the garbage collector, which does not know how large they are.
struct Buffers(JsValue);

impl Buffers {
    fn made_since_the_last() -> Self {
        Self(take_buffers())
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        destroy_buffers(&self.0);
    }
}

#[derive(Default)]
struct WonnxBackend;

impl Backend for WonnxBackend {
    type Engine = Wonnx;
    type File = Bytes;

    async fn start(&mut self, _threads: usize, _webgpu: bool) -> Result<(), EngineError> {
        prepare_for_wonnx().await.map_err(|error| EngineError::Start(port::describe(&error)))
    }

    async fn load(&mut self, model: Bytes, _: Option<Bytes>, _: &LoadOptions) -> Result<Wonnx, EngineError> {
        let session = wonnx::Session::from_bytes(&model).await;
        let _buffers = Buffers::made_since_the_last();
        settle_gpu().await;
        let (inputs, fetches, outputs, timer) = Default::default();
        Ok(Wonnx { session: unless_gpu_failed(session, EngineError::Load)?, _buffers, inputs, fetches, outputs, timer })
    }

    fn memory(&self) -> Memory {
        Memory { wasm_bytes: wasm_bytes(), gpu_bytes: buffer_bytes() as u64 }
    }
}

/// Its tensors are flat, and in fp32. Each run uploads every input and reads back every output, whatever is fetched,
/// so a carried value stays in this worker but not on the GPU.
struct Wonnx {
    session: wonnx::Session,
    _buffers: Buffers,
    inputs: HashMap<String, InputTensor<'static>>,
    fetches: Option<Vec<String>>,
    outputs: HashMap<String, OutputTensor>,
    timer: Option<PassTimer>,
}

fn values(name: &str, output: Option<OutputTensor>) -> Result<Vec<f32>, EngineError> {
    let output = output.ok_or_else(|| EngineError::NoOutput(name.into()))?;
    output.try_into().map_err(|_| EngineError::NotATensor(name.into()))
}

impl Engine for Wonnx {
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        self.inputs.insert(input.into(), InputTensor::F32(tensor.to_f32s().into()));
        Ok(())
    }

    fn fetch(&mut self, outputs: Option<&[String]>) -> Result<(), EngineError> {
        self.fetches = outputs.map(<[String]>::to_vec);
        Ok(())
    }

    async fn run(&mut self) -> Result<(), EngineError> {
        self.timer.iter().for_each(PassTimer::begin);
        let outputs = self.session.run(&self.inputs).await;
        if let Some(timer) = &self.timer {
            timer.end().await.map_err(thrown)?;
        }
        // Those through which the outputs were read back.
        drop(Buffers::made_since_the_last());
        self.outputs = unless_gpu_failed(outputs, EngineError::Run)?;
        let Some(fetches) = &self.fetches else { return Ok(()) };
        self.outputs.retain(|output, _| fetches.contains(output));
        let unknown = fetches.iter().find(|output| !self.outputs.contains_key(*output));
        unknown.map_or(Ok(()), |output| Err(EngineError::NoOutput(output.clone())))
    }

    fn carry(&mut self, output: &str, input: &str) -> Result<(), EngineError> {
        self.inputs.insert(input.into(), InputTensor::F32(values(output, self.outputs.remove(output))?.into()));
        Ok(())
    }

    fn outputs(&self) -> Vec<String> {
        self.outputs.keys().cloned().collect()
    }

    async fn read(&self, output: &str) -> Result<Tensor, EngineError> {
        let values = values(output, self.outputs.get(output).cloned())?;
        Ok(Tensor::f32s(&[values.len()], values))
    }

    fn watch(&mut self, _: &[Step]) -> Result<(), EngineError> {
        self.timer = Some(PassTimer::new(open_device()).map_err(thrown)?);
        Ok(())
    }

    async fn recall(&mut self) -> Result<Vec<Kernel>, EngineError> {
        self.timer.take().and_then(|timer| serde_json::from_str(&timer.finish()).ok()).ok_or(EngineError::BadRequest)
    }
}
