//! What an engine will need for a model's weights, known before any of it is spent.

use serde::{Deserialize, Serialize};

use crate::protocol::Failure;
use crate::settings::{Device, EngineKind, MemoryFactors, Precision, Storage};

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
    /// Those that a `Cast` and a `Mul` make fp32, which every engine does for good.
    pub folded_bytes: u64,
    /// The matrices of 4-bit products, as they are stored.
    #[serde(default)]
    pub packed_bytes: u64,
    /// Whether they came as external data.
    pub is_external: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Ample,
    /// Only if the engine packs no weights.
    Tight,
}

impl Footprint {
    pub fn room_on(&self, engine: EngineKind, device: Device) -> Result<Room, Failure> {
        let least = self.need_on(engine, device);
        let row = engine.row();
        if least > ROOM_BYTES {
            let as_external = Self { is_external: true, ..*self }.need_on(engine, device);
            return Err(Failure::NoRoom { engine, bytes: least, fits_as_external: as_external <= ROOM_BYTES });
        }
        let packed = self.stored_bytes() + self.half_bytes + self.unpacked_bytes + self.folded_bytes;
        Ok(if row.memory_factors.packs && least + packed > ROOM_BYTES { Room::Tight } else { Room::Ample })
    }

    /// The least with which `engine` can run.
    pub fn need_on(&self, engine: EngineKind, device: Device) -> u64 {
        let row = engine.row();
        let MemoryFactors { loading, holding, widening, unpacks, .. } = row.memory_factors;
        let half = if row.keeps_fp16 && device.uses_gpu() { 0 } else { self.half_bytes };
        let widened = 2 * half + self.folded_bytes + if unpacks { self.unpacked_bytes } else { 0 };
        let stored = self.stored_bytes() as f64;
        let at_load = if self.is_external && row.takes_external_data { 0.0 } else { loading * stored };
        at_load.max(holding * stored + widening * widened as f64) as u64
    }

    /// With all quantised weights in fp32, as wonnx's own shaders need them.
    pub fn widened(self) -> Self {
        Self {
            folded_bytes: self.folded_bytes + self.unpacked_bytes + 8 * self.packed_bytes,
            unpacked_bytes: 0,
            ..self
        }
    }

    pub fn stored_bytes(&self) -> u64 {
        self.fp32_bytes + self.half_bytes + self.other_bytes
    }

    /// Of a build at that precision, if it converts every weight.
    pub fn at(self, precision: Precision) -> Self {
        let floats = self.fp32_bytes / 4 + self.half_bytes / 2;
        let rest = Self { fp32_bytes: 0, half_bytes: 0, ..self };
        match precision.row().storage.map(Storage::bits) {
            None => self,
            Some(32) => Self { fp32_bytes: 4 * floats, ..rest },
            Some(16) => Self { half_bytes: 2 * floats, ..rest },
            Some(bits) => Self { other_bytes: self.other_bytes + floats * bits / 8, ..rest },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reports::Remedy;

    const MB: u64 = 1_000_000;

    #[test]
    fn each_engine_has_room_for_what_it_was_seen_to_hold() {
        let none = Footprint::default();
        let ample = Ok(Room::Ample);
        let tight = Ok(Room::Tight);
        let fewer = Err(Remedy::FewerWeights);
        let external = Err(Remedy::ExternalData);
        let cases = [
            (Footprint { fp32_bytes: 900 * MB, ..none }, [ample, ample]),
            (Footprint { half_bytes: 900 * MB, ..none }, [tight, ample]),
            (Footprint { other_bytes: 900 * MB, unpacked_bytes: 3600 * MB, ..none }, [fewer, ample]),
            (Footprint { fp32_bytes: 1950 * MB, is_external: true, ..none }, [tight, ample]),
            (Footprint { fp32_bytes: 1950 * MB, ..none }, [tight, external]),
            (Footprint { half_bytes: 1900 * MB, ..none }, [fewer, fewer]),
        ];
        for (footprint, expected) in cases {
            let room = |engine| footprint.room_on(engine, Device::Cpu).map_err(|failure| failure.remedy().unwrap());
            assert_eq!([EngineKind::Rten, EngineKind::Onnxruntime].map(room), expected, "{footprint:?}");
        }
        let quantised = Footprint { other_bytes: 600 * MB, unpacked_bytes: 2400 * MB, ..none };
        let fits_wonnx = |footprint: Footprint| footprint.room_on(EngineKind::Wonnx, Device::Webgpu).is_ok();
        assert_eq!([quantised, quantised.widened()].map(fits_wonnx), [true, false]);
        let halved = Footprint { half_bytes: 1900 * MB, ..none }.at(Precision::Int8);
        assert_eq!(halved.room_on(EngineKind::Onnxruntime, Device::Cpu), Ok(Room::Ample));
    }
}
