//! The result of the output check.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::settings::EngineKind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    Failed,
    #[default]
    Unchecked,
}

/// One of the three runs of a build that a check may compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Party {
    /// The engine that was timed, as it was loaded.
    Timed,
    /// rten's kernels, and so the timed engine too where that is rten.
    Rten,
    Onnxruntime,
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
    /// The engine that the outputs were compared with, run with its optimizer off.
    pub reference: Option<EngineKind>,
    /// Where the timed engine and the two references do not all agree, the one that differs from the other two.
    pub odd_one_out: Option<Party>,
    /// Whether the model is random, so that a twin with fixed draws was compared in its place.
    pub same_draws: bool,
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
