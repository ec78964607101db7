//! Winograd's method for a 3 × 3 filter: a square of outputs from one product at each point of a transformed patch.
//! A 4 × 4 square takes 36 multiplications in place of 144, and a 2 × 2 one 16 in place of 36.

use std::array::from_fn;
use std::ops::Range;

use rayon::prelude::*;

use super::{Geometry, Window};
use crate::epilogue::Writer;
use crate::lanes::*;
use crate::matrix::MatrixSpec;
use crate::tiles::{Arithmetic, Floats, PANEL, Panels, Rows};

/// With fewer channels or filters, the transforms cost what the products save.
const FEWEST_CHANNELS: usize = 16;
/// So wide a layer sees a small image, where the larger square's weights take longer to read than to multiply.
const MOST_FOR_LARGE: usize = 256 * 256;
/// The floats of one block's transformed patches and sums, which stay in the second cache.
const BLOCK: usize = 160 * 1024;
/// The fewest squares of a block, so that each weight serves enough of them.
const FEWEST_SQUARES: usize = 24;

pub fn suits(windows: &[Window], spec: &MatrixSpec) -> bool {
    let is_plain = |window: &Window| (window.size, window.stride, window.dilation) == (3, 1, 1);
    let is_wide = spec.channels.min(spec.columns) >= FEWEST_CHANNELS && spec.channels.is_multiple_of(4);
    windows.len() == 2 && windows.iter().all(is_plain) && spec.codes.is_none() && is_wide
}

/// The three transforms along one axis, for a patch of `N` and so a square of `N - 2`.
trait Transform<const N: usize> {
    fn filter(taps: [f32; 3]) -> [f32; N];
    fn input(patch: [v128; N]) -> [v128; N];
    /// Its last two are of no use.
    fn output(sums: [v128; N]) -> [v128; N];
}

/// At the points 0, 1, -1 and infinity.
struct Small;

impl Transform<4> for Small {
    fn filter([a, b, c]: [f32; 3]) -> [f32; 4] {
        [a, (a + b + c) / 2.0, (a - b + c) / 2.0, c]
    }

    #[inline(always)]
    fn input([a, b, c, d]: [v128; 4]) -> [v128; 4] {
        [f32x4_sub(a, c), f32x4_add(b, c), f32x4_sub(c, b), f32x4_sub(d, b)]
    }

    #[inline(always)]
    fn output([a, b, c, d]: [v128; 4]) -> [v128; 4] {
        [f32x4_add(a, f32x4_add(b, c)), f32x4_add(f32x4_sub(b, c), d), a, a]
    }
}

/// At the points 0, 1, -1, 2, -2 and infinity.
struct Large;

#[inline(always)]
fn scaled_add(factor: f32, a: v128, b: v128) -> v128 {
    multiply_add(f32x4_splat(factor), a, b)
}

impl Transform<6> for Large {
    fn filter([a, b, c]: [f32; 3]) -> [f32; 6] {
        [
            a / 4.0,
            -(a + b + c) / 6.0,
            -(a - b + c) / 6.0,
            (a + 2.0 * b + 4.0 * c) / 24.0,
            (a - 2.0 * b + 4.0 * c) / 24.0,
            c,
        ]
    }

    #[inline(always)]
    fn input([a, b, c, d, e, f]: [v128; 6]) -> [v128; 6] {
        let (near_even, near_odd) = (scaled_add(-4.0, c, e), scaled_add(-4.0, b, d));
        let (far_even, far_odd) = (f32x4_sub(e, c), f32x4_sub(d, b));
        [
            scaled_add(4.0, f32x4_sub(a, c), far_even),
            f32x4_add(near_even, near_odd),
            f32x4_sub(near_even, near_odd),
            scaled_add(2.0, far_odd, far_even),
            scaled_add(-2.0, far_odd, far_even),
            scaled_add(-4.0, far_odd, f32x4_sub(f, d)),
        ]
    }

    #[inline(always)]
    fn output([a, b, c, d, e, f]: [v128; 6]) -> [v128; 6] {
        let (near_even, near_odd) = (f32x4_add(b, c), f32x4_sub(b, c));
        let (far_even, far_odd) = (f32x4_add(d, e), f32x4_sub(d, e));
        let first = f32x4_add(a, f32x4_add(near_even, far_even));
        let last = f32x4_add(scaled_add(8.0, far_odd, near_odd), f);
        [first, scaled_add(2.0, far_odd, near_odd), scaled_add(4.0, far_even, near_even), last, a, a]
    }
}

pub struct Winograd {
    /// A matrix for each point of a patch, row by row.
    points: Vec<Panels<Floats>>,
}

impl Winograd {
    pub fn new(spec: &MatrixSpec, file: &[u8]) -> Self {
        match spec.channels * spec.columns <= MOST_FOR_LARGE {
            true => Self::transforming::<Large, 6>(spec, file),
            false => Self::transforming::<Small, 4>(spec, file),
        }
    }

    fn transforming<T: Transform<N>, const N: usize>(spec: &MatrixSpec, file: &[u8]) -> Self {
        let transformed = |at: usize| {
            let (column, channel) = (at / PANEL / spec.channels * PANEL + at % PANEL, at / PANEL % spec.channels);
            let rows: [_; 3] = from_fn(|y| T::filter(from_fn(|x| spec.weight(file, column, channel, 3 * y + x))));
            from_fn(|x| T::filter(rows.map(|row| row[x])))
        };
        let count = spec.columns.next_multiple_of(PANEL) * spec.channels;
        let all: Vec<[[f32; N]; N]> = (0..count).into_par_iter().map(transformed).collect();
        let point = |at: usize| {
            let row =
                |k: usize, first: usize| from_fn(|own| all[first * spec.channels + k * PANEL + own][at % N][at / N]);
            Panels::new(spec.channels, spec.columns, row)
        };
        Self { points: (0..N * N).map(point).collect() }
    }

    pub fn run(&self, image: &Geometry, floats: &[f32], bias: &[f32], writer: &Writer) {
        match self.points.len() {
            16 => self.in_blocks::<Small, 4>(image, floats, bias, writer),
            _ => self.in_blocks::<Large, 6>(image, floats, bias, writer),
        }
    }

    fn in_blocks<T: Transform<N>, const N: usize>(
        &self,
        image: &Geometry,
        floats: &[f32],
        bias: &[f32],
        writer: &Writer,
    ) {
        let squares = Squares::<N> { image, grid: image.output.map(|size| size.div_ceil(N - 2)) };
        let count = image.batch * squares.grid[0] * squares.grid[1];
        let (channels, width) = (image.channels, bias.len());
        let most = (BLOCK / (N * N * (channels + width))).max(FEWEST_SQUARES);
        let each = count.div_ceil((count / most).max(1)).next_multiple_of(Floats::ROWS).max(1);
        // A square's points lie together, and squares an odd number of cache lines apart, so that no two collide there.
        let [patch, sums] = [channels, width].map(|floats| floats * N * N + 16);
        let zeros = vec![0.0; channels];
        let room = || (vec![0.0; each.min(count) * patch], vec![0.0; each.min(count) * sums]);
        (0..count.div_ceil(each)).into_par_iter().for_each_init(room, |(patches, sums), block| {
            let own = block * each..count.min((block + 1) * each);
            patches.par_chunks_mut(patch).zip(own.clone()).with_min_len(8).for_each(|(patch, square)| {
                squares.transform_input::<T>(square, floats, &zeros, patch);
            });
            let starts = Vec::from_iter((0..own.len()).map(|at| at * patch));
            let point = sums.len() / (N * N) / PANEL * PANEL;
            sums.par_chunks_mut(point).zip(&self.points).enumerate().for_each(|(at, (sums, panels))| {
                let rows = Rows {
                    words: bytemuck::cast_slice(patches),
                    starts: &starts,
                    runs: &[at * channels],
                    run: channels,
                };
                panels.multiply_block(rows, 0..panels.count(), &[], bytemuck::cast_slice_mut(sums));
            });
            let room = || vec![0.0; (N - 2) * (N - 2) * width];
            own.into_par_iter().enumerate().with_min_len(8).for_each_init(room, |made, (at, square)| {
                transform_output::<T, N>(&sums[at * width..], point, bias, made);
                squares.finish(square, made, self.points[0].columns, writer);
            });
        });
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

    fn transform_input<T: Transform<N>>(&self, square: usize, floats: &[f32], zeros: &[f32], patch: &mut [f32]) {
        let Geometry { windows: [down, across], channels, input: [height, width], .. } = *self.image;
        let (picture, [rows, columns]) = self.place(square);
        let pixel =
            |y: usize, x: usize| match down.under(rows.start, y, height).zip(across.under(columns.start, x, width)) {
                Some((y, x)) => &floats[((picture * height + y) * width + x) * channels..][..channels],
                None => zeros,
            };
        let length = channels / 4;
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

/// The points of `sums` lie so far `apart`.
fn transform_output<T: Transform<N>, const N: usize>(sums: &[f32], apart: usize, bias: &[f32], made: &mut [f32]) {
    let length = bias.len() / 4;
    let sums = &sums[..(N * N - 1) * apart + bias.len()];
    let made = &mut made.as_chunks_mut::<4>().0[..(N - 2) * (N - 2) * length];
    // SAFETY: both were just cut to what is read and written.
    for (at, &bias) in bias.as_chunks::<4>().0.iter().enumerate() {
        let point =
            |y: usize, x: usize| load(unsafe { *sums.as_ptr().add((y * N + x) * apart + 4 * at).cast::<[f32; 4]>() });
        let mut columns = [[load(bias); N]; N];
        for (x, column) in columns.iter_mut().enumerate() {
            *column = T::output(from_fn(|y| point(y, x)));
        }
        for y in 0..N - 2 {
            let row = T::output(from_fn(|x| columns[x][y]));
            (0..N - 2).for_each(|x| unsafe {
                *made.get_unchecked_mut((y * (N - 2) + x) * length + at) = store(f32x4_add(row[x], load(bias)))
            });
        }
    }
}
