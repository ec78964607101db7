//! Two sides, in short blocks by turns, so that a slow spell falls on both alike.

use rand::{Rng, SeedableRng};

use super::{Schedule, Turn};
use crate::{Replicate, median};

const MOST_PAIRS: usize = 16;
/// However little time is left, there are as many pairs as fit in this, from two to five: one odd pair among two decides.
const FEWEST_PAIRS_MS: f64 = 2000.0;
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
    fewest_pairs: usize,
    block_sizes: [usize; 2],
    order: rand_pcg::Pcg64,
}

impl Interleaving {
    /// `sample_ms` is roughly how long a sample of each side takes. Past `until_ms`, only the fewest pairs are taken.
    pub fn new(sample_ms: [f64; 2], until_ms: f64) -> Self {
        let size = |ms: f64| ((BLOCK_MS / ms).ceil() as usize).clamp(1, MOST_SAMPLES_IN_A_BLOCK);
        let sized_by = if are_alike(sample_ms) { [sample_ms[0].max(sample_ms[1]); 2] } else { sample_ms };
        let fewest_pairs = ((FEWEST_PAIRS_MS / (sample_ms[0] + sample_ms[1])) as usize).clamp(2, 5);
        let order = rand_pcg::Pcg64::seed_from_u64(until_ms.to_bits());
        Self { until_ms, fewest_pairs, block_sizes: sized_by.map(size), order }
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
            () if a >= MOST_PAIRS || (a >= self.fewest_pairs && now_ms >= self.until_ms) => return None,
            // Going first may help or hurt, and a fixed order could fall in step with something periodic.
            () => usize::from(self.order.random::<bool>()),
        };
        Some(Turn { side, samples: self.block_sizes[side] })
    }
}
