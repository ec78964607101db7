//! A band of a channel's rows, copied out with its padding as one plane for each phase of the strides. There every tap is
//! a fixed distance from its output, so that whatever the window, the band's outputs are one flat sum of shifted copies.

use serde::{Deserialize, Serialize};

use super::Activation;

/// The most outputs that are summed at once.
pub const RUN: usize = 32;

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

    /// `None` where the filter covers more than the padded input.
    pub fn outputs(&self, inputs: usize) -> Option<usize> {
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

/// Where things lie in a band, for one size of input.
pub struct Layout {
    windows: [Window; 2],
    pub input: [usize; 2],
    pub output: [usize; 2],
    /// The rows of output that a band makes.
    pub rows: usize,
    pub pitch: usize,
    /// The elements of a phase.
    plane: usize,
    pub taps: Vec<usize>,
    /// For each phase of the columns: its first in the input, that one's place in a row of the band, and their number.
    columns: Vec<[usize; 3]>,
}

impl Layout {
    /// It holds about `elements`, unless that is too few rows, and makes at most one of so many `shares` of the output.
    pub fn new(
        windows @ [down, across]: [Window; 2],
        input: [usize; 2],
        elements: usize,
        shares: usize,
    ) -> Option<Self> {
        let output = [down.outputs(input[0])?, across.outputs(input[1])?];
        let pitch = output[1] + across.reach();
        let rows = (elements / (pitch * down.stride * across.stride))
            .max(2 * down.reach())
            .clamp(1, output[0].div_ceil(shares));
        let plane = (rows + down.reach()) * pitch;
        let row_of_taps =
            |(high, y)| across.taps().map(move |(low, x)| (high * across.stride + low) * plane + y * pitch + x);
        let columns = |phase: usize| {
            let place = across.before.saturating_sub(phase).div_ceil(across.stride).min(pitch);
            let first = (place * across.stride + phase).saturating_sub(across.before);
            [first, place, input[1].saturating_sub(first).div_ceil(across.stride).min(pitch - place)]
        };
        let taps = down.taps().flat_map(row_of_taps).collect();
        let columns = (0..across.stride).map(columns).collect();
        Some(Self { windows, input, output, rows, pitch, plane, taps, columns })
    }

    /// The elements of a band, whose padding at the sides is never written. Whole runs reach past its planes.
    pub fn room(&self) -> usize {
        self.windows[0].stride * self.windows[1].stride * self.plane + self.pitch + RUN
    }

    /// How many sums make so many rows of output.
    pub fn sums(&self, rows: usize) -> usize {
        ((rows - 1) * self.pitch + self.output[1]).next_multiple_of(RUN)
    }

    /// Leaves out the sums that lie between the rows.
    pub fn empty(&self, sums: &[f32], activation: Activation, made: &mut [f32]) {
        for (sums, made) in sums.chunks(self.pitch).zip(made.chunks_exact_mut(self.output[1])) {
            activation.copy(sums, 1, made);
        }
    }

    /// For `rows` of output, from `top` on. The input goes on past its `channel`, which saves the last loads a check.
    pub fn fill(&self, band: &mut [f32], channel: &[f32], activation: Activation, top: usize, rows: usize) {
        let [down, across] = self.windows;
        let [height, width] = self.input;
        for high in 0..down.stride {
            for (low, &[first, place, count]) in self.columns.iter().enumerate().filter(|(_, [.., count])| *count > 0) {
                let plane =
                    &mut band[(high * across.stride + low) * self.plane..][..(rows + down.reach()) * self.pitch];
                for (y, row) in plane.chunks_exact_mut(self.pitch).enumerate() {
                    let row = &mut row[place..][..count];
                    match ((top + y) * down.stride + high).checked_sub(down.before).filter(|&y| y < height) {
                        Some(y) => activation.copy(&channel[y * width + first..], across.stride, row),
                        // With one band, those rows are never written either.
                        None if self.rows < self.output[0] => row.fill(0.0),
                        None => {}
                    }
                }
            }
        }
    }
}
