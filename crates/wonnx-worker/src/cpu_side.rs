//! A segment on one of the CPU engines, whose own worker `public/cpu-side.js` starts. The two share no memory.

use std::cell::Cell;

use call::Call;
use js_sys::{Array, ArrayBuffer, Uint8Array};
use runner::calls::{Feed, Load, MemoryUsage, Read, Run, RunnerRequest, Unload};
use runner::chain::Lap;
use runner::plan::{Kind, Plan, Segment};
use runner::profile::Kernel;
use runner::{EngineError, LoadOptions};
use tensor::{Tensors, wire};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "./cpu-side.js")]
extern "C" {
    #[wasm_bindgen(js_name = callCpu, catch)]
    async fn call_cpu(is_onnxruntime: bool, request: String, part: Option<ArrayBuffer>) -> Result<JsValue, JsValue>;
}

thread_local! {
    /// Of the CPU's worker, after a segment's first run.
    static WASM_BYTES: Cell<u64> = const { Cell::new(0) };
}

pub fn wasm_bytes() -> u64 {
    WASM_BYTES.get()
}

pub struct OnCpu {
    kind: Kind,
    slot: usize,
    has_run: bool,
    pub watched: Option<Kernel>,
}

async fn ask<C>(kind: Kind, call: C, part: Option<&[u8]>) -> Result<(C::Reply, JsValue), EngineError>
where
    C: Call<Request = RunnerRequest>,
    RunnerRequest: From<C>,
{
    let request = serde_json::to_string(&RunnerRequest::from(call)).expect("a request is plain data");
    let answer = call_cpu(kind == Kind::Onnxruntime, request, part.map(|part| Uint8Array::from(part).buffer())).await;
    let answer =
        Array::from(&answer.map_err(|error| EngineError::Run(format!("on the CPU, {}", port::describe(&error))))?);
    let reply = answer.get(0).as_string().and_then(|reply| serde_json::from_str(&reply).ok());
    Ok((reply.ok_or(EngineError::BadRequest)?, answer.get(1)))
}

impl OnCpu {
    pub async fn load(segment: &Segment, mut file: Vec<u8>, asked: &LoadOptions) -> Result<Self, EngineError> {
        let kind = segment.kind;
        if kind != Kind::Onnxruntime {
            file.extend(Plan::of(Segment { bytes: file.len(), repeats: Vec::new(), ..segment.clone() }).ending());
        }
        let options = LoadOptions { optimizer: asked.optimizer, ..LoadOptions::default() };
        let slot = ask(kind, Load(options), Some(&file)).await?.0.slot;
        Ok(Self { kind, slot, has_run: false, watched: None })
    }

    pub async fn run(&mut self, given: &Tensors, lap: &mut Lap) -> Result<Tensors, EngineError> {
        let Self { kind, slot, .. } = *self;
        let feeds = wire::encode(given);
        // The worker answers in order, so none of these need wait for the one before it.
        let (fed, ran, read) = futures::join!(
            ask(kind, Feed { slot }, Some(&feeds)),
            ask(kind, Run { slot, samples: 1, ..Run::default() }, None),
            ask(kind, Read { slot, outputs: None }, None)
        );
        lap.cpu_ms = fed.and(ran)?.0.iter().sum();
        let made = wire::decode(&Uint8Array::new(&read?.1).to_vec()).map_err(|_| EngineError::BadRequest)?;
        let copied = || given.values().chain(made.values());
        lap.copies = copied().count();
        lap.copied_bytes = copied().map(|value| value.data.len() as u64).sum();
        self.watched.iter_mut().for_each(|watched| watched.ms.push(lap.cpu_ms));
        if !std::mem::replace(&mut self.has_run, true) {
            WASM_BYTES.set(ask(kind, MemoryUsage, None).await?.0.wasm_bytes);
        }
        Ok(made)
    }
}

impl Drop for OnCpu {
    fn drop(&mut self) {
        let Self { kind, slot, .. } = *self;
        wasm_bindgen_futures::spawn_local(async move { _ = ask(kind, Unload { slot }, None).await });
    }
}
