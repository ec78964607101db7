//! What the workers and the command are asked, and how they answer or fail. None of it is stored.

mod build_spec;
pub mod builder;
pub mod clues;
pub mod command;
pub mod converter;
pub mod diagram;
pub mod evaluator;
mod failure;
mod memory;
pub mod review;

pub use build_spec::*;
pub use failure::*;
pub use memory::*;
