//! The outputs that a scorer picks from, and the questions that several ask of them.

use contract::protocol::clues::TaskClues;
use tensor::{Tensor, Tensors};

use super::math::is_distribution;
use super::padding::Case;
use crate::inputs::mentions;

/// An unnamed vector of one of these lengths is far more often an embedding than a set of classes.
pub const EMBEDDING_WIDTHS: [usize; 10] = [128, 192, 256, 384, 512, 768, 1024, 1280, 1536, 2048];

pub struct Candidates<'a> {
    pub clues: &'a TaskClues,
    pub case: &'a Case,
    /// The source's, for the first example.
    pub outputs: &'a Tensors,
    /// Where the user set the task, an output is taken whatever its name says that it holds.
    pub is_task_set: bool,
}

impl Candidates<'_> {
    /// A cache is no answer.
    pub fn matching(&self, fits: impl Fn(&str, &Tensor) -> bool) -> Vec<String> {
        let is_answer = |name: &str, output: &Tensor| {
            output.dtype.is_numeric() && !output.is_empty() && !mentions(name, &["present", "past", "cache"])
        };
        let outputs = self.outputs.iter().filter(|(name, output)| is_answer(name, output) && fits(name, output));
        outputs.map(|(name, _)| name.clone()).collect()
    }

    /// Of those that fit, the likeliest to hold logits or probabilities.
    pub fn logits(&self, fits: impl Fn(&Tensor) -> bool) -> Option<String> {
        let names = self.matching(|name, output| fits(output) && (self.is_task_set || !names_features(name)));
        names.into_iter().min_by_key(|name| (!self.outputs[name].dtype.is_float(), !mentions(name, &["logit", "prob"])))
    }

    pub fn is_only_one(&self) -> bool {
        self.matching(|_, _| true).len() == 1
    }

    /// Whether `chosen` has every output of floats that is more than features.
    pub fn are_covered_by(&self, chosen: &[String]) -> bool {
        let heads = self.matching(|name, output| output.dtype.is_float() && !names_features(name));
        heads.iter().all(|name| chosen.contains(name))
    }
}

pub fn names_features(name: &str) -> bool {
    mentions(name, &["hidden_state", "embed", "pooler", "feature", "encoder_out"])
}

pub fn names_classes(name: &str) -> bool {
    mentions(name, &["logit", "prob", "class", "label", "softmax"])
}

/// The size of the last axis.
pub fn width(output: &Tensor) -> usize {
    output.shape.last().copied().unwrap_or(1)
}

pub fn starts_with_distribution(output: &Tensor) -> bool {
    is_distribution(&output.to_f32s()[..width(output)])
}
