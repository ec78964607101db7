//! ONNX Runtime Web as an engine, through `public/onnxruntime.js`, so that it is timed by the same loop as the others.

use js_sys::{Array, Uint8Array};
use port::describe;
use port::worker::{Kept, answer_as_runner};
use runner::{Backend, Engine, EngineError, LoadOptions, Memory, Optimizer};
use tensor::{DType, Tensor};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "./onnxruntime.js")]
extern "C" {
    #[wasm_bindgen(catch)]
    async fn start(threads: usize, webgpu: bool) -> Result<(), JsValue>;
    #[wasm_bindgen(catch)]
    async fn open(model: Uint8Array, webgpu: bool, level: &str, resident: Vec<String>) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(js_name = memoryBytes)]
    fn memory_bytes() -> Vec<f64>;

    type Session;
    #[wasm_bindgen(method, js_name = inputNames)]
    fn input_names(this: &Session) -> Vec<String>;
    #[wasm_bindgen(method, js_name = outputNames)]
    fn output_names(this: &Session) -> Vec<String>;
    #[wasm_bindgen(method)]
    fn feed(this: &Session, input: &str, code: i32, shape: Array, bytes: Uint8Array) -> bool;
    #[wasm_bindgen(method)]
    fn fetch(this: &Session, outputs: Vec<String>);
    #[wasm_bindgen(method, js_name = nonTensorOutput)]
    fn non_tensor_output(this: &Session) -> Option<String>;
    #[wasm_bindgen(method, catch)]
    async fn run(this: &Session) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn carry(this: &Session, output: &str, input: &str) -> bool;
    #[wasm_bindgen(method)]
    fn outputs(this: &Session) -> Vec<String>;
    #[wasm_bindgen(method, catch)]
    async fn read(this: &Session, output: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method)]
    fn release(this: &Session);

    type Output;
    #[wasm_bindgen(method, getter)]
    fn code(this: &Output) -> i32;
    #[wasm_bindgen(method, getter)]
    fn shape(this: &Output) -> Vec<usize>;
    #[wasm_bindgen(method, getter)]
    fn bytes(this: &Output) -> Vec<u8>;
}

#[wasm_bindgen(js_name = handleOnnxRuntime)]
pub async fn handle(message: JsValue) {
    thread_local!(static RUNNER: Kept<OnnxRuntime> = Kept::default());
    answer_as_runner(&RUNNER, message).await;
}

#[derive(Default)]
struct OnnxRuntime {
    threads: usize,
}

impl Backend for OnnxRuntime {
    type Engine = Loaded;

    /// Which of its builds to download is known only with the first model.
    async fn start(&mut self, threads: usize) -> Result<(), EngineError> {
        self.threads = threads;
        Ok(())
    }

    async fn load(&mut self, model: Vec<u8>, options: &LoadOptions) -> Result<Loaded, EngineError> {
        let level = match options.optimizer {
            Optimizer::Off => "disabled",
            Optimizer::Basic => "basic",
            Optimizer::Extended => "extended",
            Optimizer::All => "all",
        };
        start(self.threads, options.webgpu).await.map_err(|error| EngineError::Start(describe(&error)))?;
        let session = open(Uint8Array::from(&model[..]), options.webgpu, level, options.resident.clone()).await;
        let session: Session = session.map_err(|error| EngineError::Load(describe(&error)))?.unchecked_into();
        Ok(Loaded { inputs: session.input_names(), all_outputs: session.output_names(), session })
    }

    /// ONNX Runtime's own memory: this module's holds only a passing copy of the file.
    fn memory(&self) -> Memory {
        let bytes = memory_bytes();
        Memory { wasm_bytes: bytes[0] as u64, gpu_bytes: bytes[1] as u64 }
    }
}

struct Loaded {
    session: Session,
    inputs: Vec<String>,
    all_outputs: Vec<String>,
}

impl Loaded {
    fn check_input(&self, input: &str) -> Result<(), EngineError> {
        self.inputs.iter().any(|known| known == input).then_some(()).ok_or_else(|| EngineError::NoInput(input.into()))
    }
}

impl Engine for Loaded {
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        self.check_input(input)?;
        let shape = tensor.shape.iter().map(|&size| JsValue::from(size)).collect();
        let is_fed = self.session.feed(input, tensor.dtype as i32, shape, Uint8Array::from(&tensor.data[..]));
        is_fed.then_some(()).ok_or_else(|| EngineError::NotATensor(input.into()))
    }

    fn fetch(&mut self, outputs: Option<&[String]>) -> Result<(), EngineError> {
        let outputs = outputs.unwrap_or(&self.all_outputs);
        if let Some(unknown) = outputs.iter().find(|output| !self.all_outputs.contains(output)) {
            return Err(EngineError::NoOutput(unknown.clone()));
        }
        self.session.fetch(outputs.to_vec());
        Ok(())
    }

    async fn run(&mut self) -> Result<(), EngineError> {
        self.session.run().await.map_err(|error| {
            self.session.non_tensor_output().map_or_else(|| EngineError::Run(describe(&error)), EngineError::NotATensor)
        })
    }

    fn carry(&mut self, output: &str, input: &str) -> Result<(), EngineError> {
        self.check_input(input)?;
        self.session.carry(output, input).then_some(()).ok_or_else(|| EngineError::NoOutput(output.into()))
    }

    fn outputs(&self) -> Vec<String> {
        self.session.outputs()
    }

    async fn read(&self, output: &str) -> Result<Tensor, EngineError> {
        let read = self.session.read(output).await.map_err(|error| EngineError::Run(describe(&error)))?;
        let read: Output =
            Some(read).filter(JsValue::is_object).ok_or(EngineError::NoOutput(output.into()))?.unchecked_into();
        let tensor =
            Tensor { dtype: DType::from_code(read.code().into()), shape: read.shape(), data: read.bytes().into() };
        Some(tensor).filter(|tensor| tensor.dtype.is_numeric()).ok_or_else(|| EngineError::NotATensor(output.into()))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.session.release();
    }
}
