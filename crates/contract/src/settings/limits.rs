//! How far a build's answers may be from its source's. These limit a search, and gate a benchmark or a comparison.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub min_agreement: Option<f64>,
    /// Of any one example.
    pub min_worst: Option<f64>,
    /// As a share of the source's boxes or entities.
    pub max_lost: Option<f64>,
    /// In nats.
    pub max_kl: Option<f64>,
    /// Or the rise in the word error rate.
    pub max_accuracy_drop: Option<f64>,
}

impl Limits {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
