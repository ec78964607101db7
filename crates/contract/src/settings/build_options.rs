//! The settings that make the standard file.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::settings::{KeepAs, OrtLimits, Precision, Storage};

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

/// How a weight becomes its codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Rounding {
    #[default]
    Nearest,
    /// So that each layer's outputs change the least, on real inputs.
    Calibrated,
}

impl Rounding {
    fn is_nearest(&self) -> bool {
        *self == Self::Nearest
    }
}

/// How many 4-bit weights may share a scale.
pub const BLOCK_SIZES: [usize; 4] = [16, 32, 64, 128];

/// The modules whose 4-bit weights are in blocks of each size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BlockSizes {
    pub of_16: Option<String>,
    pub of_32: Option<String>,
    pub of_64: Option<String>,
    pub of_128: Option<String>,
}

impl BlockSizes {
    /// Each size that is set, the smallest first, with the name of its parameter and its modules.
    pub fn each(&self) -> impl Iterator<Item = (usize, &'static str, &str)> {
        let all =
            BLOCK_SIZES.into_iter().zip(BLOCK_PARAMETERS).zip([&self.of_16, &self.of_32, &self.of_64, &self.of_128]);
        all.filter_map(|((size, name), modules)| Some((size, name, modules.as_deref()?)))
    }

    pub fn is_empty(&self) -> bool {
        self.each().next().is_none()
    }
}

/// For each of [`BLOCK_SIZES`].
pub const BLOCK_PARAMETERS: [&str; 4] = ["block-16", "block-32", "block-64", "block-128"];

/// Whether the parameter's value names layers, and so means something for one file only.
pub fn names_layers(parameter: &str) -> bool {
    parameter == "keep" || BLOCK_PARAMETERS.contains(&parameter)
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
    #[serde(skip_serializing_if = "Rounding::is_nearest")]
    pub rounding: Rounding,
    #[serde(skip_serializing_if = "BlockSizes::is_empty")]
    pub block_sizes: BlockSizes,
    /// At 4, an engine may round the activations of 4-bit products to int8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy_level: Option<i64>,
    /// No parameter sets it. It follows from `ort`, on the way to the builder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ort_limits: Option<OrtLimits>,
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

    pub fn has_calibrated_rounding(&self) -> bool {
        self.rounding == Rounding::Calibrated && self.precision().is_quantised()
    }

    /// Whether it has weights to round, and rounds each to its nearest code.
    pub fn may_calibrate_rounding(&self) -> bool {
        self.rounding == Rounding::Nearest && self.precision().is_quantised()
    }

    /// Whether the examples that are set aside have a say in it.
    pub fn is_calibrated(&self) -> bool {
        self.precision().row().needs_examples || self.has_calibrated_rounding()
    }

    /// Whether some quantised layers may be stored otherwise than its precision would have them.
    pub fn mixes_storage(&self) -> bool {
        self.keep_as == KeepAs::Int8Weights || !self.in_effect().block_sizes.is_empty()
    }

    /// Without the settings that have no effect on it.
    pub fn in_effect(&self) -> Self {
        let keep = self.keep.clone().filter(|_| self.precision().narrows());
        let has_blocks = self.precision().row().storage == Some(Storage::Int4);
        Self {
            keep_as: if keep.is_some() { self.keep_as } else { KeepAs::Source },
            keep,
            rounding: if self.has_calibrated_rounding() { Rounding::Calibrated } else { Rounding::Nearest },
            block_sizes: if has_blocks { self.block_sizes.clone() } else { BlockSizes::default() },
            accuracy_level: self.accuracy_level.filter(|_| has_blocks),
            ..self.clone()
        }
    }
}
