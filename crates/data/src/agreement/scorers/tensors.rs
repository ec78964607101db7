//! The agreement of tensors whose meaning is not known: 1 − Σ(a − b)² ÷ Σ(a² + b²), without the padding.
//!
//! It is taken over each output as a whole, and over each of its channels, so that large values cannot hide the loss of
//! small ones. The worst counts.

use tensor::{DType, Tensor};

use crate::agreement::candidates::Candidates;
use crate::agreement::math::mean;
use crate::agreement::padding::Unpadded;
use crate::agreement::score::{Prediction, Score};
use crate::agreement::scorer::{Evidence, Example, Metric, Scorer, Weighting};

/// What a channel that is wholly lost counts as, in the geometric mean of the channels.
const LOST_CHANNEL: f64 = 0.001;
/// Past this a value is a mask's "minus infinity", and no measure of anything.
const LARGEST_VALUE: f32 = 1e30;
const VALUES_SHOWN: usize = 6;

/// It takes each output that no other scorer does.
pub const SCORER: Scorer =
    Scorer { words: &[], needs: "an output that is a tensor", select: |_| None, weighting: Weighting::Continuous };

/// Of this output.
#[derive(Debug)]
pub struct Concordance(pub String);

impl Metric for Concordance {
    fn outputs(&self) -> Vec<String> {
        vec![self.0.clone()]
    }

    fn evidence(&self, _: &Candidates) -> Evidence {
        Evidence::Contrary
    }

    fn score(&self, example: &Example) -> Option<Score> {
        let source = example.source.get(&self.0)?;
        let build = example.build.get(&self.0).filter(|build| build.shape == source.shape)?;
        let first_values = |output: &Tensor| {
            Prediction::Values(self.0.clone(), output.to_f32s().into_iter().take(VALUES_SHOWN).collect())
        };
        Some(Score {
            source_found: !source.is_empty() && (!source.dtype.is_float() || source.max_abs() > 0.0),
            // A copy, since the run's outputs share one buffer.
            output: Some(Tensor { data: source.data.to_vec().into(), ..source.clone() }),
            ..Score::whole(of_output(example.valid, source, build), [source, build].map(first_values))
        })
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        let outputs: Vec<&Tensor> = scores.iter().filter_map(|score| score.output.as_ref()).collect();
        let compare = |a: &Tensor, b: &Tensor| if a.shape == b.shape { of_output(&Unpadded::ALL, a, b) } else { 0.0 };
        mean(outputs.windows(2).map(|pair| compare(pair[0], pair[1])))
    }
}

pub fn is_measurable(value: f32) -> bool {
    value.abs() < LARGEST_VALUE
}

#[derive(Clone, Copy, Default)]
struct Sums {
    error: f64,
    energy: f64,
}

impl Sums {
    fn add(&mut self, a: f64, b: f64) {
        self.error += (a - b) * (a - b);
        self.energy += a * a + b * b;
    }

    fn concordance(self, least_energy: f64) -> f64 {
        if self.error == 0.0 { 1.0 } else { (1.0 - self.error / self.energy.max(least_energy)).max(0.0) }
    }
}

/// That of the one of these outputs which agrees least.
pub fn least_of(example: &Example, outputs: &[String]) -> f64 {
    let of_named = |name: &String| {
        let source = example.source.get(name)?;
        let build = example.build.get(name).filter(|build| build.shape == source.shape);
        Some(build.map_or(0.0, |build| of_output(example.valid, source, build)))
    };
    outputs.iter().filter_map(of_named).fold(1.0, f64::min)
}

fn of_output(valid: &Unpadded, source: &Tensor, build: &Tensor) -> f64 {
    if source == build {
        return 1.0;
    }
    let axes: Vec<usize> = source.shape.iter().copied().filter(|&size| size != 1).collect();
    let is_unpadded = outside_padding(valid, &axes);
    // Whole numbers are ids, but for the bytes of an image or of a quantised output.
    match source.dtype {
        DType::String => share_equal(&source.to_strings(), &build.to_strings(), is_unpadded),
        dtype if dtype.is_float() || matches!(dtype, DType::U8 | DType::I8 | DType::I16) => {
            of_values(&source.to_f32s(), &build.to_f32s(), &axes, is_unpadded)
        }
        _ => share_equal(&source.to_i64s(), &build.to_i64s(), is_unpadded),
    }
}

/// Whether an element, by its flat place, is outside the padding.
fn outside_padding(valid: &Unpadded, axes: &[usize]) -> impl Fn(usize) -> bool + use<> {
    let is_padded = |axis: usize| match valid {
        Unpadded::Mask(mask) => axes[axis] == mask.len(),
        Unpadded::Share(_) => axes.len() == 1,
    };
    let mut padded: Vec<usize> = (0..axes.len()).filter(|&axis| is_padded(axis)).collect();
    // Steps, then a width that happens to be as long. A map of attention has more axes, and both of these are steps.
    padded.truncate(if axes.len() == 2 { 1 } else { 2 });
    let steps = |&axis: &usize| (axes[axis + 1..].iter().product::<usize>(), valid.along(axes[axis]));
    let masks: Vec<_> = padded.iter().map(steps).filter(|(_, mask)| mask.contains(&false)).collect();
    move |at| masks.iter().all(|(stride, mask)| mask[at / stride % mask.len()])
}

fn share_equal<T: PartialEq>(source: &[T], build: &[T], is_unpadded: impl Fn(usize) -> bool) -> f64 {
    let places = || (0..source.len()).filter(|&at| is_unpadded(at));
    1.0 - places().filter(|&at| source.get(at) != build.get(at)).count() as f64 / places().count().max(1) as f64
}

fn of_values(source: &[f32], build: &[f32], axes: &[usize], is_unpadded: impl Fn(usize) -> bool) -> f64 {
    let [first, last] = [axes.first(), axes.last()].map(|size| size.copied().unwrap_or(1).max(1));
    let mut whole = Sums::default();
    let mut by_first = vec![Sums::default(); first];
    let mut by_last = vec![Sums::default(); last];
    let stride = (source.len() / first).max(1);
    let mut largest = 0.0_f64;
    for (at, (&a, &b)) in source.iter().zip(build).enumerate().filter(|&(at, _)| is_unpadded(at)) {
        match (is_measurable(a), is_measurable(b)) {
            (true, true) => {}
            (false, false) if a.is_nan() == b.is_nan() && (a > 0.0) == (b > 0.0) => continue,
            _ => return 0.0,
        }
        largest = largest.max(a.abs().into());
        for sums in [&mut whole, &mut by_first[at / stride], &mut by_last[at % last]] {
            sums.add(a.into(), b.into());
        }
    }
    // A vector's channels have one value each, which may be near zero by chance.
    let least_energy = if axes.len() < 2 { largest.min(1.0).powi(2) / 4.0 } else { 0.0 };
    [by_first, by_last].into_iter().map(|sums| of_channels(sums, least_energy)).fold(whole.concordance(0.0), f64::min)
}

/// The quietest tenth are held to the scale of the next, since their values may be nothing but rounding.
fn of_channels(mut channels: Vec<Sums>, least_energy: f64) -> f64 {
    channels.retain(|sums| sums.energy > 0.0);
    channels.sort_by(|a, b| a.energy.total_cmp(&b.energy));
    let least_energy = channels.get(channels.len() / 10).map_or(0.0, |sums| sums.energy).max(least_energy);
    let logarithms = channels.iter().map(|sums| sums.concordance(least_energy).max(LOST_CHANNEL).ln());
    (logarithms.sum::<f64>() / channels.len().max(1) as f64).exp()
}
