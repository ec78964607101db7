//! Whisper's log-mel features.

use std::f64::consts::TAU;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};

const HIGHEST_HERTZ: f64 = 8000.0;
const LEAST_POWER: f32 = 1e-10;
/// In powers of ten, below the loudest.
const RANGE: f32 = 8.0;

pub struct LogMel {
    pub hop: usize,
    pub bands: usize,
    window: Vec<f32>,
    /// For each band, the bins that it covers with their weights.
    filters: Vec<Vec<(usize, f32)>>,
    fft: Arc<dyn RealToComplex<f32>>,
}

/// Slaney's scale is linear up to 1 kHz, which is 15 mels, and then has 27 mels for each factor of 6.4.
fn hertz(mel: f64) -> f64 {
    if mel < 15.0 { mel * 1000.0 / 15.0 } else { 1000.0 * 6.4_f64.powf((mel - 15.0) / 27.0) }
}

impl LogMel {
    pub fn new(rate: usize, window: usize, hop: usize, bands: usize) -> Self {
        let highest = 15.0 + 27.0 * (HIGHEST_HERTZ / 1000.0).log(6.4);
        let filter = |band: usize| {
            let [low, centre, high] = [0, 1, 2].map(|edge| hertz(highest * (band + edge) as f64 / (bands + 1) as f64));
            let weight = |bin: usize| {
                let at = (bin * rate) as f64 / window as f64;
                // A triangle whose area is 1.
                (((at - low) / (centre - low)).min((high - at) / (high - centre)) * 2.0 / (high - low)) as f32
            };
            (0..=window / 2).map(|bin| (bin, weight(bin))).filter(|(_, weight)| *weight > 0.0).collect()
        };
        Self {
            hop,
            bands,
            window: (0..window).map(|at| (0.5 - 0.5 * (TAU * at as f64 / window as f64).cos()) as f32).collect(),
            filters: (0..bands).map(filter).collect(),
            fft: RealFftPlanner::new().plan_fft_forward(window),
        }
    }

    /// Band by band, with a frame for each hop. The samples after the first `unpadded` are zeros.
    pub fn features(&self, samples: &[f32], unpadded: usize) -> Vec<f32> {
        let frames = samples.len() / self.hop;
        let half = self.window.len() / 2;
        let last = samples.len() - 1;
        let mut input = self.fft.make_input_vec();
        let mut spectrum = self.fft.make_output_vec();
        let mut features = vec![LEAST_POWER.log10(); self.bands * frames];
        for frame in (0..frames).take_while(|frame| frame * self.hop < unpadded + half) {
            for (at, (value, weight)) in input.iter_mut().zip(&self.window).enumerate() {
                // Frames are centred, and the sound is mirrored at both ends.
                let mirrored = last.saturating_sub(last.abs_diff((frame * self.hop + at).abs_diff(half)));
                *value = samples[mirrored] * weight;
            }
            self.fft.process(&mut input, &mut spectrum).expect("the plan made both buffers");
            for (band, filter) in self.filters.iter().enumerate() {
                let power: f32 = filter.iter().map(|&(bin, weight)| spectrum[bin].norm_sqr() * weight).sum();
                features[band * frames + frame] = power.max(LEAST_POWER).log10();
            }
        }
        let floor = features.iter().copied().fold(f32::MIN, f32::max) - RANGE;
        features.into_iter().map(|value| (value.max(floor) + 4.0) / 4.0).collect()
    }
}
