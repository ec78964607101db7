//! One side alone, in batches between which its samples can be shown.

use super::{Schedule, Turn};
use crate::Latency;

/// "Until stable" judges no fewer samples than this.
const STABLE_MIN_SAMPLES: usize = 20;
/// As many as `iterations` may ask for.
const MOST_SAMPLES: usize = 1_000_000;
const BATCH_MS: f64 = 1000.0;
const BATCH_SAMPLES: usize = 5000;

pub struct BatchedSampling {
    /// It grows while the mean is not stable.
    pub wanted: usize,
    /// Until then, it goes on whatever was wanted.
    pub at_least_until_ms: f64,
    /// Until then, it may go on past what was wanted at first.
    pub until_ms: f64,
    /// About how long one inference takes, until a sample tells.
    pub run_ms: f64,
    pub runs_per_sample: usize,
    /// The least that the clock times well.
    pub shortest_ms: f64,
}

impl BatchedSampling {
    /// Then it ends early, so that the runs can be timed again in larger batches. Those that are in batches already have
    /// some slack, or each new fastest one would start it all again.
    pub fn is_too_short(&self, samples: &[f64]) -> bool {
        let runs = self.runs_per_sample as f64;
        let slack = self.runs_per_sample.min(2) as f64;
        samples.iter().any(|ms| ms * runs * slack < self.shortest_ms)
    }

    fn samples_in(&self, ms: f64, run_ms: f64) -> usize {
        (ms / (run_ms * self.runs_per_sample as f64).max(1e-3)) as usize
    }
}

impl Schedule for BatchedSampling {
    fn next(&mut self, taken: &[Vec<f64>], now_ms: f64) -> Option<Turn> {
        let samples = taken.first()?;
        if self.is_too_short(samples) {
            return None;
        }
        if samples.len() >= self.wanted && now_ms < self.at_least_until_ms && self.wanted < MOST_SAMPLES {
            let left = self.samples_in(self.at_least_until_ms - now_ms, Latency::of(samples).mean);
            self.wanted = (self.wanted + left.max(1)).min(MOST_SAMPLES);
        }
        if samples.len() >= self.wanted {
            let latency = Latency::of(samples);
            let affordable = self.samples_in(self.until_ms - now_ms, latency.mean);
            if affordable == 0 || (samples.len() >= STABLE_MIN_SAMPLES && latency.is_stable()) {
                return None;
            }
            // Few looks, far apart: stopping at the first lucky one would make the interval too narrow.
            self.wanted += affordable.min(self.wanted);
        }
        let batch = self.samples_in(BATCH_MS, samples.last().copied().unwrap_or(self.run_ms));
        Some(Turn { side: 0, samples: batch.clamp(1, BATCH_SAMPLES).min(self.wanted - samples.len()) })
    }
}
