//! What is done to each of a layer's results.

use serde::{Deserialize, Serialize};

use crate::curves::{gelu, over_sigmoid, tanh_gelu};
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
        keeping_nan(values, f32x4_pmin(f32x4_pmax(values, f32x4_splat(self.0)), f32x4_splat(self.1)))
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
        let (zero, one) = (f32x4_splat(0.0), f32x4_splat(1.0));
        // Beside a curve's own constants, a line's would not fit the registers.
        if first != Line::NONE {
            map_in_place(values, |_, x| first.of(x));
        }
        match curve {
            Curve::Clamp(Bounds::NONE) => {}
            Curve::Clamp(bounds) => map_in_place(values, |_, x| bounds.clamp(x)),
            Curve::Gated(gate, bounds) => map_in_place(values, |_, x| f32x4_mul(x, bounds.clamp(gate.of(x)))),
            Curve::Leaky(slope) => {
                let leaky = |x| multiply_add(f32x4_pmin(x, zero), f32x4_splat(slope), f32x4_pmax(x, zero));
                map_in_place(values, |_, x| keeping_nan(x, leaky(x)));
            }
            Curve::Sigmoid => map_in_place(values, |_, x| keeping_nan(x, over_sigmoid(one, x))),
            Curve::Silu => map_in_place(values, |_, x| over_sigmoid(x, x)),
            Curve::Gelu => map_in_place(values, |_, x| keeping_nan(x, gelu(x))),
            Curve::TanhGelu => map_in_place(values, |_, x| tanh_gelu(x)),
        }
        if last != Line::NONE {
            map_in_place(values, |_, x| last.of(x));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::curves::exponentiate;

    #[test]
    fn no_curve_hides_a_nan() {
        let unit = Bounds(0.0, 1.0);
        let clamps = [Curve::Clamp(unit), Curve::Gated(Line(0.5, 0.5), unit), Curve::Leaky(0.1)];
        for curve in clamps.into_iter().chain([Curve::Sigmoid, Curve::Silu, Curve::Gelu, Curve::TanhGelu]) {
            let mut values = [f32::NAN, 2.0, -f32::NAN, -200.0, f32::NAN];
            Activation::from(curve).apply(&mut values);
            assert_eq!(values.map(f32::is_nan), [true, false, true, false, true], "{curve:?}");
        }
        assert!(exponentiate(&mut [1.0, f32::NAN, 2.0]).is_nan());
        assert!(exponentiate(&mut [f32::NEG_INFINITY; 5]).is_nan());
        assert_eq!(exponentiate(&mut [f32::NEG_INFINITY, 3.0, -1e30, f32::MIN, -100.0]), 1.0);
    }
}
