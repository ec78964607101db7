//! What the page, the lab and the workers agree on: jobs, outcomes, warnings, failures, and the table of engines.

pub mod building;
pub mod cache;
pub mod check;
pub mod clues;
pub mod companions;
pub mod config;
pub mod diagram;
pub mod engines;
pub mod examining;
pub mod failure;
pub mod format;
pub mod hints;
pub mod inputs;
pub mod job;
pub mod memory;
pub mod modules;
pub mod operators;
pub mod order;
pub mod outcome;
pub mod precision;
pub mod quality;
pub mod report;
pub mod review;
pub mod simulate;
pub mod spec;
pub mod split;
pub mod summary;
pub mod sweep;
pub mod tuning;
pub mod warnings;
pub mod workloads;

/// The most that a page can open, since wasm has 4 GiB and an engine makes a copy.
pub const LARGEST_MODEL_BYTES: u64 = 2_000_000_000;
