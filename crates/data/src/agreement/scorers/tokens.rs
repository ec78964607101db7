//! Language models, and others that choose at each position, agree where their top token is the same.

use contract::reports::Details;
use tensor::{Tensor, top};

use crate::agreement::candidates::{Candidates, starts_with_distribution};
use crate::agreement::chance;
use crate::agreement::math::{is_distribution, kl_divergence, softmax};
use crate::agreement::score::{Prediction, Score, mean_kl_divergence};
use crate::agreement::scorer::{Evidence, Example, Metric, Scorer, Weighting};
use crate::agreement::spread::Rows;
use crate::inputs::mentions;

pub const SCORER: Scorer = Scorer {
    words: &["token-class", "tokenclass", "text-generation", "text2text", "fill-mask", "speech-recog", "voice-activ"],
    needs: "scores for each position",
    select: |candidates| Some(Box::new(TopToken(candidates.logits(fits)?))),
    weighting: Weighting::ByPosition,
};

/// By this output.
#[derive(Debug)]
struct TopToken(String);

/// Each side's top token at the positions that are not padding.
pub struct Choices {
    pub tokens: [Vec<usize>; 2],
    /// How many there are to choose from.
    pub width: usize,
    pub kl_divergence: Option<(f64, usize)>,
}

impl Metric for TopToken {
    fn outputs(&self) -> Vec<String> {
        vec![self.0.clone()]
    }

    fn evidence(&self, candidates: &Candidates) -> Evidence {
        let output = &candidates.outputs[&self.0];
        Evidence::likely_if(
            output.dtype.is_float() && (mentions(&self.0, &["logit"]) || starts_with_distribution(output)),
        )
    }

    fn score(&self, example: &Example) -> Option<Score> {
        Some(Choices::of(example, &self.0)?.score())
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        chance(scores)
    }

    fn rows(&self, example: &Example, _: &Score) -> Option<Rows> {
        Rows::of_positions(example, &self.0)
    }

    fn details(&self, scores: &[Score]) -> Details {
        details(scores)
    }
}

/// Scores for each position, or the token that was chosen at each.
pub fn fits(output: &Tensor) -> bool {
    match output.shape[..] {
        [1, _, width] | [_, 1, width] => width > 1 && output.dtype.is_float(),
        [1, _] => output.dtype.is_integer(),
        _ => false,
    }
}

pub fn details(scores: &[Score]) -> Details {
    let each = scores.iter().filter_map(|score| score.kl_divergence).filter(|&(_, positions)| positions > 0);
    let each = Vec::from_iter(each.map(|(sum, positions)| (sum, positions as f64)));
    Details {
        kl_divergence: mean_kl_divergence(scores),
        kl_interval: stats::positive_mean_interval(&each),
        tokens: Some(scores.iter().map(|score| score.of as usize).sum()),
        ..Details::default()
    }
}

/// Over the positions that both examples have.
pub fn chance(scores: &[Score]) -> Option<f64> {
    chance::of_predictions(scores, |predictions| {
        let [Prediction::Tokens(a, _), Prediction::Tokens(b, _)] = predictions else { return None };
        Some((count_same(a, b), a.len().min(b.len()) as f64))
    })
}

fn count_same(a: &[usize], b: &[usize]) -> f64 {
    a.iter().zip(b).filter(|(a, b)| a == b).count() as f64
}

impl Choices {
    pub fn of(example: &Example, output: &str) -> Option<Self> {
        let sides = example.sides(output)?;
        let has_scores = sides[0].dtype.is_float();
        let width = if has_scores { *sides[0].shape.last()? } else { 1 };
        let scores = sides.map(|output| output.cast(tensor::DType::F32));
        let [source, build] = scores.each_ref().map(Tensor::elements::<f32>);
        let are_logits = !is_distribution(&source[..width]);
        let mut tokens = [Vec::new(), Vec::new()];
        let mut divergence = 0.0;
        let positions = source.chunks(width).zip(build.chunks(width)).zip(example.valid.along(source.len() / width));
        for ((a, b), _) in positions.filter(|(_, is_valid)| *is_valid) {
            let choose = |scores: &[f32]| if has_scores { top(scores) } else { Some(scores[0] as usize) };
            let Some(token) = choose(a) else { continue };
            tokens[0].push(token);
            tokens[1].push(choose(b)?);
            if has_scores && a != b {
                divergence += if are_logits { kl_divergence(&softmax(a), &softmax(b)) } else { kl_divergence(a, b) };
            }
        }
        Some(Self { kl_divergence: has_scores.then_some((divergence, tokens[0].len())), tokens, width })
    }

    pub fn score(self) -> Score {
        let Self { tokens, width, kl_divergence } = self;
        Score {
            agreed: count_same(&tokens[0], &tokens[1]),
            of: tokens[0].len() as f64,
            source_found: !tokens[0].is_empty(),
            kl_divergence,
            predictions: tokens.map(|tokens| Prediction::Tokens(tokens, width)),
            ..Score::default()
        }
    }
}
