//! Summaries of timed samples. No sample is ever dropped.

use serde::{Deserialize, Serialize};

/// In milliseconds. A simulated profile has only the mean.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latency {
    pub mean: f64,
    pub p50: Option<f64>,
    pub p95: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub std_dev: Option<f64>,
    /// The 95% interval of the mean.
    pub interval: Option<(f64, f64)>,
}

/// "Until stable" ends when the interval reaches no further than this share of the mean from it.
pub const STABLE_WITHIN: f64 = 0.02;

impl Latency {
    pub fn of(samples: &[f64]) -> Self {
        let sorted = sorted(samples);
        Self {
            mean: mean(samples),
            p50: percentile(&sorted, 0.5),
            p95: percentile(&sorted, 0.95),
            min: sorted.first().copied(),
            max: sorted.last().copied(),
            std_dev: std_dev(samples),
            interval: mean_interval(samples),
        }
    }

    pub fn is_stable(&self) -> bool {
        self.interval.is_some_and(|(_, high)| high - self.mean <= STABLE_WITHIN * self.mean)
    }
}

pub fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// 0 for no samples.
pub fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len().max(1) as f64
}

/// 0 for no samples.
pub fn median(samples: &[f64]) -> f64 {
    percentile(&sorted(samples), 0.5).unwrap_or_default()
}

/// Interpolates between the two nearest ranks, as NumPy does.
pub fn percentile(sorted: &[f64], share: f64) -> Option<f64> {
    let rank = share * sorted.len().checked_sub(1)? as f64;
    let below = sorted[rank.floor() as usize];
    let above = sorted[rank.ceil() as usize];
    Some(below + (above - below) * rank.fract())
}

pub(crate) fn std_dev(samples: &[f64]) -> Option<f64> {
    let centre = mean(samples);
    let squares: f64 = samples.iter().map(|sample| (sample - centre).powi(2)).sum();
    (samples.len() > 1).then(|| (squares / (samples.len() - 1) as f64).sqrt())
}

/// By batch means: slow spells last for many samples, so only long stretches of a run are near independent.
fn mean_interval(samples: &[f64]) -> Option<(f64, f64)> {
    const BATCHES: usize = 4;
    const STUDENT_T: f64 = 3.182; // Two-sided 95%, for STRETCHES − 1 degrees of freedom.
    let count = Some(samples.len()).filter(|&count| count >= 2 * BATCHES)?;
    let batch = |at: usize| mean(&samples[at * count / BATCHES..(at + 1) * count / BATCHES]);
    let means: Vec<f64> = (0..BATCHES).map(batch).collect();
    let centre = mean(samples);
    let reach = STUDENT_T * std_dev(&means)? / (BATCHES as f64).sqrt();
    Some(((centre - reach).max(0.0), centre + reach))
}

/// Equal bins over the samples' range, as `(from, to, count)`.
pub fn histogram(samples: &[f64]) -> Vec<(f64, f64, usize)> {
    let sorted = sorted(samples);
    let Some((&low, &high)) = sorted.first().zip(sorted.last()) else { return Vec::new() };
    let bins = if high > low { (2.0 * (samples.len() as f64).sqrt()).clamp(4.0, 40.0) as usize } else { 1 };
    let width = (high - low).max(high * 1e-3).max(1e-6) / bins as f64;
    let mut counts = vec![0; bins];
    sorted.iter().for_each(|sample| counts[(((sample - low) / width) as usize).min(bins - 1)] += 1);
    counts.into_iter().enumerate().map(|(at, n)| (low + width * at as f64, low + width * (at + 1) as f64, n)).collect()
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn figures_match_numpy() {
        let latency = Latency::of(&[4.0, 1.0, 3.0, 2.0, 10.0]);
        assert_eq!((latency.mean, latency.p50, latency.min, latency.max), (4.0, Some(3.0), Some(1.0), Some(10.0)));
        assert!(
            (latency.p95.unwrap() - 8.8).abs() < 1e-12 && (latency.std_dev.unwrap() - 12.5f64.sqrt()).abs() < 1e-12
        );
        assert_eq!(latency.interval, None);
        assert_eq!(histogram(&[4.0, 1.0, 3.0, 2.0, 9.0]).iter().map(|bin| bin.2).collect::<Vec<_>>(), [2, 2, 0, 1]);
    }

    #[test]
    fn the_interval_holds_the_true_mean_of_correlated_samples() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let mut held = 0;
        let mut held_if_independent = 0;
        for _ in 0..400 {
            let mut drift = 0.0;
            let step = || {
                drift = 0.8 * drift + rng.random_range(-5.0..5.0);
                100.0 + drift
            };
            let samples: Vec<f64> = std::iter::repeat_with(step).skip(20).take(60).collect();
            let latency = Latency::of(&samples);
            held += usize::from(latency.interval.is_some_and(|(low, high)| (low..high).contains(&100.0)));
            held_if_independent +=
                usize::from((latency.mean - 100.0).abs() < 2.0 * latency.std_dev.unwrap() / 60f64.sqrt());
        }
        assert!(held > 360 && held_if_independent < 240, "{held} and {held_if_independent} of 400");
    }
}
