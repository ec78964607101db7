//! Activations in 8 bits. A signed code is handled as the unsigned one that is 128 larger, which has its top bit flipped.

use std::borrow::Cow;

use rayon::prelude::*;
use rten::Value;
use serde::{Deserialize, Serialize};

use crate::lanes::*;
use crate::layout::Order;

/// The elements that one thread takes at a time.
pub(crate) const SHARE: usize = 16 * 1024;

/// Of a whole tensor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantisation {
    pub scale: f32,
    /// As an unsigned code.
    pub zero: u8,
    pub is_signed: bool,
}

/// Converts sixteen elements at a time.
#[inline(always)]
fn convert<A: Copy + Default, B: Copy>(from: &[A], to: &mut [B], sixteen: impl Fn([A; 16]) -> [B; 16]) {
    let ((from, from_rest), (to, to_rest)) = (from.as_chunks::<16>(), to[..from.len()].as_chunks_mut::<16>());
    from.iter().zip(to).for_each(|(from, to)| *to = sixteen(*from));
    if !from_rest.is_empty() {
        let made = sixteen(std::array::from_fn(|at| from_rest.get(at).copied().unwrap_or_default()));
        to_rest.iter_mut().zip(made).for_each(|(to, made)| *to = made);
    }
}

impl Quantisation {
    /// As `DynamicQuantizeLinear` chooses it.
    pub(crate) fn of(values: &[f32]) -> Self {
        let widest = |(a, b): (f32, f32), (c, d)| (a.min(c), b.max(d));
        let (least, most) = values.par_chunks(SHARE).map(range).reduce(|| (0.0, 0.0), widest);
        let scale = Some((most - least) / 255.0).filter(|&scale| scale != 0.0).unwrap_or(1.0);
        Self { scale, zero: (-least / scale).clamp(0.0, 255.0).round_ties_even() as u8, is_signed: false }
    }

    pub(crate) fn flip(self) -> u8 {
        u8::from(self.is_signed) << 7
    }

    /// As [`Order::tensor`], for its codes.
    pub(crate) fn value(self, codes: Vec<u8>, shape: &[usize], order: Order, may_stay: bool) -> Value {
        match self.is_signed {
            true => order.tensor(bytemuck::cast_vec::<u8, i8>(codes), shape, may_stay).into(),
            false => order.tensor(codes, shape, may_stay).into(),
        }
    }

    /// As `QuantizeLinear` does, to the bit.
    pub(crate) fn quantise(self, values: &[f32], codes: &mut [u8]) {
        self.round(values, codes, |four| f32x4_div(four, f32x4_splat(self.scale)));
    }

    /// The same but for the last bit, which a layer's sums do not share with any other engine's.
    pub(crate) fn requantise(self, sums: &[f32], codes: &mut [u8]) {
        let factor = f32x4_splat(self.scale.recip());
        self.round(sums, codes, |four| f32x4_mul(four, factor));
    }

    #[inline(always)]
    fn round(self, values: &[f32], codes: &mut [u8], in_steps: impl Fn(v128) -> v128) {
        let zero = f32::from(self.zero);
        let round = |four: [f32; 4]| {
            let steps = in_steps(load(four));
            let steps = f32x4_pmin(f32x4_pmax(f32x4_splat(-zero), steps), f32x4_splat(255.0 - zero));
            i32x4_sub(f32x4_add(steps, f32x4_splat(ROUNDER)), f32x4_splat(ROUNDER - zero))
        };
        convert(values, codes, |values| {
            let [a, b, c, d] = bytemuck::cast::<_, [[f32; 4]; 4]>(values).map(round);
            let codes = u8x16_narrow_i16x8(i16x8_narrow_i32x4(a, b), i16x8_narrow_i32x4(c, d));
            store(v128_xor(codes, u8x16_splat(self.flip())))
        });
    }

    #[inline(always)]
    fn centred(self, codes: [u8; 16]) -> [v128; 2] {
        let codes = v128_xor(load(codes), u8x16_splat(self.flip()));
        [i16x8_extend_low_u8x16(codes), i16x8_extend_high_u8x16(codes)]
            .map(|half| i16x8_sub(half, i16x8_splat(self.zero.into())))
    }

    /// With the zero point taken off.
    pub(crate) fn centre(self, codes: &[u8], steps: &mut [i16]) {
        convert(codes, steps, |codes| bytemuck::cast(self.centred(codes).map(store::<[i16; 8]>)));
    }

    pub(crate) fn dequantise(self, codes: &[u8], values: &mut [f32]) {
        let scaled = |steps: v128| store::<[f32; 4]>(f32x4_mul(f32x4_convert_i32x4(steps), f32x4_splat(self.scale)));
        let halves = |half: v128| [i32x4_extend_low_i16x8(half), i32x4_extend_high_i16x8(half)].map(scaled);
        convert(codes, values, |codes| bytemuck::cast(self.centred(codes).map(halves)));
    }
}

/// It takes in 0. A NaN may hide the values before it.
fn range(values: &[f32]) -> (f32, f32) {
    let (whole, rest) = values.as_chunks::<16>();
    let mut least = [f32x4_splat(0.0); 4];
    let mut most = [f32x4_splat(0.0); 4];
    for sixteen in whole {
        for (at, &four) in sixteen.as_chunks::<4>().0.iter().enumerate() {
            least[at] = f32x4_pmin(least[at], load(four));
            most[at] = f32x4_pmax(most[at], load(four));
        }
    }
    let lanes = least.into_iter().chain(most).flat_map(store::<[f32; 4]>).chain(rest.iter().copied());
    lanes.fold((0.0, 0.0), |(least, most), value| (value.min(least), value.max(most)))
}

/// A kernel's input.
pub(crate) enum Elements<'a> {
    Floats(Cow<'a, [f32]>),
    Codes(Cow<'a, [u8]>, Quantisation),
}

impl<'a> Elements<'a> {
    /// `None` unless `value` holds codes of that `quantisation`, or with none, floats.
    pub fn of(value: &'a Value, quantisation: Option<Quantisation>, order: Order) -> Option<Self> {
        use rten_tensor::AsView;
        Some(match (value, quantisation) {
            (Value::FloatTensor(floats), None) => Self::Floats(order.elements(floats.view())),
            (Value::UInt8Tensor(codes), Some(own)) if !own.is_signed => Self::Codes(order.elements(codes.view()), own),
            (Value::Int8Tensor(codes), Some(own)) if own.is_signed => {
                let bytes = match order.elements(codes.view()) {
                    Cow::Borrowed(codes) => Cow::Borrowed(bytemuck::cast_slice(codes)),
                    Cow::Owned(codes) => Cow::Owned(bytemuck::cast_vec(codes)),
                };
                Self::Codes(bytes, own)
            }
            _ => return None,
        })
    }

    /// Fills `values` from `start` on.
    pub fn read(&self, start: usize, values: &mut [f32]) {
        match self {
            Self::Floats(floats) => {
                let floats = &floats[start..][..values.len()];
                map_in_place(values, |at, _| load_at(floats, at));
            }
            Self::Codes(codes, quantisation) => quantisation.dequantise(&codes[start..][..values.len()], values),
        }
    }

    pub fn into_floats(self) -> Cow<'a, [f32]> {
        match self {
            Self::Floats(floats) => floats,
            Self::Codes(codes, quantisation) => {
                let mut values = vec![0.0; codes.len()];
                let shares = codes.par_chunks(SHARE).zip(values.par_chunks_mut(SHARE));
                shares.for_each(|(codes, values)| quantisation.dequantise(codes, values));
                values.into()
            }
        }
    }
}
