//! The profile of a model's modules: its sums, its chart, its table and its exports.

mod export;
mod icicle;
mod profile;
mod rows;
#[cfg(test)]
mod tests;

pub use icicle::{Bar, Icicle};
pub use profile::{OperatorGroup, Profile, Sum};
pub use rows::{Column, Sort};
