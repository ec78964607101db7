//! A seeded model of a busy machine, for testing methods against: long slow spells, jitter, and the odd stall.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

pub struct BusyMachine {
    pub now: f64,
    rng: Pcg64,
    slowdown: f64,
    spell_ends: f64,
    is_crowded: bool,
}

impl BusyMachine {
    pub fn new(seed: u64) -> Self {
        Self { now: 0.0, rng: Pcg64::seed_from_u64(seed), slowdown: 1.0, spell_ends: 0.0, is_crowded: false }
    }

    /// With more busy processes than cores. A worker that wakes finds its caches cold, and each has a luck of its own.
    pub fn crowded(seed: u64) -> Self {
        Self { is_crowded: true, ..Self::new(seed) }
    }

    /// The factor on every time of one load, from where its thread and its memory happen to fall.
    pub fn luck(&mut self) -> f64 {
        let reach: f64 = if self.is_crowded { 0.3 } else { 0.025 };
        self.rng.random_range(-reach..reach).exp()
    }

    /// A block of samples of work that takes `cost` milliseconds when all is quiet.
    pub fn time(&mut self, cost: f64, samples: usize) -> Vec<f64> {
        let sample = |at: usize| {
            if self.now >= self.spell_ends {
                self.slowdown = if self.rng.random() { 1.0 } else { self.rng.random_range(1.2..1.9) };
                self.spell_ends = self.now + self.rng.random_range(300.0..4000.0);
            }
            let stall = if self.rng.random_bool(0.03) { self.rng.random_range(1.5..4.0) } else { 1.0 };
            let waking = if self.is_crowded && at == 0 { self.rng.random_range(0.0..2.0) } else { 0.0 };
            let ms = cost * self.slowdown * stall * self.rng.random_range(1.0..1.2) + waking;
            self.now += ms;
            ms
        };
        (0..samples).map(sample).collect()
    }
}
