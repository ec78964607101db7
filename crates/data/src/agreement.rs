//! How far a build's answers are its source's, in the task's terms.

mod boxes;
mod classes;
mod concordance;
mod detectors;
mod embedding;
mod head;
mod masks;
mod padding;
mod tally;
#[cfg(test)]
mod tests;
mod tokens;

use contract::protocol::clues::TaskClues;
use contract::reports::{Boxes, Quality};
use tensor::{Tensors, top};

pub use boxes::Found;
pub use embedding::nearest;
pub use head::{Head, UnfitTask};
pub use masks::Mask;
pub use padding::{Case, Valid};
pub use tally::tally;

/// One side's answer to one example.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Prediction {
    #[default]
    Nothing,
    /// Of unit length.
    Vector(Vec<f32>),
    /// The likeliest first, each with its probability.
    Classes(Vec<(usize, f32)>),
    /// A model's only score.
    Score(f32),
    /// The top token at each position that is not padding, and how many there are to choose from.
    Tokens(Vec<usize>, usize),
    Boxes(Vec<Found>),
    Mask(Mask),
    /// The output that agrees least, and its first values.
    Values(String, Vec<f32>),
}

/// How the two sides did on one example.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Score {
    /// How much of it agreed, out of how much: positions, boxes, or the example as a whole.
    pub agreed: f64,
    pub of: f64,
    /// The source's, and the build's.
    pub predictions: [Prediction; 2],
    /// How many a classifier has.
    pub classes: Option<usize>,
    source_found: bool,
    top5_overlap: Option<f64>,
    pub probability_change: Option<f64>,
    /// Summed over the positions.
    kl_divergence: Option<f64>,
    boxes: Option<Boxes>,
    /// Where the source found nothing.
    concordance: Option<f64>,
}

impl Score {
    fn whole(agreed: f64, predictions: [Prediction; 2]) -> Self {
        Self { agreed, of: 1.0, predictions, source_found: true, ..Self::default() }
    }

    /// `None` where neither side found anything.
    pub fn agreement(&self) -> Option<f64> {
        (self.of > 0.0).then(|| self.agreed / self.of)
    }

    /// From the source's mark against itself, that of a build which gave no answer.
    fn unanswered(self) -> Self {
        let [predictions, _] = self.predictions;
        let boxes = self.boxes.map(|boxes| Boxes { lost: boxes.matched, ..Boxes::default() });
        let of = boxes.map_or(self.of, |boxes| boxes.lost as f64).max(1.0);
        let source_found = self.source_found;
        Self { of, predictions: [predictions, Prediction::Nothing], source_found, boxes, ..Self::default() }
    }
}

/// A mark for each example of one run. `build` is empty where it failed.
pub fn score(head: &Head, case: &Case, source: &Tensors, build: &Tensors) -> Vec<Score> {
    let score_row = |(row, valid): (usize, &Valid)| {
        let source = case.row(source, row);
        let build = case.row(build, row);
        let unanswered = || head.score(case, valid, &source, &source).unwrap_or_default().unanswered();
        let mut score = head.score(case, valid, &source, &build).unwrap_or_else(unanswered);
        if !score.source_found {
            score.concordance = Some(concordance::score(valid, &source, &build).agreement().unwrap_or(1.0));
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

fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

fn softmax(logits: &[f32]) -> Vec<f32> {
    let largest = logits.iter().copied().fold(f32::MIN, f32::max);
    let mut shares: Vec<f32> = logits.iter().map(|logit| (logit - largest).exp()).collect();
    let sum: f32 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= sum);
    shares
}

fn are_shares(values: &[f32]) -> bool {
    values.iter().all(|value| (0.0..=1.0001).contains(value))
}

fn is_distribution(values: &[f32]) -> bool {
    values.len() > 1 && are_shares(values) && (values.iter().sum::<f32>() - 1.0).abs() < 0.01
}
