//! What is known of a model's task before it runs.

use serde::{Deserialize, Serialize};

use crate::settings::{Modality, Task};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskClues {
    /// The user's choice.
    pub set: Task,
    /// The Hub's tag, the metadata's task, and the config's architectures and model type, in that order.
    pub words: Vec<String>,
    /// How many classes the config or the metadata names.
    pub classes: Option<usize>,
    pub modality: Modality,
}
