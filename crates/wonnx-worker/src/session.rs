//! One graph on wonnx. `public/gpu.js` watches the device that wonnx opens.

use runner::EngineError;
use runner::profile::Kernel;
use tensor::{Tensor, Tensors};
use wasm_bindgen::prelude::*;
use wonnx::utils::{InputTensor, OutputTensor};

#[wasm_bindgen(raw_module = "./gpu.js")]
extern "C" {
    #[wasm_bindgen(js_name = prepareForWonnx, catch)]
    async fn prepare_for_wonnx() -> Result<(), JsValue>;
    #[wasm_bindgen(js_name = settle)]
    async fn settle_gpu();
    #[wasm_bindgen(js_name = firstError)]
    fn first_error() -> Option<String>;
    #[wasm_bindgen(js_name = bufferBytes)]
    pub fn buffer_bytes() -> f64;
    #[wasm_bindgen(js_name = takeBuffers)]
    fn take_buffers() -> JsValue;
    #[wasm_bindgen(js_name = destroyBuffers)]
    fn destroy_buffers(buffers: &JsValue);
    #[wasm_bindgen(js_name = openDevice)]
    pub fn open_device() -> JsValue;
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

pub fn thrown(error: JsValue) -> EngineError {
    EngineError::Run(port::describe(&error))
}

pub async fn prepare() -> Result<(), EngineError> {
    prepare_for_wonnx().await.map_err(|error| EngineError::Start(port::describe(&error)))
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

/// Its tensors are flat, and in fp32. Each run uploads every input and reads back every output.
pub struct Session {
    session: wonnx::Session,
    _buffers: Buffers,
    timer: Option<PassTimer>,
}

impl Session {
    pub async fn load(file: &[u8]) -> Result<Self, EngineError> {
        let session = wonnx::Session::from_bytes(file).await;
        let _buffers = Buffers::made_since_the_last();
        settle_gpu().await;
        Ok(Self { session: unless_gpu_failed(session, EngineError::Load)?, _buffers, timer: None })
    }

    pub async fn run(&mut self, given: &Tensors) -> Result<Tensors, EngineError> {
        let inputs = given.iter().map(|(name, value)| (name.clone(), InputTensor::F32(value.elements()))).collect();
        self.timer.iter().for_each(PassTimer::begin);
        let outputs = self.session.run(&inputs).await;
        if let Some(timer) = &self.timer {
            timer.end().await.map_err(thrown)?;
        }
        // Those through which the outputs were read back.
        drop(Buffers::made_since_the_last());
        let flat = |(name, output): (String, OutputTensor)| {
            let values: Vec<f32> = output.try_into().map_err(|_| EngineError::NotATensor(name.clone()))?;
            Ok((name, Tensor::f32s(&[values.len()], values)))
        };
        unless_gpu_failed(outputs, EngineError::Run)?.into_iter().map(flat).collect()
    }

    pub fn start_profile(&mut self) -> Result<(), EngineError> {
        self.timer = Some(PassTimer::new(open_device()).map_err(thrown)?);
        Ok(())
    }

    pub fn end_profile(&mut self) -> Vec<Kernel> {
        self.timer.take().and_then(|timer| serde_json::from_str(&timer.finish()).ok()).unwrap_or_default()
    }
}
