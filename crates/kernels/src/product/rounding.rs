//! `DynamicQuantizeLinear`, to the bit, with the zero point taken off again.

use rayon::prelude::*;

use crate::lanes::*;

/// A row is rounded so many elements at a time.
pub const STRETCH: usize = 8;
/// The elements that one thread searches for their range.
const SHARE: usize = 16 * 1024;
/// Added to a small number, it rounds that to the nearest even whole one, and leaves it in the low bits.
const ROUNDER: f32 = 12_582_912.0;

#[derive(Clone, Copy)]
pub struct Rounding {
    pub scale: f32,
    zero: f32,
}

impl Rounding {
    pub fn of(values: &[f32]) -> Self {
        let widest = |(a, b): (f32, f32), (c, d)| (a.min(c), b.max(d));
        let (least, most) = values.par_chunks(SHARE).map(range).reduce(|| (0.0, 0.0), widest);
        let scale = Some((most - least) / 255.0).filter(|&scale| scale != 0.0).unwrap_or(1.0);
        Self { scale, zero: (-least / scale).clamp(0.0, 255.0).round_ties_even() }
    }

    /// Puts its codes in pairs at that `place` among the rows of `codes`, and returns their sum.
    #[inline]
    pub fn row<const N: usize>(self, row: &[f32], codes: &mut [[i32; N]], place: usize) -> i32 {
        let scale = f32x4_splat(self.scale);
        let rounder = f32x4_splat(ROUNDER);
        let least = f32x4_splat(-self.zero);
        let most = f32x4_splat(255.0 - self.zero);
        let round = |four: [f32; 4]| {
            let steps = f32x4_pmin(f32x4_pmax(least, f32x4_div(load(four), scale)), most);
            i32x4_sub(f32x4_add(steps, rounder), rounder)
        };
        let (whole, rest) = row.as_chunks::<STRETCH>();
        let mut last = [0.0; STRETCH];
        let mut sums = i32x4_splat(0);
        last[..rest.len()].copy_from_slice(rest);
        for (at, codes) in codes.as_chunks_mut::<{ STRETCH / 2 }>().0.iter_mut().enumerate() {
            let halves = whole.get(at).unwrap_or(&last).as_chunks::<4>().0;
            let low = round(halves[0]);
            let high = round(halves[1]);
            sums = i32x4_add(sums, i32x4_add(low, high));
            let pairs: [i32; 4] = store(i16x8_narrow_i32x4(low, high));
            codes.iter_mut().zip(pairs).for_each(|(rows, pair)| rows[place] = pair);
        }
        store::<[i32; 4]>(sums).into_iter().fold(0, i32::wrapping_add)
    }
}

/// It takes in 0, and passes over NaN.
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
