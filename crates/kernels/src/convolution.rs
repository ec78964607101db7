//! Convolutions that are summed straight from their input, with their bias and the activations on either side.

mod activation;
mod band;
mod dense;

use std::array::from_fn;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::lanes::*;
use crate::{Output, ShapeMismatch};
pub use activation::{Activation, Line};
pub use band::Window;
use band::{Layout, RUN};

/// The elements of a depthwise band, which stays in the nearest cache.
const BAND: usize = 4096;
/// The least that is worth another thread.
const TASK: usize = 8192;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Convolution {
    /// One or two.
    pub windows: Vec<Window>,
    /// Whether each filter reads one channel. Else each reads all.
    pub is_depthwise: bool,
    /// Of the input.
    pub channels: usize,
    /// One after another, as in ONNX.
    pub filters: Vec<f32>,
    pub bias: Vec<f32>,
    pub before: Activation,
    pub after: Activation,
}

impl Convolution {
    pub fn run(&self, shape: &[usize], values: &[f32]) -> Result<Output, ShapeMismatch> {
        let (elements, shares) =
            if self.is_depthwise { (BAND, 1) } else { (dense::BANDS / self.channels, dense::SHARES) };
        let layout = match (&self.windows[..], shape) {
            _ if shape.get(1) != Some(&self.channels) => None,
            (&[across], &[_, _, width]) => Layout::new([Window::POINT, across], [1, width], elements, shares),
            (&[down, across], &[_, _, height, width]) => Layout::new([down, across], [height, width], elements, shares),
            _ => None,
        };
        let mismatch =
            || ShapeMismatch { layer: format!("a convolution of {} channels", self.channels), shape: shape.into() };
        let layout = layout.ok_or_else(mismatch)?;
        let shape = [&[shape[0], self.bias.len()], &layout.output[2 - self.windows.len()..]].concat();
        let mut made = vec![0.0; shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size))];
        if self.is_depthwise {
            self.depthwise(&layout, values, &mut made)
        } else {
            self.dense(&layout, values, &mut made)
        }
        Ok(Output { shape, values: made })
    }

    fn depthwise(&self, layout: &Layout, values: &[f32], made: &mut [f32]) {
        let [height, width] = layout.output;
        let taps = layout.taps.len();
        let read = layout.input[0] * layout.input[1];
        let each = TASK.div_ceil(height * width);
        let room = || (vec![0.0; layout.room()], vec![0.0; layout.sums(layout.rows)]);
        made.par_chunks_mut(each * height * width).enumerate().for_each_init(room, |(band, sums), (task, made)| {
            for (at, made) in (task * each..).zip(made.chunks_exact_mut(height * width)) {
                let filter = &self.filters[at % self.channels * taps..][..taps];
                let bias = self.bias[at % self.channels];
                for (top, made) in (0..).step_by(layout.rows).zip(made.chunks_mut(layout.rows * width)) {
                    let rows = made.len() / width;
                    layout.fill(band, &values[at * read..], self.before, top, rows);
                    sum(band, &layout.taps, filter, bias, &mut sums[..layout.sums(rows)]);
                    layout.empty(sums, self.after, made);
                }
            }
        });
    }
}

/// So many vectors at a time hide the time of an addition.
#[inline(never)]
fn sum(band: &[f32], taps: &[usize], filter: &[f32], bias: f32, sums: &mut [f32]) {
    for (run, made) in sums.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
        let band = &band[run * RUN..];
        let mut sums = [f32x4_splat(bias); RUN / 4];
        for (&tap, &weight) in taps.iter().zip(filter) {
            let shifted = band[tap..tap + RUN].as_chunks::<4>().0;
            let weight = f32x4_splat(weight);
            sums = from_fn(|at| multiply_add(load(shifted[at]), weight, sums[at]));
        }
        made.as_chunks_mut::<4>().0.iter_mut().zip(sums).for_each(|(made, sum)| *made = store(sum));
    }
}
