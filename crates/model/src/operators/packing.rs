//! How a `MatMulNBits` stores its weights.

use tensor::{DType, Tensor};

use crate::graph::Node;

/// The sizes that a `MatMulNBits` states.
#[derive(Clone, Copy)]
pub struct Packing {
    pub depth: usize,
    pub columns: usize,
    pub block: usize,
    pub bits: usize,
}

impl Packing {
    pub fn of(node: &Node) -> Option<Self> {
        let size = |name: &str| node.int(name).and_then(|size| u32::try_from(size).ok()).filter(|&size| size > 0);
        let bits = node.int("bits").or(Some(4)).filter(|bits| [2, 4, 8].contains(bits))? as usize;
        Some(Self {
            depth: size("K")? as usize,
            columns: size("N")? as usize,
            block: size("block_size")? as usize,
            bits,
        })
    }

    pub fn blocks(self) -> usize {
        self.depth.div_ceil(self.block)
    }

    pub fn codes(self, bytes: &[u8]) -> impl Iterator<Item = f32> {
        let mask = u8::MAX >> (8 - self.bits);
        bytes.iter().flat_map(move |byte| (0..8).step_by(self.bits).map(move |shift| f32::from(byte >> shift & mask)))
    }

    /// By column and block. They may be packed as the weights are, or be floats.
    pub fn zeros(self, given: &Tensor) -> Vec<f32> {
        let columns = given.data.chunks(self.blocks().div_ceil(8 / self.bits));
        match given.dtype {
            DType::U8 => columns.flat_map(|column| self.codes(column).take(self.blocks())).collect(),
            _ => given.to_f32s(),
        }
    }
}
