//! The product of fp32 rows, rounded to 8 bits as they come, with a matrix of 8-bit codes; then its scale and bias.
//!
//! It multiplies in 16 bits. Relaxed SIMD's 8-bit dot product is exact only where one side has 7 bits: beyond that x86
//! saturates, and ARM reads a sign. Taking the rows in two parts to keep within that was slower.

mod rounding;

use std::array::from_fn;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::lanes::*;
use crate::{Output, ShapeMismatch};
use rounding::{Rounding, STRETCH};

/// A tile of so many rows and columns keeps its sums in the registers of x86, which has the fewest.
const ROWS: usize = 4;
const COLUMNS: usize = 8;
/// What one thread takes at a time. Its rows stay in the cache while its columns pass.
const TASK_ROWS: usize = 16 * ROWS;
const TASK_COLUMNS: usize = 8 * COLUMNS;

/// Each list has one element for each column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProductSpec {
    pub is_signed: bool,
    pub zeros: Vec<i32>,
    pub scales: Vec<f32>,
    pub bias: Vec<f32>,
}

pub struct Product {
    depth: usize,
    columns: usize,
    panels: Vec<Panel>,
}

/// Two rows of the matrix: four columns and four more, each with its two codes together.
type Block = [[i8; 8]; 2];

/// [`COLUMNS`] of the matrix.
struct Panel {
    blocks: Vec<Block>,
    zeros: [[i32; 4]; 2],
    scales: [[f32; 4]; 2],
    bias: [[f32; 4]; 2],
}

/// `N` rounded rows, by pairs of 16-bit codes.
struct Strip<const N: usize> {
    codes: Vec<[i32; N]>,
    sums: [i32; N],
}

impl Product {
    /// `codes` are row by row.
    pub fn new(ProductSpec { is_signed, zeros, scales, bias }: &ProductSpec, codes: &[u8]) -> Option<Self> {
        fn at<T: Copy + Default>(list: &[T], first: usize) -> [[T; 4]; 2] {
            from_fn(|half| from_fn(|lane| list.get(first + 4 * half + lane).copied().unwrap_or_default()))
        }
        let columns = scales.len();
        let shift = if *is_signed { 0 } else { 128 };
        let depth = codes.len().checked_div(columns).filter(|&depth| depth > 0)?;
        let panel = |first: usize| {
            let mut blocks = vec![Block::default(); depth.div_ceil(2)];
            for (k, row) in codes.chunks_exact(columns).enumerate() {
                let pair = blocks[k / 2].as_flattened_mut();
                for (lanes, code) in pair.as_chunks_mut::<2>().0.iter_mut().zip(&row[first..]) {
                    lanes[k % 2] = code.wrapping_sub(shift) as i8;
                }
            }
            let zeros = at(zeros, first).map(|half| half.map(|zero| zero - i32::from(shift)));
            Panel { blocks, zeros, scales: at(scales, first), bias: at(bias, first) }
        };
        Some(Self {
            depth,
            columns,
            panels: (0..columns.div_ceil(COLUMNS)).into_par_iter().map(|n| panel(n * COLUMNS)).collect(),
        })
    }

    pub fn run(&self, shape: &[usize], values: &[f32]) -> Result<Output, ShapeMismatch> {
        let Self { depth, columns, .. } = *self;
        let Some((_, leading)) = shape.split_last().filter(|(last, _)| **last == depth) else {
            return Err(ShapeMismatch {
                layer: format!("a product with {depth} × {columns} weights"),
                shape: shape.into(),
            });
        };
        let rounding = Rounding::of(values);
        let mut made = vec![0.0; values.len() / depth * columns];
        values.par_chunks(TASK_ROWS * depth).zip(made.par_chunks_mut(TASK_ROWS * columns)).for_each(|(rows, made)| {
            let (tiled, rest) = rows.split_at(rows.len() - rows.len() % (ROWS * depth));
            let (made_of_tiled, made_of_rest) = made.split_at_mut(tiled.len() / depth * columns);
            self.multiply::<ROWS>(tiled, rounding, made_of_tiled);
            self.multiply::<1>(rest, rounding, made_of_rest);
        });
        Ok(Output { shape: [leading, &[columns]].concat(), values: made })
    }

    fn multiply<const N: usize>(&self, rows: &[f32], rounding: Rounding, made: &mut [f32]) {
        if rows.is_empty() {
            return;
        }
        let strips: Vec<Strip<N>> = rows.par_chunks(N * self.depth).map(|rows| Strip::of(rows, rounding)).collect();
        let mut shares = Vec::from_iter(
            self.panels.chunks(TASK_COLUMNS / COLUMNS).map(|panels| (panels, Vec::with_capacity(N * strips.len()))),
        );
        for row in made.chunks_mut(self.columns) {
            shares.iter_mut().zip(row.chunks_mut(TASK_COLUMNS)).for_each(|((_, rows), part)| rows.push(part));
        }
        shares.into_par_iter().for_each(|(panels, mut rows)| {
            for (at, panel) in panels.iter().enumerate() {
                for (strip, rows) in strips.iter().zip(rows.as_chunks_mut::<N>().0) {
                    panel.tile(strip, rounding.scale, rows, at * COLUMNS);
                }
            }
        });
    }
}

impl<const N: usize> Strip<N> {
    fn of(rows: &[f32], rounding: Rounding) -> Self {
        let depth = rows.len() / N;
        let mut codes = vec![[0; N]; depth.next_multiple_of(STRETCH) / 2];
        let sums = from_fn(|n| rounding.row(&rows[n * depth..][..depth], &mut codes, n));
        Self { codes, sums }
    }
}

impl Panel {
    /// Writes its columns of `rows`, which start at `first`.
    #[inline(never)]
    fn tile<const N: usize>(&self, strip: &Strip<N>, scale: f32, rows: &mut [&mut [f32]; N], first: usize) {
        let mut sums = [[i32x4_splat(0); 2]; N];
        // One pair at a time. Given more, the compiler regroups the sums, and runs out of registers.
        for ([left, right], pairs) in self.blocks.iter().zip(&strip.codes) {
            let left = widen(left);
            let right = widen(right);
            for (sums, &pair) in sums.iter_mut().zip(pairs) {
                sums[0] = i32x4_add(sums[0], i32x4_dot_i16x8(i32x4_splat(pair), left));
                sums[1] = i32x4_add(sums[1], i32x4_dot_i16x8(i32x4_splat(pair), right));
            }
        }
        for n in 0..N {
            let half = |half: usize| -> [f32; 4] {
                let sum = i32x4_sub(sums[n][half], i32x4_mul(load(self.zeros[half]), i32x4_splat(strip.sums[n])));
                let scale = f32x4_mul(f32x4_splat(scale), load(self.scales[half]));
                store(f32x4_add(f32x4_mul(f32x4_convert_i32x4(sum), scale), load(self.bias[half])))
            };
            let made = [half(0), half(1)];
            let row = &mut rows[n][first..];
            match row.first_chunk_mut::<COLUMNS>() {
                Some(whole) => *whole = bytemuck::cast(made),
                None => row.copy_from_slice(&made.as_flattened()[..row.len()]),
            }
        }
    }
}
