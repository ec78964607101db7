//! The most that a model may hold. Each is checked before memory is spent on it.

use contract::format;

use super::ReadError;

/// With external data. Rust cannot allocate 2 GiB at once in WebAssembly, nor does protobuf go further.
pub const FILE_BYTES: u64 = contract::LARGEST_MODEL_BYTES;
pub const NODES: u64 = 250_000;
/// Nodes, attributes, names, axes and the like, which each cost memory however short they are in the file.
pub const ENTRIES: u64 = 5_000_000;
/// Of subgraphs, and of calls to local functions.
pub const NESTING: u64 = 16;
pub const RANK: u64 = 32;
/// Of a weight, an input or an inner value.
pub const TENSOR_BYTES: u64 = 1_500_000_000;

fn check(what: &'static str, found: u64, limit: u64, show: fn(u64) -> String) -> Result<(), ReadError> {
    if found <= limit { Ok(()) } else { Err(ReadError::OverLimit { what, found: show(found), limit: show(limit) }) }
}

pub fn check_file_bytes(found: u64) -> Result<(), ReadError> {
    check("file size", found, FILE_BYTES, format::bytes)
}

pub fn check_tensor_bytes(found: u64) -> Result<(), ReadError> {
    check("tensor size", found, TENSOR_BYTES, format::bytes)
}

pub(super) fn check_nodes(found: u64) -> Result<(), ReadError> {
    check("node count", found, NODES, format::count)
}

pub(super) fn check_entries(found: u64) -> Result<(), ReadError> {
    check("graph entries", found, ENTRIES, format::count)
}

pub(super) fn check_nesting(found: u64) -> Result<(), ReadError> {
    check("nesting", found, NESTING, format::count)
}

pub(super) fn check_rank(found: usize) -> Result<(), ReadError> {
    check("tensor rank", found as u64, RANK, format::count)
}
