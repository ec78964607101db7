//! A layer's weights as the right factor of a product, in floats or in codes, and its input as the words of the left one.

mod spec;

use std::array::from_fn;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;

use crate::codes::{Elements, Quantisation};
use crate::epilogue::Writer;
use crate::lanes::*;
use crate::tiles::arithmetic::{Pairs, Quads, SmallQuads};
use crate::tiles::{Arithmetic, Block, Floats, PANEL, Panels, Rows, Sums};
use crate::{ByteDot, byte_dot};
pub use spec::{MatrixSpec, Stored};

/// The matrices that several kernels of one model use, as both branches of a merged decoder do, by their numbers.
pub type MatrixStore = HashMap<usize, Arc<Matrix>>;

pub struct Matrix {
    channels: usize,
    form: Form,
}

enum Form {
    Floats(Panels<Floats>),
    Pairs(Panels<Pairs>, Columns),
    /// With what turns an unsigned code into the byte that the dot product reads rightly.
    Quads(Panels<Quads>, Columns, u8),
    /// The same.
    SmallQuads(Panels<SmallQuads>, Columns, u8),
}

/// Of a matrix of signed codes, for whole panels.
struct Columns {
    scales: Vec<f32>,
    /// Empty where all are 0.
    zeros: Vec<i32>,
    sums: Vec<i32>,
}

/// An input as the rows of a product, where each pixel or token has whole words.
pub(crate) struct Words<'a> {
    pub words: Cow<'a, [u32]>,
    /// That of a pixel.
    pub width: usize,
    /// The word that stands for zeros.
    pub blank: u32,
    scale: f32,
    /// What each code must be lessened by, for it to be 0 there.
    centre: i32,
}

/// With zeros for a whole last panel.
pub(crate) fn by_panel<T: Copy + Default>(list: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut list = Vec::from_iter(list);
    list.resize(list.len().next_multiple_of(PANEL), T::default());
    list
}

impl Matrix {
    pub fn new(spec: &MatrixSpec, file: &[u8]) -> Option<Self> {
        let MatrixSpec { columns, channels, taps, .. } = *spec;
        spec.fits(file).then_some(())?;
        if !spec.multiplies_codes {
            let row = |k: usize, first: usize| from_fn(|at| spec.weight(file, first + at, k % channels, k / channels));
            return Some(Self { channels, form: Form::Floats(Panels::new(taps * channels, columns, row)) });
        }
        let code = |column, channel, tap| spec.code(file, column, channel, tap);
        let sum = |column: usize| {
            (0..taps).flat_map(|tap| (0..channels).map(move |at| i32::from(code(column, at, tap)))).sum()
        };
        let zeros = by_panel(spec.zeros().iter().copied());
        let zeros = if zeros.iter().all(|&zero| zero == 0) { Vec::new() } else { zeros };
        let by_column = Columns { scales: by_panel(spec.scales.iter().copied()), zeros, sums: Vec::new() };
        let with_sums = |own: Columns| Columns {
            sums: by_panel((0..columns).into_par_iter().map(sum).collect::<Vec<i32>>()),
            ..own
        };
        let form = match byte_dot() {
            ByteDot::Missing => Form::Pairs(in_words::<_, 2>(spec, code), by_column),
            ByteDot::Saturating => Form::SmallQuads(in_words::<_, 4>(spec, code), with_sums(by_column), 0),
            ByteDot::Unsigned => Form::Quads(in_words::<_, 4>(spec, code), with_sums(by_column), 0),
            ByteDot::Signed => Form::Quads(in_words::<_, 4>(spec, code), with_sums(by_column), 0x80),
        };
        Some(Self { channels, form })
    }

    pub(crate) fn words<'a>(&self, input: Elements<'a>) -> Option<Words<'a>> {
        let channels = self.channels;
        Some(match (&self.form, input) {
            (Form::Floats(_), Elements::Floats(floats)) => {
                let words = match floats {
                    Cow::Borrowed(floats) => Cow::Borrowed(bytemuck::cast_slice(floats)),
                    Cow::Owned(floats) => Cow::Owned(bytemuck::cast_vec(floats)),
                };
                Words { words, width: channels, blank: 0, scale: 1.0, centre: 0 }
            }
            (Form::Pairs(..), Elements::Codes(codes, own)) => {
                let words =
                    packed::<2>(&codes, channels, 0, |codes, words| own.centre(codes, bytemuck::cast_slice_mut(words)));
                Words { words: words.into(), width: channels.div_ceil(2), blank: 0, scale: own.scale, centre: 0 }
            }
            (
                &(Form::Quads(.., turn) | Form::SmallQuads(.., turn)),
                Elements::Codes(codes, own @ Quantisation { scale, zero, .. }),
            ) => {
                let blank = u32::from_le_bytes([zero ^ turn; 4]);
                let words = packed::<4>(&codes, channels, blank, |codes, words| {
                    let bytes = bytemuck::cast_slice_mut::<_, u8>(words).iter_mut();
                    bytes.zip(codes).for_each(|(byte, code)| *byte = code ^ own.flip() ^ turn);
                });
                let centre = i32::from(zero) - i32::from(turn);
                Words { words: words.into(), width: channels.div_ceil(4), blank, scale, centre }
            }
            _ => return None,
        })
    }

    /// `rows` are of `input`, or of a padded copy. `bias` is for whole panels.
    pub(crate) fn multiply(&self, input: &Words, rows: Rows, bias: &[f32], writer: &Writer) {
        let of_quad = |turn: u8| {
            let zero = input.centre + i32::from(turn);
            move |word: u32| word.to_le_bytes().map(|byte| i32::from(byte ^ turn) - zero).iter().sum()
        };
        match &self.form {
            Form::Floats(panels) => {
                panels.multiply(rows, bytemuck::cast_slice(bias), |block| finish(block, panels.columns, writer));
            }
            Form::Pairs(panels, columns) => {
                let sum = |word: u32| bytemuck::cast::<_, [i16; 2]>(word).map(i32::from).iter().sum();
                columns.multiply(panels, input, rows, bias, writer, sum);
            }
            Form::Quads(panels, columns, turn) => columns.multiply(panels, input, rows, bias, writer, of_quad(*turn)),
            Form::SmallQuads(panels, columns, turn) => {
                columns.multiply(panels, input, rows, bias, writer, of_quad(*turn))
            }
        }
    }
}

/// With so many `CODES` of each column to a word.
fn in_words<A: Arithmetic, const CODES: usize>(
    spec: &MatrixSpec,
    code: impl Fn(usize, usize, usize) -> i8 + Sync,
) -> Panels<A> {
    let width = spec.channels.div_ceil(CODES);
    Panels::new(spec.taps * width, spec.columns, |k, first| {
        let row: [[i8; CODES]; PANEL] =
            from_fn(|column| from_fn(|at| code(first + column, k % width * CODES + at, k / width)));
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(row.as_flattened()))
    })
}

/// `convert` writes some codes at the start of some words. What it leaves of a pixel's last word stays `blank`.
fn packed<const CODES: usize>(
    codes: &[u8],
    channels: usize,
    blank: u32,
    convert: impl Fn(&[u8], &mut [u32]) + Sync,
) -> Vec<u32> {
    let width = channels.div_ceil(CODES);
    let mut words = vec![blank; codes.len() / channels * width];
    let pixels = crate::codes::SHARE.div_ceil(channels);
    codes.par_chunks(pixels * channels).zip(words.par_chunks_mut(pixels * width)).for_each(|(codes, words)| {
        match channels % CODES {
            0 => convert(codes, words),
            _ => codes.chunks(channels).zip(words.chunks_mut(width)).for_each(|(codes, words)| convert(codes, words)),
        }
    });
    words
}

impl Columns {
    /// `sum` adds up a word's centred codes.
    fn multiply<A: Arithmetic>(
        &self,
        panels: &Panels<A>,
        input: &Words,
        rows: Rows,
        bias: &[f32],
        writer: &Writer,
        sum: impl Fn(u32) -> i32 + Sync,
    ) {
        let first = Vec::from_iter(self.sums.iter().map(|sum| sum.wrapping_mul(-input.centre)));
        let of_row = |start: &usize| {
            let words = rows.runs.iter().flat_map(|run| &rows.words[start + run..][..rows.run]);
            words.fold(0, |total: i32, &word| total.wrapping_add(sum(word)))
        };
        let row_sums: Vec<i32> =
            if self.zeros.is_empty() { Vec::new() } else { rows.starts.par_iter().map(of_row).collect() };
        panels.multiply(rows, bytemuck::cast_slice::<_, Sums>(&first), |block| {
            let own = block.columns.start..block.columns.end.next_multiple_of(PANEL);
            let (scales, bias) = (self.scales[own.clone()].as_chunks::<4>().0, bias[own.clone()].as_chunks::<4>().0);
            for (row, sums) in block.rows.clone().zip(block.sums.chunks_exact_mut(own.len())) {
                let sums = sums.as_chunks_mut::<4>().0;
                if let Some(&row_sum) = row_sums.get(row) {
                    for (sums, &zeros) in sums.iter_mut().zip(self.zeros[own.clone()].as_chunks::<4>().0) {
                        *sums = store(i32x4_sub(load(*sums), i32x4_mul(load(zeros), i32x4_splat(row_sum))));
                    }
                }
                for ((sums, &scales), &bias) in sums.iter_mut().zip(scales).zip(bias) {
                    let scales = f32x4_mul(f32x4_splat(input.scale), load(scales));
                    *sums = store(f32x4_add(f32x4_mul(f32x4_convert_i32x4(load(*sums)), scales), load(bias)));
                }
            }
            finish(block, panels.columns, writer);
        });
    }
}

/// The block's sums are floats, and a row of the output has so many `columns`.
fn finish(block: Block, columns: usize, writer: &Writer) {
    let sums: &mut [f32] = bytemuck::cast_slice_mut(block.sums);
    let room = block.columns.len().next_multiple_of(PANEL);
    // SAFETY: blocks do not overlap.
    if room == columns && block.columns.len() == columns {
        return unsafe { writer.finish(block.rows.start * columns, sums) };
    }
    for (row, sums) in block.rows.zip(sums.chunks_exact_mut(room)) {
        unsafe { writer.finish(row * columns + block.columns.start, &mut sums[..block.columns.len()]) };
    }
}
