//! What one module's timing gave.

use serde::{Deserialize, Serialize};
use stats::Latency;

use super::NOTHING_TO_TIME;
use crate::reports::cache::CacheUse;
use crate::reports::{Check, Report};

/// One entry of a report's `modules`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleResult {
    pub path: String,
    pub latency_ms: Latency,
    pub cache: CacheUse,
    pub check: Check,
    pub samples_ms: Vec<f64>,
    /// Above 1 when one run is too short for the clock, and each sample is the mean of that many.
    pub runs_per_sample: usize,
    /// Of the whole model, over the runs that alternated with this module's.
    pub whole_p50_ms: Option<f64>,
    pub whole_p95_ms: Option<f64>,
    /// Why it has no time.
    pub error: Option<String>,
    /// Of a workload, the step that it ran in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

impl ModuleResult {
    /// `report` holds the module's own samples, and `whole_ms` those of the whole model that alternated with them.
    pub fn timed(path: &str, report: Report, whole_ms: &[f64]) -> Self {
        let Report { latency_ms, cache, check, samples_ms, runs_per_sample, .. } = report;
        let Latency { p50: whole_p50_ms, p95: whole_p95_ms, .. } = Latency::of(whole_ms);
        let mut result = Self { path: path.into(), cache, check, whole_p50_ms, whole_p95_ms, ..Self::default() };
        if result.problem().is_none() {
            result.latency_ms = latency_ms;
            result.samples_ms = samples_ms;
            result.runs_per_sample = runs_per_sample;
        }
        result
    }

    pub fn failed(path: &str, reason: impl ToString) -> Self {
        Self { path: path.into(), error: Some(reason.to_string()), ..Self::default() }
    }

    pub fn idle(path: &str) -> Self {
        Self::failed(path, NOTHING_TO_TIME)
    }

    /// Why its time is missing, or is not to be believed.
    pub fn problem(&self) -> Option<&str> {
        self.error.as_deref().or(self.check.failure())
    }

    /// Of the whole model at the same moments, so that a machine that slows down between rounds does not skew it.
    pub fn share(&self) -> Option<f64> {
        let whole = self.whole_p50_ms.filter(|&whole| whole > 0.0 && self.problem().is_none())?;
        Some(self.latency_ms.p50? / whole)
    }
}
