//! Estimates, intervals and verdicts, and the order in which samples are taken. Nothing here knows a model.

mod busy_machine;
mod comparison;
mod latency;
mod replication;
pub mod schedule;
mod share;

pub use busy_machine::BusyMachine;
pub use comparison::{Comparison, NOISE_BAND, Replicate, Verdict};
pub use latency::{Latency, STABLE_WITHIN, histogram, mean, median, percentile, sorted};
pub use replication::{Goal, Replication};
pub use share::{Agrees, positive_mean_interval, share_with_interval};
