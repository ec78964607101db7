//! What a product multiplies: floats, or 8-bit codes in one of several ways that give the same bits.

use std::hint::black_box;
use std::sync::LazyLock;

use bytemuck::Pod;

use crate::lanes::*;

pub trait Arithmetic: 'static {
    /// What eight columns weigh one word by.
    type Row: Pod + Send + Sync;
    /// Whether a row may be too large to be taken at once.
    const HAS_EXCESS: bool = false;

    /// Takes out of `row` what it cannot hold, as another row.
    fn excess(_row: &mut Self::Row) -> Option<Self::Row> {
        None
    }

    fn weights(row: &Self::Row) -> [v128; 2];
    /// Each lane of `words` holds the same word, and each 16 bits of `ones` hold 1.
    fn multiply_add(words: v128, weights: v128, sums: v128, ones: v128) -> v128;
}

pub struct Floats;

impl Arithmetic for Floats {
    type Row = [f32; 8];

    #[inline(always)]
    fn weights(row: &Self::Row) -> [v128; 2] {
        bytemuck::cast::<_, [[f32; 4]; 2]>(*row).map(load)
    }

    #[inline(always)]
    fn multiply_add(words: v128, weights: v128, sums: v128, _: v128) -> v128 {
        multiply_add(words, weights, sums)
    }
}

/// A word holds two codes in 16 bits each.
pub struct Pairs;

impl Arithmetic for Pairs {
    type Row = [[i8; 8]; 2];

    #[inline(always)]
    fn weights([left, right]: &Self::Row) -> [v128; 2] {
        [widen(left), widen(right)]
    }

    #[inline(always)]
    fn multiply_add(words: v128, weights: v128, sums: v128, _: v128) -> v128 {
        i32x4_add(sums, i32x4_dot_i16x8(words, weights))
    }
}

/// The same, with weights that need 16 bits too.
pub struct WidePairs;

impl Arithmetic for WidePairs {
    type Row = [[i16; 8]; 2];

    #[inline(always)]
    fn weights(row: &Self::Row) -> [v128; 2] {
        row.map(load)
    }

    #[inline(always)]
    fn multiply_add(words: v128, weights: v128, sums: v128, ones: v128) -> v128 {
        Pairs::multiply_add(words, weights, sums, ones)
    }
}

/// A word holds four codes, for a processor on which [`byte_dot`] is exact.
pub struct Quads;

impl Arithmetic for Quads {
    type Row = [[i8; 16]; 2];

    #[inline(always)]
    fn weights(row: &Self::Row) -> [v128; 2] {
        row.map(load)
    }

    #[inline(always)]
    fn multiply_add(words: v128, weights: v128, sums: v128, _: v128) -> v128 {
        dot_of_bytes(weights, words, sums)
    }
}

/// The same, for a processor that adds each two products in 16 bits and saturates. No sum does where the two weights come to
/// 128 at most, as nearly all do, and the others are taken in two parts.
pub struct SmallQuads;

impl Arithmetic for SmallQuads {
    type Row = [[i8; 16]; 2];
    const HAS_EXCESS: bool = true;

    fn excess(row: &mut Self::Row) -> Option<Self::Row> {
        let mut excess = Self::Row::default();
        let pairs = row
            .as_flattened_mut()
            .as_chunks_mut::<2>()
            .0
            .iter_mut()
            .zip(excess.as_flattened_mut().as_chunks_mut::<2>().0);
        for (pair, excess) in pairs.filter(|([a, b], _)| (i16::from(*a) + i16::from(*b)).abs() > 128) {
            *excess = pair.map(|weight| weight / 2);
            *pair = [pair[0] - excess[0], pair[1] - excess[1]];
        }
        Some(excess).filter(|own| *own != Self::Row::default())
    }

    #[inline(always)]
    fn weights(row: &Self::Row) -> [v128; 2] {
        row.map(load)
    }

    #[inline(always)]
    fn multiply_add(words: v128, weights: v128, sums: v128, ones: v128) -> v128 {
        i32x4_add(sums, i32x4_dot_i16x8(short_dot_of_bytes(weights, words), ones))
    }
}

/// How relaxed SIMD's 8-bit dot product reads its second operand, of which the standard fixes only seven bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteDot {
    /// As on ARM.
    Signed,
    /// As on x86 with VNNI.
    Unsigned,
    /// As on other x86: unsigned too, but exact only for [`SmallQuads`].
    Saturating,
    /// The build has no relaxed SIMD, or the processor does something else.
    Missing,
}

impl ByteDot {
    pub(crate) fn is_exact(self) -> bool {
        matches!(self, Self::Signed | Self::Unsigned)
    }
}

pub fn byte_dot() -> ByteDot {
    static FOUND: LazyLock<ByteDot> = LazyLock::new(probe);
    if cfg!(target_arch = "wasm32") { *FOUND } else { probe() }
}

/// Four products of the extreme bytes overflow 16 bits in either direction, whichever pairs are added first.
fn probe() -> ByteDot {
    let is_exact = |read: fn(u8) -> i32| {
        [i8::MIN, -1, 1, i8::MAX].into_iter().all(|weight| {
            [0x7f, 0x80, 0xff].into_iter().all(|byte: u8| {
                let sums = dot_of_bytes(load([black_box(weight); 16]), load([black_box(byte); 16]), i32x4_splat(0));
                store::<[i32; 4]>(sums) == [4 * i32::from(weight) * read(byte); 4]
            })
        })
    };
    let is_exact_when_small =
        [[64, 64], [-64, -64], [127, 1], [-128, 0], [127, -128]].into_iter().all(|pair: [i8; 2]| {
            let sums = short_dot_of_bytes(load([black_box(pair); 8]), u8x16_splat(black_box(0xff)));
            store::<[i16; 8]>(sums) == [255 * (i16::from(pair[0]) + i16::from(pair[1])); 8]
        });
    match () {
        () if is_exact(|byte| i32::from(byte as i8)) => ByteDot::Signed,
        () if is_exact(i32::from) => ByteDot::Unsigned,
        () if is_exact_when_small => ByteDot::Saturating,
        () => ByteDot::Missing,
    }
}
