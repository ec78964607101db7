//! The module tree and the profile of its parts.

mod tree;

use serde::{Deserialize, Serialize};

pub use tree::{Module, ModuleTree, Naming, NoMatch, OWN, Operator};

/// One entry of a report's `modules`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleResult {
    pub path: String,
    /// Why it has no time.
    pub error: Option<String>,
}
