//! One free axis of an input as a later value has it, after the kernels that slid along it.

use crate::lower::window::Window;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Track {
    /// The input's axis, by its number among the free ones.
    pub root: usize,
    /// How many of the input's elements one step here is.
    pub stride: i64,
    /// The least length of the input that gives one element here.
    pub least: i64,
    /// The greatest length that gives one element here, and of which no kernel skips the end.
    full: i64,
}

impl Track {
    pub fn new(root: usize) -> Self {
        Self { root, stride: 1, least: 1, full: 1 }
    }

    /// Whether it is as long as the input's axis.
    pub fn is_unchanged(self) -> bool {
        self == Self::new(self.root)
    }

    pub fn through(self, window: Window) -> Self {
        let [size, stride, dilation, before, after] =
            [window.size, window.stride, window.dilation, window.before, window.after].map(|n| n as i64);
        let unpadded = (size - 1).saturating_mul(dilation).saturating_add(1) - before - after;
        self.after(stride, unpadded, unpadded.saturating_add(after.min(stride - 1)))
    }

    pub fn padded(self, by: i64) -> Self {
        let length = 1i64.saturating_sub(by);
        self.after(1, length, length)
    }

    /// After a step that makes one element of `least` to `full` of these.
    fn after(self, stride: i64, least: i64, full: i64) -> Self {
        Self {
            stride: self.stride.saturating_mul(stride),
            least: self.beyond_one(least).saturating_add(self.least),
            full: self.beyond_one(full).saturating_add(self.full),
            ..self
        }
    }

    fn beyond_one(self, length: i64) -> i64 {
        length.saturating_sub(1).saturating_mul(self.stride)
    }

    /// The length of the input at which there are `length` elements here.
    pub fn input_for(self, length: usize) -> Option<usize> {
        let input = self.beyond_one(i64::try_from(length).ok()?).saturating_add(self.full);
        u32::try_from(input).ok().filter(|&input| input > 0).map(|input| input as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lengths_are_those_of_sliding_the_kernels() {
        let window = |size, stride, pad| Window { size, stride, before: pad, after: pad, dilation: 1 };
        let windows = [window(16, 8, 0), window(3, 2, 1), window(5, 1, 2), window(3, 3, 0)];
        let slide = |length: usize, w: &Window| Some((length + w.before + w.after).checked_sub(w.size)? / w.stride + 1);
        let output = |input: usize| windows.iter().try_fold(input + 4, slide);
        let track = windows.into_iter().fold(Track::new(0).padded(4), Track::through);

        assert_eq!((1..).find(|&input| output(input).is_some()), Some(track.least as usize));
        assert_eq!([1, 2].map(|length| track.input_for(length)), [Some(52), Some(100)]);
        assert_eq!([52, 60, 100].map(output), [Some(1), Some(1), Some(2)]);
    }
}
