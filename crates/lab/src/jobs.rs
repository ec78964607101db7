//! Each job's policy. They differ in which trials they prepare, and in the schedule that they give the sampler.

mod benchmark;
mod modules;
mod operators;
mod simulation;
mod sweep;

pub(crate) use benchmark::run as benchmark;
pub(crate) use simulation::run as simulation;
pub use sweep::cell_count;
pub(crate) use sweep::run as sweep;
