//! Everything about a measurement that needs neither a browser nor an ONNX graph.

pub mod cache;
pub mod check;
pub mod compare;
pub mod config;
pub mod files;
pub mod format;
pub mod hub;
pub mod inputs;
pub mod modules;
pub mod precision;
pub mod protocol;
pub mod report;
pub mod simulate;
pub mod spec;
pub mod stats;
pub mod summary;
pub mod sweep;
pub mod table;
pub mod timing;
pub mod warnings;

/// The most that a page can open, since wasm has 4 GiB and an engine makes a copy.
pub const LARGEST_MODEL_BYTES: u64 = 2_000_000_000;
