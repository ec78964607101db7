//! A multi-label classifier decides on each label by itself. Two agree by the F1 of the labels that they give.

use contract::reports::Details;
use tensor::Tensor;

use crate::agreement::candidates::{Candidates, is_row_of_floats, names_classes};
use crate::agreement::chance;
use crate::agreement::math::{are_shares, is_distribution, kl_divergence, sigmoid};
use crate::agreement::score::{Prediction, Score, mean_kl_divergence};
use crate::agreement::scorer::{AS_F1, Evidence, Example, Metric, Scorer};
use crate::inputs::mentions;

pub const SCORER: Scorer = Scorer {
    words: &["classif"],
    needs: "a score for each label",
    select: |candidates| Some(Box::new(LabelF1(candidates.logits(|own| is_row_of_floats(own) && own.len() > 1)?))),
    weighting: AS_F1,
};

/// By this output.
#[derive(Debug)]
struct LabelF1(String);

impl LabelF1 {
    fn holds_probabilities(&self, scores: &[f32]) -> bool {
        are_shares(scores) && !mentions(&self.0, &["logit"])
    }
}

impl Metric for LabelF1 {
    fn outputs(&self) -> Vec<String> {
        vec![self.0.clone()]
    }

    fn evidence(&self, candidates: &Candidates) -> Evidence {
        let scores = candidates.outputs[&self.0].to_f32s();
        match candidates.clues.problem_type.as_str() {
            "" if self.holds_probabilities(&scores) && !is_distribution(&scores) => {
                Evidence::likely_if(names_classes(&self.0) || candidates.clues.classes == Some(scores.len()))
            }
            stated => Evidence::certain_if(stated == "multi_label_classification"),
        }
    }

    fn score(&self, example: &Example) -> Option<Score> {
        let sides = example.sides(&self.0)?.map(Tensor::to_f32s);
        let has_nan = |scores: &[f32]| scores.iter().any(|score| score.is_nan());
        if has_nan(&sides[0]) || has_nan(&sides[1]) {
            return has_nan(&sides[0]).then(Score::default);
        }
        let are_logits = !self.holds_probabilities(&sides[0]);
        let [source, build] = sides.map(|own| if are_logits { own.into_iter().map(sigmoid).collect() } else { own });
        let each = || source.iter().zip(&build);
        let divergence = each().map(|(&a, &b)| kl_divergence(&[a, 1.0 - a], &[b, 1.0 - b])).sum();
        Some(Score {
            classes: Some(source.len()),
            probability_change: each().map(|(a, b)| f64::from((a - b).abs())).reduce(f64::max),
            kl_divergence: Some((divergence, 1)),
            ..of_labels([&source, &build].map(|probabilities| labels(probabilities)))
        })
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        let chance = chance::of_predictions(scores, |predictions| {
            let [Prediction::Labels(a), Prediction::Labels(b)] = predictions else { return None };
            Some(of_labels([a.clone(), b.clone()]).share())
        });
        chance.or((scores.len() > 1).then_some(1.0))
    }

    /// Where neither side ever gives a label, they agree.
    fn settle(&self, scores: &mut [Score]) {
        if scores.iter().all(|score| score.of == 0.0) {
            scores
                .iter_mut()
                .filter(|score| score.source_found)
                .for_each(|score| (score.agreed, score.of) = (1.0, 1.0));
        }
    }

    fn details(&self, scores: &[Score]) -> Details {
        Details {
            largest_probability_change: scores.iter().filter_map(|score| score.probability_change).reduce(f64::max),
            kl_divergence: mean_kl_divergence(scores),
            ..Details::default()
        }
    }
}

fn labels(probabilities: &[f32]) -> Vec<(usize, f32)> {
    let mut labels: Vec<(usize, f32)> = probabilities.iter().copied().enumerate().filter(|own| own.1 > 0.5).collect();
    labels.sort_by(|a, b| b.1.total_cmp(&a.1));
    labels
}

/// No label at all is an answer too.
fn of_labels([source, build]: [Vec<(usize, f32)>; 2]) -> Score {
    let matched = source.iter().filter(|own| build.iter().any(|other| other.0 == own.0)).count();
    let counts = [source.len(), build.len()];
    Score { source_found: true, ..Score::of_matches(matched, counts, [source, build].map(Prediction::Labels)) }
}
