//! How far to smooth a region: as far as leaves the least noise in its readers' outputs, from both roundings together.

use std::collections::HashMap;

use tensor::Tensor;

use super::regions::{Reader, Region};

/// The powers of a channel's magnitude that are tried as its factor.
const STRENGTHS: [f32; 4] = [0.25, 0.5, 0.75, 1.0];
/// A channel counts as at least this share of the median one, since it may only have been quiet on these examples.
const QUIETEST: f32 = 0.5;
/// The share of the noise that smoothing must get below.
const WORTH_IT: f32 = 0.8;

/// What the examples showed of each channel of a value.
#[derive(Default)]
pub struct Channels {
    largest: Vec<f32>,
    squares: Vec<f32>,
    count: f32,
}

impl Channels {
    /// They are along its last axis, or else its second.
    pub fn add(&mut self, value: &Tensor, is_last: bool) {
        let axis = if is_last { value.shape.len().saturating_sub(1) } else { 1 };
        let Some(&channels) = value.shape.get(axis).filter(|_| !value.is_empty()) else { return };
        let area = value.shape[axis + 1..].iter().product();
        self.largest.resize(channels, 0.0);
        self.squares.resize(channels, 0.0);
        for (map, channel) in value.elements::<f32>().chunks(area).zip((0..channels).cycle()) {
            self.largest[channel] = map.iter().fold(self.largest[channel], |most, value| most.max(value.abs()));
            self.squares[channel] += map.iter().map(|value| value * value).sum::<f32>();
        }
        self.count += (value.len() / channels) as f32;
    }
}

/// `None` where no strength is worth it.
pub fn choose(region: &Region, seen: &HashMap<String, Channels>) -> Option<Vec<f32>> {
    let of = |reader: &Reader| seen.get(&reader.input).filter(|own| own.largest.len() == region.channels);
    let inputs: Vec<&Channels> = region.readers.iter().map(of).collect::<Option<_>>()?;
    let mut magnitudes = vec![0.0_f32; region.channels];
    for input in &inputs {
        let most = input.largest.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        magnitudes.iter_mut().zip(&input.largest).for_each(|(magnitude, own)| *magnitude = magnitude.max(own / most));
    }
    let median =
        stats::median(&Vec::from_iter(magnitudes.iter().filter(|&&own| own > 0.0).map(|&own| f64::from(own)))) as f32;
    let at = |strength: f32| Vec::from_iter(magnitudes.iter().map(|own| (own / median).max(QUIETEST).powf(strength)));
    let noises = |factors: &[f32]| {
        Vec::from_iter(region.readers.iter().zip(&inputs).map(|(reader, input)| noise(reader, input, factors)))
    };
    let before = noises(&at(0.0));
    let share = |factors: &[f32]| {
        noises(factors).iter().zip(&before).map(|(now, before)| now / before).sum::<f32>() / before.len() as f32
    };
    let tried = STRENGTHS.map(at).map(|factors| (share(&factors), factors));
    tried
        .into_iter()
        .filter(|(share, _)| *share < WORTH_IT)
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, factors)| factors)
}

/// In proportion to the variance that rounding adds to the reader's outputs.
fn noise(reader: &Reader, input: &Channels, factors: &[f32]) -> f32 {
    let powers = Vec::from_iter(
        input.squares.iter().zip(factors).map(|(squares, factor)| squares / input.count / (factor * factor)),
    );
    let mut gain = 0.0;
    // For each output: its largest weight, and the power of the inputs that it reads.
    let mut outputs = vec![(0.0_f32, 0.0_f32); reader.outputs()];
    for (weight, (channel, output)) in reader.weight.elements::<f32>().iter().zip(reader.places()) {
        let weight = weight * factors[channel];
        gain += f64::from(weight * weight);
        outputs[output] = (outputs[output].0.max(weight.abs()), outputs[output].1 + powers[channel]);
    }
    let reach = input.largest.iter().zip(factors).map(|(largest, factor)| largest / factor).fold(0.0, f32::max);
    reach * reach * gain as f32 + outputs.iter().map(|(largest, power)| largest * largest * power).sum::<f32>()
}
