//! The ratio of two times, from pairs of blocks that were taken close together.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::latency::{percentile, sorted};

/// Two loads of one model can differ by this factor for good, as their memory and threads happen to fall.
pub const NOISE_BAND: f64 = 1.03;
/// The fewest pairs that give a 95% interval.
pub(crate) const FEWEST_PAIRS: usize = 6;

/// Of B against A.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Faster,
    Slower,
    #[serde(alias = "no-clear-difference")]
    #[strum(serialize = "no clear difference")]
    Unclear,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// B's time over A's.
    pub ratio: f64,
    /// At 95%.
    pub interval: (f64, f64),
    pub pairs: usize,
    pub verdict: Verdict,
}

impl Comparison {
    /// From the time of A and of B in each pair: the Hodges–Lehmann estimate of the log ratio, with the interval of
    /// Wilcoxon's signed-rank test. Neither is moved by the odd pair that a spell began in. `None` for too few pairs.
    pub fn of(pairs: &[[f64; 2]]) -> Option<Self> {
        let logs: Vec<f64> = pairs.iter().map(|[a, b]| (b / a).ln()).filter(|log| log.is_finite()).collect();
        let n = Some(logs.len()).filter(|&n| n >= FEWEST_PAIRS)? as f64;
        let midpoints = logs.iter().enumerate().flat_map(|(at, a)| logs[at..].iter().map(move |b| (a + b) / 2.0));
        let midpoints = sorted(&midpoints.collect::<Vec<_>>());
        let spread = (n * (n + 1.0) * (2.0 * n + 1.0) / 24.0).sqrt();
        let outside = (n * (n + 1.0) / 4.0 - 1.96 * spread - 0.5) as usize;
        let (low, high) = (midpoints[outside].exp(), midpoints[midpoints.len() - 1 - outside].exp());
        let verdict = match () {
            () if low > NOISE_BAND => Verdict::Slower,
            () if high < 1.0 / NOISE_BAND => Verdict::Faster,
            () => Verdict::Unclear,
        };
        Some(Self { ratio: percentile(&midpoints, 0.5)?.exp(), interval: (low, high), pairs: logs.len(), verdict })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_wilcoxons() {
        // For nine values the signed-rank table's critical value is 5, so the ends are the 6th midpoints.
        let logs = [1.83, 0.5, 1.62, 2.48, 1.68, 1.88, 1.55, 3.06, 1.3_f64];
        let Comparison { interval: (low, high), .. } = Comparison::of(&logs.map(|log| [1.0, log.exp()])).unwrap();
        assert!((low.ln() - 1.165).abs() < 1e-9 && (high.ln() - 2.37).abs() < 1e-9, "{} {}", low.ln(), high.ln());
        assert_eq!(Comparison::of(&[[1.0, 2.0]; 5]), None);
        assert_eq!(Comparison::of(&[[0.0, 2.0]; 9]), None);
    }

    #[test]
    fn a_certain_difference_inside_the_noise_band_is_no_verdict() {
        let verdicts = [0.9, 0.98, 1.02, 1.1].map(|b| Comparison::of(&[[1.0, b]; 20]).unwrap().verdict.to_string());
        assert_eq!(verdicts, ["faster", "no clear difference", "no clear difference", "slower"]);
    }
}
