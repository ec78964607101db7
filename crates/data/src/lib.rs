//! A model's data: the files of a drop, its inputs, and how far its outputs are from others. Nothing here knows an engine.

pub mod agreement;
pub mod check;
pub mod checkpoints;
pub mod clues;
pub mod companions;
pub mod examples;
pub mod files;
pub mod hints;
pub mod inputs;
pub mod workloads;
