//! Rewrites a standard model into the forms that one engine gets right. The meaning stays as it is.

mod composite;
pub mod cpu;
pub mod gpu;
mod window;

use std::collections::HashMap;

use contract::summary::Obstacle;

use crate::export::opset;
use crate::graph::Model;
use crate::trace::Fact;

type Facts = HashMap<String, Fact>;

const NO_SHAPE: &str =
    "it needs the shape of its input, which is not known inside a loop or a branch that is not taken";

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

fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}
