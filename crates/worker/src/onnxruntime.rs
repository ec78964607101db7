//! ONNX Runtime Web as an engine, through `public/onnxruntime.js`, so that it is timed by the same loop as the others.

use std::collections::HashSet;

use call::Bytes;
use js_sys::{Array, Uint8Array};
use port::describe;
use port::worker::{Buffer, RunnerSlot, answer_as_runner};
use runner::calls::Start;
use runner::profile::{self, Kernel, Step};
use runner::{Backend, DATA_LOCATION, Engine, EngineError, LoadOptions, Memory, Optimizer};
use tensor::{DType, Tensor};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "./onnxruntime.js")]
extern "C" {
    #[wasm_bindgen(catch)]
    async fn start(threads: usize, webgpu: bool, folder: Option<String>, script: Option<String>)
    -> Result<(), JsValue>;
    #[wasm_bindgen(js_name = wasmFile)]
    fn wasm_file() -> Option<String>;
    #[wasm_bindgen(catch)]
    async fn open(
        model: Uint8Array,
        data: Option<Uint8Array>,
        location: &str,
        webgpu: bool,
        level: &str,
        resident: Vec<String>,
        is_profiled: bool,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(js_name = memoryBytes)]
    fn memory_bytes() -> Vec<f64>;

    type Session;
    #[wasm_bindgen(method, js_name = inputNames)]
    fn input_names(this: &Session) -> Vec<String>;
    #[wasm_bindgen(method, js_name = outputNames)]
    fn output_names(this: &Session) -> Vec<String>;
    #[wasm_bindgen(method, js_name = isTensor)]
    fn is_tensor(this: &Session, output: &str) -> bool;
    #[wasm_bindgen(method, catch)]
    fn feed(this: &Session, input: &str, code: i32, shape: Array, bytes: Uint8Array) -> Result<bool, JsValue>;
    #[wasm_bindgen(method, js_name = feedStrings)]
    fn feed_strings(this: &Session, input: &str, shape: Array, strings: Vec<String>);
    #[wasm_bindgen(method)]
    fn fetch(this: &Session, outputs: Vec<String>);
    #[wasm_bindgen(method, catch)]
    async fn run(this: &Session) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn carry(this: &Session, output: &str, input: &str) -> bool;
    #[wasm_bindgen(method)]
    fn outputs(this: &Session) -> Vec<String>;
    #[wasm_bindgen(method, catch)]
    async fn read(this: &Session, output: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, js_name = endProfile)]
    fn end_profile(this: &Session) -> Vec<String>;
    #[wasm_bindgen(method)]
    fn release(this: &Session);

    type Output;
    #[wasm_bindgen(method, getter)]
    fn code(this: &Output) -> i32;
    #[wasm_bindgen(method, getter)]
    fn shape(this: &Output) -> Vec<usize>;
    #[wasm_bindgen(method, getter)]
    fn bytes(this: &Output) -> Vec<u8>;
    #[wasm_bindgen(method, getter)]
    fn strings(this: &Output) -> Vec<String>;
}

#[wasm_bindgen(js_name = handleOnnxRuntime)]
pub async fn handle(message: JsValue) {
    thread_local!(static RUNNER: RunnerSlot<OnnxRuntime> = RunnerSlot::default());
    answer_as_runner(&RUNNER, message).await;
}

#[derive(Default)]
pub struct OnnxRuntime;

impl Backend for OnnxRuntime {
    type Engine = Loaded;
    type File = Buffer;

    async fn start(&mut self, options: &Start) -> Result<(), EngineError> {
        let (folder, script) = options.library.clone().map(|library| (library.folder, library.script)).unzip();
        start(options.threads, options.webgpu, folder, script)
            .await
            .map_err(|error| EngineError::Start(describe(&error)))
    }

    async fn load(
        &mut self,
        model: Buffer,
        data: Option<Buffer>,
        options: &LoadOptions,
    ) -> Result<Loaded, EngineError> {
        let level = match options.optimizer {
            Optimizer::Off => "disabled",
            Optimizer::Basic => "basic",
            Optimizer::Extended => "extended",
            Optimizer::All => "all",
        };
        let data = data.map(|data| data.0);
        let session =
            open(model.0, data, DATA_LOCATION, options.webgpu, level, options.resident.clone(), options.is_profiled)
                .await;
        let session: Session = session.map_err(|error| EngineError::Load(describe(&error)))?.unchecked_into();
        let is_tensor = |output: &String| session.is_tensor(output) && !options.other_outputs.contains(output);
        let (tensor_outputs, other_outputs) = session.output_names().into_iter().partition(is_tensor);
        Ok(Loaded { inputs: session.input_names().into_iter().collect(), tensor_outputs, other_outputs, session })
    }

    /// ONNX Runtime's own memory: this module's holds nothing of the model.
    fn memory(&self) -> Memory {
        let bytes = memory_bytes();
        Memory { wasm_bytes: bytes[0] as u64, gpu_bytes: bytes[1] as u64 }
    }

    fn library_file(&self) -> Option<String> {
        wasm_file()
    }
}

pub struct Loaded {
    session: Session,
    inputs: HashSet<String>,
    tensor_outputs: Vec<String>,
    /// Sequences and maps, which ONNX Runtime Web computes but cannot hand over.
    other_outputs: Vec<String>,
}

impl Loaded {
    fn check_input(&self, input: &str) -> Result<(), EngineError> {
        self.inputs.contains(input).then_some(()).ok_or_else(|| EngineError::NoInput(input.into()))
    }
}

impl Engine for Loaded {
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        self.check_input(input)?;
        let shape = tensor.shape.iter().map(|&size| JsValue::from(size)).collect();
        if tensor.dtype == DType::String {
            let strings = tensor.to_strings().iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect();
            self.session.feed_strings(input, shape, strings);
            return Ok(());
        }
        let is_fed = self.session.feed(input, tensor.dtype as i32, shape, Uint8Array::from(&tensor.data[..]));
        let is_fed = is_fed.map_err(|error| EngineError::Run(describe(&error)))?;
        is_fed.then_some(()).ok_or_else(|| EngineError::NotATensor(input.into()))
    }

    fn fetch(&mut self, outputs: Option<&[String]>) -> Result<(), EngineError> {
        if let Some(unknown) = outputs.into_iter().flatten().find(|output| !self.tensor_outputs.contains(output)) {
            return Err(EngineError::NoOutput(unknown.clone()));
        }
        if let ([], [other, ..]) = (&self.tensor_outputs[..], &self.other_outputs[..]) {
            return Err(EngineError::NotATensor(other.clone()));
        }
        self.session.fetch(outputs.unwrap_or(&self.tensor_outputs).to_vec());
        Ok(())
    }

    async fn run(&mut self) -> Result<(), EngineError> {
        self.session.run().await.map_err(|error| EngineError::Run(describe(&error)))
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
        match DType::from_code(read.code().into()) {
            DType::Unknown => Err(EngineError::NotATensor(output.into())),
            DType::String => {
                Ok(Tensor::strings(&read.shape(), &Vec::from_iter(read.strings().into_iter().map(Bytes::from))))
            }
            dtype => Ok(Tensor { dtype, shape: read.shape(), data: read.bytes().into() }),
        }
    }

    /// Its profiler has been on since the load.
    fn start_profile(&mut self, _: &[Step]) -> Result<(), EngineError> {
        Ok(())
    }

    async fn end_profile(&mut self) -> Result<Vec<Kernel>, EngineError> {
        Ok(profile::of_chrome_trace(self.session.end_profile().iter().map(String::as_str)))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.session.release();
    }
}
