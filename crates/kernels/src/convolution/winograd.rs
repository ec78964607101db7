//! Winograd's method for a 3 × 3 filter: a square of outputs from one product at each point of a transformed patch.
//! A 4 × 4 square takes 36 multiplications in place of 144, and a 2 × 2 one 16 in place of 36.

use std::array::from_fn;
use std::ops::Range;

use rayon::prelude::*;

use super::transforms::{Large, Small, Transform, Whole};
use super::{Geometry, Window};
use crate::byte_dot;
use crate::codes::{Elements, SHARE};
use crate::epilogue::Writer;
use crate::lanes::*;
use crate::matrix::{MatrixSpec, by_panel};
use crate::tiles::{PANEL, Panels, Rows, TILE};

/// With fewer channels or filters, the transforms cost what the products save.
const FEWEST_CHANNELS: usize = 16;
/// So wide a layer sees a small image, where the larger square's weights take longer to read than to multiply.
const MOST_FOR_LARGE: usize = 256 * 256;
/// With more, four times a sum of codes may not fit 32 bits.
const MOST_FOR_WHOLE: usize = 896;
/// The words of one block's transformed patches and sums, which stay in the second cache.
const BLOCK: usize = 160 * 1024;
/// The fewest squares of a block, so that each weight serves enough of them.
const FEWEST_SQUARES: usize = 24;

pub fn suits(windows: &[Window], spec: &MatrixSpec) -> bool {
    let is_plain = |window: &Window| (window.size, window.stride, window.dilation) == (3, 1, 1);
    let fills_vectors = match spec.multiplies_codes {
        false => spec.channels.is_multiple_of(4),
        // An exact 8-bit dot product is quicker still.
        true => spec.channels.is_multiple_of(8) && spec.channels <= MOST_FOR_WHOLE && !byte_dot().is_exact(),
    };
    windows.len() == 2
        && windows.iter().all(is_plain)
        && spec.channels.min(spec.columns) >= FEWEST_CHANNELS
        && fills_vectors
}

pub enum Winograd {
    Small(Points<Small, 4>),
    Large(Points<Large, 6>),
    /// With each filter's scale.
    Whole(Points<Whole, 4>, Vec<f32>),
}

impl Winograd {
    pub fn new(spec: &MatrixSpec, file: &[u8]) -> Self {
        match spec.multiplies_codes {
            true => Self::Whole(Points::new(spec, file), by_panel(spec.scales.iter().copied())),
            false if spec.channels * spec.columns <= MOST_FOR_LARGE => Self::Large(Points::new(spec, file)),
            false => Self::Small(Points::new(spec, file)),
        }
    }

    /// `bias` is for whole panels.
    pub fn run(&self, image: &Geometry, input: &Elements, bias: &[f32], writer: &Writer) {
        let biased = |at: usize, sums: v128| f32x4_add(sums, load_at(bias, at));
        match (self, input) {
            (Self::Small(points), Elements::Floats(floats)) => {
                points.run(image, bytemuck::cast_slice(floats), biased, writer)
            }
            (Self::Large(points), Elements::Floats(floats)) => {
                points.run(image, bytemuck::cast_slice(floats), biased, writer)
            }
            (Self::Whole(points, scales), Elements::Codes(codes, own)) => {
                let mut words = vec![0; codes.len() / 2];
                let shares = codes.par_chunks(SHARE).zip(words.par_chunks_mut(SHARE / 2));
                shares.for_each(|(codes, words)| own.centre(codes, bytemuck::cast_slice_mut(words)));
                let scales = Vec::from_iter(scales.iter().map(|scale| own.scale * scale / 4.0));
                let scaled =
                    |at: usize, sums: v128| biased(at, f32x4_mul(f32x4_convert_i32x4(sums), load_at(&scales, at)));
                points.run(image, &words, scaled, writer);
            }
            _ => unreachable!("a layer's input is codes only if its weights are"),
        }
    }
}

/// A matrix for each point of a patch, row by row.
pub struct Points<T: Transform<N>, const N: usize>(Vec<Panels<T::Arithmetic>>);

impl<T: Transform<N>, const N: usize> Points<T, N> {
    fn new(spec: &MatrixSpec, file: &[u8]) -> Self {
        let weight = if spec.multiplies_codes { MatrixSpec::unscaled } else { MatrixSpec::weight };
        let transformed = |at: usize| {
            let (column, channel) = (at / PANEL / spec.channels * PANEL + at % PANEL, at / PANEL % spec.channels);
            let rows: [_; 3] = from_fn(|y| T::filter(from_fn(|x| weight(spec, file, column, channel, 3 * y + x))));
            from_fn(|x| T::filter(rows.map(|row| row[x])))
        };
        let count = spec.columns.next_multiple_of(PANEL) * spec.channels;
        let all: Vec<[[f32; N]; N]> = (0..count).into_par_iter().map(transformed).collect();
        let point = |at: usize| {
            Panels::new(spec.channels / T::CHANNELS, spec.columns, |k, first| {
                let own = &all[first * spec.channels + k * T::CHANNELS * PANEL..];
                T::row(|channel, column| own[channel * PANEL + column][at % N][at / N])
            })
        };
        Self((0..N * N).map(point).collect())
    }

    /// `complete` makes floats of the sums of four filters, from that one on.
    fn run(&self, image: &Geometry, words: &[u32], complete: impl Fn(usize, v128) -> v128 + Sync, writer: &Writer) {
        let points = &self.0;
        let squares = Squares::<N> { image, grid: image.output.map(|size| size.div_ceil(N - 2)) };
        let count = image.batch * squares.grid[0] * squares.grid[1];
        let (depth, width) = (image.channels / T::CHANNELS, points[0].count() * PANEL);
        let most = (BLOCK / (N * N * (depth + width))).max(FEWEST_SQUARES);
        let each = count.div_ceil((count / most).max(1)).next_multiple_of(TILE).min(count).max(1);
        // A cache line more, so that neighbours do not fall on the same ones.
        let (patch, point) = (N * N * depth + 16, each * width + 16);
        let zeros = vec![0; depth];
        let room = || (vec![0; each * patch], vec![0; N * N * point]);
        (0..count.div_ceil(each)).into_par_iter().for_each_init(room, |(patches, sums), block| {
            let own = block * each..count.min((block + 1) * each);
            patches.par_chunks_mut(patch).zip(own.clone()).with_min_len(8).for_each(|(patch, square)| {
                squares.transform_input::<T>(square, words, &zeros, patch);
            });
            let starts = Vec::from_iter((0..own.len()).map(|at| at * patch));
            sums.par_chunks_mut(point).zip(points).enumerate().for_each(|(at, (sums, panels))| {
                let rows = Rows { words: patches, starts: &starts, runs: &[at * depth], run: depth };
                panels.multiply_block(rows, 0..panels.count(), &[], sums);
            });
            let room = || vec![0.0; (N - 2) * (N - 2) * width];
            own.into_par_iter().enumerate().with_min_len(8).for_each_init(room, |made, (at, square)| {
                Self::transform_output(&sums[at * width..], point, &complete, made);
                squares.finish(square, made, points[0].columns, writer);
            });
        });
    }

    /// The points of `sums` lie so far `apart`.
    fn transform_output(sums: &[u32], apart: usize, complete: impl Fn(usize, v128) -> v128, made: &mut [f32]) {
        let made = made.as_chunks_mut::<4>().0;
        let length = made.len() / ((N - 2) * (N - 2));
        let sums = &sums[..(N * N - 1) * apart + 4 * length];
        // SAFETY: `sums` was just cut to what is read, and `made` has that length for each pixel.
        for at in 0..length {
            let point = |y: usize, x: usize| {
                load(unsafe { *sums.as_ptr().add((y * N + x) * apart + 4 * at).cast::<[u32; 4]>() })
            };
            let mut columns = [[i32x4_splat(0); N]; N];
            for (x, column) in columns.iter_mut().enumerate() {
                *column = T::output(from_fn(|y| point(y, x)));
            }
            for (y, made) in made.chunks_exact_mut((N - 2) * length).enumerate().take(N - 2) {
                let row = T::output(from_fn(|x| columns[x][y]));
                (0..N - 2).for_each(|x| unsafe {
                    *made.get_unchecked_mut(x * length + at) = store(complete(4 * at, row[x]))
                });
            }
        }
    }
}

/// The outputs, as squares that each come of a patch of `N` by `N`.
struct Squares<'a, const N: usize> {
    image: &'a Geometry,
    grid: [usize; 2],
}

impl<const N: usize> Squares<'_, N> {
    /// Its picture, and its rows and columns of that one's output.
    fn place(&self, square: usize) -> (usize, [Range<usize>; 2]) {
        let at = [square / self.grid[1] % self.grid[0], square % self.grid[1]];
        let range = |axis: usize| at[axis] * (N - 2)..self.image.output[axis].min((at[axis] + 1) * (N - 2));
        (square / (self.grid[0] * self.grid[1]), [range(0), range(1)])
    }

    fn transform_input<T: Transform<N>>(&self, square: usize, words: &[u32], zeros: &[u32], patch: &mut [u32]) {
        let Geometry { windows: [down, across], input: [height, width], .. } = *self.image;
        let depth = zeros.len();
        let (picture, [rows, columns]) = self.place(square);
        let pixel =
            |y: usize, x: usize| match down.under(rows.start, y, height).zip(across.under(columns.start, x, width)) {
                Some((y, x)) => &words[((picture * height + y) * width + x) * depth..][..depth],
                None => zeros,
            };
        let length = depth / 4;
        let patch = &mut patch.as_chunks_mut::<4>().0[..N * N * length];
        // SAFETY: each pixel and each point has that length.
        for x in 0..N {
            let pixels: [_; N] = from_fn(|y| &pixel(y, x).as_chunks::<4>().0[..length]);
            for at in 0..length {
                let made = T::input(from_fn(|y| load(unsafe { *pixels[y].get_unchecked(at) })));
                (0..N).for_each(|y| unsafe { *patch.get_unchecked_mut((y * N + x) * length + at) = store(made[y]) });
            }
        }
        for row in patch.chunks_exact_mut(N * length) {
            for at in 0..length {
                let made = T::input(from_fn(|x| load(unsafe { *row.get_unchecked(x * length + at) })));
                (0..N).for_each(|x| unsafe { *row.get_unchecked_mut(x * length + at) = store(made[x]) });
            }
        }
    }

    /// `made` holds each pixel of the square, with room for whole panels.
    fn finish(&self, square: usize, made: &mut [f32], filters: usize, writer: &Writer) {
        let (picture, [rows, columns]) = self.place(square);
        let [height, width] = self.image.output;
        let room = filters.next_multiple_of(PANEL);
        let together = if room == filters { columns.len() } else { 1 };
        for (y, made) in rows.zip(made.chunks_exact_mut((N - 2) * room)) {
            for (x, made) in columns.clone().step_by(together).zip(made.chunks_mut(together * room)) {
                // SAFETY: squares do not overlap.
                unsafe {
                    writer.finish(((picture * height + y) * width + x) * filters, &mut made[..together * filters])
                };
            }
        }
    }
}
