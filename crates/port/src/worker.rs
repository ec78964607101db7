//! A worker's end: reading a request's parts, and sending the answer.

use std::cell::Cell;
use std::thread::LocalKey;

use call::{Answer, Bytes, Crash, Message, Part};
use js_sys::{Array, Promise, Uint8Array};
use runner::calls::RunnerRequest;
use runner::timing::Clock;
use runner::{Backend, EngineFile, Runner};
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

/// A blob is read in pieces of this size, so that it is never held twice.
const PIECE_BYTES: usize = 8 << 20;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = postMessage)]
    fn post_message(message: &JsValue, transfer: &Array);

    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &js_sys::Function, ms: u32);

    #[wasm_bindgen(js_name = Array)]
    type Views;
    #[wasm_bindgen(constructor, js_class = "Array")]
    fn new() -> Views;
    #[wasm_bindgen(method)]
    fn push(this: &Views, bytes: &[u8]);
    #[wasm_bindgen(method, js_name = push)]
    fn push_copy(this: &Views, bytes: &Uint8Array);

    pub type Blob;
    #[wasm_bindgen(constructor)]
    fn new(chunks: &Views) -> Blob;
    #[wasm_bindgen(method, getter)]
    pub fn size(this: &Blob) -> f64;
    #[wasm_bindgen(method)]
    pub fn slice(this: &Blob, start: f64, end: f64) -> Blob;
    #[wasm_bindgen(method, js_name = arrayBuffer)]
    fn array_buffer(this: &Blob) -> Promise;
}

/// Answers one message from the page, under its id.
pub async fn answer<R: DeserializeOwned>(message: JsValue, handle: impl AsyncFnOnce(R, Vec<JsValue>) -> Answer) {
    let decode = |message: Message<JsValue>| Some((serde_json::from_str(&message.json).ok()?, message));
    let Some((request, Message { id, parts, .. })) = crate::unpack(&message).ok().and_then(decode) else {
        return crate::crash::report(&Crash::OtherVersion);
    };
    let Answer { value: json, part } = handle(request, parts).await;
    let part = part.map(|part| match part {
        Part::File(chunks) => blob_of(&chunks).into(),
        Part::Buffer(chunks) => Buffer::join(&chunks).0.buffer().into(),
    });
    let (message, transfer) = crate::pack(Message { id, json, parts: Vec::from_iter(part) });
    post_message(&message, &transfer);
}

/// The runner that an engine's worker keeps between messages, which `worker.js` passes on one at a time.
pub type RunnerSlot<B> = Cell<Option<Runner<B, WorkerClock>>>;

pub async fn answer_as_runner<B>(slot: &'static LocalKey<RunnerSlot<B>>, message: JsValue)
where
    B: Backend<File: From<Buffer>> + Default,
{
    answer(message, async |request: RunnerRequest, parts| {
        let mut runner = slot.take().unwrap_or_else(|| Runner::new(B::default(), WorkerClock));
        let answer = request.answer(&mut runner, parts.iter().map(|part| Buffer::of(part).into()).collect()).await;
        slot.set(Some(runner));
        answer
    })
    .await;
}

pub struct WorkerClock;

impl Clock for WorkerClock {
    fn now(&self) -> f64 {
        crate::now()
    }

    /// As `public/cold-start.js` counts it.
    fn uncounted_ms(&self) -> f64 {
        js_sys::Reflect::get(&js_sys::global(), &"uncountedMs".into())
            .ok()
            .and_then(|ms| ms.as_f64())
            .unwrap_or_default()
    }

    async fn pause(&self) {
        _ = JsFuture::from(Promise::new(&mut |resolve, _| set_timeout(&resolve, 0))).await;
    }
}

/// A blob can fail, where its file was changed or moved.
pub async fn read(part: &JsValue) -> Result<Bytes, JsValue> {
    let Some(blob) = part.dyn_ref::<Blob>() else { return Ok(Buffer::of(part).into()) };
    let mut bytes = vec![0; blob.size() as usize];
    for (piece, start) in bytes.chunks_mut(PIECE_BYTES).zip((0..).step_by(PIECE_BYTES)) {
        let slice = blob.slice(start as f64, (start + piece.len()) as f64);
        Buffer::of(&JsFuture::from(slice.array_buffer()).await?).0.copy_to(piece);
    }
    Ok(bytes.into())
}

/// Straight from this worker's memory. Nothing here may allocate, since growing that memory would empty the views.
fn blob_of(chunks: &[Bytes]) -> Blob {
    let views = Views::new();
    // A blob cannot be made of memory that threads share.
    match cfg!(target_feature = "atomics") {
        true => views.push_copy(&Buffer::join(chunks).0),
        false => chunks.iter().for_each(|chunk| views.push(chunk)),
    }
    Blob::new(&views)
}

/// Bytes outside this worker's wasm memory.
pub struct Buffer(pub Uint8Array);

impl Buffer {
    fn of(array_buffer: &JsValue) -> Self {
        Self(Uint8Array::new(array_buffer))
    }
}

impl From<Buffer> for Bytes {
    fn from(buffer: Buffer) -> Self {
        buffer.0.to_vec().into()
    }
}

impl EngineFile for Buffer {
    fn join(chunks: &[Bytes]) -> Self {
        let whole = Uint8Array::new_with_length(chunks.iter().map(|chunk| chunk.len() as u32).sum());
        chunks.iter().fold(0, |start, chunk| {
            let end = start + chunk.len() as u32;
            whole.subarray(start, end).copy_from(chunk);
            end
        });
        Self(whole)
    }

    fn into_bytes(self) -> Bytes {
        self.into()
    }
}

/// The size of this worker's wasm memory, which is also its peak, since it never shrinks.
pub fn wasm_bytes() -> u64 {
    let memory: js_sys::WebAssembly::Memory = wasm_bindgen::memory().unchecked_into();
    let length = js_sys::Reflect::get(&memory.buffer(), &"byteLength".into());
    length.ok().and_then(|length| length.as_f64()).unwrap_or_default() as u64
}
