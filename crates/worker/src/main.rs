//! The web worker that builds models, and times them on rten or ONNX Runtime. One instance does one of those jobs.

#[cfg(feature = "full")]
mod building;
#[cfg(feature = "full")]
mod onnxruntime;
mod rten;

use std::cell::Cell;

use contract::protocol::Request;
use port::runner::Runner;
use wasm_bindgen::prelude::*;

#[global_allocator]
static ALLOCATOR: port::crash::ReportingAllocator = port::crash::ReportingAllocator;

fn main() {}

/// `worker.js` passes on one message at a time.
#[wasm_bindgen]
pub async fn handle(message: JsValue) {
    thread_local!(static RUNNER: Cell<Runner<rten::RtenBackend>> = Cell::default());
    port::answer(message, async |request, parts| match request {
        Request::Runner(request) => Runner::handle_in(&RUNNER, request, parts).await,
        #[cfg(feature = "full")]
        Request::Builder(request) => building::handle(request, parts).await,
        #[cfg(not(feature = "full"))]
        Request::Builder(_) => Err(contract::protocol::Failure::refused("The threaded worker does not build.")),
    })
    .await;
}
