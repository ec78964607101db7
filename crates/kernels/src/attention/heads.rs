//! A tensor seen by batch, head, token and feature, however it lies.

use std::borrow::Cow;

use rten_tensor::TensorView;
use rten_tensor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::lanes::*;

/// A tensor's axes, after the batch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// Token, and then so many heads side by side.
    Flat(usize),
    /// Token, head and feature.
    ByToken,
    /// Head, token and feature.
    ByHead,
}

pub(super) struct Heads<'a> {
    pub floats: Cow<'a, [f32]>,
    pub sizes: [usize; 4],
    /// Of the first three axes. An axis of one element is broadcast.
    strides: [usize; 3],
}

impl<'a> Heads<'a> {
    pub fn of(tensor: TensorView<'a, f32>, form: Form) -> Option<Self> {
        let (sizes, strides) = match (form, tensor.shape()) {
            (Form::Flat(heads), &[batch, tokens, width]) if width.checked_rem(heads) == Some(0) => {
                ([batch, heads, tokens, width / heads], [tokens * width, width / heads, width])
            }
            (Form::ByToken, &[batch, tokens, heads, depth]) => {
                ([batch, heads, tokens, depth], [tokens * heads * depth, depth, heads * depth])
            }
            (Form::ByHead, shape) if shape.len() <= 4 => {
                let sizes = std::array::from_fn(|axis| shape.iter().nth_back(3 - axis).copied().unwrap_or(1));
                if let &[a, b, c, 1] = tensor.strides() {
                    // SAFETY: nothing writes to a tensor while a view of it lasts.
                    return Some(Self::new(unsafe { tensor.storage().as_slice() }.into(), sizes, [a, b, c]));
                }
                return Some(Self::in_order(tensor.to_slice(), sizes));
            }
            _ => return None,
        };
        Some(Self::new(tensor.to_slice(), sizes, strides))
    }

    fn new(floats: Cow<'a, [f32]>, sizes: [usize; 4], strides: [usize; 3]) -> Self {
        Self { floats, sizes, strides: std::array::from_fn(|axis| if sizes[axis] == 1 { 0 } else { strides[axis] }) }
    }

    fn in_order(floats: Cow<'a, [f32]>, sizes @ [_, heads, tokens, depth]: [usize; 4]) -> Self {
        Self::new(floats, sizes, [heads * tokens * depth, tokens * depth, depth])
    }

    #[inline(always)]
    pub fn start(&self, batch: usize, head: usize, token: usize) -> usize {
        batch * self.strides[0] + head * self.strides[1] + token * self.strides[2]
    }

    #[inline(always)]
    pub fn row(&self, batch: usize, head: usize, token: usize) -> &[f32] {
        &self.floats[self.start(batch, head, token)..][..self.sizes[3]]
    }

    /// Whether its first three axes broadcast to these.
    pub fn spreads_to(&self, sizes: [usize; 3]) -> bool {
        self.sizes.iter().zip(sizes).all(|(&own, size)| own == 1 || own == size)
    }

    pub fn rotated(&self, cos: &Heads, sin: &Heads) -> Option<Heads<'static>> {
        let [batch, heads, tokens, depth] = self.sizes;
        let fits = |angles: &Heads| angles.spreads_to([batch, heads, tokens]) && angles.sizes[3] == depth;
        (fits(cos) && fits(sin) && depth > 0 && depth.is_multiple_of(2)).then_some(())?;
        let mut made = vec![0.0; batch * heads * tokens * depth];
        for (at, made) in made.chunks_exact_mut(depth).enumerate() {
            let [x, cos, sin] =
                [self, cos, sin].map(|own| own.row(at / tokens / heads, at / tokens % heads, at % tokens));
            let term = |x: &[f32], angles: &[f32], at: usize| f32x4_mul(load_at(x, at), load_at(angles, at));
            let ((low, high), (early, late)) = (x.split_at(depth / 2), made.split_at_mut(depth / 2));
            map_in_place(early, |at, _| f32x4_sub(term(low, cos, at), term(high, sin, at)));
            map_in_place(late, |at, _| f32x4_add(term(high, &cos[depth / 2..], at), term(low, &sin[depth / 2..], at)));
        }
        Some(Heads::in_order(made.into(), self.sizes))
    }
}
