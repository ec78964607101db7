//! Embeddings agree by their cosine, once pooled over what is not padding.

use contract::reports::Details;
use contract::settings::Modality;
use tensor::Tensor;

use crate::agreement::candidates::{Candidates, EMBEDDING_WIDTHS, names_features, width};
use crate::agreement::math::mean;
use crate::agreement::padding::Unpadded;
use crate::agreement::score::{Prediction, Score};
use crate::agreement::scorer::{Example, Metric, Scorer, Weighting};
use crate::inputs::mentions;

pub const SCORER: Scorer = Scorer {
    words: &["feature-extraction", "sentence-similarity"],
    needs: "a vector, or one for each position",
    select,
    weighting: Weighting::Continuous,
    plays_sound: false,
};

#[derive(Debug)]
struct Cosine {
    /// At least one.
    outputs: Vec<String>,
}

/// Those that the model pools itself, or else the first that it leaves to be pooled.
fn select(candidates: &Candidates) -> Option<Box<dyn Metric>> {
    let is_allowed = |name: &str| candidates.is_task_set || !mentions(name, &["logit"]);
    let mut all = candidates.matching(|name, output| fits(output) && is_allowed(name));
    all.sort_by_key(|name| !names_features(name));
    let is_pooled = |name: &&String| mentions(name, &["embed"]) && candidates.outputs[*name].shape.len() <= 2;
    let pooled: Vec<String> = all.iter().filter(is_pooled).cloned().collect();
    let outputs = if pooled.is_empty() { vec![all.into_iter().next()?] } else { pooled };
    Some(Box::new(Cosine { outputs }))
}

impl Metric for Cosine {
    fn outputs(&self) -> Vec<String> {
        self.outputs.clone()
    }

    fn is_evident(&self, candidates: &Candidates) -> bool {
        let name = &self.outputs[0];
        let output = &candidates.outputs[name];
        let is_vector = output.len() == width(output) && EMBEDDING_WIDTHS.contains(&output.len());
        names_features(name) || (is_vector && candidates.is_only_one() && candidates.clues.modality != Modality::Auto)
    }

    fn covers_model(&self, candidates: &Candidates) -> bool {
        candidates.are_covered_by(&self.outputs) || mentions(&self.outputs[0], &["last_hidden_state"])
    }

    fn score(&self, example: &Example) -> Option<Score> {
        let scores = self.outputs.iter().map(|name| score(example.valid, example.sides(name)?));
        let mut scores = scores.collect::<Option<Vec<Score>>>()?.into_iter();
        // The first output's vectors stand for the rest, so that examples can be set beside each other.
        let first = scores.next()?;
        Some(Score { agreed: scores.map(|score| score.agreed).fold(first.agreed, f64::min), ..first })
    }

    fn details(&self, scores: &[&Score]) -> Details {
        let neighbours = nearest(scores, 0)
            .into_iter()
            .zip(nearest(scores, 1))
            .filter_map(|(source, build)| Some(f64::from(Some(source?.0) == build.map(|(neighbour, _)| neighbour))));
        // Of two examples, each is the other's nearest whatever the build does.
        Details { neighbours_kept: mean(neighbours).filter(|_| scores.len() > 2), ..Details::default() }
    }
}

fn fits(output: &Tensor) -> bool {
    output.dtype.is_float() && output.len() > 1 && (1..=4).contains(&output.shape.len())
}

fn score(valid: &Unpadded, sides: [&Tensor; 2]) -> Option<Score> {
    let [source, build] = sides.map(|output| unit(pooled(valid, output)));
    let Some(source) = source else { return Some(Score::default()) };
    let build = build?;
    let cosine = if source == build { 1.0 } else { dot(&source, &build).clamp(0.0, 1.0) };
    Some(Score::whole(cosine, [source, build].map(Prediction::Vector)))
}

fn pooled(valid: &Unpadded, output: &Tensor) -> Vec<f32> {
    let values = output.to_f32s();
    match output.shape[..] {
        [1, channels, height, width] if channels > 1 => {
            values.chunks(height * width).map(|map| map.iter().sum()).collect()
        }
        [.., width] if width > 1 => {
            let mut sum = vec![0.0; width];
            let steps = values.chunks(width).zip(valid.along(values.len() / width));
            for (step, _) in steps.filter(|(_, is_valid)| *is_valid || values.len() == width) {
                sum.iter_mut().zip(step).for_each(|(sum, value)| *sum += value);
            }
            sum
        }
        _ => values,
    }
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// `None` for zeros, or with a NaN.
fn unit(vector: Vec<f32>) -> Option<Vec<f32>> {
    let length = Some(dot(&vector, &vector).sqrt()).filter(|length| length.is_normal())?;
    Some(vector.into_iter().map(|value| (f64::from(value) / length) as f32).collect())
}

/// The search takes the square of this.
const MOST_NEIGHBOURS: usize = 1000;

/// For each of the first scores, the other whose vector on that side is nearest, with their cosine.
pub fn nearest(scores: &[&Score], side: usize) -> Vec<Option<(usize, f64)>> {
    let vector = |score: &&Score| {
        if let Prediction::Vector(vector) = &score.predictions[side] { Some(vector.clone()) } else { None }
    };
    let vectors: Vec<Option<Vec<f32>>> = scores.iter().take(MOST_NEIGHBOURS).map(vector).collect();
    let mut found: Vec<Option<(usize, f64)>> = vec![None; vectors.len()];
    let present = || vectors.iter().enumerate().filter_map(|(at, vector)| Some((at, vector.as_ref()?)));
    for (a, one) in present() {
        for (b, other) in present().take_while(|&(b, _)| b < a) {
            let cosine = dot(one, other);
            for (own, neighbour) in [(a, b), (b, a)] {
                found[own] = found[own].filter(|&(_, best)| best >= cosine).or(Some((neighbour, cosine)));
            }
        }
    }
    found
}
