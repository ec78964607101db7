//! Each job's policy. They differ in which trials they load, and in the schedule that they give the sampler.

pub(crate) mod benchmark;
pub(crate) mod simulation;
pub(crate) mod sweep;

pub use sweep::cell_count;
