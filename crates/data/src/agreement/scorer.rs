//! What each task must say of itself.

use std::fmt::Debug;

use contract::reports::Details;
use tensor::{Tensor, Tensors};

use super::candidates::Candidates;
use super::padding::{Case, Unpadded};
use super::score::Score;

/// What holds of a task for every model.
pub struct Scorer {
    /// Parts of what the Hub's tags, a config's architectures and a model's metadata call it, in lower case.
    pub words: &'static [&'static str],
    /// The outputs that it takes. It follows "which needs" in a refusal.
    pub needs: &'static str,
    /// Picks its outputs. `None` where none fit.
    pub select: fn(&Candidates) -> Option<Box<dyn Metric>>,
    pub weighting: Weighting,
    /// Whether an output that looks like sound is offered for listening.
    pub plays_sound: bool,
}

/// What a [`Score`]'s `agreed` and `of` are to the confidence interval.
#[derive(Clone, Copy)]
pub enum Weighting {
    /// Each example agrees to a degree.
    Continuous,
    /// They count trials that agree or do not, and each count is worth this much of a trial.
    Counted(f64),
}

/// A task, bound to the outputs of one model.
pub trait Metric: Debug {
    /// The outputs that it reads.
    fn outputs(&self) -> Vec<String>;

    /// Whether the shapes, names and values bear the task out when nothing names it.
    fn is_evident(&self, candidates: &Candidates) -> bool;

    /// A task is not guessed where it would leave another of the model's heads unscored.
    fn covers_model(&self, candidates: &Candidates) -> bool {
        candidates.are_covered_by(&self.outputs())
    }

    /// `None` where the build's outputs cannot be read as the source's are.
    fn score(&self, example: &Example) -> Option<Score>;

    /// The score of a build that gave no answer, from that of the source against itself.
    fn unanswered(&self, of_source: Score) -> Score {
        of_source.unanswered()
    }

    /// Whether the source's answers, taken together, are too plain to be agreed with.
    fn is_trivial(&self, _scores: &[&Score]) -> bool {
        false
    }

    /// The figures that only this task has.
    fn details(&self, scores: &[&Score]) -> Details;
}

/// Both sides' outputs for one example, with a batch of one.
pub struct Example<'a> {
    pub case: &'a Case,
    pub valid: &'a Unpadded,
    pub source: &'a Tensors,
    pub build: &'a Tensors,
}

impl Example<'_> {
    /// The source's output and the build's, if they have one shape and are not empty.
    pub fn sides(&self, output: &str) -> Option<[&Tensor; 2]> {
        let source = self.source.get(output)?;
        let build = self.build.get(output)?;
        (source.shape == build.shape && !source.is_empty()).then_some([source, build])
    }
}
