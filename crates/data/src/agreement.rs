//! How far a build's answers are its source's, in the task's terms. Each task is one row of the table in `scorers`.

mod candidates;
mod head;
mod math;
mod padding;
mod score;
mod scorer;
mod scorers;
mod tally;
#[cfg(test)]
mod tests;

use contract::protocol::clues::TaskClues;
use contract::reports::Quality;
use tensor::Tensors;

pub use head::{Head, UnfitTask};
pub use padding::{Case, Unpadded};
pub use score::{BoundingBox, Mask, Prediction, Score};
pub use scorers::embedding::nearest;
pub use tally::tally;

/// A score for each example of one run. `build` is empty where it failed.
pub fn score(head: &Head, case: &Case, source: &Tensors, build: &Tensors) -> Vec<Score> {
    let score_row = |(row, valid): (usize, &Unpadded)| {
        let source = &case.row(source, row);
        let build = &case.row(build, row);
        let score_against_source = |build| head.metric.score(&scorer::Example { case, valid, source, build });
        let unanswered = || head.metric.unanswered(score_against_source(source).unwrap_or_default());
        let mut score = score_against_source(build).unwrap_or_else(unanswered);
        if !score.source_found {
            score.concordance = Some(scorers::tensors::score(valid, source, build).agreement().unwrap_or(1.0));
        }
        score
    };
    case.rows.iter().enumerate().map(score_row).collect()
}

/// The agreement on the inputs of one run.
pub fn of_run(clues: &TaskClues, case: &Case, source: &Tensors, build: &Tensors) -> Result<Quality, UnfitTask> {
    let head = Head::of(clues, case, source)?;
    Ok(tally(&head, &score(&head, case, source, build).iter().collect::<Vec<_>>()))
}
