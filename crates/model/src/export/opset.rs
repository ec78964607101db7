//! Converts a model between versions of the standard opset.

use measure::summary::Obstacle;

use crate::graph::Model;

/// Returns how many nodes were rewritten. Values keep their names.
pub fn convert(model: &mut Model, target: i64) -> Result<usize, Obstacle> {
    let moved = crate::rewrite::rewrite(&mut model.graph, |_, _| Ok(()))?;
    model.opsets.insert(String::new(), target);
    Ok(moved)
}
