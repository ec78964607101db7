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
