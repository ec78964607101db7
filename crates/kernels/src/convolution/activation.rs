//! What is done to each element as it is copied into a convolution, or out of it.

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

/// A clamp between two lines. NaN passes through.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activation {
    pub first: Line,
    /// With one, as in a hard swish, the value is multiplied by the clamp of this line of it.
    pub gate: Option<Line>,
    pub least: f32,
    pub most: f32,
    pub last: Line,
}

impl Activation {
    pub const NONE: Self =
        Self { first: Line::NONE, gate: None, least: f32::NEG_INFINITY, most: f32::INFINITY, last: Line::NONE };

    /// Of every `step`th element of `from`, for as many as `to` holds.
    #[inline(always)]
    pub(super) fn copy(self, from: &[f32], step: usize, to: &mut [f32]) {
        let Self { first, gate, least, most, last } = self;
        let clamp = |values| f32x4_pmin(f32x4_pmax(values, f32x4_splat(least)), f32x4_splat(most));
        match gate {
            None if (first, last) == (Line::NONE, Line::NONE) => copy(from, step, to, clamp),
            None => copy(from, step, to, |values| last.of(clamp(first.of(values)))),
            Some(gate) => {
                copy(from, step, to, |values| last.of(f32x4_mul(first.of(values), clamp(gate.of(first.of(values))))))
            }
        }
    }
}

#[inline(always)]
fn copy(from: &[f32], step: usize, to: &mut [f32], change: impl Fn(v128) -> v128) {
    let mut done = 0;
    if let Some(last) = to.len().checked_sub(4).filter(|_| step == 1) {
        let from = &from[..to.len()];
        for (to, &four) in to.as_chunks_mut::<4>().0.iter_mut().zip(from.as_chunks::<4>().0) {
            *to = store(change(load(four)));
        }
        to[last..].as_chunks_mut::<4>().0[0] = store(change(load(from[last..].as_chunks::<4>().0[0])));
        return;
    } else if step == 2 {
        for (to, eight) in to.as_chunks_mut::<4>().0.iter_mut().zip(from.as_chunks::<4>().0.as_chunks::<2>().0) {
            *to = store(change(i32x4_shuffle::<0, 2, 4, 6>(load(eight[0]), load(eight[1]))));
            done += 4;
        }
    }
    for at in done..to.len() {
        to[at] = store::<[f32; 4]>(change(f32x4_splat(from[at * step])))[0];
    }
}
