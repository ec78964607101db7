//! What quantising each layer costs. It is part of a stored format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layer {
    /// As `keep` takes it.
    pub name: String,
    pub parameters: u64,
    /// What the outputs lose when it alone is quantised: in concordance, or for a size budget in KL divergence if they have one.
    pub error: f64,
    /// How it could be stored, the first as it was measured. Only a calibrated 4-bit layer has any, and no report keeps them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<StorageChoice>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StorageChoice {
    /// `None` for 8 bits.
    pub block: Option<usize>,
    pub bytes: u64,
    /// The squared error of the layer's own outputs.
    pub loss: f64,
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
    /// The name of that parameter, for its part.
    pub fn parameter(&self, name: &str) -> String {
        self.part.as_ref().map_or(name.into(), |part| format!("part.{part}.{name}"))
    }

    /// The value of `keep` for that many layers.
    pub fn keep(&self, count: usize) -> String {
        self.layers.iter().take(count).map(|layer| layer.name.as_str()).collect::<Vec<_>>().join(",")
    }
}
