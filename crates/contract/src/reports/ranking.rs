//! What quantising each layer costs. It is part of a stored format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layer {
    /// As `keep` takes it.
    pub name: String,
    pub parameters: u64,
    /// What the outputs lose in concordance when it alone is quantised.
    pub error: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ranking {
    /// The cell that missed the agreement.
    pub cell: usize,
    /// Of a workload, unless it is the model that was opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// How many examples each layer was measured on.
    pub examples: usize,
    /// The costliest first.
    pub layers: Vec<Layer>,
    /// How many of them a mixed build keeps, for each that is worth trying.
    pub kept: Vec<usize>,
}

impl Ranking {
    /// The value of `keep` for that many layers.
    pub fn keep(&self, count: usize) -> String {
        self.layers.iter().take(count).map(|layer| layer.name.as_str()).collect::<Vec<_>>().join(",")
    }
}
