//! Rewrites a standard model into the forms that one engine gets right. The meaning stays as it is.

mod context;
pub mod cpu;
mod cut;
pub mod gpu;
pub mod onnxruntime;
pub mod segments;
pub(crate) mod window;

use contract::reports::Obstacle;

use crate::export::opset;
use crate::graph::Model;

/// rten reads most operators by their opset 13 meaning, whatever the file says.
const OLDEST_OPSET: i64 = 13;

/// `model` at an opset that lowering and tracing understand, with the mends that no node shows by itself.
pub fn modernise(model: &Model) -> Result<Model, Obstacle> {
    opset::check_known(model, model.opset())?;
    let mut model = model.clone();
    if model.opset() < OLDEST_OPSET {
        opset::convert(&mut model, OLDEST_OPSET)?;
    }
    context::drop_unread_outputs(&mut model.graph);
    context::steady_phases(&mut model.graph);
    Ok(model)
}
