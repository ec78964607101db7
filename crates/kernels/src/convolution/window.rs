//! Where a filter lies on an image.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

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

    /// Where that tap of that output lies among the `inputs`, unless it is on the padding.
    pub(super) fn under(&self, output: usize, tap: usize, inputs: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.before).filter(|&at| at < inputs)
    }

    /// The outputs none of whose taps is on the padding.
    pub(super) fn inner(&self, inputs: usize) -> Range<usize> {
        let end = (self.before + inputs).checked_sub(self.span()).map_or(0, |room| room / self.stride + 1);
        self.before.div_ceil(self.stride).min(end)..end
    }
}

/// Of one input. A sound is an image with one row.
pub(super) struct Geometry {
    pub windows: [Window; 2],
    pub batch: usize,
    pub channels: usize,
    pub input: [usize; 2],
    pub output: [usize; 2],
}

impl Geometry {
    pub fn new(windows: &[Window], shape: &[usize]) -> Option<Self> {
        let (windows, input) = match (windows, shape) {
            (&[across], &[_, _, width]) => ([Window::POINT, across], [1, width]),
            (&[down, across], &[_, _, height, width]) => ([down, across], [height, width]),
            _ => return None,
        };
        let output = [windows[0].outputs(input[0])?, windows[1].outputs(input[1])?];
        Some(Self { windows, batch: shape[0], channels: shape[1], input, output })
    }

    pub fn padded_size(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.windows[axis].before + self.input[axis] + self.windows[axis].after)
    }

    /// Each pixel of `image` has so many `words`.
    pub fn padded<'a>(&self, image: &'a [u32], words: usize, blank: u32) -> Cow<'a, [u32]> {
        let [height, width] = self.padded_size();
        if [height, width] == self.input {
            return image.into();
        }
        let [down, across] = self.windows;
        let row = self.input[1] * words;
        let mut padded =
            Vec::with_capacity(self.batch.saturating_mul(height).saturating_mul(width).saturating_mul(words));
        for (at, own) in image.chunks_exact(row.max(1)).enumerate() {
            let y = at / self.input[0] * height + down.before + at % self.input[0];
            padded.resize((y * width + across.before) * words, blank);
            padded.extend_from_slice(own);
        }
        padded.resize(self.batch * height * width * words, blank);
        padded.into()
    }
}
