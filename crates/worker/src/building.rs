//! Carries the builder's requests and replies across the worker's edge.

use std::cell::RefCell;

use builder::{Builder, Part};
use bytes::Bytes;
use contract::protocol::BuilderRequest;
use port::{Blob, Reply};
use wasm_bindgen::{JsCast, JsValue};

thread_local!(static BUILDER: RefCell<Builder> = RefCell::new(Builder::new(port::wasm_bytes)));

pub async fn handle(request: BuilderRequest, parts: Vec<JsValue>) -> Reply {
    let files: Vec<&Blob> = parts.iter().filter_map(JsCast::dyn_ref).collect();
    if let Some(first) = files.first().filter(|_| !matches!(request, BuilderRequest::Build { .. })) {
        let waiting =
            if matches!(request, BuilderRequest::Open) { BUILDER.with_borrow(Builder::parsed_bytes) } else { 0 };
        let bytes = waiting + files.iter().map(|file| file.size() as u64).sum::<u64>();
        builder::admit(bytes, &port::read(&first.slice(0.0, 1024.0)).await?)?;
    }
    let mut contents = Vec::new();
    for part in &parts {
        match port::read(part).await {
            Ok(bytes) => contents.push(Bytes::from(bytes)),
            // Another tab may have replaced or deleted the cached artifact, which only makes this a miss.
            Err(_) if matches!(request, BuilderRequest::Build { .. }) => {}
            Err(failure) => return Err(failure),
        }
    }
    let reply = BUILDER.with_borrow_mut(|builder| builder.handle(request, contents))?;
    let part = |part: Part| match part {
        Part::File(chunks) => port::blob(&chunks),
        Part::Buffer(chunks) => port::buffer(&chunks),
    };
    Ok((reply.json, reply.parts.into_iter().map(part).collect()))
}
