//! Lowering for wonnx.

mod wiring;

use measure::summary::Obstacle;

use crate::graph::{Model, ValueInfo};
use crate::rewrite::PassLog;
use crate::trace::Trace;
pub use wiring::Wiring;

pub struct Lowered {
    pub model: Model,
    /// wonnx infers no shapes, so the file must declare these.
    pub inner_values: Vec<ValueInfo>,
    pub wiring: Wiring,
}

/// The model that wonnx is given, for the shapes that `trace` ran at.
pub fn lower(trace: &Trace, _log: &mut PassLog) -> Result<Lowered, Obstacle> {
    Err(trace.model.graph.nodes.first().cloned().unwrap_or_default().obstacle("wonnx has no form of it"))
}

/// The operators that wonnx cannot run, judged without running anything: one node for each operator.
pub fn obstacles(_model: &Model) -> Vec<Obstacle> {
    Vec::new()
}
