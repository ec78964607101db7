//! What every request needs: its parts as tensors, and the steps that must have come before it.

use bytes::Bytes;
use call::Part;
use contract::protocol::{Failure, UserError};
use tensor::{Tensors, wire};

#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error("The builder was asked for a step before the one that it needs. Load the model again.")]
    OutOfOrder,
}

impl UserError for RequestError {}

pub fn needed<T>(earlier: Option<T>) -> Result<T, Failure> {
    earlier.ok_or(RequestError::OutOfOrder).map_err(Failure::refused)
}

pub fn decoded(part: &Bytes) -> Result<Tensors, Failure> {
    needed(wire::decode(part).ok())
}

pub fn encoded(tensors: &Tensors) -> Part {
    Part::Buffer(vec![wire::encode(tensors).into()])
}
