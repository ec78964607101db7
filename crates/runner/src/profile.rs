//! The time of each kernel that an engine runs.

mod chrome_trace;

use serde::{Deserialize, Serialize};

pub use chrome_trace::of_chrome_trace;

/// A node of a loaded model, for an engine that has to be led through it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    /// Without the weights.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// Whether the engine's optimizer may have made a constant of it.
    pub may_be_folded: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kernel {
    /// It holds the names of the nodes that the engine says it is made of.
    pub name: String,
    /// Empty where the engine does not say.
    pub op: String,
    pub on_gpu: bool,
    /// For each run. Empty where the adapter has no timestamps.
    pub ms: Vec<f64>,
    /// Its first, where the engine says.
    pub output: Option<Output>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub shape: Vec<usize>,
    pub is_float: bool,
}

impl Kernel {
    pub fn is_copy(&self) -> bool {
        self.op.starts_with("Memcpy")
    }
}
