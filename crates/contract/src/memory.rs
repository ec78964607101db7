//! What an engine will need for a model's weights, known before any of it is spent.

use serde::{Deserialize, Serialize};

use crate::config::Device;
use crate::engines::EngineKind;
use crate::failure::Failure;
use crate::precision::Precision;

/// Of wasm's 4 GiB, what the weights may take. The rest is for code, activations and gaps.
pub const ROOM_BYTES: u64 = 4_000_000_000;

/// A model's weights, by how they are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    pub fp32_bytes: u64,
    pub half_bytes: u64,
    pub other_bytes: u64,
    /// Those that a `DequantizeLinear` reads, once they are fp32.
    pub unpacked_bytes: u64,
    /// Whether they came as external data.
    pub is_external: bool,
}

pub struct Appetite {
    pub file: f64,
    pub widened: f64,
    pub packed: f64,
    pub unpacked: f64,
    pub can_save: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Ample,
    Tight,
}

impl Footprint {
    pub fn room_on(&self, _engine: EngineKind, _device: Device) -> Result<Room, Failure> {
        Ok(Room::Ample)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.fp32_bytes + self.half_bytes + self.other_bytes
    }

    /// Of a build at that precision, if it converts every weight.
    pub fn at(self, precision: Precision) -> Self {
        let floats = self.fp32_bytes / 4 + self.half_bytes / 2;
        let rest = Self { fp32_bytes: 0, half_bytes: 0, ..self };
        match precision {
            Precision::Source => self,
            Precision::Fp32 => Self { fp32_bytes: 4 * floats, ..rest },
            Precision::Fp16 | Precision::Bf16 => Self { half_bytes: 2 * floats, ..rest },
            Precision::Int8 => Self { other_bytes: self.other_bytes + floats, ..rest },
        }
    }
}
