//! What is done to each of a layer's results.

use rten_simd::SimdUnaryOp;
use serde::{Deserialize, Serialize};

use crate::lanes::*;

/// A scale, and then a shift.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line(pub f32, pub f32);

impl Line {
    pub const NONE: Self = Self(1.0, 0.0);

    pub fn then(self, next: Self) -> Self {
        Self(self.0 * next.0, self.1 * next.0 + next.1)
    }

    #[inline(always)]
    fn of(self, values: v128) -> v128 {
        multiply_add(values, f32x4_splat(self.0), f32x4_splat(self.1))
    }
}

/// The least and the most. NaN passes through.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds(pub f32, pub f32);

impl Bounds {
    pub const NONE: Self = Self(f32::NEG_INFINITY, f32::INFINITY);

    #[inline(always)]
    pub(crate) fn clamp(self, values: v128) -> v128 {
        f32x4_pmin(f32x4_pmax(values, f32x4_splat(self.0)), f32x4_splat(self.1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Curve {
    Clamp(Bounds),
    /// The value times a clamp of this line of it, as in a hard swish.
    Gated(Line, Bounds),
    Leaky(f32),
    Sigmoid,
    Silu,
    Gelu,
    /// The approximation by tanh.
    TanhGelu,
}

/// A curve between two lines.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activation {
    pub first: Line,
    pub curve: Curve,
    pub last: Line,
}

impl From<Curve> for Activation {
    fn from(curve: Curve) -> Self {
        Self { curve, ..Self::NONE }
    }
}

impl Activation {
    pub const NONE: Self = Self { first: Line::NONE, curve: Curve::Clamp(Bounds::NONE), last: Line::NONE };

    /// If it is no more than a clamp.
    pub(crate) fn bounds(self) -> Option<Bounds> {
        let Self { first: Line::NONE, curve: Curve::Clamp(bounds), last: Line::NONE } = self else { return None };
        Some(bounds)
    }

    pub(crate) fn apply(self, values: &mut [f32]) {
        let Self { first, curve, last } = self;
        let around = |values: &mut [f32], curve: &dyn Fn(&mut [f32])| {
            (first != Line::NONE).then(|| map_in_place(values, |_, x| first.of(x)));
            curve(values);
            (last != Line::NONE).then(|| map_in_place(values, |_, x| last.of(x)));
        };
        match curve {
            Curve::Clamp(bounds) => map_in_place(values, |_, x| last.of(bounds.clamp(first.of(x)))),
            Curve::Gated(gate, bounds) => {
                map_in_place(values, |_, x| last.of(f32x4_mul(first.of(x), bounds.clamp(gate.of(first.of(x))))));
            }
            Curve::Leaky(alpha) => around(values, &|values| rten_vecmath::LeakyRelu { alpha }.map_mut(values)),
            Curve::Sigmoid => around(values, &|values| rten_vecmath::Sigmoid {}.map_mut(values)),
            Curve::Silu => around(values, &|values| rten_vecmath::Silu {}.map_mut(values)),
            Curve::Gelu => around(values, &|values| rten_vecmath::Gelu {}.map_mut(values)),
            Curve::TanhGelu => around(values, &|values| rten_vecmath::ApproxGelu {}.map_mut(values)),
        }
    }
}
