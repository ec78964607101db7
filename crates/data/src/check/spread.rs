//! How far a reference moves when only the last bits of its numbers change. Two right engines may be as far apart.

use contract::format;
use contract::reports::Difference;
use tensor::Tensors;

use super::{difference, nan_count};

/// An engine rounds at every node, and the probe only at the start.
const REACH: f64 = 10.0;

#[derive(Clone, Debug, Default)]
pub struct Spread {
    pub moved: Difference,
    /// Whether the model computes its outputs' sizes from values, as one that rounds durations does.
    pub sizes_vary: bool,
}

impl Spread {
    /// Whether rounding alone can put `outputs` this far from `reference`.
    pub fn explains(&self, outputs: &Tensors, reference: &Tensors, tolerance: f64) -> bool {
        let resizes = self.sizes_vary && self.moved.mismatch.is_some();
        let reach = if resizes { f64::INFINITY } else { REACH * self.moved.relative_error };
        let is_resized = |name: &String| {
            outputs
                .get(name)
                .is_some_and(|got| got.shape != reference[name].shape && got.shape.len() == reference[name].shape.len())
        };
        let mut comparable = reference.clone();
        comparable.retain(|name, _| !(self.sizes_vary && is_resized(name)));
        let gap = difference(outputs, &comparable);
        reach > tolerance
            && gap.relative_error <= reach
            && gap.mismatch.is_none()
            && nan_count(outputs) == nan_count(reference)
    }

    pub fn reason(&self) -> String {
        let moved = self.moved.mismatch.as_ref().map_or_else(
            || {
                format!(
                    "moves \"{}\" by {} of its largest value",
                    self.moved.output,
                    format::number(self.moved.relative_error)
                )
            },
            |_| "changes an output's size".into(),
        );
        format!(
            "This model magnifies rounding: on the reference itself, a change in the last bits of its numbers {moved}. So two \
             right engines can differ as these do. Judge its outputs by their use, or check a more precise build."
        )
    }
}
