//! Windows that see one channel each. Sixteen channels of a pixel are taken together.

use std::array::from_fn;
use std::borrow::Cow;

use rayon::prelude::*;

use super::Geometry;
use crate::epilogue::Writer;
use crate::lanes::*;
use crate::matrix::MatrixSpec;

const GROUP: usize = 16;
/// The outputs that are summed before they are finished, which stay in the nearest cache.
const BAND: usize = 4096;

type Group = [[f32; 4]; GROUP / 4];

pub struct Depthwise {
    /// For each group of channels, its bias and then its taps.
    weights: Vec<Group>,
    taps: usize,
}

impl Depthwise {
    pub fn new(spec: &MatrixSpec, file: &[u8], bias: &[f32]) -> Self {
        let weight = |channel: usize, at: usize| match at.checked_sub(1) {
            Some(tap) => spec.weight(file, channel, 0, tap),
            None => bias.get(channel).copied().unwrap_or(0.0),
        };
        let of_group = |first: usize| {
            (0..=spec.taps).map(move |at| bytemuck::cast(from_fn::<f32, GROUP, _>(|own| weight(first + own, at))))
        };
        Self { weights: (0..spec.columns).step_by(GROUP).flat_map(of_group).collect(), taps: spec.taps }
    }

    pub fn run(&self, image: &Geometry, floats: &[f32], writer: &Writer) {
        slide(image, floats, writer, |group, taps, pixel| {
            let weights = &self.weights[group * (self.taps + 1)..][..=self.taps];
            let mut sums = weights[0].map(load);
            for &(tap, offset) in taps {
                // SAFETY: a tap is one of the filter's, and `slide` promises the rest.
                let (weights, under) = unsafe { (weights.get_unchecked(1 + tap), &*pixel.add(offset).cast::<Group>()) };
                sums = from_fn(|at| multiply_add(load(under[at]), load(weights[at]), sums[at]));
            }
            sums
        });
    }
}

pub fn max_pool(image: &Geometry, floats: &[f32], writer: &Writer) {
    slide(image, floats, writer, |_, taps, pixel| {
        let mut most = [f32x4_splat(f32::NEG_INFINITY); GROUP / 4];
        for &(_, offset) in taps {
            // SAFETY: `slide` promises it.
            let under = unsafe { &*pixel.add(offset).cast::<Group>() };
            most = from_fn(|at| f32x4_pmax(most[at], load(under[at])));
        }
        most
    });
}

/// `combine(group, taps, pixel)` gives one group of one output. Each tap that is not on the padding comes with the
/// distance from `pixel` at which a whole group can be read.
#[inline(always)]
fn slide(
    image: &Geometry,
    floats: &[f32],
    writer: &Writer,
    combine: impl Fn(usize, &[(usize, usize)], *const f32) -> [v128; GROUP / 4] + Sync,
) {
    let Geometry { windows: [down, across], batch, channels, input: [height, width], output } = *image;
    assert_eq!(floats.len(), batch * height * width * channels);
    // A pixel's last group reaches into the next pixel, whose own sums then overwrite what it made there.
    let floats =
        if channels.is_multiple_of(GROUP) { Cow::Borrowed(floats) } else { [floats, &[0.0; GROUP]].concat().into() };
    let inner = across.inner(width);
    let pixels = (BAND / channels.max(1)).clamp(1, output[1]);
    let bands = output[1].div_ceil(pixels);
    let room = || (vec![0.0; pixels * channels + GROUP], Vec::new());
    (0..batch * output[0] * bands).into_par_iter().for_each_init(room, |(sums, taps), task| {
        let (row, first) = (task / bands, task % bands * pixels);
        let own = first..output[1].min(first + pixels);
        let mut shift = 0;
        for x in own.clone() {
            if x > first.max(inner.start) && inner.contains(&x) {
                shift += across.stride * channels;
            } else {
                shift = 0;
                taps.clear();
                for (high, y) in (0..down.size).filter_map(|tap| Some((tap, down.under(row % output[0], tap, height)?)))
                {
                    let start = (row / output[0] * height + y) * width;
                    let tap = |low: usize| {
                        Some((high * across.size + low, (start + across.under(x, low, width)?) * channels))
                    };
                    taps.extend((0..across.size).filter_map(tap));
                }
            }
            let sums = &mut sums[(x - first) * channels..][..channels.next_multiple_of(GROUP)];
            for (group, sums) in sums.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
                let made = combine(group, taps, floats.as_ptr().wrapping_add(shift + group * GROUP));
                *sums = bytemuck::cast(made.map(store::<[f32; 4]>));
            }
        }
        // SAFETY: each task has its own pixels.
        unsafe { writer.finish((row * output[1] + first) * channels, &mut sums[..own.len() * channels]) };
    });
}
