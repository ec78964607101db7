//! Classifiers agree where their top class is the same.

use contract::reports::Details;
use contract::settings::Modality;
use tensor::{Tensor, top};

use crate::agreement::candidates::{Candidates, EMBEDDING_WIDTHS, names_classes, starts_with_distribution, width};
use crate::agreement::math::{are_shares, mean, sigmoid, softmax};
use crate::agreement::score::{Prediction, Score};
use crate::agreement::scorer::{Example, Metric, Scorer, Weighting};

const SHOWN: usize = 5;
/// A longer unnamed vector from a text model is more often speech.
const MOST_CLASSES_OF_TEXT: usize = 200;
/// The pairs take the square of this.
const MOST_ORDERED: usize = 2000;

pub const SCORER: Scorer = Scorer {
    words: &["classif", "text-ranking"],
    needs: "a score for each class",
    select: |candidates| Some(Box::new(TopClass { output: candidates.logits(fits)? })),
    weighting: Weighting::Counted(1.0),
    plays_sound: false,
};

#[derive(Debug)]
struct TopClass {
    output: String,
}

impl Metric for TopClass {
    fn outputs(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn is_evident(&self, candidates: &Candidates) -> bool {
        let output = &candidates.outputs[&self.output];
        if names_classes(&self.output) || starts_with_distribution(output) {
            return true;
        }
        let is_stated = candidates.clues.classes == Some(output.len());
        let is_likely = match candidates.clues.modality {
            Modality::Vision => output.shape.get(1) == Some(&output.len()),
            Modality::Text => output.len() <= MOST_CLASSES_OF_TEXT,
            _ => false,
        };
        let is_likely = is_likely && output.len() > 4 && !EMBEDDING_WIDTHS.contains(&width(output));
        candidates.is_only_one() && output.dtype.is_float() && (is_stated || is_likely)
    }

    fn score(&self, example: &Example) -> Option<Score> {
        score(example.sides(&self.output)?)
    }

    fn details(&self, scores: &[&Score]) -> Details {
        Details {
            top5_overlap: mean(scores.iter().filter_map(|score| score.top5_overlap)),
            largest_probability_change: scores.iter().filter_map(|score| score.probability_change).reduce(f64::max),
            order_kept: order_kept(scores),
            ..Details::default()
        }
    }
}

/// A row of scores, or a class's number.
fn fits(output: &Tensor) -> bool {
    let is_row = output.shape.iter().filter(|&&size| size > 1).count() <= 1 && output.shape.len() != 3;
    is_row && (output.dtype.bits() <= 8 || output.dtype.is_float() || output.len() == 1)
}

fn score(sides: [&Tensor; 2]) -> Option<Score> {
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

fn order_kept(scores: &[&Score]) -> Option<f64> {
    let of_both = |score: &&Score| {
        if let [Prediction::Score(a), Prediction::Score(b)] = score.predictions { Some([a, b]) } else { None }
    };
    let scores: Vec<[f32; 2]> = scores.iter().filter_map(of_both).take(MOST_ORDERED).collect();
    let pairs = scores.iter().enumerate().flat_map(|(at, x)| scores[..at].iter().map(move |y| (x, y)));
    mean(pairs.map(|(x, y)| f64::from(x[0].total_cmp(&y[0]) == x[1].total_cmp(&y[1]))))
}
