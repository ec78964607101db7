//! One sample of each side in turn. A slow spell then falls on all alike, and no side finds its weights still in the
//! processor's cache when it would not inside a model.

use std::ops::RangeInclusive;

use super::{Schedule, Turn};

pub struct Rounds {
    rounds: RangeInclusive<usize>,
    until_ms: f64,
    round_began_ms: f64,
}

impl Rounds {
    pub fn exactly(rounds: usize) -> Self {
        Self::within(rounds..=rounds, 0.0)
    }

    /// Past the fewest `rounds`, none starts that would end after `until_ms`.
    pub fn within(rounds: RangeInclusive<usize>, until_ms: f64) -> Self {
        Self { rounds, until_ms, round_began_ms: 0.0 }
    }
}

impl Schedule for Rounds {
    fn next(&mut self, taken: &[Vec<f64>], now_ms: f64) -> Option<Turn> {
        let done = taken.last()?.len();
        let side = taken.iter().position(|samples| samples.len() == done)?;
        if side == 0 {
            let would_end_ms = 2.0 * now_ms - std::mem::replace(&mut self.round_began_ms, now_ms);
            if done >= *self.rounds.end() || (done >= *self.rounds.start() && would_end_ms > self.until_ms) {
                return None;
            }
        }
        Some(Turn { side, samples: 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of two sides whose samples take 10 ms.
    fn order(mut rounds: Rounds) -> Vec<usize> {
        let mut taken = [vec![], vec![]];
        let mut order = Vec::new();
        while let Some(Turn { side, .. }) = rounds.next(&taken, order.len() as f64 * 10.0) {
            taken[side].push(10.0);
            order.push(side);
        }
        order
    }

    #[test]
    fn whole_rounds_are_taken_for_as_long_as_they_fit() {
        assert_eq!(order(Rounds::exactly(2)), [0, 1, 0, 1]);
        assert_eq!([0.0, 90.0, 1e9].map(|until_ms| order(Rounds::within(3..=6, until_ms)).len() / 2), [3, 4, 6]);
    }
}
