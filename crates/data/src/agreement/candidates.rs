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
    /// The source's for the first example, but for those that a scorer has taken already.
    pub outputs: &'a Tensors,
    /// Whether the model has no other output to judge.
    pub is_only_one: bool,
    /// Where the user set the task, an output is taken whatever its name says that it holds.
    pub is_task_set: bool,
}

impl Candidates<'_> {
    pub fn matching(&self, fits: impl Fn(&str, &Tensor) -> bool) -> Vec<String> {
        let is_answer = |output: &Tensor| output.dtype.is_numeric() && !output.is_empty();
        let outputs = self.outputs.iter().filter(|(name, output)| is_answer(output) && fits(name, output));
        outputs.map(|(name, _)| name.clone()).collect()
    }

    /// Of those that fit, the likeliest to hold logits or probabilities.
    pub fn logits(&self, fits: impl Fn(&Tensor) -> bool) -> Option<String> {
        let is_allowed = |name: &str| self.is_task_set || !(names_features(name) || names_similarities(name));
        let names = self.matching(|name, output| fits(output) && is_allowed(name));
        names.into_iter().min_by_key(|name| (!self.outputs[name].dtype.is_float(), !mentions(name, &["logit", "prob"])))
    }

    /// Whether the Hub's tag, the metadata or the config has one of these words.
    pub fn says(&self, words: &[&str]) -> bool {
        self.clues.words.iter().any(|word| mentions(word, words))
    }

    /// Whether that output is the one score that the model gives.
    pub fn is_lone_score(&self, name: &str) -> bool {
        self.outputs[name].len() == 1 && (self.is_only_one || mentions(name, &["logit", "score"]))
    }
}

pub fn names_features(name: &str) -> bool {
    mentions(name, &["hidden_state", "embed", "pooler", "feature", "encoder_out"])
}

pub fn names_classes(name: &str) -> bool {
    mentions(name, &["logit", "prob", "class", "label", "softmax"])
}

/// CLIP's, which follow from its two embeddings.
pub fn names_similarities(name: &str) -> bool {
    mentions(name, &["logits_per"])
}

/// The size of the last axis.
pub fn width(output: &Tensor) -> usize {
    output.shape.last().copied().unwrap_or(1)
}

/// Whether it is one row of values for the whole example.
pub fn is_row(output: &Tensor) -> bool {
    output.shape.iter().filter(|&&size| size > 1).count() <= 1 && output.shape.len() != 3
}

pub fn is_row_of_floats(output: &Tensor) -> bool {
    is_row(output) && output.dtype.is_float()
}

pub fn starts_with_distribution(output: &Tensor) -> bool {
    is_distribution(&output.to_f32s()[..width(output)])
}
