//! Two sides, in short blocks by turns, so that a slow spell falls on both alike.

use std::ops::RangeInclusive;

use rand::{Rng, SeedableRng};

use super::{Schedule, Turn};
use crate::{Replicate, median};

const PAIRS: RangeInclusive<usize> = 2..=16;
/// Long enough for caches to warm again, and far shorter than a slow spell.
const BLOCK_MS: f64 = 25.0;
const MOST_SAMPLES_IN_A_BLOCK: usize = 9;

/// Whether two sides must be timed in the very same way. A block's first sample is its slowest, so of two equal sides
/// the one with more samples in a block would look faster.
pub fn are_alike([a, b]: [f64; 2]) -> bool {
    a <= 2.0 * b && b <= 2.0 * a
}

/// Side 0 is A, and side 1 is B.
pub struct Interleaving {
    until_ms: f64,
    block_sizes: [usize; 2],
    order: rand_pcg::Pcg64,
}

impl Interleaving {
    /// `sample_ms` is roughly how long a sample of each side takes. Past `until_ms`, only the fewest pairs are taken.
    pub fn new(sample_ms: [f64; 2], until_ms: f64) -> Self {
        let size = |ms: f64| ((BLOCK_MS / ms).ceil() as usize).clamp(1, MOST_SAMPLES_IN_A_BLOCK);
        let sized_by = if are_alike(sample_ms) { [sample_ms[0].max(sample_ms[1]); 2] } else { sample_ms };
        Self { until_ms, block_sizes: sized_by.map(size), order: rand_pcg::Pcg64::seed_from_u64(until_ms.to_bits()) }
    }

    /// Each block counts as its median.
    pub fn replicate(&self, taken: &[Vec<f64>]) -> Option<Replicate> {
        let [a, b] = [0, 1].map(|side| taken[side].chunks(self.block_sizes[side]).map(median));
        Replicate::of(&a.zip(b).map(<[f64; 2]>::from).collect::<Vec<_>>())
    }
}

impl Schedule for Interleaving {
    fn next(&mut self, taken: &[Vec<f64>], now_ms: f64) -> Option<Turn> {
        let [a, b] = [0, 1].map(|side| taken[side].len() / self.block_sizes[side]);
        let side = match () {
            () if a != b => usize::from(b < a),
            () if a >= *PAIRS.end() || (a >= *PAIRS.start() && now_ms >= self.until_ms) => return None,
            // Going first may help or hurt, and a fixed order could fall in step with something periodic.
            () => usize::from(self.order.random::<bool>()),
        };
        Some(Turn { side, samples: self.block_sizes[side] })
    }
}
