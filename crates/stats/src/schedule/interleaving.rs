//! Two sides, in short blocks by turns, so that a slow spell falls on both alike.

use rand::{Rng, SeedableRng};

use super::{Schedule, Turn};
use crate::{Comparison, NOISE_BAND, median};

const USUAL_PAIRS: usize = 16;
const MOST_PAIRS: usize = 80;
/// More pairs would not change a verdict whose whole interval is beyond this factor.
const BEYOND_DOUBT: f64 = 1.25;
/// Long enough for caches to warm again, and far shorter than a slow spell.
const BLOCK_MS: f64 = 25.0;
const MOST_SAMPLES_IN_A_BLOCK: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Measure,
    /// Stop as soon as B cannot be the faster.
    FindFaster,
}

/// Side 0 is A, and side 1 is B.
pub struct Interleaving {
    goal: Goal,
    until_ms: f64,
    block_sizes: [usize; 2],
    order: rand_pcg::Pcg64,
}

impl Interleaving {
    /// `sample_ms` is roughly how long a sample of each side takes. Past `until_ms`, only the fewest pairs are taken.
    pub fn new(sample_ms: [f64; 2], goal: Goal, until_ms: f64) -> Self {
        let size = |ms: f64| ((BLOCK_MS / ms).ceil() as usize).clamp(1, MOST_SAMPLES_IN_A_BLOCK);
        Self {
            goal,
            until_ms,
            block_sizes: sample_ms.map(size),
            order: rand_pcg::Pcg64::seed_from_u64(until_ms.to_bits()),
        }
    }

    /// Each block counts as its median.
    pub fn comparison(&self, taken: &[Vec<f64>]) -> Option<Comparison> {
        let [a, b] = [0, 1].map(|side| taken[side].chunks(self.block_sizes[side]).map(median));
        Comparison::of(&a.zip(b).map(<[f64; 2]>::from).collect::<Vec<_>>())
    }

    /// Stopping as soon as there was a verdict would give chance many tries at one, so this asks for precision.
    fn is_settled(&self, Comparison { interval: (low, high), pairs, .. }: Comparison) -> bool {
        let beyond_doubt = low > BEYOND_DOUBT || high < 1.0 / BEYOND_DOUBT;
        let precise = high / low < NOISE_BAND.powi(2);
        (self.goal == Goal::FindFaster && low > 1.0) || (pairs >= USUAL_PAIRS && (precise || beyond_doubt))
    }
}

impl Schedule for Interleaving {
    fn next(&mut self, taken: &[Vec<f64>], now_ms: f64) -> Option<Turn> {
        let [a, b] = [0, 1].map(|side| taken[side].len() / self.block_sizes[side]);
        let is_over = |comparison: Comparison| now_ms >= self.until_ms || self.is_settled(comparison);
        let side = match () {
            () if a != b => usize::from(b < a),
            () if a >= MOST_PAIRS || self.comparison(taken).is_some_and(is_over) => return None,
            // Going first may help or hurt, and a fixed order could fall in step with something periodic.
            () => usize::from(self.order.random::<bool>()),
        };
        Some(Turn { side, samples: self.block_sizes[side] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comparison::FEWEST_PAIRS;
    use crate::{BusyMachine, Verdict};

    fn compare(machine: &mut BusyMachine, costs: [f64; 2], goal: Goal) -> Comparison {
        let (mut turns, mut taken) = (Interleaving::new(costs, goal, machine.now + 30_000.0), [vec![], vec![]]);
        while let Some(Turn { side, samples }) = turns.next(&taken, machine.now) {
            taken[side].extend(machine.time(costs[side], samples));
        }
        turns.comparison(&taken).unwrap()
    }

    #[test]
    fn equals_are_not_told_apart_where_one_run_after_another_would_be() {
        let mut machine = BusyMachine::new(1);
        let differs = |c: &Comparison| c.verdict != Verdict::Unclear;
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
