//! Tensors as bytes, to cross from one worker to another.

use crate::Tensors;

pub fn encode(tensors: &Tensors) -> Vec<u8> {
    postcard::to_allocvec(tensors).expect("tensors are plain data")
}

pub fn decode(bytes: &[u8]) -> Result<Tensors, postcard::Error> {
    postcard::from_bytes(bytes)
}
