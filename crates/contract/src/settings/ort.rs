//! The builds of ONNX Runtime Web that people ship, and what each can load.

use std::fmt::{self, Display};
use std::str::FromStr;

pub use runner::calls::Library;
use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantArray};

use super::{Device, EngineKind, Precision, Storage};

/// The `ort` setting.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, EnumString, VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Ort {
    /// The smallest import that has the device: `onnxruntime-web/wasm` or `onnxruntime-web/webgpu`.
    #[default]
    Auto,
    /// A bare `import "onnxruntime-web"`.
    Default,
    #[serde(rename = "transformers-4")]
    #[strum(serialize = "transformers-4")]
    Transformers4,
    #[serde(rename = "transformers-3")]
    #[strum(serialize = "transformers-3")]
    Transformers3,
    #[serde(rename = "transformers-2")]
    #[strum(serialize = "transformers-2")]
    Transformers2,
    /// The user's own copy. Only the command can bring one.
    Own,
}

impl Ort {
    /// Those that the site serves.
    pub const SERVED: [Self; 5] =
        [Self::Auto, Self::Default, Self::Transformers4, Self::Transformers3, Self::Transformers2];

    pub fn is_auto(&self) -> bool {
        *self == Self::Auto
    }

    /// What its users say that they ship.
    pub fn title(self) -> &'static str {
        match self {
            Self::Auto => "onnxruntime-web/wasm or /webgpu",
            Self::Default => "onnxruntime-web",
            Self::Transformers4 => "Transformers.js 4",
            Self::Transformers3 => "Transformers.js 3",
            Self::Transformers2 => "Transformers.js 2",
            Self::Own => "Your own onnxruntime-web",
        }
    }

    pub fn is_of_transformers(self) -> bool {
        matches!(self, Self::Transformers4 | Self::Transformers3 | Self::Transformers2)
    }

    /// The one that a folder for Transformers.js is made for, after a run on this one.
    pub fn for_transformers(self) -> Self {
        if self.is_of_transformers() { self } else { Self::Transformers4 }
    }

    /// Transformers.js 2 passes no options to its sessions, so the optimizer is always on there.
    pub fn takes_session_options(self) -> bool {
        self != Self::Transformers2
    }

    /// `None` for the user's own.
    pub fn served(self) -> Option<OrtBuild> {
        let newest = EngineKind::Onnxruntime.row().version;
        let (version, script) = match self {
            Self::Auto => (newest, ""),
            Self::Default => (newest, "ort.min.mjs"),
            Self::Transformers4 => (env!("ORT_TRANSFORMERS_4"), "ort.webgpu.min.mjs"),
            Self::Transformers3 => (env!("ORT_TRANSFORMERS_3"), "ort.min.mjs"),
            Self::Transformers2 => (env!("ORT_TRANSFORMERS_2"), "ort.min.js"),
            Self::Own => return None,
        };
        let library = (!self.is_auto()).then(|| Library { folder: format!("ort/{self}/"), script: script.into() });
        Some(OrtBuild { ort: self, version: version.into(), library })
    }
}

/// The oldest release that the workbench can run.
pub const OLDEST_ORT_MINOR: u32 = 14;
/// The newest opset that each release loads, from that minor version on.
const OPSETS_BY_MINOR: [(u32, i64); 8] =
    [(OLDEST_ORT_MINOR, 18), (15, 19), (17, 20), (18, 21), (21, 22), (23, 23), (24, 25), (25, 26)];
/// The first with 4-bit products and external data, and that can be relied on for fp16.
const FIRST_WITH_4_BITS: u32 = 17;
/// The first whose bare import has WebGPU.
const FIRST_WITH_WEBGPU: u32 = 21;
/// Older ones ignore or refuse inputs and attributes that our fused attention relies on.
const FIRST_WITH_OUR_ATTENTION: u32 = 31;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrtBuild {
    pub ort: Ort,
    pub version: String,
    /// `None` for `auto`, which the worker loads by itself.
    pub library: Option<Library>,
}

/// What a file must keep to, for a build that loads less than `auto` does. Its attention is then left unfused too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OrtLimits {
    pub newest_opset: i64,
    pub takes_external_data: bool,
}

impl OrtBuild {
    /// The 22 of 1.22.0.
    pub fn minor(&self) -> Option<u32> {
        self.version.strip_prefix("1.")?.split('.').next()?.parse().ok()
    }

    fn is_at_least(&self, minor: u32) -> bool {
        self.minor().is_none_or(|own| own >= minor)
    }

    pub fn newest_opset(&self) -> i64 {
        let known = OPSETS_BY_MINOR.iter().rev().find(|(minor, _)| self.is_at_least(*minor));
        known.unwrap_or(&OPSETS_BY_MINOR[0]).1
    }

    pub fn has_webgpu(&self) -> bool {
        self.is_at_least(FIRST_WITH_WEBGPU)
    }

    /// Whether its WebGPU provider is the older one, JSEP, whose `GroupQueryAttention` ignores its mask.
    pub fn has_jsep(&self) -> bool {
        self.has_webgpu() && !matches!(self.ort, Ort::Auto | Ort::Transformers4)
    }

    /// Whether it is the asyncify file, which leaves out `ai.onnx.ml` and the rarer types.
    pub fn is_reduced(&self, device: Device) -> bool {
        self.ort == Ort::Transformers4 || (self.ort.is_auto() && device.uses_gpu())
    }

    /// Whether it can load a build of that precision on the CPU.
    pub fn takes(&self, precision: Precision) -> bool {
        match precision.row().storage {
            Some(Storage::Int4 | Storage::Fp16) => self.is_at_least(FIRST_WITH_4_BITS),
            Some(Storage::Bf16) => !self.is_reduced(Device::Cpu),
            _ => true,
        }
    }

    /// `device` is as it was asked for.
    pub fn limits(&self, device: Device) -> Option<OrtLimits> {
        let may_ignore_masks = self.has_jsep() && device != Device::Cpu;
        (may_ignore_masks || !self.is_at_least(FIRST_WITH_OUR_ATTENTION)).then(|| OrtLimits {
            newest_opset: self.newest_opset(),
            takes_external_data: self.is_at_least(FIRST_WITH_4_BITS),
        })
    }
}

/// Such as "Transformers.js 3 (ONNX Runtime 1.22.0-dev)".
impl Display for OrtBuild {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (ONNX Runtime {})", self.ort.title(), short_version(&self.version))
    }
}

/// Without the date and the commit of a nightly.
pub fn short_version(version: &str) -> &str {
    version.find("-dev").map_or(version, |at| &version[..at + "-dev".len()])
}

/// Where a build must work, as in `transformers-4` or `transformers-4:cpu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrtTarget {
    pub ort: Ort,
    /// `None` for each that it and the browser have.
    pub device: Option<Device>,
}

impl OrtTarget {
    pub fn includes(self, device: Device, has_webgpu: bool) -> bool {
        self.device.map_or(has_webgpu || !device.uses_gpu(), |own| own == device)
    }
}

impl FromStr for OrtTarget {
    type Err = strum::ParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (ort, device) = text.split_once(':').map_or((text, None), |(ort, device)| (ort, Some(device)));
        match device.map(|device| device.trim().parse()).transpose()? {
            device @ (None | Some(Device::Cpu | Device::Webgpu)) => Ok(Self { ort: ort.trim().parse()?, device }),
            Some(Device::Auto | Device::Split) => Err(strum::ParseError::VariantNotFound),
        }
    }
}

impl Display for OrtTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ort.fmt(f)?;
        self.device.map_or(Ok(()), |device| write!(f, ":{device}"))
    }
}
