//! How long a visitor waits for the first answer. It is part of a stored format.

use serde::{Deserialize, Serialize};

/// In milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FirstAnswer {
    /// Computed from a [`Download`], and not measured.
    pub download: f64,
    /// Starting the engine, and loading the model into it.
    pub load: f64,
    /// To the first token of a generation, or the first chunk of a stream.
    pub first_run: f64,
    pub first_visit: f64,
    /// With every file in the browser's cache.
    pub return_visit: f64,
}

/// What a first visit fetches, gzipped, and at which rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Download {
    pub engine_bytes: u64,
    pub model_bytes: u64,
    pub tokenizer_bytes: u64,
    pub mbit_per_second: f64,
}

impl FirstAnswer {
    pub fn new(fetched: Download, load: f64, first_run: f64) -> Self {
        let bytes = fetched.engine_bytes + fetched.model_bytes + fetched.tokenizer_bytes;
        let download = 8.0 * bytes as f64 / (1000.0 * fetched.mbit_per_second);
        Self { download, load, first_run, first_visit: download + load + first_run, return_visit: load + first_run }
    }
}
