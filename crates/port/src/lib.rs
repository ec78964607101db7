//! Messages between the page and its workers. It binds what it needs itself, since the two workspaces' `web-sys` differ.

#[cfg(feature = "worker")]
pub mod crash;
#[cfg(feature = "worker")]
pub mod worker;

use call::{Crash, Message};
use js_sys::{Array, ArrayBuffer};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    pub fn now() -> f64;
}

/// A message as `[id, json, ...parts]`, and the buffers in it that are to be transferred. Each part is a `Blob` or an
/// `ArrayBuffer`.
pub fn pack(Message { id, json, parts }: Message<JsValue>) -> (JsValue, Array) {
    let buffers = parts.iter().filter(|part| part.is_instance_of::<ArrayBuffer>()).collect();
    ([id.into(), json.into()].iter().chain(&parts).collect::<Array>().into(), buffers)
}

pub fn unpack(message: &JsValue) -> Result<Message<JsValue>, Crash> {
    let mut items = Array::from(message).into_iter();
    let head = items.next().and_then(|id| id.as_f64()).zip(items.next().and_then(|json| json.as_string()));
    let (id, json) = head.ok_or(Crash::OtherVersion)?;
    Ok(Message { id: id as u32, json, parts: items.collect() })
}

/// The message of something that JavaScript threw.
pub fn describe(error: &JsValue) -> String {
    let message = js_sys::Reflect::get(error, &"message".into()).ok().and_then(|message| message.as_string());
    message.or_else(|| error.as_string()).unwrap_or_else(|| format!("{error:?}"))
}
