//! All that a build is made from. The builder is given nothing else, and the cache key is a hash of it.

use std::collections::{BTreeMap, BTreeSet};

use runner::decoder::Decoding;
use serde::{Deserialize, Serialize};

use crate::settings::{BuildOptions, EngineKind, Kernels};

/// What a build may know of the inputs: never their values, but for those that choose a branch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// Inputs such as `use_cache_branch`, whose value is built in.
    pub fixed: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuildSpec {
    /// The hash of the model's content and of its external data.
    pub source: String,
    /// The module that was cut out of the source; `None` for the whole model.
    pub module: Option<String>,
    pub export: BuildOptions,
    pub engine: EngineKind,
    pub kernels: Kernels,
    pub may_split: bool,
    /// Whether our shaders may use fp16.
    pub has_shader_f16: bool,
    pub decoding: Option<Decoding>,
    /// Present only where the build depends on it, so that other builds serve every shape.
    pub binding: Option<Binding>,
    /// The hash of the examples that it is calibrated on.
    pub calibration: Option<String>,
    /// The same, for its rounding.
    pub rounding_data: Option<String>,
    /// The values that stay in fp32, since they are too large for fp16.
    pub large_values: BTreeSet<String>,
    /// Whether the shapes that the source declares for its inner values are to be believed.
    pub keeps_inner_shapes: bool,
    /// Where the source declares a wrong shape: the outputs that it is wrong about, each with its rank if that is known.
    pub wrong_outputs: Option<BTreeMap<String, Option<usize>>>,
    /// Whether the engine gets its weights as external data.
    pub has_external_data: bool,
    /// Whether rten may run during the build. Without it, constants are not folded.
    pub evaluates: bool,
}

impl BuildSpec {
    /// The cache key. `builder` identifies the code that builds.
    pub fn key(&self, builder: &str) -> String {
        let json = serde_json::to_vec(&(builder, self)).expect("a spec is plain data");
        blake3::hash(&json).to_hex().to_string()
    }
}
