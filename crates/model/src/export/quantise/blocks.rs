//! 4-bit weights in `MatMulNBits`: each block of a column has its own scale, and the zero point is the usual 8.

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
/// The codes that a block's largest value is tried at. Past −8 it is clipped, for the sake of the others.
const REACHES: [f32; 7] = [-7.0, -7.4, -7.7, -8.0, -8.3, -8.6, -9.0];

pub fn product<'a>(node: &Node, factor: &Use<'a>, quantised: &mut QuantisedWeights<'a>, emit: &mut Emit) {
    let columns = factor.grouping.count(&factor.weight.shape);
    let depth = factor.weight.len() / columns;
    let dtype = factor.dtype;
    let (block, packed): (usize, fn(&Use, usize, usize) -> _) =
        if depth >= 2 * columns { (FINE_BLOCK, packed::<FINE_BLOCK>) } else { (USUAL_BLOCK, packed::<USUAL_BLOCK>) };
    let pack = |_: &mut QuantisedWeights, emit: &mut Emit| {
        packed(factor, columns, depth).map(|part| emit.constant(part)).into()
    };
    let parts = quantised.once(factor, Item::Blocks(dtype), emit, pack);
    let x = left_factor(node, emit);
    let x = times(&x, node.float("alpha"), dtype, emit);
    let sizes = [("K", depth), ("N", columns), ("bits", 4), ("block_size", block)];
    let product = Node::new("com.microsoft.MatMulNBits", &[&x, &parts[0], &parts[1]], &[]);
    finish_with_bias(
        node,
        sizes.into_iter().fold(product, |node, (name, size)| node.with(name, size as i64)),
        dtype,
        emit,
    );
}

/// The codes, two to a byte, and the scales.
fn packed<const BLOCK: usize>(factor: &Use, columns: usize, depth: usize) -> [Tensor; 2] {
    let blocks = depth.div_ceil(BLOCK);
    let mut codes = vec![0_u8; columns * blocks * BLOCK / 2];
    let mut scales = vec![0.0; columns * blocks];
    let mut put = |at: usize, value: &dyn Fn(usize) -> Option<f32>| {
        let values: [f32; BLOCK] = std::array::from_fn(|within| value(within).unwrap_or(0.0));
        scales[at] = round(&values, &mut codes[at * BLOCK / 2..][..BLOCK / 2]);
    };
    let mut all = rows(factor.weight, factor.grouping);
    if factor.grouping == Grouping::Columns {
        for block in 0..blocks {
            let band: Vec<Vec<f32>> = all.by_ref().take(BLOCK).collect();
            (0..columns).for_each(|column| put(column * blocks + block, &|within| Some(band.get(within)?[column])));
        }
    } else {
        for (column, values) in all.enumerate() {
            (0..blocks)
                .for_each(|block| put(column * blocks + block, &|within| values.get(block * BLOCK + within).copied()));
        }
    }
    [
        Tensor::from_elements(DType::U8, &[columns, blocks, BLOCK / 2], codes),
        Tensor::f32s(&[columns * blocks], scales).cast(factor.dtype),
    ]
}

/// Of a few roundings, the one whose least-squares scale leaves the least error. Returns that scale.
fn round<const BLOCK: usize>(values: &[f32; BLOCK], pairs: &mut [u8]) -> f32 {
    let largest = values.iter().fold(0.0, |most: f32, &value| if value.abs() > most.abs() { value } else { most });
    if !largest.is_normal() {
        pairs.fill(0x88);
        return 0.0;
    }
    let shares = values.map(|value| value / largest);
    let mut best = [0.0; BLOCK];
    let mut best_fit = 0.0;
    let mut best_scale = 0.0;
    for reach in REACHES {
        let codes = shares.map(|share| (share * reach).round_ties_even().clamp(-8.0, 7.0));
        let along = dot(&codes, &shares);
        let length = dot(&codes, &codes);
        if along * along / length > best_fit {
            best = codes;
            best_fit = along * along / length;
            best_scale = along / length;
        }
    }
    let nibble = |at: usize| (best[at] + 8.0) as u8;
    pairs.iter_mut().enumerate().for_each(|(at, pair)| *pair = nibble(2 * at) | nibble(2 * at + 1) << 4);
    best_scale * largest
}

/// In four lanes, so that it can be vectorised.
fn dot<const BLOCK: usize>(a: &[f32; BLOCK], b: &[f32; BLOCK]) -> f32 {
    let add = |sums: [f32; 4], (a, b): (&[f32; 4], &[f32; 4])| std::array::from_fn(|at| sums[at] + a[at] * b[at]);
    a.as_chunks().0.iter().zip(b.as_chunks().0).fold([0.0; 4], add).iter().sum()
}
