//! The inner loop of every product: a tile of rows by eight columns, whose sums stay in registers.
//!
//! A row is a list of 32-bit *words*. Each holds one float, or two or four codes, and meets one row of a panel.

pub mod arithmetic;

use std::array::from_fn;
use std::ops::Range;

use rayon::prelude::*;

use crate::lanes::*;
pub use arithmetic::{Arithmetic, Floats};

/// The columns of a panel.
pub const PANEL: usize = 8;
/// With its two vectors of weights and one word, a tile of so many rows fits the registers of x86, which has the fewest.
pub const TILE: usize = 6;
/// One row takes so many panels at once, which keeps as many reads from memory in flight.
const STREAMS: usize = 4;
/// The most that one thread takes at a time. The sums stay in the nearest cache until they are finished.
const BLOCK_ROWS: usize = 22 * TILE;
const BLOCK_PANELS: usize = 8;

/// One row of a panel's sums, as floats or as whole numbers.
pub type Sums = [u32; PANEL];

/// A matrix, stored panel by panel.
pub struct Panels<A: Arithmetic> {
    rows: Vec<A::Row>,
    /// For each panel, the [excess](Arithmetic::excess) of its rows, each with its word.
    excess: Vec<Vec<(usize, A::Row)>>,
    /// In words.
    depth: usize,
    pub columns: usize,
}

/// The left factor. Each row is one or more runs of `run` words, as a window is of an image.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub words: &'a [u32],
    /// Where each row starts, and each run from there.
    pub starts: &'a [usize],
    pub runs: &'a [usize],
    pub run: usize,
}

/// The sums of some rows and columns. Each row has room for whole panels.
pub struct Block<'a> {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub sums: &'a mut [u32],
}

impl<A: Arithmetic> Panels<A> {
    /// `row(k, first)` is the row for word `k` of the panel that starts at that column.
    pub fn new(depth: usize, columns: usize, row: impl Fn(usize, usize) -> A::Row + Sync) -> Self {
        let mut rows = vec![bytemuck::Zeroable::zeroed(); columns.div_ceil(PANEL) * depth];
        rows.par_chunks_mut(depth.max(1)).enumerate().with_min_len(8).for_each(|(panel, rows)| {
            rows.iter_mut().enumerate().for_each(|(k, own)| *own = row(k, panel * PANEL));
        });
        let excess_of = |rows: &mut [A::Row]| {
            rows.iter_mut().enumerate().filter_map(|(k, row)| Some((k, A::excess(row)?))).collect()
        };
        let excess =
            if A::HAS_EXCESS { rows.par_chunks_mut(depth.max(1)).map(excess_of).collect() } else { Vec::new() };
        Self { rows, excess, depth, columns }
    }

    pub fn count(&self) -> usize {
        self.columns.div_ceil(PANEL)
    }

    /// On all threads. Each panel's sums start from its one of `first`, and each block goes to `finish`.
    pub fn multiply(&self, rows: Rows, first: &[Sums], finish: impl Fn(Block) + Sync) {
        let count = rows.starts.len();
        let height = count.div_ceil(count.div_ceil(BLOCK_ROWS).max(1)).next_multiple_of(TILE).max(1);
        let (down, across) = (count.div_ceil(height), self.count().div_ceil(BLOCK_PANELS));
        // The larger factor is read from memory once, and the other again from the cache.
        let place = |at: usize| if count > self.columns { (at / across, at % across) } else { (at % down, at / down) };
        let room = || vec![0; height.min(count) * BLOCK_PANELS.min(self.count()) * PANEL];
        (0..down * across).into_par_iter().map(place).for_each_init(room, |sums, (y, x)| {
            let own = y * height..count.min((y + 1) * height);
            let panels = x * BLOCK_PANELS..self.count().min((x + 1) * BLOCK_PANELS);
            let sums = &mut sums[..own.len() * panels.len() * PANEL];
            self.multiply_block(Rows { starts: &rows.starts[own.clone()], ..rows }, panels.clone(), first, sums);
            finish(Block { rows: own, columns: panels.start * PANEL..self.columns.min(panels.end * PANEL), sums });
        });
    }

    /// On this thread, into `sums`, row by row. With no `first`, they start from zero.
    pub fn multiply_block(&self, rows: Rows, panels: Range<usize>, first: &[Sums], sums: &mut [u32]) {
        let Rows { words, starts, runs, run } = rows;
        let furthest = starts.iter().max().zip(runs.iter().max()).map_or(0, |(start, last)| start + last + run);
        assert!(furthest <= words.len() && runs.len() * run == self.depth && panels.end <= self.count());
        let width = panels.len();
        let sums = &mut sums.as_chunks_mut::<PANEL>().0[..starts.len() * width];
        let first = |panel: usize| first.get(panel).unwrap_or(&[0; PANEL]);
        let panel = |panel: usize| {
            let excess = self.excess.get(panel).map_or(&[][..], Vec::as_slice);
            Panel { rows: self.rows[panel * self.depth..].as_ptr(), excess }
        };
        let row = |row: usize| words[starts[row.min(starts.len() - 1)]..].as_ptr();
        // One or two rows that are left over would waste most of a tile.
        let tiled = starts.len() - Some(starts.len() % TILE).filter(|&rest| rest <= 2).unwrap_or(0);
        // SAFETY: the rows and the panels are as long as was asserted.
        for start in panels.clone().step_by(STREAMS) {
            let own = start..panels.end.min(start + STREAMS);
            for at in own.clone() {
                for top in (0..tiled).step_by(TILE) {
                    let made = &mut sums[top * width + at - panels.start..];
                    match TILE.min(tiled - top) {
                        ..=4 => unsafe {
                            tile::<A, 4, 1>(from_fn(|y| row(top + y)), &rows, [panel(at)], [first(at)], made, width)
                        },
                        _ => unsafe {
                            tile::<A, TILE, 1>(from_fn(|y| row(top + y)), &rows, [panel(at)], [first(at)], made, width)
                        },
                    }
                }
            }
            for y in tiled..starts.len() {
                let streams: [usize; STREAMS] = from_fn(|stream| (start + stream).min(own.end - 1));
                let made = &mut sums[y * width + start - panels.start..][..own.len()];
                unsafe { tile::<A, 1, STREAMS>([row(y)], &rows, streams.map(panel), streams.map(first), made, width) };
            }
        }
    }
}

struct Panel<'a, Row> {
    rows: *const Row,
    excess: &'a [(usize, Row)],
}

/// Writes those of its sums that `made` has room for, where a row is so many panels in `width`.
///
/// # Safety
/// Each of `rows` has those runs, and each of `panels` has a row for each of their words.
#[inline(never)]
unsafe fn tile<A: Arithmetic, const ROWS: usize, const PANELS: usize>(
    rows: [*const u32; ROWS],
    Rows { runs, run, .. }: &Rows,
    panels: [Panel<A::Row>; PANELS],
    first: [&Sums; PANELS],
    made: &mut [Sums],
    width: usize,
) {
    let mut sums = [first.map(|first| bytemuck::cast::<_, [[u32; 4]; 2]>(*first).map(load)); ROWS];
    // Known to be a constant, it would be made again for every use.
    let ones = if A::HAS_EXCESS { std::hint::black_box(i16x8_splat(1)) } else { i16x8_splat(1) };
    macro_rules! add {
        ($panel:expr, $weights:expr, $k:expr) => {
            let [left, right] = A::weights($weights);
            for (sums, row) in sums.iter_mut().zip(rows) {
                // SAFETY: the caller's promise.
                let word = u32x4_splat(unsafe { *row.add($k) });
                let [a, b] = sums[$panel];
                sums[$panel] = [A::multiply_add(word, left, a, ones), A::multiply_add(word, right, b, ones)];
            }
        };
    }
    let mut weights = panels.each_ref().map(|panel| panel.rows);
    for &offset in *runs {
        // One word at a time. Given more, a browser's compiler runs out of registers.
        for k in offset..offset + run {
            for (at, weights) in weights.iter_mut().enumerate() {
                add!(at, unsafe { &**weights }, k);
                *weights = unsafe { weights.add(1) };
            }
        }
    }
    for (at, panel) in panels.iter().enumerate().filter(|_| A::HAS_EXCESS) {
        for (word, weights) in panel.excess {
            let k = if let [only] = runs { only + word } else { runs[word / run] + word % run };
            add!(at, weights, k);
        }
    }
    for (y, row) in sums.into_iter().enumerate() {
        for (x, [left, right]) in row.into_iter().enumerate() {
            if let Some(made) = made.get_mut(y * width + x) {
                *made = bytemuck::cast([store::<[u32; 4]>(left), store(right)]);
            }
        }
    }
}
