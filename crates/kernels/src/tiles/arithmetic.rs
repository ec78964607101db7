//! What a product multiplies: floats, or 8-bit codes in one of two ways that give the same bits.

use std::hint::black_box;
use std::sync::LazyLock;

use bytemuck::Pod;

use crate::lanes::*;

pub trait Arithmetic: 'static {
    /// What eight columns weigh one word by.
    type Row: Pod + Send + Sync;

    fn weights(row: &Self::Row) -> [v128; 2];
    /// Each lane of `words` holds the same word.
    fn multiply_add(words: v128, weights: v128, sums: v128) -> v128;
}

pub struct Floats;

impl Arithmetic for Floats {
    type Row = [f32; 8];

    #[inline(always)]
    fn weights(row: &Self::Row) -> [v128; 2] {
        bytemuck::cast::<_, [[f32; 4]; 2]>(*row).map(load)
    }

    #[inline(always)]
    fn multiply_add(words: v128, weights: v128, sums: v128) -> v128 {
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
    fn multiply_add(words: v128, weights: v128, sums: v128) -> v128 {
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
    fn multiply_add(words: v128, weights: v128, sums: v128) -> v128 {
        Pairs::multiply_add(words, weights, sums)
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
    fn multiply_add(words: v128, weights: v128, sums: v128) -> v128 {
        dot_of_bytes(weights, words, sums)
    }
}

/// How relaxed SIMD's 8-bit dot product reads its second operand, of which the standard fixes only seven bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteDot {
    /// As on ARM.
    Signed,
    /// As on x86 with VNNI.
    Unsigned,
    /// It saturates, as on other x86, or the build has no relaxed SIMD.
    Inexact,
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
    match () {
        () if is_exact(|byte| i32::from(byte as i8)) => ByteDot::Signed,
        () if is_exact(i32::from) => ByteDot::Unsigned,
        () => ByteDot::Inexact,
    }
}
