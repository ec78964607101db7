//! A loaded model: its segments as they are, or behind a decoder that keeps its cache in shared buffers.

use js_sys::Uint8Array;
use runner::chain::{Chain, Lap};
use runner::decoder::{Buffers, Decoder, cache_name};
use runner::plan::Plan;
use runner::profile::{Kernel, Step};
use runner::{Engine, EngineError, LoadOptions};
use tensor::Tensor;
use wasm_bindgen::prelude::*;

use crate::segments::Loaded;
use crate::session::{open_device, thrown};

#[wasm_bindgen(raw_module = "./shared-buffers.js")]
extern "C" {
    pub type SharedBuffers;
    #[wasm_bindgen(constructor)]
    fn new(device: JsValue) -> SharedBuffers;
    #[wasm_bindgen(method)]
    fn create(this: &SharedBuffers, name: &str, bytes: f64);
    #[wasm_bindgen(method, js_name = write)]
    fn write_bytes(this: &SharedBuffers, name: &str, bytes: &[u8]);
    #[wasm_bindgen(method, catch, js_name = read)]
    async fn read_bytes(this: &SharedBuffers, name: &str) -> Result<JsValue, JsValue>;
}

impl Buffers for SharedBuffers {
    fn write(&self, name: &str, bytes: &[u8]) {
        self.write_bytes(name, bytes);
    }

    async fn read(&self, name: &str) -> Result<Vec<u8>, EngineError> {
        Ok(self.read_bytes(name).await.map_err(thrown)?.unchecked_into::<Uint8Array>().to_vec())
    }
}

pub enum Model {
    Plain(Box<Chain<Loaded>>),
    Decoder(Box<Decoder<Chain<Loaded>, SharedBuffers>>),
}

impl Model {
    pub async fn load(file: Vec<u8>, options: &LoadOptions) -> Result<Self, EngineError> {
        let (plan, files) = Plan::open(file)?;
        let shared = SharedBuffers::new(open_device());
        // The first session takes them for its own, and frees them.
        for (number, bytes) in plan.decoder.iter().flat_map(|decoder| decoder.cache_bytes()).enumerate() {
            shared.create(&cache_name(number), bytes as f64);
        }
        let mut executors = Vec::new();
        for (segment, file) in plan.segments.iter().zip(files) {
            executors.push(Loaded::new(segment, file, options).await?);
        }
        let chain = Chain::new(&plan, executors)?;
        Ok(match plan.decoder {
            Some(decoder) => Self::Decoder(Decoder::new(decoder, chain, shared).into()),
            None => Self::Plain(chain.into()),
        })
    }
}

macro_rules! on_either {
    ($model:expr, $engine:ident => $call:expr) => {
        match $model {
            Model::Plain($engine) => $call,
            Model::Decoder($engine) => $call,
        }
    };
}

impl Engine for Model {
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        on_either!(self, engine => engine.feed(input, tensor))
    }

    fn fetch(&mut self, outputs: Option<&[String]>) -> Result<(), EngineError> {
        on_either!(self, engine => engine.fetch(outputs))
    }

    async fn run(&mut self) -> Result<(), EngineError> {
        on_either!(self, engine => engine.run().await)
    }

    fn carry(&mut self, output: &str, input: &str) -> Result<(), EngineError> {
        on_either!(self, engine => engine.carry(output, input))
    }

    fn outputs(&self) -> Vec<String> {
        on_either!(self, engine => engine.outputs())
    }

    async fn read(&self, output: &str) -> Result<Tensor, EngineError> {
        on_either!(self, engine => engine.read(output).await)
    }

    fn start_profile(&mut self, steps: &[Step]) -> Result<(), EngineError> {
        on_either!(self, engine => engine.start_profile(steps))
    }

    async fn end_profile(&mut self) -> Result<Vec<Kernel>, EngineError> {
        on_either!(self, engine => engine.end_profile().await)
    }

    fn take_lap(&mut self) -> Lap {
        on_either!(self, engine => engine.take_lap())
    }
}
