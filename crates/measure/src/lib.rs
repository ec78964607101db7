//! Everything about a measurement that needs neither a browser nor an ONNX graph.

pub mod compare;
pub mod format;
pub mod hub;
pub mod modules;
pub mod simulate;
pub mod spec;
pub mod summary;
pub mod sweep;
pub mod timing;
