//! The same instructions a lane at a time, so that native tests run the kernels.

use std::array::from_fn;

use bytemuck::Pod;

use super::{load, store};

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
    f32x4_mul: f32 = |a, b| a * b;
    f32x4_div: f32 = |a, b| a / b;
    f32x4_pmin: f32 = |a, b| if b < a { b } else { a };
    f32x4_pmax: f32 = |a, b| if a < b { b } else { a };
    i32x4_add: i32 = i32::wrapping_add;
    i32x4_sub: i32 = i32::wrapping_sub;
    i32x4_mul: i32 = i32::wrapping_mul;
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

pub fn i32x4_shuffle<const A: usize, const B: usize, const C: usize, const D: usize>(a: v128, b: v128) -> v128 {
    load([A, B, C, D].map(|lane| joined(a, b)[lane]))
}

/// # Safety
/// `bytes` points to eight of them.
pub unsafe fn i16x8_load_extend_i8x8(bytes: *const i8) -> v128 {
    load(unsafe { bytes.cast::<[i8; 8]>().read() }.map(i16::from))
}
