//! 4-bit weights in `MatMulNBits`: each block of a column has its own scale, and the zero point is the usual 8.

use std::ops::RangeInclusive;

use contract::settings::BLOCK_SIZES;
use tensor::{DType, Tensor};

use super::dynamic::{finish_with_bias, left_factor, times};
use super::quantised_weights::{Item, QuantisedWeights};
use super::rounding::{Grouping, rows};
use super::uses::Use;
use crate::graph::Node;
use crate::rewrite::Emit;

pub const DOMAIN: &str = "com.microsoft";
/// ONNX Runtime's fastest kernels are for this size.
const USUAL_BLOCK: usize = 32;
/// For a product that narrows its input by half or more. A transformer's lose the most, as they read its largest activations.
const FINE_BLOCK: usize = 16;
const LARGEST_BLOCK: usize = BLOCK_SIZES[BLOCK_SIZES.len() - 1];
/// In fp32, scales would take a quarter as much as their codes, or a half. Fewer than so many save less than a `Cast` takes.
const FEWEST_HALVED: usize = 256;
/// Where the largest is in this range, fp16 holds them all well enough.
const HALVED_SCALES: RangeInclusive<f64> = 1e-4..=6e4;
pub const CODES: RangeInclusive<f32> = -8.0..=7.0;
/// The codes that a block's largest value is tried at. Past −8 it is clipped, for the sake of the others.
const REACHES: [f32; 7] = [-7.0, -7.4, -7.7, -8.0, -8.3, -8.6, -9.0];

/// One that is `asked` for is no larger than it takes to hold a column, since the rest would be padding.
pub fn block_size(factor: &Use, asked: Option<usize>) -> usize {
    let columns = factor.grouping.count(&factor.weight.shape);
    let depth = factor.weight.len() / columns;
    let usual = if depth >= 2 * columns { FINE_BLOCK } else { USUAL_BLOCK };
    asked.map_or(usual, |asked| asked.min(depth.next_power_of_two().max(FINE_BLOCK)))
}

pub fn product<'a>(
    node: &Node,
    factor: &Use<'a>,
    block: usize,
    accuracy_level: Option<i64>,
    quantised: &mut QuantisedWeights<'a>,
    emit: &mut Emit,
) {
    let columns = factor.grouping.count(&factor.weight.shape);
    let depth = factor.weight.len() / columns;
    let dtype = factor.dtype;
    let pack = |quantised: &mut QuantisedWeights, emit: &mut Emit| {
        let Packed { codes, scales } =
            quantised.calibrated_blocks(factor, block).unwrap_or_else(|| nearest(factor, block));
        let codes = emit.constant(codes);
        match dtype {
            DType::F16 => vec![codes, emit.constant(scales.cast(dtype))],
            _ if scales.dtype == dtype => vec![codes, emit.constant(scales)],
            // An engine folds this when it loads the model.
            _ => {
                let stored = emit.constant(scales);
                vec![codes, emit.cast(&stored, dtype)]
            }
        }
    };
    let parts = quantised.once(factor, Item::Blocks(dtype, block), emit, pack);
    let x = left_factor(node, emit);
    let x = times(&x, node.float("alpha"), dtype, emit);
    let sizes = [("K", depth), ("N", columns), ("bits", 4), ("block_size", block)];
    let mut product = Node::new("com.microsoft.MatMulNBits", &[&x, &parts[0], &parts[1]], &[]);
    product.attrs.extend(accuracy_level.map(|level| ("accuracy_level".into(), level.into())));
    finish_with_bias(
        node,
        sizes.into_iter().fold(product, |node, (name, size)| node.with(name, size as i64)),
        dtype,
        emit,
    );
}

/// As `MatMulNBits` takes a weight.
#[derive(Clone)]
pub struct Packed {
    /// Two to a byte.
    pub codes: Tensor,
    pub scales: Tensor,
}

/// Takes a weight's blocks in any order.
pub struct Packer {
    shape: [usize; 3],
    pairs: Vec<u8>,
    scales: Vec<f32>,
}

impl Packer {
    pub fn new(depth: usize, columns: usize, block: usize) -> Self {
        let blocks = depth.div_ceil(block);
        let shape = [columns, blocks, block / 2];
        Self { shape, pairs: vec![0; shape.iter().product()], scales: vec![0.0; columns * blocks] }
    }

    /// The block that is `along` that column. One that ends early is filled with zeros.
    pub fn put(&mut self, column: usize, along: usize, scale: f32, mut codes: impl Iterator<Item = i8>) {
        let [_, blocks, length] = self.shape;
        let at = column * blocks + along;
        let mut nibble = || (codes.next().unwrap_or(0) + 8) as u8;
        self.pairs[at * length..][..length].fill_with(|| nibble() | nibble() << 4);
        self.scales[at] = scale;
    }

    pub fn finish(self) -> Packed {
        let scales = Tensor::f32s(&[self.scales.len()], self.scales);
        let suits_fp16 = scales.len() >= FEWEST_HALVED && HALVED_SCALES.contains(&scales.max_abs());
        let scales = if suits_fp16 { scales.cast(DType::F16) } else { scales };
        Packed { codes: Tensor::from_elements(DType::U8, &self.shape, self.pairs), scales }
    }
}

fn nearest(factor: &Use, block: usize) -> Packed {
    let columns = factor.grouping.count(&factor.weight.shape);
    let depth = factor.weight.len() / columns;
    let mut packer = Packer::new(depth, columns, block);
    let importance = vec![1.0; block];
    let mut put = |column: usize, along: usize, values: &[f32]| {
        let fit = Fit::best(values, &importance);
        packer.put(column, along, fit.scale, values.iter().map(|&value| fit.code(value) as i8));
    };
    let mut all = rows(factor.weight, factor.grouping);
    if factor.grouping == Grouping::Columns {
        let mut values = Vec::new();
        for along in 0..depth.div_ceil(block) {
            let band: Vec<Vec<f32>> = all.by_ref().take(block).collect();
            for column in 0..columns {
                values.splice(.., band.iter().map(|row| row[column]));
                put(column, along, &values);
            }
        }
    } else {
        for (column, values) in all.enumerate() {
            values.chunks(block).enumerate().for_each(|(along, values)| put(column, along, values));
        }
    }
    packer.finish()
}

/// One block's rounding.
#[derive(Clone, Copy)]
pub struct Fit {
    largest: f32,
    reach: f32,
    pub scale: f32,
}

impl Fit {
    /// Of a few roundings, the one whose least-squares scale leaves the least error. Each value's squared error counts
    /// by its `importance`, which has a whole block's length.
    pub fn best(values: &[f32], importance: &[f32]) -> Self {
        let largest = values.iter().fold(0.0, |most: f32, &value| if value.abs() > most.abs() { value } else { most });
        let mut best = Self { largest: 1.0, reach: 0.0, scale: 0.0 };
        if !largest.is_normal() {
            return best;
        }
        let mut shares = [0.0; LARGEST_BLOCK];
        shares.iter_mut().zip(values).for_each(|(share, value)| *share = value / largest);
        let mut best_fit = 0.0;
        for reach in REACHES {
            // In four lanes, so that it can be vectorised.
            let mut along = [0.0_f32; 4];
            let mut length = [0.0_f32; 4];
            for (shares, importance) in shares.as_chunks::<4>().0.iter().zip(importance.as_chunks::<4>().0) {
                for lane in 0..4 {
                    let code = nearest_code(shares[lane] * reach);
                    along[lane] += importance[lane] * code * shares[lane];
                    length[lane] += importance[lane] * code * code;
                }
            }
            let [along, length] = [along, length].map(|lanes| lanes.iter().sum::<f32>());
            if along * along / length > best_fit {
                best_fit = along * along / length;
                best = Self { largest, reach, scale: along / length * largest };
            }
        }
        best
    }

    fn code(&self, value: f32) -> f32 {
        nearest_code(value / self.largest * self.reach)
    }
}

fn nearest_code(steps: f32) -> f32 {
    steps.round_ties_even().clamp(*CODES.start(), *CODES.end())
}
