//! WebAssembly's vectors. Each instruction here gives the same bits on every processor, except [`multiply_add`].

#[cfg(not(target_arch = "wasm32"))]
mod emulated;

#[cfg(target_arch = "wasm32")]
pub use core::arch::wasm32::*;

use bytemuck::{Pod, cast};
#[cfg(not(target_arch = "wasm32"))]
pub use emulated::*;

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
