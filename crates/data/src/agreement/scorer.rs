//! What each task must say of itself.

use std::fmt::Debug;

use contract::reports::Details;
use tensor::{Tensor, Tensors};

use super::candidates::Candidates;
use super::head::Head;
use super::padding::{Case, Unpadded};
use super::score::Score;
use super::spread::Rows;

/// What holds of a task for every model.
pub struct Scorer {
    /// Parts of what the Hub's tags, a config's architectures and a model's metadata call it, in lower case.
    pub words: &'static [&'static str],
    /// The outputs that it takes. It follows "which needs" in a refusal.
    pub needs: &'static str,
    /// Picks its outputs. `None` where none fit.
    pub select: fn(&Candidates) -> Option<Box<dyn Metric>>,
    pub weighting: Weighting,
}

/// What a [`Score`]'s `agreed` and `of` are to the confidence interval.
#[derive(Clone, Copy, PartialEq)]
pub enum Weighting {
    /// Each example agrees to a degree.
    Continuous,
    /// The examples of one query stand or fall together.
    ByQuery,
    /// They count trials that agree or do not, and each count is worth this much of a trial.
    Counted(f64),
    /// They count positions, of which each example has many.
    ByPosition,
}

/// F1 counts each match twice, and the interval must not.
pub const AS_F1: Weighting = Weighting::Counted(0.5);

/// How far the outputs and the model's config bear a task out.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Evidence {
    /// It is taken only if the user sets it.
    Contrary,
    /// It is taken if a tag names it.
    Possible,
    /// It is taken unless a tag names another.
    Likely,
    /// It is taken whatever a tag says.
    Certain,
}

impl Evidence {
    pub fn likely_if(is_likely: bool) -> Self {
        if is_likely { Self::Likely } else { Self::Possible }
    }

    pub fn certain_if(is_certain: bool) -> Self {
        if is_certain { Self::Certain } else { Self::Contrary }
    }
}

/// A task, bound to the outputs of one model.
pub trait Metric: Debug {
    /// The outputs that it reads.
    fn outputs(&self) -> Vec<String>;

    fn evidence(&self, candidates: &Candidates) -> Evidence;

    /// What its figure is, if that is not the task's usual measure.
    fn measure(&self) -> Option<String> {
        None
    }

    /// Those that judge its outputs for another use.
    fn further_heads(&self, _candidates: &Candidates) -> Vec<Head> {
        Vec::new()
    }

    /// `None` where the build's outputs cannot be read as the source's are.
    fn score(&self, example: &Example) -> Option<Score>;

    /// Completes the scores that depend on the other examples.
    fn settle(&self, _scores: &mut [Score]) {}

    /// The same measure between the source's answers to different examples.
    fn chance(&self, scores: &[Score]) -> Option<f64>;

    /// The numbers behind the two answers, for a finer measure.
    fn rows(&self, example: &Example, _score: &Score) -> Option<Rows> {
        Rows::of_outputs(example, &self.outputs())
    }

    /// The figures that only this task has.
    fn details(&self, _scores: &[Score]) -> Details {
        Details::default()
    }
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
