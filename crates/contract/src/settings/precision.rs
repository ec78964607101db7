//! A precision as it was asked for, as a file stores it, and as an engine computes in it. The three often differ.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// The `dtype` setting: what the user asks a build to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Precision {
    #[default]
    Source,
    Fp32,
    Fp16,
    Bf16,
    Int8,
    Int8Weights,
    Int8Static,
    Q4,
    Q4f16,
}

/// What the modules that `keep` names are kept in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum KeepAs {
    #[default]
    Source,
    Int8Weights,
}

/// What a file holds its weights in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Storage {
    #[default]
    Fp32,
    Fp16,
    Bf16,
    Int8,
    /// 4 bits or fewer.
    Int4,
}

/// The coarsest arithmetic that an engine does for a build.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Arithmetic {
    #[default]
    Fp32,
    Fp16,
    Int8,
}

impl Precision {
    /// What a build at this precision stores; `None` for whatever the source does.
    pub fn storage(self) -> Option<Storage> {
        match self {
            Self::Source => None,
            Self::Fp32 => Some(Storage::Fp32),
            Self::Fp16 => Some(Storage::Fp16),
            Self::Bf16 => Some(Storage::Bf16),
            Self::Int8 | Self::Int8Weights | Self::Int8Static => Some(Storage::Int8),
            Self::Q4 | Self::Q4f16 => Some(Storage::Int4),
        }
    }

    pub fn is_quantised(self) -> bool {
        matches!(self.storage(), Some(Storage::Int8 | Storage::Int4))
    }

    /// Whether it loses more than storing the weights in 8 bits does.
    pub fn is_coarser_than_weights(self) -> bool {
        self.is_quantised() && self != Self::Int8Weights
    }

    /// Whether it makes a model smaller than fp32, so that `keep` has something to leave out.
    pub fn narrows(self) -> bool {
        !matches!(self, Self::Source | Self::Fp32)
    }
}

impl Storage {
    pub fn is_half(self) -> bool {
        matches!(self, Self::Fp16 | Self::Bf16)
    }
}

/// Such as "stored as fp16, computed in fp32". `of_floats` is the arithmetic of what is not quantised.
pub fn arithmetic_label(stored: Storage, computed: Arithmetic, of_floats: Arithmetic) -> String {
    match (stored, computed) {
        (_, Arithmetic::Int8) => format!("int8 matrix products, the rest in {of_floats}"),
        (Storage::Int8, _) => format!("stored quantised, computed in {computed}"),
        (Storage::Fp32, Arithmetic::Fp32) | (Storage::Fp16, Arithmetic::Fp16) => stored.to_string(),
        _ => format!("stored as {stored}, computed in {computed}"),
    }
}
