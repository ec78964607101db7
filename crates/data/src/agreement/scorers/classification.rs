//! Classifiers agree where their top class is the same.

use contract::reports::Details;
use contract::settings::{Modality, Task};
use tensor::{Tensor, top};

use super::regression;
use crate::agreement::candidates::{
    Candidates, EMBEDDING_WIDTHS, is_row, names_classes, starts_with_distribution, width,
};
use crate::agreement::chance;
use crate::agreement::head::Head;
use crate::agreement::math::{are_shares, is_distribution, kl_divergence, mean, probabilities, softmax};
use crate::agreement::score::{Prediction, Score, mean_kl_divergence};
use crate::agreement::scorer::{Evidence, Example, Metric, Scorer, Weighting};

const SHOWN: usize = 5;
/// A longer unnamed vector from a text model is more often speech.
const MOST_CLASSES_OF_TEXT: usize = 200;

pub const SCORER: Scorer = Scorer {
    words: &["classif", "text-ranking"],
    needs: "a score for each class",
    select: |candidates| Some(Box::new(TopClass { output: candidates.logits(fits)? })),
    weighting: Weighting::Counted(1.0),
};

#[derive(Debug)]
struct TopClass {
    output: String,
}

impl Metric for TopClass {
    fn outputs(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn evidence(&self, candidates: &Candidates) -> Evidence {
        let output = &candidates.outputs[&self.output];
        let is_stated = candidates.clues.classes == Some(output.len());
        let is_likely = match candidates.clues.modality {
            Modality::Vision => output.shape.get(1) == Some(&output.len()),
            Modality::Text => output.len() <= MOST_CLASSES_OF_TEXT,
            _ => false,
        };
        let is_likely = is_likely && output.len() > 4 && !EMBEDDING_WIDTHS.contains(&width(output));
        let is_binary = output.len() == 1 && candidates.clues.has_two_labels;
        let by_shape = candidates.is_only_one && output.dtype.is_float() && (is_stated || is_likely || is_binary);
        Evidence::likely_if(names_classes(&self.output) || starts_with_distribution(output) || by_shape)
    }

    fn further_heads(&self, candidates: &Candidates) -> Vec<Head> {
        let output = &candidates.outputs[&self.output];
        let note = "The one score stays on its side of the border, but its value moves. If only the side matters to \
                    you, set the task to classification.";
        let as_values = || Head::new(Task::Regression, regression::Concordance(self.output.clone())).into_backup(note);
        Vec::from_iter((output.len() == 1 && output.dtype.is_float() && !candidates.is_task_set).then(as_values))
    }

    fn score(&self, example: &Example) -> Option<Score> {
        score(example.sides(&self.output)?)
    }

    /// Only all of the scores show whether they are probabilities, with a border at a half, or logits.
    fn settle(&self, scores: &mut [Score]) {
        let probability = probabilities(&regression::first_scores(scores, 0).into_iter().flatten().collect::<Vec<_>>());
        for score in scores {
            if let [Prediction::Scores(source), Prediction::Scores(build)] = &score.predictions {
                let [a, b] = [source[0], build[0]].map(&probability);
                score.agreed = f64::from((a > 0.5) == (b > 0.5));
                score.probability_change = Some((a - b).abs().into());
                score.kl_divergence = Some((kl_divergence(&[a, 1.0 - a], &[b, 1.0 - b]), 1));
            }
        }
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        let probability = probabilities(&regression::first_scores(scores, 0).into_iter().flatten().collect::<Vec<_>>());
        let class = |prediction: &Prediction| match prediction {
            Prediction::Classes(classes) => Some(classes[0].0),
            Prediction::Scores(own) => Some(usize::from(probability(own[0]) > 0.5)),
            _ => None,
        };
        chance::of_predictions(scores, |[a, b]| Some((f64::from(class(a)? == class(b)?), 1.0)))
    }

    fn details(&self, scores: &[Score]) -> Details {
        Details {
            top5_overlap: mean(scores.iter().filter_map(|score| score.top5_overlap)),
            largest_probability_change: scores.iter().filter_map(|score| score.probability_change).reduce(f64::max),
            kl_divergence: mean_kl_divergence(scores),
            ..Details::default()
        }
    }
}

/// A row of scores, or a class's number.
fn fits(output: &Tensor) -> bool {
    is_row(output) && (output.dtype.bits() <= 8 || output.dtype.is_float() || output.len() == 1)
}

fn score(sides: [&Tensor; 2]) -> Option<Score> {
    let [source, build] = sides.map(Tensor::to_f32s);
    if top(&source).is_none() || is_flat(&source) {
        return Some(Score::default());
    }
    top(&build).filter(|_| !is_flat(&build))?;
    Some(match (&source[..], &build[..]) {
        ([_], [_]) if sides[0].dtype.is_float() => Score::whole(1.0, [source, build].map(Prediction::Scores)),
        (&[a], &[b]) => {
            Score::whole(f64::from(a == b), [a, b].map(|class| Prediction::Classes(vec![(class as usize, 1.0)])))
        }
        _ => of_rows(source, build),
    })
}

fn is_flat(scores: &[f32]) -> bool {
    scores.len() > 1 && scores.iter().all(|score| *score == scores[0])
}

fn of_rows(source: Vec<f32>, build: Vec<f32>) -> Score {
    let are_logits = !are_shares(&source);
    let [(a, of_source), (b, of_build)] = [&source, &build].map(|scores| {
        let mut order: Vec<usize> = (0..scores.len()).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let shares = if are_logits { softmax(scores) } else { scores.clone() };
        (order.into_iter().take(SHOWN).map(|class| (class, shares[class])).collect::<Vec<_>>(), shares)
    });
    let shared = a.iter().filter(|(class, _)| b.iter().any(|(other, _)| other == class)).count();
    let change = of_source.iter().zip(&of_build).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    let divergence = match is_distribution(&of_source) {
        true => kl_divergence(&of_source, &of_build),
        false => kl_divergence(&softmax(&source), &softmax(&build)),
    };
    Score {
        classes: Some(of_source.len()),
        top5_overlap: (of_source.len() > SHOWN).then(|| shared as f64 / SHOWN as f64),
        probability_change: Some(change.into()),
        kl_divergence: Some((divergence, 1)),
        ..Score::whole(f64::from(a[0].0 == b[0].0), [a, b].map(Prediction::Classes))
    }
}
