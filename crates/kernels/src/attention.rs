//! Attention, with what exporters write around it: the split into heads, rotary positions, the cache, shared keys and a
//! mask. No matrix of scores is ever whole, and the cache is appended to in place.

mod cache;
mod heads;
mod scores;

use std::borrow::Cow;

use rten::Value;
use rten_tensor::Tensor;
use rten_tensor::prelude::*;
use serde::{Deserialize, Serialize};

pub use heads::Form;
use heads::Heads;
use scores::Scores;

/// Its inputs are the queries, the keys and the values. Those that it has of these follow, in this order: the past keys
/// and values, the cosines and the sines, and the mask. Its outputs are the result, and with a past, the two presents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attention {
    /// Of the first three inputs.
    pub forms: [Form; 3],
    pub result: Form,
    pub scale: f32,
    pub has_past: bool,
    /// Whether the queries and the new keys are rotated, with their halves as the pairs.
    pub rotates: bool,
    pub mask: Option<Mask>,
    /// Whether each query sees only the keys up to its own, where the queries are the last tokens. A last input then has
    /// the position of each text's last, as for `GroupQueryAttention`.
    pub is_causal: bool,
    /// Whether a query that sees nothing gives zeros, and not NaN.
    pub zeroes_nan: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mask {
    /// What a mask of truth values adds to a score where it is false. One of floats is added as it is.
    pub hidden: Option<f32>,
    /// Whether it may have more columns than there are keys.
    pub is_cut: bool,
}

fn floats(value: &Value) -> Option<&Tensor<f32>> {
    if let Value::FloatTensor(tensor) = value { Some(tensor) } else { None }
}

impl Attention {
    pub(crate) fn run(&self, inputs: &mut [Cow<Value>]) -> Option<Vec<Value>> {
        let (new, rest) = inputs.split_at_mut_checked(3)?;
        let (pasts, rest) = rest.split_at_mut_checked(2 * usize::from(self.has_past))?;
        let (angles, mask) = rest.split_at_checked(2 * usize::from(self.rotates))?;
        let side = |at: usize| Heads::of(floats(&new[at])?.view(), self.forms[at]);
        let (mut queries, mut keys, values) = (side(0)?, side(1)?, side(2)?);
        if let [cos, sin] = angles {
            let [cos, sin] = [cos, sin].map(|own| Heads::of(floats(own)?.view(), Form::ByHead));
            let (cos, sin) = cos.zip(sin)?;
            (queries, keys) = (queries.rotated(&cos, &sin)?, keys.rotated(&cos, &sin)?);
        }
        let presents = pasts.iter_mut().zip([&keys, &values]).map(|(past, new)| cache::appended(past, new));
        let presents = presents.collect::<Option<Vec<_>>>()?;
        let (keys, values) = match &presents[..] {
            [keys, values] => (Heads::of(keys.view(), Form::ByHead)?, Heads::of(values.view(), Form::ByHead)?),
            _ => (keys, values),
        };
        let is_full = |lasts: &Tensor<i32>| lasts.iter().all(|&last| last as usize + 1 == keys.sizes[2]);
        (!self.is_causal || matches!(&**mask.last()?, Value::Int32Tensor(lasts) if is_full(lasts))).then_some(())?;
        let bias = match self.mask.zip(mask.first()) {
            Some((kind, mask)) => Some(kind.as_bias(mask)?),
            None => None,
        };
        let bias =
            bias.as_ref().map(|bias| Heads::of(bias.view(), Form::ByHead)).map_or(Some(None), |own| own.map(Some))?;
        let result = Scores::new(self, queries, keys, values, bias)?.result();
        Some([result].into_iter().chain(presents).map(Value::from).collect())
    }
}

impl Mask {
    fn as_bias(self, mask: &Value) -> Option<Cow<'_, Tensor<f32>>> {
        match (mask, self.hidden) {
            (Value::FloatTensor(bias), None) => Some(Cow::Borrowed(bias)),
            (Value::Int32Tensor(is_seen), Some(hidden)) => {
                Some(Cow::Owned(is_seen.map(|&own| if own == 0 { hidden } else { 0.0 })))
            }
            _ => None,
        }
    }
}
