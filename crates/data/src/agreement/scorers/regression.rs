//! Ratings and similarities agree by Lin's concordance, which sets their error against how much they vary.

use tensor::Tensor;

use crate::agreement::candidates::{Candidates, is_row_of_floats};
use crate::agreement::math::{concordance, mean, unpaired_error};
use crate::agreement::score::{Prediction, Score};
use crate::agreement::scorer::{Evidence, Example, Metric, Scorer, Weighting};
use crate::agreement::spread::LEAST_VARIANCE;
use crate::inputs::mentions;

pub const SCORER: Scorer = Scorer {
    words: &["regression"],
    needs: "one value, or a row of them",
    select: |candidates| Some(Box::new(Concordance(candidates.logits(is_row_of_floats)?))),
    weighting: Weighting::Continuous,
};

/// Of this output.
#[derive(Debug)]
pub struct Concordance(pub String);

impl Metric for Concordance {
    fn outputs(&self) -> Vec<String> {
        vec![self.0.clone()]
    }

    /// Transformers takes one score for a regression, unless the config says otherwise.
    fn evidence(&self, candidates: &Candidates) -> Evidence {
        let clues = candidates.clues;
        let is_binary = clues.has_two_labels || !clues.problem_type.is_empty() || mentions(&self.0, &["prob"]);
        match clues.problem_type == "regression" || (candidates.is_lone_score(&self.0) && !is_binary) {
            true => Evidence::Certain,
            false => Evidence::Possible,
        }
    }

    fn score(&self, example: &Example) -> Option<Score> {
        of_values(example.sides(&self.0)?.map(Tensor::to_f32s))
    }

    /// Of several values, the one that agrees least decides.
    fn settle(&self, scores: &mut [Score]) {
        let columns = (0..scores.iter().find_map(|score| Some(pairs(score)?.len())).unwrap_or(0)).map(|at| {
            let column: Vec<[f64; 2]> = scores.iter().filter_map(|score| pairs(score)?.get(at).copied()).collect();
            let scale = if varies(&column) { unpaired_error(&column) } else { None };
            let figure =
                scale.map_or_else(|| mean(column.iter().map(|&pair| agreement(pair, None))), |_| concordance(&column));
            (at, scale, figure.unwrap_or(1.0))
        });
        let Some((at, scale, _)) = columns.min_by(|a, b| a.2.total_cmp(&b.2)) else { return };
        for score in scores {
            if let Some(pair) = pairs(score).and_then(|pairs| pairs.get(at).copied()) {
                score.agreed = agreement(pair, scale);
            }
        }
    }

    /// Over all pairs of different examples, the concordance is just under 0.
    fn chance(&self, scores: &[Score]) -> Option<f64> {
        let source = first_scores(scores, 0).into_iter().flatten().map(|score| [score.into(); 2]);
        varies(&source.collect::<Vec<_>>()).then_some(0.0)
    }
}

/// A score that waits to be settled.
pub fn of_values([source, build]: [Vec<f32>; 2]) -> Option<Score> {
    if !source.iter().all(|value| value.is_finite()) {
        return Some(Score::default());
    }
    build.iter().all(|value| value.is_finite()).then(|| Score::whole(1.0, [source, build].map(Prediction::Scores)))
}

/// For each example, the first value that this side gave.
pub fn first_scores(scores: &[Score], side: usize) -> Vec<Option<f32>> {
    let first =
        |score: &Score| if let Prediction::Scores(own) = &score.predictions[side] { Some(own[0]) } else { None };
    scores.iter().map(first).collect()
}

fn pairs(score: &Score) -> Option<Vec<[f64; 2]>> {
    let [Prediction::Scores(source), Prediction::Scores(build)] = &score.predictions else { return None };
    Some(source.iter().zip(build).map(|(&a, &b)| [a.into(), b.into()]).collect())
}

/// Whether the source's side does.
fn varies(pairs: &[[f64; 2]]) -> bool {
    let source = || pairs.iter().map(|pair| pair[0]);
    let centre = mean(source()).unwrap_or_default();
    mean(source().map(|value| (value - centre).powi(2))).is_some_and(|own| own > LEAST_VARIANCE * centre * centre)
}

/// With no `scale`, as for a lone example, the error is held to the size of the values.
fn agreement([a, b]: [f64; 2], scale: Option<f64>) -> f64 {
    if a == b { 1.0 } else { 1.0 - (a - b).powi(2) / scale.unwrap_or(a * a + b * b) }
}
