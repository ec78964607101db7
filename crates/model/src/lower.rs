//! Rewrites a standard model into the forms that one engine gets right. The meaning stays as it is.

pub mod cpu;
pub mod gpu;
pub(crate) mod window;

use contract::summary::Obstacle;

use crate::export::opset;
use crate::graph::Model;

/// rten reads most operators by their opset 13 meaning, whatever the file says.
const OLDEST_OPSET: i64 = 13;

/// `model` at an opset that lowering and tracing understand.
pub fn modernise(model: &Model) -> Result<Model, Obstacle> {
    let mut model = model.clone();
    if model.opset() < OLDEST_OPSET {
        opset::convert(&mut model, OLDEST_OPSET)?;
    }
    Ok(model)
}
