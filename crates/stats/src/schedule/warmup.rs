//! Rounds of warm-ups, until the browser's compiler has stopped making them faster. It says nothing of its work, so
//! this waits for a while with no gain.

use super::{Schedule, Turn};

/// A round that takes less than this share of the best one so far is a gain.
const GAIN: f64 = 0.95;
/// Both must pass with no gain.
const CALM_ROUNDS: usize = 2;
const CALM_MS: f64 = 250.0;
/// One round as long as this, with no gain, has left the compiler time enough.
const LONG_CALM_MS: f64 = 1000.0;

pub struct Warmup {
    fewest_rounds: usize,
    until_ms: f64,
    best_ms: f64,
    /// How many rounds had ended at the last gain, and when.
    gained: (usize, f64),
}

impl Warmup {
    /// `first_ms` is the sum of the sides' first runs. Past `until_ms`, only the fewest rounds are made.
    pub fn new(first_ms: f64, fewest_rounds: usize, now_ms: f64, until_ms: f64) -> Self {
        Self { fewest_rounds: fewest_rounds.max(1), until_ms, best_ms: first_ms, gained: (0, now_ms) }
    }
}

impl Schedule for Warmup {
    fn next(&mut self, taken: &[Vec<f64>], now_ms: f64) -> Option<Turn> {
        let done = taken.last()?.len();
        let side = taken.iter().position(|samples| samples.len() == done)?;
        if side == 0 && done > 0 {
            let round_ms: f64 = taken.iter().map(|samples| samples[done - 1]).sum();
            if round_ms < GAIN * self.best_ms {
                self.best_ms = round_ms;
                self.gained = (done, now_ms);
            }
            let calm_rounds = done - self.gained.0;
            let calm_ms = now_ms - self.gained.1;
            let is_calm = calm_ms >= if calm_rounds >= CALM_ROUNDS { CALM_MS } else { LONG_CALM_MS };
            if done >= self.fewest_rounds && (is_calm || now_ms >= self.until_ms) {
                return None;
            }
        }
        Some(Turn { side, samples: 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The warm-ups of one side, whose runs take `run_ms` at each moment.
    fn warm_ups(fewest_rounds: usize, run_ms: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut warmup = Warmup::new(run_ms(0.0), fewest_rounds, 0.0, 3000.0);
        let mut taken = [Vec::new()];
        while warmup.next(&taken, taken[0].iter().sum()).is_some() {
            taken[0].push(run_ms(taken[0].iter().sum()));
        }
        taken[0].clone()
    }

    #[test]
    fn it_waits_for_each_gain_and_no_longer_than_it_may() {
        let in_steps = warm_ups(0, |now| [8.0, 5.0, 3.0, 2.0][(now as usize / 200).min(3)]);
        assert_eq!((in_steps.last(), in_steps.iter().sum::<f64>() < 900.0), (Some(&2.0), true));
        assert_eq!([(0, 200.0), (0, 5000.0), (7, 200.0)].map(|(fewest, ms)| warm_ups(fewest, |_| ms).len()), [2, 1, 7]);
        assert!(warm_ups(0, |now| 100.0 * 0.999_f64.powf(now)).iter().sum::<f64>() < 3100.0);
    }
}
