//! A convolution of few filters over every channel. rten copies out each window for its matrix product, and with few
//! filters to share that copy, it takes as long as the product.

use std::array::from_fn;

use rayon::prelude::*;

use super::Convolution;
use super::band::Layout;
use crate::lanes::*;

/// The elements of every channel's band together, which stay in the second cache.
pub const BANDS: usize = 64 * 1024;
/// The fewest bands of a picture, for threads to share.
pub const SHARES: usize = 4;
/// A tile of so many filters and outputs keeps its sums in registers.
const FILTERS: usize = 4;
const OUTPUTS: usize = 8;

/// A place in the bands, and what each filter of a tile weighs it by.
struct Tap {
    place: usize,
    weights: [f32; FILTERS],
}

impl Convolution {
    pub(super) fn dense(&self, layout: &Layout, values: &[f32], made: &mut [f32]) {
        let [height, width] = layout.output;
        let read = layout.input[0] * layout.input[1];
        let filters = self.bias.len();
        // An odd number of cache lines, so that the channels do not fall on the same ones.
        let room = 16 * (layout.room().div_ceil(16) | 1);
        let each = self.channels * layout.taps.len();
        let tile = |first: usize| {
            let places = (0..self.channels).flat_map(|channel| layout.taps.iter().map(move |tap| channel * room + tap));
            let weights =
                |at: usize| from_fn(|filter| self.filters.get((first + filter) * each + at).copied().unwrap_or(0.0));
            Vec::from_iter(places.enumerate().map(|(at, place)| Tap { place, weights: weights(at) }))
        };
        let tiles = Vec::from_iter((0..filters).step_by(FILTERS).map(tile));

        let bands = height.div_ceil(layout.rows);
        let mut tasks =
            Vec::from_iter((0..made.len() / (filters * height * width) * bands).map(|_| Vec::with_capacity(filters)));
        for (at, plane) in made.chunks_exact_mut(height * width).enumerate() {
            tasks[at / filters * bands..]
                .iter_mut()
                .zip(plane.chunks_mut(layout.rows * width))
                .for_each(|(task, rows)| task.push(rows));
        }
        let scratch = || (vec![0.0; self.channels * room], from_fn(|_| vec![0.0; layout.sums(layout.rows)]));
        tasks.into_par_iter().enumerate().for_each_init(scratch, |(all, sums), (task, mut made)| {
            let first = task / bands * self.channels;
            let top = task % bands * layout.rows;
            let rows = made[0].len() / width;
            for (channel, band) in (first..).zip(all.chunks_exact_mut(room)) {
                layout.fill(band, &values[channel * read..], self.before, top, rows);
            }
            for ((taps, bias), made) in tiles.iter().zip(self.bias.chunks(FILTERS)).zip(made.chunks_mut(FILTERS)) {
                sum(
                    all,
                    taps,
                    from_fn(|at| bias.get(at).copied().unwrap_or(0.0)),
                    (rows - 1) * layout.pitch + width,
                    sums,
                );
                sums.iter().zip(made).for_each(|(sums, made)| layout.empty(sums, self.after, made));
            }
        });
    }
}

#[inline(never)]
fn sum(bands: &[f32], taps: &[Tap], bias: [f32; FILTERS], count: usize, made: &mut [Vec<f32>; FILTERS]) {
    let furthest = taps.iter().map(|tap| tap.place).max().unwrap_or(0);
    for first in (0..count).step_by(OUTPUTS) {
        let bands = &bands[first..][..furthest + OUTPUTS];
        let mut sums = bias.map(|bias| [f32x4_splat(bias); 2]);
        for Tap { place, weights } in taps {
            // SAFETY: `bands` reaches so far past the furthest place.
            let [left, right] = unsafe { bands.as_ptr().add(*place).cast::<[[f32; 4]; 2]>().read() }.map(load);
            for (sums, &weight) in sums.iter_mut().zip(weights) {
                *sums = [
                    multiply_add(left, f32x4_splat(weight), sums[0]),
                    multiply_add(right, f32x4_splat(weight), sums[1]),
                ];
            }
        }
        for (made, sums) in made.iter_mut().zip(sums) {
            made[first..first + OUTPUTS].copy_from_slice(sums.map(store::<[f32; 4]>).as_flattened());
        }
    }
}
