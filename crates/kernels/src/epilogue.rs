//! What follows a layer's sums, and is done to them while they are in the cache: a residual, an activation, and rounding.

use std::borrow::Cow;

use rayon::prelude::*;
use rten::Value;
use rten_tensor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::activation::{Activation, Bounds};
use crate::codes::{Quantisation, SHARE};
use crate::lanes::*;
use crate::layout::Order;

/// How a kernel's last input, which holds floats, joins its sums.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Join {
    /// Before the activation.
    AddFirst,
    AddLast,
    MultiplyLast,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epilogue {
    pub join: Option<Join>,
    pub activation: Activation,
    /// Of an output that is codes.
    pub quantisation: Option<Quantisation>,
    /// Whether only our kernels read the output, so that its channels may stay last.
    pub keeps_order: bool,
}

impl Epilogue {
    pub const NONE: Self = Self { join: None, activation: Activation::NONE, quantisation: None, keeps_order: false };

    /// The output of a kernel whose sums have that `shape`. `compute` gives the writer each of them once, in that `order`.
    pub(crate) fn output(
        self,
        inputs: &[Cow<Value>],
        shape: &[usize],
        order: Order,
        compute: impl FnOnce(&Writer),
    ) -> Option<Value> {
        let Some(join) = self.join else { return Some(self.write(None, shape, order, compute)) };
        let Value::FloatTensor(other) = &**inputs.last()? else { return None };
        if other.shape() == shape {
            return Some(self.write(Some((join, order.elements(other.view()))), shape, order, compute));
        }
        // The two broadcast, which is rare enough to be done apart.
        let Value::FloatTensor(sums) = Self::NONE.write(None, shape, order, compute) else { return None };
        let shape = broadcast(shape, other.shape());
        let [sums, other] =
            [&sums, other].map(|each| each.try_broadcast(shape.as_slice()).ok().map(|each| each.to_vec()));
        let (mut sums, other) = sums.zip(other)?;
        Some(self.write(Some((join, other.into())), &shape, Order::Plain, |writer| {
            // SAFETY: the shares do not overlap.
            sums.par_chunks_mut(SHARE).enumerate().for_each(|(at, sums)| unsafe { writer.finish(at * SHARE, sums) });
        }))
    }

    fn write(
        self,
        other: Option<(Join, Cow<[f32]>)>,
        shape: &[usize],
        order: Order,
        compute: impl FnOnce(&Writer),
    ) -> Value {
        let length = shape.iter().fold(1, |length: usize, &size| length.saturating_mul(size));
        let Self { activation, quantisation, keeps_order, .. } = self;
        let Some(quantisation) = quantisation else {
            // Zeroing it first would be a tenth of a light layer's time.
            let mut floats = Vec::with_capacity(length);
            compute(&Writer { other, activation, length, output: Output::Floats(floats.as_mut_ptr()) });
            // SAFETY: `compute` has written every element.
            unsafe { floats.set_len(length) };
            return order.tensor(floats, shape, keeps_order).into();
        };
        let mut codes = vec![0; length];
        compute(&Writer { other, activation, length, output: Output::Codes(codes.as_mut_ptr(), quantisation) });
        quantisation.value(codes, shape, order, keeps_order)
    }
}

/// The shape that two broadcast to, if they do.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Vec<usize> {
    let size = |shape: &[usize], back: usize| shape.iter().nth_back(back).copied().unwrap_or(1);
    let axes = (0..a.len().max(b.len())).rev();
    axes.map(|back| if size(a, back) == 1 { size(b, back) } else { size(a, back) }).collect()
}

enum Output {
    Floats(*mut f32),
    Codes(*mut u8, Quantisation),
}

/// Lets many threads finish their own parts of one output.
pub(crate) struct Writer<'a> {
    other: Option<(Join, Cow<'a, [f32]>)>,
    activation: Activation,
    length: usize,
    output: Output,
}

// SAFETY: those who call `finish` promise to write apart.
unsafe impl Sync for Writer<'_> {}

impl Writer<'_> {
    /// Finishes `sums`, which are the output's elements from `start` on.
    ///
    /// # Safety
    /// No other thread is finishing any of those.
    pub unsafe fn finish(&self, start: usize, sums: &mut [f32]) {
        assert!(start + sums.len() <= self.length);
        let other = self.other.as_ref().map(|(join, other)| (*join, &other[start..start + sums.len()]));
        if let Some((Join::AddFirst, other)) = other {
            map_in_place(sums, |at, sum| f32x4_add(sum, load_at(other, at)));
        }
        let is_last = matches!((other, &self.output), (None | Some((Join::AddFirst, _)), Output::Floats(_)));
        // A clamp that comes last is done on the way out.
        let bounds = self.activation.bounds().filter(|&bounds| is_last || bounds == Bounds::NONE);
        if bounds.is_none() {
            self.activation.apply(sums);
        }
        match other {
            Some((Join::AddLast, other)) => map_in_place(sums, |at, sum| f32x4_add(sum, load_at(other, at))),
            Some((Join::MultiplyLast, other)) => map_in_place(sums, |at, sum| f32x4_mul(sum, load_at(other, at))),
            _ => {}
        }
        // SAFETY: those elements lie within the output, and are this thread's.
        match self.output {
            Output::Floats(floats) => unsafe { copy_clamped(sums, bounds.unwrap_or(Bounds::NONE), floats.add(start)) },
            Output::Codes(codes, quantisation) => {
                quantisation.requantise(sums, unsafe { std::slice::from_raw_parts_mut(codes.add(start), sums.len()) });
            }
        }
    }
}

/// # Safety
/// `to` has room for them all.
#[inline(always)]
unsafe fn copy_clamped(values: &[f32], bounds: Bounds, to: *mut f32) {
    let (whole, rest) = values.as_chunks::<4>();
    for (at, &four) in whole.iter().enumerate() {
        unsafe { to.cast::<[f32; 4]>().add(at).write(store(bounds.clamp(load(four)))) };
    }
    for (at, &value) in (4 * whole.len()..).zip(rest) {
        unsafe { to.add(at).write(store::<[f32; 4]>(bounds.clamp(f32x4_splat(value)))[0]) };
    }
}
