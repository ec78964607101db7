//! Reads a part that may be a user's file.

use call::Bytes;
use contract::protocol::{Failure, UserError};
use wasm_bindgen::JsValue;

#[derive(Debug, thiserror::Error)]
#[error(
    "The file could not be read ({0}). If it was changed or moved, choose it again. A private window, or a full disk, may \
     also leave no room for a large model."
)]
struct Unreadable(String);

impl UserError for Unreadable {}

pub async fn read(part: &JsValue) -> Result<Bytes, Failure> {
    port::worker::read(part).await.map_err(|error| Failure::refused(Unreadable(port::describe(&error))))
}
