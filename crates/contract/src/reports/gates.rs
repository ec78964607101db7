//! A limit that a run was held to, and how it fared. It is part of a stored format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    /// That of its parameter, such as `min-agreement`.
    pub name: String,
    pub limit: f64,
    /// `None` where it could not be measured.
    pub value: Option<f64>,
    pub passed: bool,
    /// All of that, in a sentence or two.
    pub reason: String,
}
