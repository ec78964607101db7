//! Messages between the page and its workers. It binds what it needs itself, since the two workspaces' `web-sys` differ.

pub mod crash;
pub mod runner;

use contract::protocol::{Failure, Request};
use js_sys::{Array, ArrayBuffer, Promise, Uint8Array};
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    pub fn now() -> f64;

    #[wasm_bindgen(js_name = postMessage)]
    fn post_message(message: &JsValue, transfer: &Array);

    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &js_sys::Function, ms: u32);

    #[derive(Clone)]
    pub type Blob;
    #[wasm_bindgen(constructor)]
    fn new(chunks: &Array) -> Blob;
    #[wasm_bindgen(method, getter)]
    pub fn size(this: &Blob) -> f64;
    #[wasm_bindgen(method)]
    pub fn slice(this: &Blob, start: f64, end: f64) -> Blob;
    #[wasm_bindgen(method, js_name = arrayBuffer)]
    fn array_buffer(this: &Blob) -> Promise;
}

/// What a worker sends for each request.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// The reply, as JSON.
    Done(String),
    Failed(Failure),
}

/// A message, and the buffers in it that are to be transferred. Each part is a `Blob` or an `ArrayBuffer`.
pub fn pack(head: &impl Serialize, parts: &[JsValue]) -> (JsValue, Array) {
    let head = JsValue::from(serde_json::to_string(head).expect("a message is plain data"));
    let buffers = parts.iter().filter(|part| part.is_instance_of::<ArrayBuffer>()).collect();
    (std::iter::once(&head).chain(parts).collect::<Array>().into(), buffers)
}

pub fn unpack<T: for<'a> Deserialize<'a>>(message: &JsValue) -> Result<(T, Vec<JsValue>), Failure> {
    let mut items = Array::from(message).to_vec().into_iter();
    let head = items.next().and_then(|head| head.as_string()).unwrap_or_default();
    let stale = |error| {
        Failure::refused(format!("The page and its worker are of different versions ({error}). Reload the page."))
    };
    Ok((serde_json::from_str(&head).map_err(stale)?, items.collect()))
}

/// The reply as JSON, and its parts.
pub type Reply = Result<(String, Vec<JsValue>), Failure>;

/// In a worker: answers one message from the page.
pub async fn answer(message: JsValue, handle: impl AsyncFnOnce(Request, Vec<JsValue>) -> Reply) {
    let reply = match unpack(&message) {
        Ok((request, parts)) => handle(request, parts).await,
        Err(failure) => Err(failure),
    };
    match reply {
        Ok((json, parts)) => send(&Answer::Done(json), &parts),
        Err(failure) => send(&Answer::Failed(failure), &[]),
    }
}

fn send(answer: &Answer, parts: &[JsValue]) {
    let (message, transfer) = pack(answer, parts);
    post_message(&message, &transfer);
}

/// Returns to the event loop for a moment.
async fn pause() {
    _ = JsFuture::from(Promise::new(&mut |resolve, _| set_timeout(&resolve, 0))).await;
}

pub async fn read(part: &JsValue) -> Result<Vec<u8>, Failure> {
    let unreadable = |error| {
        Failure::refused(format!(
            "The file could not be read ({}). If it was changed or moved, choose it again.",
            describe(&error)
        ))
    };
    let buffer = match part.dyn_ref::<Blob>() {
        Some(blob) => JsFuture::from(blob.array_buffer()).await.map_err(unreadable)?,
        None => part.clone(),
    };
    Ok(Uint8Array::new(&buffer).to_vec())
}

pub fn buffer(chunks: &[impl AsRef<[u8]>]) -> JsValue {
    let whole = Uint8Array::new_with_length(chunks.iter().map(|chunk| chunk.as_ref().len() as u32).sum());
    chunks.iter().map(AsRef::as_ref).fold(0, |start, chunk| {
        let end = start + chunk.len() as u32;
        whole.subarray(start, end).copy_from(chunk);
        end
    });
    whole.buffer().into()
}

pub fn blob(chunks: &[impl AsRef<[u8]>]) -> JsValue {
    Blob::new(&Array::of1(&buffer(chunks))).into()
}

/// The message of something that JavaScript threw.
pub fn describe(error: &JsValue) -> String {
    let message = js_sys::Reflect::get(error, &"message".into()).ok().and_then(|message| message.as_string());
    message.or_else(|| error.as_string()).unwrap_or_else(|| format!("{error:?}"))
}

/// The size of this worker's wasm memory, which is also its peak, since it never shrinks.
pub fn wasm_bytes() -> u64 {
    let memory: js_sys::WebAssembly::Memory = wasm_bindgen::memory().unchecked_into();
    let length = js_sys::Reflect::get(&memory.buffer(), &"byteLength".into());
    length.ok().and_then(|length| length.as_f64()).unwrap_or_default() as u64
}
