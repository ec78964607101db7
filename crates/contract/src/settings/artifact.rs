//! The forms in which a result is taken away.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::Runtime;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Artifact {
    /// The standard ONNX file, or one for each part.
    Model,
    /// The folder that Transformers.js loads.
    Transformers,
    /// The build with the Rust CPU engine, to run in a page.
    Kit,
    /// JavaScript for ONNX Runtime Web.
    Snippet,
    /// The operators' times, for Perfetto.
    Trace,
    Inputs,
    Outputs,
}

impl Artifact {
    /// The runtime that it is made for, whose winner it takes from a search.
    pub fn runtime(self) -> Option<Runtime> {
        match self {
            Self::Transformers | Self::Snippet => Some(Runtime::Onnxruntime),
            Self::Kit => Some(Runtime::Rust),
            Self::Model | Self::Trace | Self::Inputs | Self::Outputs => None,
        }
    }
}
