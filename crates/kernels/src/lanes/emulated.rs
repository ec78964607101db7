//! The same instructions a lane at a time, so that native tests run the kernels.

use std::array::from_fn;
use std::sync::atomic::{AtomicU8, Ordering};

use bytemuck::Pod;

use super::{load, store};
use crate::ByteDot;

#[allow(non_camel_case_types)]
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct v128(u128);

fn each<T: Pod>(a: v128, b: v128, combine: impl Fn(T, T) -> T) -> v128 {
    let (a, b): ([T; 4], [T; 4]) = (store(a), store(b));
    load::<[T; 4]>(from_fn(|lane| combine(a[lane], b[lane])))
}

macro_rules! lanewise {
    ($($name:ident: $lane:ty = $combine:expr;)*) => {$(
        pub fn $name(a: v128, b: v128) -> v128 {
            each::<$lane>(a, b, $combine)
        }
    )*};
}

lanewise! {
    f32x4_add: f32 = |a, b| a + b;
    f32x4_sub: f32 = |a, b| a - b;
    f32x4_mul: f32 = |a, b| a * b;
    f32x4_div: f32 = |a, b| a / b;
    // As relaxed SIMD may have them, they lose a NaN.
    f32x4_pmin: f32 = f32::min;
    f32x4_pmax: f32 = f32::max;
    i32x4_add: i32 = i32::wrapping_add;
    i32x4_sub: i32 = i32::wrapping_sub;
    i32x4_mul: i32 = i32::wrapping_mul;
    f32x4_lt: f32 = |a, b| f32::from_bits(if a < b { u32::MAX } else { 0 });
    f32x4_ne: f32 = |a, b| f32::from_bits(if a != b { u32::MAX } else { 0 });
    v128_or: i32 = |a, b| a | b;
    v128_andnot: i32 = |a, b| a & !b;
    v128_xor: i32 = |a, b| a ^ b;
}

pub fn f32x4_splat(value: f32) -> v128 {
    load([value; 4])
}

pub fn i32x4_splat(value: i32) -> v128 {
    load([value; 4])
}

pub fn f32x4_convert_i32x4(a: v128) -> v128 {
    load(store::<[i32; 4]>(a).map(|lane| lane as f32))
}

pub fn i32x4_dot_i16x8(a: v128, b: v128) -> v128 {
    let (a, b): ([i16; 8], [i16; 8]) = (store(a), store(b));
    let product = |lane: usize| i32::from(a[lane]) * i32::from(b[lane]);
    load::<[i32; 4]>(from_fn(|lane| product(2 * lane).wrapping_add(product(2 * lane + 1))))
}

fn joined(a: v128, b: v128) -> [i32; 8] {
    bytemuck::cast([a.0, b.0])
}

pub fn i16x8_narrow_i32x4(a: v128, b: v128) -> v128 {
    load(joined(a, b).map(|lane| lane.clamp(i16::MIN.into(), i16::MAX.into()) as i16))
}

/// # Safety
/// `bytes` points to eight of them.
pub unsafe fn i16x8_load_extend_i8x8(bytes: *const i8) -> v128 {
    load(unsafe { bytes.cast::<[i8; 8]>().read() }.map(i16::from))
}

pub fn u32x4_splat(value: u32) -> v128 {
    load([value; 4])
}

pub fn u8x16_splat(value: u8) -> v128 {
    load([value; 16])
}

pub fn i16x8_splat(value: i16) -> v128 {
    load([value; 8])
}

pub fn i32x4_shl(a: v128, bits: u32) -> v128 {
    load(store::<[i32; 4]>(a).map(|lane| lane << bits))
}

pub fn i16x8_add(a: v128, b: v128) -> v128 {
    i16x8_sub(a, i16x8_sub(i16x8_splat(0), b))
}

pub fn i16x8_sub(a: v128, b: v128) -> v128 {
    let (a, b): ([i16; 8], [i16; 8]) = (store(a), store(b));
    load::<[i16; 8]>(from_fn(|lane| a[lane].wrapping_sub(b[lane])))
}

pub fn u8x16_narrow_i16x8(a: v128, b: v128) -> v128 {
    load(bytemuck::cast::<_, [i16; 16]>([a.0, b.0]).map(|lane| lane.clamp(0, 255) as u8))
}

macro_rules! extending {
    ($($name:ident: $from:ty, $to:ty, $lanes:literal, $first:literal;)*) => {$(
        pub fn $name(a: v128) -> v128 {
            load::<[$to; $lanes]>(from_fn(|lane| store::<[$from; 2 * $lanes]>(a)[$first + lane].into()))
        }
    )*};
}

extending! {
    i16x8_extend_low_u8x16: u8, i16, 8, 0;
    i16x8_extend_high_u8x16: u8, i16, 8, 8;
    i32x4_extend_low_i16x8: i16, i32, 4, 0;
    i32x4_extend_high_i16x8: i16, i32, 4, 4;
}

static BYTE_DOT: AtomicU8 = AtomicU8::new(ByteDot::Saturating as u8);

/// Chooses the processor whose 8-bit dot product the kernels that are loaded from now on meet.
pub fn emulate_byte_dot(kind: ByteDot) {
    BYTE_DOT.store(kind as u8, Ordering::Relaxed);
}

/// The sum of each two products, and whether the processor cuts those to 16 bits even on the way to 32.
fn pair_sums(signed: v128, others: v128) -> ([i32; 8], bool) {
    let is = |kind: ByteDot| BYTE_DOT.load(Ordering::Relaxed) == kind as u8;
    let (signed, others): ([i8; 16], [u8; 16]) = (store(signed), store(others));
    let (is_signed, is_missing) = (is(ByteDot::Signed), is(ByteDot::Missing));
    let other = |at: usize| if is_signed { i32::from(others[at] as i8) } else { others[at].into() };
    let product = |at: usize| if is_missing { 0 } else { i32::from(signed[at]) * other(at) };
    (from_fn(|pair| product(2 * pair) + product(2 * pair + 1)), is(ByteDot::Saturating))
}

fn saturated(sum: i32) -> i16 {
    sum.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

pub fn short_dot_of_bytes(signed: v128, others: v128) -> v128 {
    load(pair_sums(signed, others).0.map(saturated))
}

pub fn dot_of_bytes(signed: v128, others: v128, sums: v128) -> v128 {
    let (pairs, saturates) = pair_sums(signed, others);
    let pairs = pairs.map(|sum| if saturates { saturated(sum).into() } else { sum });
    i32x4_add(sums, load::<[i32; 4]>(from_fn(|lane| pairs[2 * lane] + pairs[2 * lane + 1])))
}
