//! A seeded model of a busy machine, for testing methods against: long slow spells, jitter, and the odd stall.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

pub struct BusyMachine {
    pub now: f64,
    rng: Pcg64,
    slowdown: f64,
    spell_ends: f64,
}

impl BusyMachine {
    pub fn new(seed: u64) -> Self {
        Self { now: 0.0, rng: Pcg64::seed_from_u64(seed), slowdown: 1.0, spell_ends: 0.0 }
    }

    /// Samples of work that takes `cost` milliseconds when all is quiet.
    pub fn time(&mut self, cost: f64, samples: usize) -> Vec<f64> {
        let sample = || {
            if self.now >= self.spell_ends {
                self.slowdown = if self.rng.random() { 1.0 } else { self.rng.random_range(1.2..1.9) };
                self.spell_ends = self.now + self.rng.random_range(300.0..4000.0);
            }
            let stall = if self.rng.random_bool(0.03) { self.rng.random_range(1.5..4.0) } else { 1.0 };
            let ms = cost * self.slowdown * stall * self.rng.random_range(1.0..1.2);
            self.now += ms;
            ms
        };
        std::iter::repeat_with(sample).take(samples).collect()
    }
}
