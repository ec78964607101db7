//! Products of matrices that are stored row by row, on rten's kernels.

use std::ops::Range;

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::prelude::*;
use rten_tensor::{Matrix, NdTensorView};

/// So many rows are updated by one product. Inside such a panel, the work is done a row at a time.
pub const PANEL: usize = 64;

/// A part of a matrix whose rows have `width` values.
pub fn view(values: &[f32], width: usize, rows: Range<usize>, columns: Range<usize>) -> Matrix<'_> {
    NdTensorView::from_data([values.len() / width, width], values).slice((rows, columns))
}

/// Adds `factor` × `a` × `b` to `sums`.
pub fn add_product(sums: &mut [f32], factor: f32, a: Matrix, b: Matrix) {
    if !a.is_empty() && !b.is_empty() {
        let options = GemmOptions { alpha: factor, beta: 1.0, ..GemmOptions::default() };
        let done = GemmExecutor::<f32>::new().gemm(sums, GemmInputA::Unpacked(a), GemmInputB::Unpacked(b), options);
        done.expect("the shapes fit");
    }
}

pub fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}
