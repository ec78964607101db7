//! Classifiers agree where their top class is the same.

use tensor::Tensor;

use super::{Prediction, Score, are_shares, sigmoid, softmax, top};

const SHOWN: usize = 5;

/// A row of scores, or a class's number.
pub fn fits(output: &Tensor) -> bool {
    let is_row = output.shape.iter().filter(|&&size| size > 1).count() <= 1 && output.shape.len() != 3;
    is_row && (output.dtype.bits() <= 8 || output.dtype.is_float() || output.len() == 1)
}

pub fn score(sides: [&Tensor; 2]) -> Option<Score> {
    let [source, build] = sides.map(Tensor::to_f32s);
    if top(&source).is_none() || is_flat(&source) {
        return Some(Score::default());
    }
    top(&build).filter(|_| !is_flat(&build))?;
    Some(match (&source[..], &build[..]) {
        (&[a], &[b]) if sides[0].dtype.is_float() => of_scores(a, b),
        (&[a], &[b]) => {
            Score::whole(f64::from(a == b), [a, b].map(|class| Prediction::Classes(vec![(class as usize, 1.0)])))
        }
        _ => of_rows(source, build),
    })
}

fn is_flat(scores: &[f32]) -> bool {
    scores.len() > 1 && scores.iter().all(|score| *score == scores[0])
}

/// One logit stands for two classes. One probability has its border at a half.
fn of_scores(source: f32, build: f32) -> Score {
    let [a, b] = if are_shares(&[source, build]) { [source, build] } else { [source, build].map(sigmoid) };
    let score = Score::whole(f64::from((a > 0.5) == (b > 0.5)), [source, build].map(Prediction::Score));
    Score { probability_change: Some((a - b).abs().into()), ..score }
}

fn of_rows(source: Vec<f32>, build: Vec<f32>) -> Score {
    let are_logits = !are_shares(&source);
    let [(a, of_source), (b, of_build)] = [source, build].map(|scores| {
        let mut order: Vec<usize> = (0..scores.len()).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let shares = if are_logits { softmax(&scores) } else { scores };
        (order.into_iter().take(SHOWN).map(|class| (class, shares[class])).collect::<Vec<_>>(), shares)
    });
    let shared = a.iter().filter(|(class, _)| b.iter().any(|(other, _)| other == class)).count();
    let change = of_source.iter().zip(&of_build).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    Score {
        classes: Some(of_source.len()),
        top5_overlap: (of_source.len() > SHOWN).then(|| shared as f64 / SHOWN as f64),
        probability_change: Some(change.into()),
        ..Score::whole(f64::from(a[0].0 == b[0].0), [a, b].map(Prediction::Classes))
    }
}
