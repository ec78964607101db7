//! A decoder on an engine of fixed shapes, which takes and gives the same tensors as the model itself.
//!
//! Its cache has a fixed number of slots and stays on the GPU. A step attends to all of them, with the free ones masked,
//! and writes its own keys and values into the first of those. A prompt goes through a second, wider form of the step.
// Engines live on one thread, so their futures need not be `Send`.
#![allow(async_fn_in_trait)]

mod slots;

use serde::{Deserialize, Serialize};
use tensor::{DType, Tensor, Tensors};

use crate::chain::Lap;
use crate::profile::{Kernel, Step};
use crate::wiring::{Output, Wiring, WiringError};
use crate::workload::Supply;
use crate::{Engine, EngineError};
pub use slots::{Decoding, resized};

/// The start of the name of a buffer that several sessions bind. `public/shared-buffers.js` has it too.
pub const SHARED: &str = "shared:";

pub fn cache_name(number: usize) -> String {
    format!("{SHARED}cache{number}")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DecoderPlan {
    pub decoding: Decoding,
    /// What each cache is stored as.
    pub dtypes: Vec<DType>,
    pub for_chunk: Form,
    pub for_token: Form,
}

/// The step for one number of new tokens. Its only output is the logits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Form {
    pub width: usize,
    pub wiring: Wiring,
    /// The input that takes the first free slot.
    pub free_slot: String,
}

impl Form {
    /// Their name on the engine.
    pub fn logits(&self) -> Option<&String> {
        let Some(Output::Computed(port)) = self.wiring.outputs.first() else { return None };
        Some(&port.lowered_name)
    }
}

impl DecoderPlan {
    /// Of each cache.
    pub fn cache_bytes(&self) -> impl Iterator<Item = u64> {
        let Decoding { stage, capacity, .. } = &self.decoding;
        let caches = stage.caches.iter().zip(&self.dtypes);
        caches.map(|(cache, dtype)| dtype.bytes_for(tensor::element_count(&cache.shape(*capacity))))
    }
}

/// The caches' buffers, by their names.
pub trait Buffers {
    fn write(&self, name: &str, bytes: &[u8]);
    async fn read(&self, name: &str) -> Result<Vec<u8>, EngineError>;
}

pub struct Decoder<E, B> {
    plan: DecoderPlan,
    engine: E,
    buffers: B,
    /// All but the caches.
    fed: Tensors,
    /// How many slots of each cache are its input.
    filled: Vec<usize>,
    /// Of the last run: its logits, and the slots that are its output.
    made: Option<(Tensor, usize)>,
}

fn miswired(error: WiringError) -> EngineError {
    EngineError::Run(error.to_string())
}

impl<E: Engine, B: Buffers> Decoder<E, B> {
    pub fn new(plan: DecoderPlan, engine: E, buffers: B) -> Self {
        Self { filled: vec![0; plan.dtypes.len()], plan, engine, buffers, fed: Tensors::new(), made: None }
    }

    fn supplied(&self, supply: Supply) -> Option<&Tensor> {
        self.fed.get(&self.plan.decoding.stage.supplied(supply).next()?.name)
    }

    fn check_room(&self, tokens: usize) -> Result<(), EngineError> {
        let capacity = self.plan.decoding.capacity;
        let full =
            || EngineError::Run(format!("{tokens} tokens do not fit its cache on the GPU, which has {capacity} slots"));
        (tokens <= capacity).then_some(()).ok_or_else(full)
    }

    /// The logits of so many of the new `tokens`, which follow `past` others.
    async fn step(&mut self, past: usize, tokens: std::ops::Range<usize>) -> Result<Tensor, EngineError> {
        let DecoderPlan { decoding, for_chunk, for_token, .. } = &self.plan;
        let form @ Form { width, wiring, free_slot } = if tokens.len() == 1 { for_token } else { for_chunk };
        for (input, tensor) in
            wiring.feeds(&decoding.padded(&self.fed, past, tokens.clone(), *width)?).map_err(miswired)?
        {
            self.engine.feed(&input, &tensor)?;
        }
        self.engine.feed(free_slot, &Tensor::f32s(&[1], vec![(past + tokens.start) as f32]))?;
        let logits = form.logits().ok_or(EngineError::BadRequest)?;
        self.engine.fetch(Some(std::slice::from_ref(logits)))?;
        self.engine.run().await?;
        let logits = self.engine.read(logits).await?;
        Ok(resized(&logits.reshaped(&[1, *width, logits.len() / width]), 1, tokens.len()))
    }
}

impl<E: Engine, B: Buffers> Engine for Decoder<E, B> {
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError> {
        let Decoding { stage, capacity, .. } = &self.plan.decoding;
        let Some((number, cache)) = stage.caches.iter().enumerate().find(|(_, cache)| cache.input == input) else {
            self.fed.insert(input.into(), tensor.clone());
            return Ok(());
        };
        let length = cache.axis().and_then(|axis| Some((axis, *tensor.shape.get(axis)?)));
        let other_shape = || WiringError::OtherShape {
            name: input.into(),
            given: tensor.shape.clone(),
            built: cache.shape(*capacity),
        };
        let (axis, length) =
            length.filter(|&(_, length)| cache.shape(length) == tensor.shape).ok_or_else(|| miswired(other_shape()))?;
        self.check_room(length)?;
        if length > 0 {
            let stored = resized(&tensor.cast(self.plan.dtypes[number]), axis, *capacity);
            self.buffers.write(&cache_name(number), &stored.data);
        }
        self.filled[number] = length;
        Ok(())
    }

    /// The caches are read only when they are asked for.
    fn fetch(&mut self, _: Option<&[String]>) -> Result<(), EngineError> {
        Ok(())
    }

    async fn run(&mut self) -> Result<(), EngineError> {
        self.made = None;
        let count = self.supplied(Supply::Ids).map_or(0, Tensor::len);
        let past = self.filled.first().copied().unwrap_or(0);
        if count == 0 || self.filled.iter().any(|&length| length != past) {
            return Err(EngineError::Run("it was given no tokens, or caches of different lengths".into()));
        }
        self.check_room(past + count)?;
        let chunk = self.plan.for_chunk.width;
        let mut chunks = Vec::new();
        for start in (0..count).step_by(chunk) {
            chunks.push(self.step(past, start..count.min(start + chunk)).await?);
        }
        let vocabulary = chunks[0].shape[2];
        let data = match &chunks[..] {
            [only] => only.data.clone(),
            several => Vec::from_iter(several.iter().map(|chunk| &chunk.data[..])).concat().into(),
        };
        let wanted = self.supplied(Supply::One).and_then(Tensor::item).map(|rows| rows as usize);
        let rows = wanted.filter(|rows| (1..count).contains(rows)).unwrap_or(count);
        let data = data.slice((count - rows) * vocabulary * size_of::<f32>()..);
        self.made = Some((Tensor { dtype: DType::F32, shape: vec![1, rows, vocabulary], data }, past + count));
        Ok(())
    }

    /// Nothing moves: the step has written its slots already.
    fn carry(&mut self, output: &str, input: &str) -> Result<(), EngineError> {
        let number = self.plan.decoding.stage.caches.iter().position(|own| own.output == output && own.input == input);
        let (number, (_, length)) =
            number.zip(self.made.as_ref()).ok_or_else(|| EngineError::NoOutput(output.into()))?;
        self.filled[number] = *length;
        Ok(())
    }

    fn outputs(&self) -> Vec<String> {
        let stage = &self.plan.decoding.stage;
        let all = [&stage.result].into_iter().chain(stage.caches.iter().map(|cache| &cache.output));
        all.filter(|_| self.made.is_some()).cloned().collect()
    }

    async fn read(&self, output: &str) -> Result<Tensor, EngineError> {
        let missing = || EngineError::NoOutput(output.into());
        let (logits, length) = self.made.as_ref().ok_or_else(missing)?;
        let Decoding { stage, capacity, .. } = &self.plan.decoding;
        if output == stage.result {
            return Ok(logits.clone());
        }
        let (number, cache) =
            stage.caches.iter().enumerate().find(|(_, own)| own.output == output).ok_or_else(missing)?;
        let data = self.buffers.read(&cache_name(number)).await?.into();
        let whole = Tensor { dtype: self.plan.dtypes[number], shape: cache.shape(*capacity), data };
        Ok(resized(&whole, cache.axis().ok_or_else(missing)?, *length))
    }

    fn start_profile(&mut self, steps: &[Step]) -> Result<(), EngineError> {
        self.engine.start_profile(steps)
    }

    async fn end_profile(&mut self) -> Result<Vec<Kernel>, EngineError> {
        self.engine.end_profile().await
    }

    fn take_lap(&mut self) -> Lap {
        self.engine.take_lap()
    }
}
