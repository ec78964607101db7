//! A model's data: the files of a drop, its inputs, and how far its outputs are from others. Nothing here knows an engine.

pub mod check;
pub mod files;
pub mod inputs;
