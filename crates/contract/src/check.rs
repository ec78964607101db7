//! The result of the output check.

use serde::{Deserialize, Serialize};
use strum::Display;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    Failed,
    #[default]
    Unchecked,
}

/// The worst of each figure over all outputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Difference {
    /// The output with the largest `relative_error`.
    pub output: String,
    pub max_error: f64,
    /// `max_error` as a share of that output's largest value.
    pub relative_error: f64,
    pub cosine: f64,
    /// A difference that no figure can express: a missing output, another shape, a NaN or an infinity.
    pub mismatch: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub status: CheckStatus,
    /// Why it failed, or was not checked.
    pub reason: Option<String>,
    /// The most that `engine_error.relative_error` may be.
    pub tolerance: Option<f64>,
    /// This build on this engine, against the same build on the reference engine.
    pub engine_error: Option<Difference>,
    /// This build against the source, both on the reference engine. It is a cost, and never a failure.
    pub build_error: Option<Difference>,
    pub nan_count: usize,
}

/// A build that is further than this from its source may well give other answers.
const LARGE_LOSS: f64 = 0.1;

impl Check {
    /// The build error, if it is large.
    pub fn large_loss(&self) -> Option<f64> {
        Some(self.build_error.as_ref()?.relative_error).filter(|&error| error > LARGE_LOSS)
    }

    /// Why it failed, if it did.
    pub fn failure(&self) -> Option<&str> {
        (self.status == CheckStatus::Failed).then(|| self.reason.as_deref().unwrap_or_default())
    }
}
