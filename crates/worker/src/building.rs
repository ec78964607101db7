//! Reads the parts of the builder's requests, unless they are too large.

use std::cell::Cell;
use std::rc::Rc;

use builder::{Builder, FallbackBackend};
use call::{Bytes, Reply};
use contract::protocol::Failure;
use contract::protocol::builder::BuilderRequest;
use port::worker::{Blob, answer, wasm_bytes};
use wasm_bindgen::prelude::*;

use crate::onnxruntime::OnnxRuntime;
use crate::reading::read;

#[wasm_bindgen(js_name = handleBuilder)]
pub async fn handle(message: JsValue) {
    thread_local!(static BUILDER: Cell<Option<Builder>> = Cell::default());
    answer(message, async |request: BuilderRequest, parts| {
        let mut builder =
            BUILDER.take().unwrap_or_else(|| Builder::new(wasm_bytes, Rc::new(FallbackBackend(|| OnnxRuntime))));
        let answer = match contents(&builder, &request, &parts).await {
            Ok(contents) => request.answer(&mut builder, contents).await,
            Err(failure) => call::encode(Err::<Reply<()>, _>(failure)),
        };
        BUILDER.set(Some(builder));
        answer
    })
    .await;
}

async fn contents(builder: &Builder, request: &BuilderRequest, parts: &[JsValue]) -> Result<Vec<Bytes>, Failure> {
    let is_artifact = matches!(request, BuilderRequest::Build(_));
    let files: Vec<&Blob> = parts.iter().filter_map(JsCast::dyn_ref).collect();
    if let Some(first) = files.first().filter(|_| !is_artifact) {
        let waiting = if matches!(request, BuilderRequest::Open(_)) { builder.parsed_bytes() } else { 0 };
        let bytes = waiting + files.iter().map(|file| file.size() as u64).sum::<u64>();
        builder::admit(bytes, &read(&first.slice(0.0, 1024.0)).await?)?;
    }
    let mut contents = Vec::new();
    for part in parts {
        match read(part).await {
            Ok(bytes) => contents.push(bytes),
            // Another tab may have replaced or deleted the cached artifact, which only makes this a miss.
            Err(_) if is_artifact => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(contents)
}
