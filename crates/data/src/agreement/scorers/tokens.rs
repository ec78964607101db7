//! Language models, taggers and CTC models agree at each position where their top token is the same.

use contract::reports::Details;
use tensor::{Tensor, top};

use crate::agreement::candidates::{Candidates, starts_with_distribution};
use crate::agreement::math::{is_distribution, softmax};
use crate::agreement::padding::Unpadded;
use crate::agreement::score::{Prediction, Score};
use crate::agreement::scorer::{Example, Metric, Scorer, Weighting};
use crate::inputs::mentions;

pub const SCORER: Scorer = Scorer {
    words: &["token-class", "tokenclass", "text-generation", "text2text", "fill-mask", "speech-recog"],
    needs: "scores for each position",
    select: |candidates| Some(Box::new(TopToken { output: candidates.logits(fits)? })),
    weighting: Weighting::Counted(1.0),
    plays_sound: false,
};

#[derive(Debug)]
struct TopToken {
    output: String,
}

impl Metric for TopToken {
    fn outputs(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn is_evident(&self, candidates: &Candidates) -> bool {
        let output = &candidates.outputs[&self.output];
        output.dtype.is_float() && (mentions(&self.output, &["logit"]) || starts_with_distribution(output))
    }

    fn score(&self, example: &Example) -> Option<Score> {
        score(example.valid, example.sides(&self.output)?)
    }

    /// One token throughout, as a CTC model says "blank" to silence, and a tagger "no entity" to noise.
    fn is_trivial(&self, scores: &[&Score]) -> bool {
        let of_source = |score: &&Score| {
            if let Prediction::Tokens(tokens, _) = &score.predictions[0] { tokens.clone() } else { Vec::new() }
        };
        let tokens: Vec<usize> = scores.iter().flat_map(of_source).collect();
        tokens.len() > 1 && tokens.iter().all(|token| *token == tokens[0])
    }

    fn details(&self, scores: &[&Score]) -> Details {
        let positions: f64 = scores.iter().filter(|score| score.kl_divergence.is_some()).map(|score| score.of).sum();
        let divergence: f64 = scores.iter().filter_map(|score| score.kl_divergence).sum();
        Details { kl_divergence: (positions > 0.0).then(|| divergence / positions), ..Details::default() }
    }
}

/// Scores for each position, or the token that was chosen at each.
fn fits(output: &Tensor) -> bool {
    match output.shape[..] {
        [1, _, width] | [_, 1, width] => width > 1 && output.dtype.is_float(),
        [1, _] => output.dtype.is_integer(),
        _ => false,
    }
}

fn score(valid: &Unpadded, sides: [&Tensor; 2]) -> Option<Score> {
    let has_scores = sides[0].dtype.is_float();
    let width = if has_scores { *sides[0].shape.last()? } else { 1 };
    let scores = sides.map(|output| output.cast(tensor::DType::F32));
    let [source, build] = scores.each_ref().map(Tensor::elements::<f32>);
    let are_logits = !is_distribution(&source[..width]);
    let mut chosen = [Vec::new(), Vec::new()];
    let mut divergence = 0.0;
    let positions = source.chunks(width).zip(build.chunks(width)).zip(valid.along(source.len() / width));
    for ((a, b), _) in positions.filter(|(_, is_valid)| *is_valid) {
        let choose = |scores: &[f32]| if has_scores { top(scores) } else { Some(scores[0] as usize) };
        let Some(token) = choose(a) else { continue };
        chosen[0].push(token);
        chosen[1].push(choose(b)?);
        if has_scores && a != b {
            divergence += if are_logits { kl(&softmax(a), &softmax(b)) } else { kl(a, b) };
        }
    }
    let agreed = chosen[0].iter().zip(&chosen[1]).filter(|(a, b)| a == b).count();
    let of = chosen[0].len();
    Some(Score {
        agreed: agreed as f64,
        of: of as f64,
        source_found: of > 0,
        kl_divergence: has_scores.then_some(divergence),
        predictions: chosen.map(|tokens| Prediction::Tokens(tokens, width)),
        ..Score::default()
    })
}

fn kl(source: &[f32], build: &[f32]) -> f64 {
    let terms = source.iter().zip(build).filter(|(p, _)| **p > 1e-10);
    terms.map(|(&p, &q)| f64::from(p * (p / q.max(1e-30)).ln())).sum::<f64>().max(0.0)
}
