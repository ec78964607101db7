//! Which of several loaded models to time next, and when to stop.

mod batched_sampling;
mod interleaving;
mod rounds;
mod warmup;

pub use batched_sampling::BatchedSampling;
pub use interleaving::{Interleaving, are_alike};
pub use rounds::Rounds;
pub use warmup::Warmup;

/// Samples to take of one side, with nothing between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    pub side: usize,
    pub samples: usize,
}

pub trait Schedule {
    /// `taken` has each side's samples so far, which include those of every turn given out. `None` ends the sampling.
    fn next(&mut self, taken: &[Vec<f64>], now_ms: f64) -> Option<Turn>;
}
