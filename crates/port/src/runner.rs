//! A worker that holds loaded models and times them, on whichever engine it was built with.

use std::cell::Cell;
use std::thread::LocalKey;

use contract::protocol::{Failure, LoadOptions, Loaded, RunnerRequest, Started};
use contract::timing::{self, Engine};
use serde::Serialize;
use tensor::{Tensors, wire};
use wasm_bindgen::JsValue;

use crate::{Reply, buffer, now, pause, read};

/// Chromium ends a worker at once only when it is idle; a busy one runs on for two seconds after Cancel.
const PAUSE_EVERY_MS: f64 = 100.0;

// Workers have one JavaScript thread, so the futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait Backend {
    type Engine: Engine;

    async fn start(threads: usize) -> Result<(), String>;
    async fn load(model: Vec<u8>, feeds: Tensors, options: LoadOptions) -> Result<Self::Engine, String>;
    /// Bytes of wasm memory, and of GPU buffers.
    fn memory() -> (u64, u64);
}

pub struct Runner<B: Backend> {
    slots: Vec<Option<B::Engine>>,
}

impl<B: Backend> Default for Runner<B> {
    fn default() -> Self {
        Self { slots: Vec::new() }
    }
}

fn reply(value: impl Serialize, parts: Vec<JsValue>) -> Reply {
    Ok((serde_json::to_string(&value).map_err(Failure::engine)?, parts))
}

impl<B: Backend> Runner<B> {
    /// Answers with the runner that the worker keeps between messages.
    pub async fn handle_in(kept: &'static LocalKey<Cell<Self>>, request: RunnerRequest, parts: Vec<JsValue>) -> Reply {
        let mut runner = kept.take();
        let reply = runner.handle(request, parts).await;
        kept.set(runner);
        reply
    }

    async fn handle(&mut self, request: RunnerRequest, parts: Vec<JsValue>) -> Reply {
        match request {
            RunnerRequest::Start { threads } => {
                B::start(threads).await.map_err(Failure::engine)?;
                let relaxed_simd = cfg!(target_feature = "relaxed-simd");
                reply(Started { clock_step_ms: timing::clock_step(now), relaxed_simd }, vec![])
            }
            RunnerRequest::Load(options) => {
                let [model, feeds] = &parts[..] else { return Err(Failure::engine("no model was sent")) };
                let feeds = wire::decode(&read(feeds).await?).map_err(Failure::engine)?;
                let start = now();
                let engine = B::load(read(model).await?, feeds, options).await.map_err(Failure::engine)?;
                self.slots.push(Some(engine));
                reply(Loaded { slot: self.slots.len() - 1, load_ms: now() - start }, vec![])
            }
            RunnerRequest::Time { slot, samples, runs_per_sample } => {
                reply(time(self.slot(slot)?, samples, runs_per_sample).await.map_err(Failure::engine)?, vec![])
            }
            RunnerRequest::Outputs(slot) => {
                let outputs = self.slot(slot)?.outputs().map_err(Failure::engine)?;
                reply((), vec![buffer(&[wire::encode(&outputs)])])
            }
            RunnerRequest::Memory => reply(B::memory(), vec![]),
            RunnerRequest::Unload(slot) => reply(self.slots.get_mut(slot).and_then(Option::take).is_some(), vec![]),
        }
    }

    fn slot(&mut self, slot: usize) -> Result<&mut B::Engine, Failure> {
        self.slots.get_mut(slot).and_then(Option::as_mut).ok_or_else(|| Failure::engine("the model is not loaded"))
    }
}

async fn time(engine: &mut impl Engine, samples: usize, runs_per_sample: usize) -> Result<Vec<f64>, String> {
    let (mut taken, mut paused_at) = (Vec::with_capacity(samples), now());
    let between = async |ms: f64| {
        taken.push(ms);
        if now() - paused_at >= PAUSE_EVERY_MS {
            pause().await;
            paused_at = now();
        }
    };
    timing::time(engine, now, samples, runs_per_sample, between).await?;
    Ok(taken)
}
