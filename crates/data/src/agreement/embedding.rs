//! Embeddings agree by their cosine, once pooled over what is not padding.

use tensor::Tensor;

use super::{Prediction, Score, Valid};

pub fn fits(output: &Tensor) -> bool {
    output.dtype.is_float() && output.len() > 1 && (1..=4).contains(&output.shape.len())
}

pub fn score(valid: &Valid, sides: [&Tensor; 2]) -> Option<Score> {
    let [source, build] = sides.map(|output| unit(pooled(valid, output)));
    let Some(source) = source else { return Some(Score::default()) };
    let build = build?;
    let cosine = if source == build { 1.0 } else { dot(&source, &build).clamp(0.0, 1.0) };
    Some(Score::whole(cosine, [source, build].map(Prediction::Vector)))
}

fn pooled(valid: &Valid, output: &Tensor) -> Vec<f32> {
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

/// For each of the first marks, the other whose vector on that side is nearest, with their cosine.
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
