//! A convolution with one filter for each channel, with its bias and the clamps on either side of it.
//!
//! A band of a channel's rows is copied out with its padding, as one plane for each phase of the strides. There every tap
//! is a fixed distance from its output, so that whatever the window, the band is one flat sum of shifted copies.

use std::array::from_fn;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::lanes::*;
use crate::{Made, Misfit};

/// Outputs are summed so many vectors at a time, which hides the time of an addition.
const VECTORS: usize = 8;
const RUN: usize = 4 * VECTORS;
/// The elements of a band, which stays in the nearest cache.
const BAND: usize = 4096;
/// The least that is worth another thread.
const TASK: usize = 8192;

/// How a filter slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl Window {
    pub const POINT: Self = Self { size: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// The distance that the filter covers.
    pub fn span(&self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    fn outputs(&self, inputs: usize) -> Option<usize> {
        Some((self.before + inputs + self.after).checked_sub(self.span())? / self.stride + 1)
    }

    /// How far past its output the last tap lies, within a phase.
    fn reach(&self) -> usize {
        (self.span() - 1) / self.stride
    }

    /// The phase of each tap, and its distance within that.
    fn taps(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.size).map(move |tap| (tap * self.dilation % self.stride, tap * self.dilation / self.stride))
    }
}

/// The least and the most. NaN passes through.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clamp(pub f32, pub f32);

impl Clamp {
    pub const NONE: Self = Self(f32::NEG_INFINITY, f32::INFINITY);

    #[inline(always)]
    fn of(self, values: v128) -> v128 {
        f32x4_pmin(f32x4_pmax(values, f32x4_splat(self.0)), f32x4_splat(self.1))
    }

    /// Of every `step`th element of `from`, for as many as `to` holds.
    #[inline(always)]
    fn copy(self, from: &[f32], step: usize, to: &mut [f32]) {
        let mut done = 0;
        if let Some(last) = to.len().checked_sub(4).filter(|_| step == 1) {
            let from = &from[..to.len()];
            for (to, &four) in to.as_chunks_mut::<4>().0.iter_mut().zip(from.as_chunks::<4>().0) {
                *to = store(self.of(load(four)));
            }
            to[last..].as_chunks_mut::<4>().0[0] = store(self.of(load(from[last..].as_chunks::<4>().0[0])));
            return;
        } else if step == 2 {
            for (to, eight) in to.as_chunks_mut::<4>().0.iter_mut().zip(from.as_chunks::<4>().0.as_chunks::<2>().0) {
                *to = store(self.of(i32x4_shuffle::<0, 2, 4, 6>(load(eight[0]), load(eight[1]))));
                done += 4;
            }
        }
        for at in done..to.len() {
            to[at] = store::<[f32; 4]>(self.of(f32x4_splat(from[at * step])))[0];
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Depthwise {
    /// One or two.
    pub windows: Vec<Window>,
    /// Channel by channel.
    pub filters: Vec<f32>,
    pub bias: Vec<f32>,
    pub before: Clamp,
    pub after: Clamp,
}

/// Where things lie in a band, for one size of input.
struct Layout {
    windows: [Window; 2],
    input: [usize; 2],
    output: [usize; 2],
    /// The rows of output that a band makes.
    rows: usize,
    pitch: usize,
    /// The elements of a phase.
    plane: usize,
    taps: Vec<usize>,
    /// For each phase of the columns: its first in the input, that one's place in a row of the band, and their number.
    columns: Vec<[usize; 3]>,
}

impl Layout {
    fn new(windows @ [down, across]: [Window; 2], input: [usize; 2]) -> Option<Self> {
        let output = [down.outputs(input[0])?, across.outputs(input[1])?];
        let pitch = output[1] + across.reach();
        let rows = (BAND / (pitch * down.stride * across.stride)).max(4 * down.reach()).clamp(1, output[0]);
        let plane = (rows + down.reach()) * pitch;
        let row_of_taps =
            |(high, y)| across.taps().map(move |(low, x)| (high * across.stride + low) * plane + y * pitch + x);
        let columns = |phase: usize| {
            let place = across.before.saturating_sub(phase).div_ceil(across.stride).min(pitch);
            let first = (place * across.stride + phase).saturating_sub(across.before);
            [first, place, input[1].saturating_sub(first).div_ceil(across.stride).min(pitch - place)]
        };
        let (taps, columns) = (down.taps().flat_map(row_of_taps).collect(), (0..across.stride).map(columns).collect());
        Some(Self { windows, input, output, rows, pitch, plane, taps, columns })
    }

    /// A band, whose padding at the sides is never written, and its sums. Whole runs reach past the end of each.
    fn room(&self) -> (Vec<f32>, Vec<[f32; RUN]>) {
        let phases = self.windows[0].stride * self.windows[1].stride;
        (vec![0.0; phases * self.plane + self.pitch + RUN], vec![[0.0; RUN]; (self.rows * self.pitch).div_ceil(RUN)])
    }

    /// For `rows` of output, from `top` on. The input goes on past its `channel`, which saves the last loads a check.
    fn fill(&self, band: &mut [f32], channel: &[f32], clamp: Clamp, top: usize, rows: usize) {
        let ([down, across], [height, width]) = (self.windows, self.input);
        for high in 0..down.stride {
            for (low, &[first, place, count]) in self.columns.iter().enumerate().filter(|(_, [.., count])| *count > 0) {
                let plane =
                    &mut band[(high * across.stride + low) * self.plane..][..(rows + down.reach()) * self.pitch];
                for (y, row) in plane.chunks_exact_mut(self.pitch).enumerate() {
                    let row = &mut row[place..][..count];
                    match ((top + y) * down.stride + high).checked_sub(down.before).filter(|&y| y < height) {
                        Some(y) => clamp.copy(&channel[y * width + first..], across.stride, row),
                        // With one band, those rows are never written either.
                        None if self.rows < self.output[0] => row.fill(0.0),
                        None => {}
                    }
                }
            }
        }
    }
}

impl Depthwise {
    pub fn run(&self, shape: &[usize], values: &[f32]) -> Result<Made, Misfit> {
        let channels = self.bias.len();
        let layout = match (&self.windows[..], shape) {
            _ if shape.get(1) != Some(&channels) => None,
            (&[across], &[_, _, width]) => Layout::new([Window::POINT, across], [1, width]),
            (&[down, across], &[_, _, height, width]) => Layout::new([down, across], [height, width]),
            _ => None,
        };
        let misfit =
            || Misfit { layer: format!("a depthwise convolution of {channels} channels"), shape: shape.into() };
        let layout = layout.ok_or_else(misfit)?;
        let ([height, width], taps) = (layout.output, layout.taps.len());
        let (read, each) = (layout.input[0] * layout.input[1], TASK.div_ceil(height * width));
        let mut made = vec![0.0; shape[0] * channels * height * width];
        let tasks = made.par_chunks_mut(each * height * width).enumerate();
        tasks.for_each_init(
            || layout.room(),
            |(band, sums), (task, made)| {
                for (at, made) in (task * each..).zip(made.chunks_exact_mut(height * width)) {
                    let (filter, bias) = (&self.filters[at % channels * taps..][..taps], self.bias[at % channels]);
                    for (top, made) in (0..).step_by(layout.rows).zip(made.chunks_mut(layout.rows * width)) {
                        let rows = made.len() / width;
                        layout.fill(band, &values[at * read..], self.before, top, rows);
                        let sums = &mut sums[..((rows - 1) * layout.pitch + width).div_ceil(RUN)];
                        sum(band, &layout.taps, filter, bias, sums);
                        for (sums, made) in sums.as_flattened().chunks(layout.pitch).zip(made.chunks_exact_mut(width)) {
                            self.after.copy(sums, 1, made);
                        }
                    }
                }
            },
        );
        Ok(Made { shape: [&shape[..2], &layout.output[2 - self.windows.len()..]].concat(), values: made })
    }
}

#[inline(never)]
fn sum(band: &[f32], taps: &[usize], filter: &[f32], bias: f32, sums: &mut [[f32; RUN]]) {
    for (run, made) in sums.iter_mut().enumerate() {
        let (band, mut sums) = (&band[run * RUN..], [f32x4_splat(bias); VECTORS]);
        for (&tap, &weight) in taps.iter().zip(filter) {
            let (shifted, weight) = (band[tap..tap + RUN].as_chunks::<4>().0, f32x4_splat(weight));
            sums = from_fn(|at| multiply_add(load(shifted[at]), weight, sums[at]));
        }
        made.as_chunks_mut::<4>().0.iter_mut().zip(sums).for_each(|(made, sum)| *made = store(sum));
    }
}
