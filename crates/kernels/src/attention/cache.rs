//! A cache of keys or values, whose strides leave room after each head's tokens.

use std::borrow::Cow;

use rten::Value;
use rten_tensor::Tensor;
use rten_tensor::prelude::*;

use super::{Form, Heads, floats};

/// The fewest free slots that a new buffer has.
const SPARE: usize = 64;

/// `past` and then `new`. A past that is owned, and that has the room, is taken and not copied.
pub(super) fn appended(past: &mut Cow<Value>, new: &Heads) -> Option<Tensor<f32>> {
    let [batch, heads, tokens, depth] = new.sizes;
    let old = floats(past)?;
    let &[.., filled, _] = old.shape() else { return None };
    (old.shape() == [batch, heads, filled, depth] && batch * heads * depth > 0).then_some(())?;
    let total = filled + tokens;
    let strides = |slots: usize| [heads * slots * depth, slots * depth, depth, 1];
    let length = |slots: usize| ((batch * heads - 1) * slots + total) * depth;
    let room = Some(old.stride(1) / depth).filter(|&slots| slots >= total && old.strides() == strides(slots));
    let (mut buffer, slots) = match (past, room) {
        (Cow::Owned(Value::FloatTensor(old)), Some(slots)) => {
            let mut buffer = std::mem::replace(old, Tensor::zeros(&[0])).into_non_contiguous_data();
            buffer.resize(length(slots), 0.0);
            (buffer, slots)
        }
        (past, _) => {
            // One that is lent will be given again, so its copy is not the start of a text.
            let slots = if matches!(past, Cow::Owned(_)) || filled == 0 { total + SPARE.max(total / 2) } else { total };
            let old = Heads::of(floats(past)?.view(), Form::ByHead)?;
            let mut buffer = Vec::with_capacity(batch * heads * slots * depth);
            for at in 0..batch * heads {
                buffer.resize(at * slots * depth, 0.0);
                old.copy_tokens(at / heads, at % heads, &mut buffer);
            }
            buffer.resize(length(slots), 0.0);
            (buffer, slots)
        }
    };
    for (at, token) in (0..batch * heads).flat_map(|at| (0..tokens).map(move |token| (at, token))) {
        buffer[(at * slots + filled + token) * depth..][..depth].copy_from_slice(new.row(
            at / heads,
            at % heads,
            token,
        ));
    }
    Tensor::from_data_with_strides(&[batch, heads, total, depth], buffer, &strides(slots)).ok()
}

impl Heads<'_> {
    fn copy_tokens(&self, batch: usize, head: usize, to: &mut Vec<f32>) {
        let [.., tokens, depth] = self.sizes;
        let start = self.start(batch, head, 0);
        match tokens > 1 && self.start(batch, head, 1) == start + depth {
            true => to.extend_from_slice(&self.floats[start..][..tokens * depth]),
            false => (0..tokens).for_each(|token| to.extend_from_slice(self.row(batch, head, token))),
        }
    }
}
