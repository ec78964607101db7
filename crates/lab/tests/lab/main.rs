//! Every job's policy, against a fake host whose engines take known times and fail on cue.

mod ahead;
mod benchmark;
mod caching;
mod cancelling;
mod fake;
mod fallback;
mod modules;
mod operators;
mod simulation;
mod subjects;
mod sweeps;
mod tracing;
