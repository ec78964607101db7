//! The ratio of two times, from several fresh loads of both sides.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::latency::{mean, median, std_dev};

/// A difference within this factor is none that a user would act on.
pub const NOISE_BAND: f64 = 1.03;
/// On a busy machine two workers differ by so much for as long as they live.
const LUCK_OF_A_LOAD: f64 = 1.2;
/// Two-sided 95%, from one degree of freedom up. The last serves for any more, and errs wide.
const STUDENT_T: [f64; 15] =
    [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160, 2.145, 2.131];

/// For the mean of so many values, which are at least two.
pub(crate) fn student_t(count: usize) -> f64 {
    STUDENT_T[(count - 2).min(STUDENT_T.len() - 1)]
}

/// A normal distribution's standard deviation, in MADs.
const MADS_PER_DEVIATION: f64 = 1.4826;

/// Of B against A.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Faster,
    Slower,
    #[strum(serialize = "the same")]
    Same,
    #[serde(alias = "no-clear-difference")]
    #[strum(serialize = "no clear difference")]
    Unclear,
}

/// What one load of both sides found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Replicate {
    pub log_ratio: f64,
    /// Of `log_ratio`, from the pairs' own scatter. It knows nothing of this load's luck.
    pub variance: f64,
    pub pairs: usize,
}

impl Replicate {
    /// From the time of A and of B in each pair of blocks. The Hodges–Lehmann estimate is not moved by the odd pair
    /// that a spell began in, if there are four; of fewer, the median is not. `None` with no usable pair.
    pub fn of(pairs: &[[f64; 2]]) -> Option<Self> {
        let logs: Vec<f64> = pairs.iter().map(|[a, b]| (b / a).ln()).filter(|log| log.is_finite()).collect();
        let midpoints = logs.iter().enumerate().flat_map(|(at, a)| logs[at..].iter().map(move |b| (a + b) / 2.0));
        let pairs = logs.len();
        let log_ratio = if pairs < 4 { median(&logs) } else { median(&midpoints.collect::<Vec<_>>()) };
        let deviation = MADS_PER_DEVIATION * median(&Vec::from_iter(logs.iter().map(|log| (log - log_ratio).abs())));
        (pairs > 0).then(|| Self { log_ratio, variance: deviation.powi(2) / pairs as f64, pairs })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// B's time over A's.
    pub ratio: f64,
    /// At 95%.
    pub interval: (f64, f64),
    pub pairs: usize,
    #[serde(default = "one_load")]
    pub loads: usize,
    pub verdict: Verdict,
}

/// What an outcome that does not say had.
fn one_load() -> usize {
    1
}

impl Comparison {
    /// The first against the second.
    pub fn inverse(self) -> Self {
        let verdict = match self.verdict {
            Verdict::Faster => Verdict::Slower,
            Verdict::Slower => Verdict::Faster,
            either_way => either_way,
        };
        Self { ratio: 1.0 / self.ratio, interval: (1.0 / self.interval.1, 1.0 / self.interval.0), verdict, ..self }
    }

    /// With Student's interval over the loads. `None` for fewer than two.
    pub fn of(replicates: &[Replicate]) -> Option<Self> {
        let (logs, variances): (Vec<f64>, Vec<f64>) =
            replicates.iter().map(|one| (one.log_ratio, one.variance)).unzip();
        // A few loads can agree by chance, better than their own pairs allow.
        let deviation = std_dev(&logs)?.max(median(&variances).sqrt());
        let loads = logs.len();
        let reach = student_t(loads) * deviation / (loads as f64).sqrt();
        Some(Self::around(mean(&logs), reach, replicates))
    }

    /// One load cannot show its own luck, so the interval allows for the most that is usual.
    pub fn of_one_load(one: Replicate) -> Self {
        Self::around(one.log_ratio, 2.0 * one.variance.sqrt() + LUCK_OF_A_LOAD.ln(), &[one])
    }

    fn around(log_ratio: f64, reach: f64, replicates: &[Replicate]) -> Self {
        let [low, ratio, high] = [-reach, 0.0, reach].map(|offset| (log_ratio + offset).exp());
        let verdict = match () {
            () if low > NOISE_BAND => Verdict::Slower,
            () if high < 1.0 / NOISE_BAND => Verdict::Faster,
            () if low >= 1.0 / NOISE_BAND && high <= NOISE_BAND => Verdict::Same,
            () => Verdict::Unclear,
        };
        let pairs = replicates.iter().map(|one| one.pairs).sum();
        Self { ratio, interval: (low, high), pairs, loads: replicates.len(), verdict }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_loads(ratios: &[f64]) -> Option<Comparison> {
        Comparison::of(&Vec::from_iter(ratios.iter().filter_map(|&ratio| Replicate::of(&[[1.0, ratio]; 5]))))
    }

    #[test]
    fn the_interval_is_students_over_the_loads() {
        // Logs of 0.1, 0.2 and 0.3 have a standard error of 0.1 / √3, and t is 4.303.
        let Comparison { interval: (low, high), pairs, .. } = of_loads(&[0.1, 0.2, 0.3].map(f64::exp)).unwrap();
        assert!((low.ln() + 0.04843).abs() < 1e-5 && (high.ln() - 0.44843).abs() < 1e-5 && pairs == 15);
        assert_eq!((of_loads(&[2.0]), of_loads(&[0.0; 9])), (None, None));
    }

    #[test]
    fn loads_that_agree_by_chance_keep_their_pairs_doubt() {
        let noisy = Replicate::of(&[[1.0, 0.8], [1.0, 1.1], [1.0, 1.5]]).unwrap();
        assert_eq!(Comparison::of(&[noisy; 3]).unwrap().verdict, Verdict::Unclear);
    }

    #[test]
    fn same_needs_the_whole_interval_inside_the_band() {
        let loads = [[0.9; 3], [0.98; 3], [1.02; 3], [1.1; 3], [0.97, 1.0, 1.03]];
        let verdicts = loads.map(|ratios| of_loads(&ratios).unwrap().verdict.to_string());
        assert_eq!(verdicts, ["faster", "the same", "the same", "slower", "no clear difference"]);
    }
}
