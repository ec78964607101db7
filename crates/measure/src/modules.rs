//! The module tree and the profile of its parts.

mod export;
mod icicle;
mod profile;
mod rows;
mod select;
mod tree;

pub use icicle::{Bar, Icicle};
pub use profile::{ModuleProfile, ModuleResult, OperatorGroup, Profile, Sum};
pub use rows::{Column, Sort};
pub use select::{EVERYTHING, NoMatch};
pub use tree::{Module, ModuleTree, Naming, OWN, Operator};

#[cfg(test)]
mod tests;
