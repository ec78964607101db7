//! Weights in 8 bits or fewer. Our shaders unpack them where they are read, and for wonnx's own they are widened here.

use tensor::{DType, Tensor};

use super::program::{Program, Value, op};
use super::refusal::Refusal;
use super::site::{Rule, Site};
use crate::operators::packing::Packing;

pub fn rule(name: &str) -> Option<Rule> {
    Some(match name {
        "DequantizeLinear" => dequantise,
        "com.microsoft.MatMulNBits" => packed_product,
        _ => return None,
    })
}

impl Program {
    /// The codes of so many `bits` that `bytes` hold, lowest bits first.
    pub fn unpack(&self, bytes: &Tensor, bits: usize, shape: &[usize]) -> Value {
        let words = bytes.data.len().div_ceil(4);
        let data = match words * 4 - bytes.data.len() {
            0 => bytes.data.clone(),
            missing => [&bytes.data[..], &vec![0; missing]].concat().into(),
        };
        let node = op("Unpack").with("bits", bits as i64).with("is_signed", i64::from(bytes.dtype == DType::I8));
        let codes = self.push(node, &[&Tensor { dtype: DType::U32, shape: vec![words], data }.into()], shape);
        self.codes.borrow_mut().packed += codes.len() as u64;
        codes
    }

    /// Whether the quantised weights that were widened take more memory than the others.
    pub fn widens_codes(&self) -> bool {
        let CodeCounts { packed, widened } = *self.codes.borrow();
        4 * widened > packed
    }

    pub fn note_widened(&self, elements: usize) {
        self.codes.borrow_mut().widened += elements as u64;
    }
}

/// How many quantised weights reach the GPU in each form.
#[derive(Default)]
pub struct CodeCounts {
    packed: u64,
    widened: u64,
}

fn dequantise(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let codes = at.input(0)?;
    let scales = at.input(1)?;
    let (shape, spread) = match at.node.int("block_size").and_then(|size| usize::try_from(size).ok()).unwrap_or(0) {
        _ if scales.len() == 1 => (codes.shape.clone(), Vec::new()),
        block => {
            let axis = at.axis(&codes, 1)?;
            let [outer, size, inner] = codes.around(axis..axis + 1);
            match block {
                0 => (vec![outer, size, inner], vec![size, 1]),
                _ => (vec![outer, size / block, block, inner], vec![outer, size / block, 1, inner]),
            }
        }
    };
    let fits = |x: &Value, shape: &[usize]| match x.len() == shape.iter().product::<usize>() {
        true => Ok(x.view(shape)),
        false => Err(Refusal::NoForm("scales that do not divide their codes evenly".into())),
    };
    let codes = fits(&codes, &shape)?;
    let centred =
        at.optional(2).map_or(Ok(codes.clone()), |zeros| Ok::<_, Refusal>(p.sub(&codes, &fits(&zeros, &spread)?)))?;
    Ok(p.mul(&centred, &fits(&scales, &spread)?))
}

fn packed_product(p: &Program, at: &Site) -> Result<Value, Refusal> {
    if !at.node.input(4).is_empty() {
        return Err(Refusal::NoForm("a packed matrix that is regrouped by g_idx".into()));
    }
    let misfit = || Refusal::Malformed("its weights are not of the size that it states");
    let packing @ Packing { depth, columns, block, bits } = Packing::of(at.node).ok_or_else(misfit)?;
    let (x, bytes, scales) = (at.input(0)?, at.constant(1)?, at.input(2)?);
    let blocks = columns.checked_mul(packing.blocks()).ok_or_else(misfit)?;
    let zeros = match at.node.input(3) {
        "" => Value::scalar(f32::from(1_u8 << (bits - 1))),
        _ => Some(packing.zeros(at.constant(3)?))
            .filter(|zeros| zeros.len() == blocks)
            .map(|zeros| Tensor::f32s(&[blocks, 1], zeros).into())
            .ok_or_else(misfit)?,
    };
    let stated_bits = blocks.checked_mul(block).and_then(|codes| codes.checked_mul(bits));
    if scales.len() != blocks || stated_bits != bytes.data.len().checked_mul(8) || x.shape.last() != Some(&depth) {
        return Err(misfit());
    }
    let codes = if p.is_tuned {
        p.unpack(bytes, bits, &[blocks, block])
    } else {
        p.note_widened(blocks * block);
        Tensor::f32s(&[blocks, block], packing.codes(&bytes.data).collect()).into()
    };
    let padded = packing.blocks() * block;
    let weights = p.mul(&p.sub(&codes, &zeros), &scales.view(&[blocks, 1])).view(&[columns, padded]);
    let weights = p.transpose(&weights, &[1, 0]);
    // The last block's spare codes meet zeros.
    let x = x.view(&[x.len() / depth, depth]);
    let x = if padded == depth {
        x
    } else {
        p.select(&x, &[x.shape[0], padded], |axis, at| (at < x.shape[axis]).then_some(at))
    };
    let product = p.matmul(&x, &weights);
    Ok(at.optional(5).map_or(product.clone(), |bias| p.add(&product, &bias)))
}
