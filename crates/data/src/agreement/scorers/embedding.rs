//! Embeddings agree by their cosine, once pooled over what is not padding.

use contract::reports::{Details, Port};
use contract::settings::{Modality, Pooling, Task};
use tensor::Tensor;

use crate::agreement::candidates::{Candidates, EMBEDDING_WIDTHS, names_features, width};
use crate::agreement::chance;
use crate::agreement::head::Head;
use crate::agreement::math::mean;
use crate::agreement::padding::Unpadded;
use crate::agreement::score::{Prediction, Score};
use crate::agreement::scorer::{Evidence, Example, Metric, Scorer, Weighting};
use crate::agreement::spread::Rows;
use crate::inputs::mentions;

pub const SCORER: Scorer = Scorer {
    words: &["feature-extraction", "sentence-similarity"],
    needs: "a vector, or one for each position",
    select,
    weighting: Weighting::Continuous,
};

const ENCODERS: [&str; 4] = ["bert", "mpnet", "electra", "t5"];
const UNKNOWN_POOLING: &str = "Nothing says how this model is pooled. The mean of its tokens agrees, and the one token \
                               that other models use does not. Set pooling, or add its 1_Pooling/config.json.";

#[derive(Debug)]
struct Cosine {
    output: String,
    /// `Auto` for an output that is one vector already, or a map of them.
    pooling: Pooling,
}

/// One that the model pools itself, or else the first that it leaves to be pooled.
fn select(candidates: &Candidates) -> Option<Box<dyn Metric>> {
    let is_allowed = |name: &str| candidates.is_task_set || !mentions(name, &["logit"]);
    let is_pooled = |name: &String| mentions(name, &["embed"]) && candidates.outputs[name].shape.len() <= 2;
    let all = candidates.matching(|name, output| fits(output) && is_allowed(name));
    // CLIP's examples are images.
    let output =
        all.into_iter().min_by_key(|name| (!is_pooled(name), !names_features(name), !name.contains("image")))?;
    let pooling = match candidates.outputs[&output].shape[..] {
        [_, _, (2..)] | [(2..), (2..)] => candidates.clues.poolings.first().copied().unwrap_or(Pooling::Mean),
        _ => Pooling::Auto,
    };
    Some(Box::new(Cosine { output, pooling }))
}

impl Metric for Cosine {
    fn outputs(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn evidence(&self, candidates: &Candidates) -> Evidence {
        let output = &candidates.outputs[&self.output];
        let is_vector = output.len() == width(output) && EMBEDDING_WIDTHS.contains(&output.len());
        let by_shape = is_vector && candidates.is_only_one && candidates.clues.modality != Modality::Auto;
        Evidence::likely_if(names_features(&self.output) || by_shape)
    }

    fn measure(&self) -> Option<String> {
        let pooled = match self.pooling {
            Pooling::Auto | Pooling::Mean => return None,
            Pooling::Cls => "the first token",
            Pooling::Last => "the last token",
            Pooling::Max => "the tokens' maxima",
        };
        Some(format!("mean cosine of {pooled}"))
    }

    fn further_heads(&self, candidates: &Candidates) -> Vec<Head> {
        let head = |&pooling: &Pooling| Head::new(Task::Embedding, Self { output: self.output.clone(), pooling });
        let backups =
            |poolings: &[Pooling]| poolings.iter().map(|own| head(own).into_backup(UNKNOWN_POOLING)).collect();
        match (&candidates.clues.poolings[..], candidates.clues.modality) {
            _ if self.pooling == Pooling::Auto => Vec::new(),
            ([_, others @ ..], _) => others.iter().map(head).collect(),
            // Only a decoder is pooled by its last token, which alone has seen the whole text.
            ([], Modality::Text) if candidates.clues.has_type_ids || candidates.says(&ENCODERS) => {
                backups(&[Pooling::Cls])
            }
            ([], Modality::Text) => backups(&[Pooling::Cls, Pooling::Last]),
            ([], Modality::Audio) => Vec::new(),
            ([], Modality::Vision | Modality::Auto) => backups(&[Pooling::Cls]),
        }
    }

    fn score(&self, example: &Example) -> Option<Score> {
        let [source, build] = example.sides(&self.output)?.map(|output| unit(self.pooled(example.valid, output)));
        let Some(source) = source else { return Some(Score::default()) };
        let build = build?;
        Some(Score::whole(cosine(&source, &build), [source, build].map(Prediction::Vector)))
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        chance::of_predictions(scores, |predictions| {
            let [Prediction::Vector(a), Prediction::Vector(b)] = predictions else { return None };
            Some((cosine(a, b), 1.0))
        })
    }

    fn rows(&self, _: &Example, score: &Score) -> Option<Rows> {
        let [Prediction::Vector(source), Prediction::Vector(build)] = &score.predictions else { return None };
        Some(Rows::new([source, build], source.len(), &[true]))
    }

    fn details(&self, scores: &[Score]) -> Details {
        let neighbours = nearest(scores, 0)
            .into_iter()
            .zip(nearest(scores, 1))
            .filter_map(|(source, build)| Some(f64::from(Some(source?.0) == build.map(|(neighbour, _)| neighbour))));
        // Of two examples, each is the other's nearest whatever the build does.
        Details { neighbours_kept: mean(neighbours).filter(|_| scores.len() > 2), ..Details::default() }
    }
}

impl Cosine {
    /// Up to a factor.
    fn pooled(&self, valid: &Unpadded, output: &Tensor) -> Vec<f32> {
        let values = output.to_f32s();
        let width = match output.shape[..] {
            [1, channels, height, width] if channels > 1 => {
                return values.chunks(height * width).map(|map| map.iter().sum()).collect();
            }
            [.., width] if width > 1 && width < values.len() => width,
            _ => return values,
        };
        let steps = values.chunks(width).zip(valid.along(values.len() / width));
        let mut steps = steps.filter(|(_, is_valid)| *is_valid).map(|(step, _)| step.to_vec());
        let join =
            |a: Vec<f32>, b: Vec<f32>, by: fn(f32, f32) -> f32| a.into_iter().zip(b).map(|(a, b)| by(a, b)).collect();
        let pooled = match self.pooling {
            Pooling::Auto | Pooling::Mean => steps.reduce(|a, b| join(a, b, |a, b| a + b)),
            Pooling::Max => steps.reduce(|a, b| join(a, b, |a, b| if a > b || a.is_nan() { a } else { b })),
            Pooling::Cls => steps.next(),
            Pooling::Last => steps.next_back(),
        };
        pooled.unwrap_or_default()
    }
}

/// Whether it looks like a vector for each token.
pub fn may_be_pooled(output: &Port) -> bool {
    output.dims().len() == 3 && names_features(&output.name)
}

fn fits(output: &Tensor) -> bool {
    output.dtype.is_float() && output.len() > 1 && (1..=4).contains(&output.shape.len())
}

/// Of unit vectors.
fn cosine(a: &[f32], b: &[f32]) -> f64 {
    if a == b { 1.0 } else { dot(a, b).clamp(0.0, 1.0) }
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
pub fn nearest(scores: &[Score], side: usize) -> Vec<Option<(usize, f64)>> {
    let vector = |score: &Score| {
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
