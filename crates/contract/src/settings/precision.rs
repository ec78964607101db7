//! A precision as it was asked for, as a file stores it, and as an engine computes in it. The three often differ.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// The `dtype` setting: what the user asks a build to be. The more faithful come first, and win a tie in a search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Precision {
    #[default]
    Source,
    Fp32,
    Fp16,
    Bf16,
    Int8Weights,
    Int8,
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

/// All that the code outside a precision's pass knows of it.
pub struct PrecisionRow {
    /// `None` for whatever the source has.
    pub storage: Option<Storage>,
    /// Of the weights and values that are not quantised.
    pub floats: Storage,
    /// Whether products read the quantised weights themselves, on an engine that can.
    pub computes_on_codes: bool,
    /// Whether its layers' inputs are rounded too.
    pub rounds_activations: bool,
    /// Whether it is calibrated on the user's examples.
    pub needs_examples: bool,
    /// The first that has its operators.
    pub least_opset: i64,
    /// Whether `best` tries it unasked, where it suits the engine and the goal.
    pub is_searched: bool,
    /// What Transformers.js calls such a file's `dtype`, and how the file's name ends.
    pub transformers_js: (&'static str, &'static str),
}

impl Precision {
    pub fn row(self) -> PrecisionRow {
        use Storage::*;
        let stored = |storage: Storage, floats: Storage, least_opset: i64, transformers_js| PrecisionRow {
            storage: Some(storage),
            floats,
            computes_on_codes: storage.bits() <= 8,
            rounds_activations: false,
            needs_examples: false,
            least_opset,
            is_searched: true,
            transformers_js,
        };
        let fp32 = PrecisionRow { is_searched: false, ..stored(Fp32, Fp32, 0, ("fp32", "")) };
        let int8 = stored(Int8, Fp32, 11, ("q8", "_quantized"));
        match self {
            Self::Source => PrecisionRow { storage: None, ..fp32 },
            Self::Fp32 => fp32,
            Self::Fp16 => stored(Fp16, Fp16, 0, ("fp16", "_fp16")),
            Self::Bf16 => PrecisionRow { storage: Some(Bf16), least_opset: 13, ..fp32 },
            Self::Int8 => PrecisionRow { rounds_activations: true, ..int8 },
            Self::Int8Weights => PrecisionRow { computes_on_codes: false, ..int8 },
            Self::Int8Static => {
                PrecisionRow { rounds_activations: true, needs_examples: true, least_opset: 13, ..int8 }
            }
            Self::Q4 => stored(Int4, Fp32, 11, ("q4", "_q4")),
            Self::Q4f16 => stored(Int4, Fp16, 11, ("q4f16", "_q4f16")),
        }
    }

    /// What is built in its place where there are no examples to calibrate on.
    pub fn uncalibrated(self) -> Self {
        if self.row().needs_examples { Self::Int8 } else { self }
    }

    pub fn is_quantised(self) -> bool {
        self.row().storage.is_some_and(|storage| storage.bits() <= 8)
    }

    /// Whether it loses more than storing the weights in 8 bits does.
    pub fn is_coarser_than_weights(self) -> bool {
        self.row().computes_on_codes
    }

    /// Whether it makes a model smaller than fp32, so that `keep` has something to leave out.
    pub fn narrows(self) -> bool {
        self.row().storage.is_some_and(|storage| storage != Storage::Fp32)
    }
}

impl Storage {
    pub fn bits(self) -> u64 {
        match self {
            Self::Fp32 => 32,
            Self::Fp16 | Self::Bf16 => 16,
            Self::Int8 => 8,
            Self::Int4 => 4,
        }
    }

    pub fn is_half(self) -> bool {
        self.bits() == 16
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
