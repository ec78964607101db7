//! Whole generations. A transcript is judged by its words. Any other text is judged token by token, with the build fed
//! the source's tokens, so that one other choice does not count against all that follow it.

use contract::reports::Details;
use runner::workload::LOGITS;
use tensor::{Tensor, Tensors};

use super::tokens::{self, Choices};
use super::transcript;
use crate::agreement::candidates::Candidates;
use crate::agreement::score::{Score, mean_kl_divergence};
use crate::agreement::scorer::{Evidence, Example, Metric};
use crate::agreement::spread::Rows;

const TOKENS: &str = "tokens";
const TEXT: &str = "text";

/// One side of a generation: its `outputs`, which hold the logits of its first steps, its tokens and its text.
pub fn generated(mut outputs: Tensors, tokens: &[i64], text: &str) -> Tensors {
    outputs.insert(TOKENS.into(), Tensor::i64s(&[1, tokens.len()], tokens.into()));
    outputs.insert(TEXT.into(), Tensor::strings(&[1], &[text.to_string().into()]));
    outputs
}

#[derive(Debug)]
pub struct Generated {
    pub is_transcript: bool,
}

impl Metric for Generated {
    fn outputs(&self) -> Vec<String> {
        vec![LOGITS.into()]
    }

    fn evidence(&self, _: &Candidates) -> Evidence {
        Evidence::Contrary
    }

    fn score(&self, example: &Example) -> Option<Score> {
        let text = |side: &Tensor| String::from_utf8_lossy(&side.to_strings()[0]).into_owned();
        let score = match self.is_transcript {
            true => transcript::of_texts(example.sides(TEXT)?.map(text)),
            false => Choices::of(example, TOKENS)?.score(),
        };
        Some(Score { kl_divergence: Choices::of(example, LOGITS).and_then(|choices| choices.kl_divergence), ..score })
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        if self.is_transcript { transcript::chance(scores) } else { tokens::chance(scores) }
    }

    fn rows(&self, example: &Example, _: &Score) -> Option<Rows> {
        Rows::of_positions(example, LOGITS)
    }

    fn details(&self, scores: &[Score]) -> Details {
        match self.is_transcript {
            true => Details { kl_divergence: mean_kl_divergence(scores), ..transcript::details(scores) },
            false => tokens::details(scores),
        }
    }
}
