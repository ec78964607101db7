//! What is known of a model's task before it runs.

use serde::{Deserialize, Serialize};

use crate::settings::{Modality, Pooling, Task};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskClues {
    /// The user's choice.
    pub set: Task,
    /// The ones that the user chose to judge, if any.
    pub outputs: Vec<String>,
    /// The gate's, which a measure must be able to fail.
    pub least_agreement: Option<f64>,
    /// The Hub's tag, the metadata's task and head, and the config's architectures and model type, in that order.
    pub words: Vec<String>,
    /// The config's, such as `regression`.
    pub problem_type: String,
    /// How many classes the config or the metadata names.
    pub classes: Option<usize>,
    /// Their names, if they are few enough to be a tagger's.
    pub tags: Vec<String>,
    /// What a CTC model spells with. Its blank is empty.
    pub letters: Vec<String>,
    /// The user's, or else the model's own. Several are joined into one embedding.
    pub poolings: Vec<Pooling>,
    /// Whether it takes `token_type_ids`, as only an encoder like BERT does.
    pub has_type_ids: bool,
    /// How many values each of a pose's keypoints has: two, or three with its confidence.
    pub keypoint_width: Option<usize>,
    pub modality: Modality,
    /// Whether the examples are pairs that share their first texts.
    pub has_queries: bool,
    /// Whether their labels name two classes.
    pub has_two_labels: bool,
}
