//! The transforms of Winograd's method.

use std::array::from_fn;

use crate::lanes::*;
use crate::tiles::arithmetic::WidePairs;
use crate::tiles::{Arithmetic, Floats, PANEL};

/// The three transforms along one axis, for a patch of `N` and so a square of `N - 2`.
pub trait Transform<const N: usize> {
    type Arithmetic: Arithmetic;
    /// The channels in a word.
    const CHANNELS: usize = 1;

    /// `weight(channel, column)` is one of a word's, for one panel.
    fn row(weight: impl Fn(usize, usize) -> f32) -> <Self::Arithmetic as Arithmetic>::Row;
    fn filter(taps: [f32; 3]) -> [f32; N];
    fn input(patch: [v128; N]) -> [v128; N];
    /// Its last two are of no use.
    fn output(sums: [v128; N]) -> [v128; N];
}

/// At the points 0, 1, -1 and infinity.
pub struct Small;

impl Transform<4> for Small {
    type Arithmetic = Floats;

    fn row(weight: impl Fn(usize, usize) -> f32) -> [f32; PANEL] {
        from_fn(|column| weight(0, column))
    }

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
pub struct Large;

#[inline(always)]
fn scaled_add(factor: f32, a: v128, b: v128) -> v128 {
    multiply_add(f32x4_splat(factor), a, b)
}

impl Transform<6> for Large {
    type Arithmetic = Floats;

    fn row(weight: impl Fn(usize, usize) -> f32) -> [f32; PANEL] {
        from_fn(|column| weight(0, column))
    }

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

/// [`Small`] in whole numbers, which is exact. Its filter is doubled along each axis, so its sums are four times too large.
pub struct Whole;

impl Transform<4> for Whole {
    type Arithmetic = WidePairs;
    const CHANNELS: usize = 2;

    fn row(weight: impl Fn(usize, usize) -> f32) -> [[i16; 8]; 2] {
        from_fn(|half| from_fn(|lane| weight(lane % 2, 4 * half + lane / 2) as i16))
    }

    fn filter(taps: [f32; 3]) -> [f32; 4] {
        Small::filter(taps).map(|weight| 2.0 * weight)
    }

    #[inline(always)]
    fn input([a, b, c, d]: [v128; 4]) -> [v128; 4] {
        [i16x8_sub(a, c), i16x8_add(b, c), i16x8_sub(c, b), i16x8_sub(d, b)]
    }

    #[inline(always)]
    fn output([a, b, c, d]: [v128; 4]) -> [v128; 4] {
        [i32x4_add(a, i32x4_add(b, c)), i32x4_add(i32x4_sub(b, c), d), a, a]
    }
}
