//! Every job's policy, against a fake host. Its models are scripted, with known times and faults on cue, or they are the
//! real files of `tests/fixtures`.

mod accounting;
mod agreement;
mod artifacts;
mod benchmark;
mod budgets;
mod builds;
mod caching;
mod cancelling;
mod checkpoints;
mod examples;
mod fake;
mod fallback;
mod fixtures;
mod fp16;
mod gates;
mod generation;
mod loading;
mod modules;
mod operators;
mod pipelines;
mod preload;
mod privacy;
mod references;
mod rounding;
mod search;
mod simulation;
mod snapshots;
mod state;
mod steps;
mod streams;
mod subjects;
mod sweeps;
mod tracing;
mod workload_builds;
