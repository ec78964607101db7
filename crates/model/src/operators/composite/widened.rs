//! Operators on weights that are stored in 8 or 4 bits, for an engine that has only floats.

use tensor::{DType, Tensor};

use super::{ExpandError, reshape, shape_of};
use crate::graph::{Node, resolve_axis};
use crate::rewrite::Emit;
use crate::trace::Facts;

pub fn dequantize_linear(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<String, ExpandError> {
    if node.int("block_size").is_some_and(|size| size != 0) {
        return Err(ExpandError::Unsupported("a scale for each block of computed codes".into()));
    }
    let rank = shape_of(node.input(0), facts)?.len();
    let scales = shape_of(node.input(1), facts)?.iter().product();
    let mut along = vec![1; rank];
    if scales != 1 {
        along[resolve_axis(node.int("axis").unwrap_or(1), rank)
            .ok_or(ExpandError::Misfit("its axis is outside its input"))?] = scales;
    }
    let spread = |value: &str, emit: &mut Emit| {
        let floats = emit.cast(value, DType::F32);
        reshape(emit, &floats, &along)
    };
    let mut codes = emit.cast(node.input(0), DType::F32);
    if !node.input(2).is_empty() {
        let zero = spread(node.input(2), emit);
        codes = emit.op("Sub", &[&codes, &zero]);
    }
    let scale = spread(node.input(1), emit);
    Ok(emit.op("Mul", &[&codes, &scale]))
}

pub fn mat_mul_n_bits(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<String, ExpandError> {
    let constant = |at: usize| facts.get(node.input(at)).and_then(|fact| fact.constant.as_ref());
    let computed = || ExpandError::Unsupported("a packed matrix that is computed, or regrouped by g_idx".into());
    let (codes, scales) = constant(1).zip(constant(2)).filter(|_| node.input(4).is_empty()).ok_or_else(computed)?;
    let zeros = (!node.input(3).is_empty()).then(|| constant(3).ok_or_else(computed)).transpose()?;
    let matrix = unpacked(node, codes, &scales.to_f32s(), zeros);
    let matrix = emit.constant(matrix.ok_or(ExpandError::Malformed("its weights are not of the size that it states"))?);
    let product = emit.op("MatMul", &[node.input(0), &matrix]);
    Ok(if node.input(5).is_empty() { product } else { emit.op("Add", &[&product, node.input(5)]) })
}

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

    fn codes(self, bytes: &[u8]) -> impl Iterator<Item = f32> {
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

fn unpacked(node: &Node, codes: &Tensor, scales: &[f32], zeros: Option<&Tensor>) -> Option<Tensor> {
    let packing @ Packing { depth, columns, block, bits } = Packing::of(node)?;
    let blocks = columns.checked_mul(packing.blocks())?;
    let block_bytes = block.div_ceil(8 / bits);
    if scales.len() != blocks || blocks.checked_mul(block_bytes)? != codes.data.len() {
        return None;
    }
    let middle = f32::from(1_u8 << (bits - 1));
    let zeros = Some(zeros.map_or_else(|| vec![middle; blocks], |given| packing.zeros(given)));
    let zeros = zeros.filter(|zeros| zeros.len() == blocks)?;
    let mut matrix = vec![0.0; depth * columns];
    for (at, bytes) in codes.data.chunks(block_bytes).enumerate() {
        let column = at / packing.blocks();
        let first = at % packing.blocks() * block;
        for (row, code) in (first..depth.min(first + block)).zip(packing.codes(bytes)) {
            matrix[row * columns + column] = (code - zeros[at]) * scales[at];
        }
    }
    Some(Tensor::f32s(&[depth, columns], matrix))
}
