//! Compares two engines by timing short blocks of each in turn, so that a slow spell falls on both alike.

#[cfg(test)]
pub(crate) mod busy_machine;

use rand::{Rng, SeedableRng};
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{format, stats};

/// Two loads of one model can differ by this factor for good, as their memory and threads happen to fall.
pub const NOISE_BAND: f64 = 1.03;
/// The fewest pairs that give a 95% interval.
const FEWEST_PAIRS: usize = 6;
const USUAL_PAIRS: usize = 16;
const MOST_PAIRS: usize = 80;
/// More pairs would not change a verdict whose whole interval is beyond this factor.
const BEYOND_DOUBT: f64 = 1.25;
/// Long enough for caches to warm again, and far shorter than a slow spell.
const BLOCK_MS: f64 = 25.0;
const MOST_SAMPLES_IN_A_BLOCK: f64 = 9.0;

/// Of B against A.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Faster,
    Slower,
    #[strum(serialize = "no clear difference")]
    NoClearDifference,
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
        let midpoints = stats::sorted(&midpoints.collect::<Vec<_>>());
        let spread = (n * (n + 1.0) * (2.0 * n + 1.0) / 24.0).sqrt();
        let outside = (n * (n + 1.0) / 4.0 - 1.96 * spread - 0.5) as usize;
        let (low, high) = (midpoints[outside].exp(), midpoints[midpoints.len() - 1 - outside].exp());
        let verdict = match () {
            () if low > NOISE_BAND => Verdict::Slower,
            () if high < 1.0 / NOISE_BAND => Verdict::Faster,
            () => Verdict::NoClearDifference,
        };
        Some(Self {
            ratio: stats::percentile(&midpoints, 0.5)?.exp(),
            interval: (low, high),
            pairs: logs.len(),
            verdict,
        })
    }

    /// Such as "1.20 × (1.17 to 1.24)".
    pub fn figures(&self) -> String {
        let [ratio, low, high] = [self.ratio, self.interval.0, self.interval.1].map(format::number);
        format!("{ratio} × ({low} to {high})")
    }

    /// Stopping as soon as there was a verdict would give chance many tries at one, so this asks for precision.
    fn is_settled(&self, goal: Goal) -> bool {
        let (low, high) = self.interval;
        let beyond_doubt = low > BEYOND_DOUBT || high < 1.0 / BEYOND_DOUBT;
        let precise = high / low < NOISE_BAND.powi(2);
        (goal == Goal::FindFaster && low > 1.0) || (self.pairs >= USUAL_PAIRS && (precise || beyond_doubt))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Measure,
    /// Stop as soon as B cannot be the faster.
    FindFaster,
}

/// The state of one comparison. Time the side that [`Interleaving::next`] names, and [`Interleaving::record`] it.
pub struct Interleaving {
    goal: Goal,
    until_ms: f64,
    /// For A and for B.
    block_sizes: [usize; 2],
    samples: [Vec<f64>; 2],
    blocks: [Vec<f64>; 2],
    order: rand_pcg::Pcg64,
}

impl Interleaving {
    /// `sample_ms` is roughly how long a sample of each side takes. Past `until_ms`, only the fewest pairs are taken.
    pub fn new(sample_ms: [f64; 2], goal: Goal, until_ms: f64) -> Self {
        let block_sizes = sample_ms.map(|ms| (BLOCK_MS / ms).ceil().clamp(1.0, MOST_SAMPLES_IN_A_BLOCK) as usize);
        let order = rand_pcg::Pcg64::seed_from_u64(until_ms.to_bits());
        Self { goal, until_ms, block_sizes, samples: Default::default(), blocks: Default::default(), order }
    }

    /// The side to time (0 for A), and how many samples to take. `None` when the comparison is over.
    pub fn next(&mut self, now_ms: f64) -> Option<(usize, usize)> {
        let [a, b] = self.blocks.each_ref().map(Vec::len);
        let is_over = |comparison: Comparison| now_ms >= self.until_ms || comparison.is_settled(self.goal);
        let side = match () {
            () if a != b => usize::from(b < a),
            () if a >= MOST_PAIRS || self.comparison().is_some_and(is_over) => return None,
            // Going first may help or hurt, and a fixed order could fall in step with something periodic.
            () => usize::from(self.order.random::<bool>()),
        };
        Some((side, self.block_sizes[side].max(1)))
    }

    pub fn record(&mut self, side: usize, samples: &[f64]) {
        self.blocks[side].push(stats::median(samples));
        self.samples[side].extend(samples);
    }

    pub fn comparison(&self) -> Option<Comparison> {
        let [a, b] = &self.blocks;
        Comparison::of(&a.iter().zip(b).map(|(&a, &b)| [a, b]).collect::<Vec<_>>())
    }

    pub fn samples(&self, side: usize) -> &[f64] {
        &self.samples[side]
    }
}

#[cfg(test)]
mod tests {
    use super::busy_machine::BusyMachine;
    use super::*;

    fn compare(machine: &mut BusyMachine, costs: [f64; 2], goal: Goal) -> Comparison {
        let mut turns = Interleaving::new(costs, goal, machine.now + 30_000.0);
        while let Some((side, samples)) = turns.next(machine.now) {
            turns.record(side, &machine.time(costs[side], samples));
        }
        turns.comparison().unwrap()
    }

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

    #[test]
    fn equals_are_not_told_apart_where_one_run_after_another_would_be() {
        let mut machine = BusyMachine::new(1);
        let differs = |c: &Comparison| c.verdict != Verdict::NoClearDifference;
        let interleaved = (0..200).map(|_| compare(&mut machine, [60.0; 2], Goal::Measure)).filter(differs).count();
        let in_turn = (0..200).filter_map(|_| {
            let (a, b) = (machine.time(60.0, 20), machine.time(60.0, 20));
            Comparison::of(&a.into_iter().zip(b).map(<[f64; 2]>::from).collect::<Vec<_>>())
        });
        let in_turn = in_turn.filter(differs).count();
        assert!(interleaved <= 2 && in_turn > 40, "{interleaved} and {in_turn} of 200");
    }

    #[test]
    fn a_fifth_more_work_is_found_and_its_interval_holds_the_truth() {
        let mut machine = BusyMachine::new(2);
        for cost in [2.0, 60.0] {
            let found: Vec<_> = (0..100).map(|_| compare(&mut machine, [cost, cost * 1.2], Goal::Measure)).collect();
            let slower = found.iter().filter(|c| c.verdict == Verdict::Slower).count();
            let held = found.iter().filter(|c| (c.interval.0..c.interval.1).contains(&1.2)).count();
            assert!(slower >= 98 && held >= 88, "{slower} and {held} of 100 at {cost} ms");
        }
    }

    #[test]
    fn a_clear_loser_and_a_slow_model_end_early() {
        let mut machine = BusyMachine::new(3);
        assert_eq!(compare(&mut machine, [60.0, 180.0], Goal::FindFaster).pairs, FEWEST_PAIRS);
        assert_eq!(compare(&mut machine, [9e3, 9e3], Goal::Measure).pairs, FEWEST_PAIRS);
    }
}
