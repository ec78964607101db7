//! The settings that make the standard file.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::settings::{KeepAs, Precision, Storage};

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

    /// Whether it asks for arithmetic in fp16.
    pub fn uses_fp16(&self) -> bool {
        self.precision().row().floats == Storage::Fp16
    }

    /// Without the settings that have no effect on it.
    pub fn in_effect(&self) -> Self {
        let keep = self.keep.clone().filter(|_| self.precision().narrows());
        Self { keep_as: if keep.is_some() { self.keep_as } else { KeepAs::Source }, keep, ..self.clone() }
    }
}
