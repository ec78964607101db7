//! WebAssembly's vectors. Each instruction here gives the same bits on every processor, except [`multiply_add`],
//! the dot products of bytes, and a minimum or a maximum of NaN.

#[cfg(not(target_arch = "wasm32"))]
mod emulated;

#[cfg(target_arch = "wasm32")]
pub use core::arch::wasm32::*;

use bytemuck::{Pod, cast};
#[cfg(not(target_arch = "wasm32"))]
pub use emulated::*;

/// Added to a small number, it rounds that to the nearest even whole one, and leaves it in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;

/// `lanes` are 16 bytes.
#[inline(always)]
pub fn load<T: Pod>(lanes: T) -> v128 {
    // SAFETY: any 16 bytes are a vector.
    unsafe { std::mem::transmute::<u128, v128>(cast(lanes)) }
}

#[inline(always)]
pub fn store<T: Pod>(vector: v128) -> T {
    // SAFETY: a vector is 16 bytes with no padding.
    cast(unsafe { std::mem::transmute::<v128, u128>(vector) })
}

/// Eight bytes as signed 16-bit lanes.
#[inline(always)]
pub fn widen(bytes: &[i8; 8]) -> v128 {
    // SAFETY: it reads eight bytes, at any alignment.
    unsafe { i16x8_load_extend_i8x8(bytes.as_ptr()) }
}

/// `a * b + c`, which relaxed SIMD may round only once.
#[inline(always)]
pub fn multiply_add(a: v128, b: v128, c: v128) -> v128 {
    #[cfg(target_feature = "relaxed-simd")]
    return f32x4_relaxed_madd(a, b, c);
    #[cfg(not(target_feature = "relaxed-simd"))]
    f32x4_add(f32x4_mul(a, b), c)
}

/// `made`, but NaN where `given` is. With relaxed SIMD, the compiler turns `pmin` and `pmax` into instructions that may lose one.
#[inline(always)]
pub fn keeping_nan(given: v128, made: v128) -> v128 {
    v128_or(made, f32x4_ne(given, given))
}

/// Adds to each lane of `sums` the four products of its bytes. With no relaxed SIMD it adds nothing, which the probe sees.
#[cfg(target_arch = "wasm32")]
#[inline(always)]
pub fn dot_of_bytes(_signed: v128, _others: v128, sums: v128) -> v128 {
    #[cfg(target_feature = "relaxed-simd")]
    return i32x4_relaxed_dot_i8x16_i7x16_add(_signed, _others, sums);
    #[cfg(not(target_feature = "relaxed-simd"))]
    sums
}

/// Changes `values` four at a time. `change` is given their place too.
#[inline(always)]
pub fn map_in_place(values: &mut [f32], change: impl Fn(usize, v128) -> v128) {
    let (whole, rest) = values.as_chunks_mut::<4>();
    for (at, four) in whole.iter_mut().enumerate() {
        *four = store(change(4 * at, load(*four)));
    }
    if !rest.is_empty() {
        let made: [f32; 4] = store(change(4 * whole.len(), load_at(rest, 0)));
        rest.iter_mut().zip(made).for_each(|(value, made)| *value = made);
    }
}

/// The four floats from `at` on, with zeros past the end.
#[inline(always)]
pub fn load_at(values: &[f32], at: usize) -> v128 {
    match values.get(at..at + 4) {
        Some(four) => load(four.as_chunks::<4>().0[0]),
        None => load(std::array::from_fn::<f32, 4, _>(|lane| values.get(at + lane).copied().unwrap_or(0.0))),
    }
}

/// The sum of each two products of their bytes, in 16 bits. With no relaxed SIMD it is 0.
#[cfg(target_arch = "wasm32")]
#[inline(always)]
pub fn short_dot_of_bytes(_signed: v128, _others: v128) -> v128 {
    #[cfg(target_feature = "relaxed-simd")]
    return i16x8_relaxed_dot_i8x16_i7x16(_signed, _others);
    #[cfg(not(target_feature = "relaxed-simd"))]
    i16x8_splat(0)
}
