//! Language models, taggers and CTC models agree at each position where their top token is the same.

use tensor::Tensor;

use super::{Prediction, Score, Valid, is_distribution, softmax, top};

/// Scores for each position, or the token that was chosen at each.
pub fn fits(output: &Tensor) -> bool {
    match output.shape[..] {
        [1, _, width] | [_, 1, width] => width > 1 && output.dtype.is_float(),
        [1, _] => output.dtype.is_integer(),
        _ => false,
    }
}

pub fn score(valid: &Valid, sides: [&Tensor; 2]) -> Option<Score> {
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
