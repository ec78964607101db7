//! ONNX as data: reading, tracing, rewriting and writing. Nothing here knows a browser.

pub mod attribution;
pub mod calibration;
pub mod cost;
pub mod draws;
pub mod equivalence;
pub mod export;
pub mod file;
pub mod footprint;
pub mod graph;
pub mod inner_shapes;
pub mod inspect;
pub mod lower;
pub mod modules;
pub mod npz;
pub mod nudge;
pub mod operators;
pub mod outline;
pub mod precision;
pub mod provenance;
pub mod repair;
pub mod rewrite;
pub mod stand_in;
mod statics;
pub mod taps;
pub mod trace;
pub mod types;
mod varying;
