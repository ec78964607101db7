//! How one file fared on each build of ONNX Runtime Web. It is part of a stored format.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::settings::{Device, Ort, Setting};

/// The build of ONNX Runtime Web that ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OrtIdentity {
    pub name: Ort,
    pub version: String,
    /// The wasm file that it fetched.
    pub file: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorksOn {
    pub ort: Ort,
    pub version: String,
    pub device: Device,
    pub status: Works,
    /// Why it is not right, or what to beware of where it is.
    pub reason: Option<String>,
    /// The first whose output departs from the reference's.
    pub node: Option<String>,
    /// What would make it work, where one setting does.
    pub fix: Option<Setting>,
    pub p50_ms: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Works {
    Right,
    Wrong,
    Refused,
    /// It could not be tried, or no reference could tell whether it ran rightly.
    #[default]
    Unchecked,
}
