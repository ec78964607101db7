//! How far a build's answers are its source's, in the task's terms. Each task is one row of the table in `scorers`.

mod candidates;
mod chance;
mod head;
mod judge;
mod math;
mod padding;
mod score;
mod scorer;
mod scorers;
mod spread;
mod tally;
#[cfg(test)]
mod tests;

use contract::protocol::clues::TaskClues;
use contract::reports::Quality;
use tensor::Tensors;

pub use head::HeadError;
pub use judge::{Judge, Judgement, WORST_LISTED};
pub use math::{concordance, probabilities};
pub use padding::{Case, Unpadded};
pub use score::{BoundingBox, Entity, Mask, Prediction, Score};
pub use scorers::embedding::{may_be_pooled, nearest};
pub use scorers::generation::generated;
pub use scorers::transcript::word_errors;

/// The agreement on the inputs of one run.
pub fn of_run(clues: &TaskClues, case: &Case, source: &Tensors, build: &Tensors) -> Result<Quality, HeadError> {
    let mut judge = Judge::new(clues, case, source)?;
    judge.add_run(case, source, build);
    Ok(judge.judgement().quality)
}
