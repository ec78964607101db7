//! What a build is asked to make. The builder is given nothing else, and the cache key is a hash of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::config::Kernels;
use crate::engines::EngineKind;
use crate::precision::{KeepAs, Precision};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
)]
#[strum(ascii_case_insensitive)]
pub enum Optimize {
    #[serde(rename = "none")]
    #[strum(serialize = "none")]
    None,
    #[default]
    O1,
    O2,
    O3,
    O4,
}

/// Those that a build can be converted to.
pub const OPSETS: std::ops::RangeInclusive<i64> = 11..=23;

/// The settings that make the standard file which the user can download.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildOptions {
    pub optimize: Optimize,
    pub dtype: Precision,
    /// `None` keeps the source's.
    pub opset: Option<i64>,
    /// Whether the built file's free axes are fixed at the bound sizes.
    pub fix_axes: bool,
    /// The modules that `dtype` leaves out.
    pub keep: Option<String>,
    pub keep_as: KeepAs,
}

impl BuildOptions {
    /// What the build's weights will be, since O4 is fp16.
    pub fn precision(&self) -> Precision {
        if self.optimize == Optimize::O4 { Precision::Fp16 } else { self.dtype }
    }

    /// Without the settings that have no effect on it.
    pub fn in_effect(&self) -> Self {
        let keep = self.keep.clone().filter(|_| self.precision().narrows());
        Self { keep_as: if keep.is_some() { self.keep_as } else { KeepAs::Source }, keep, ..self.clone() }
    }
}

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
    /// Present only where the build depends on it, so that other builds serve every shape.
    pub binding: Option<Binding>,
    /// The hash of the examples that it is calibrated on.
    pub calibration: Option<String>,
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
