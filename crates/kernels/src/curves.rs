//! The exponential and what is made of it, as polynomials that are good to about 2e-7.

use std::f32::consts::LOG2_E;

use crate::lanes::*;

/// (exp(r) - 1) / r for r within ±ln(2)/2, highest power first.
const EXP: [f32; 5] = [0.008_290_315, 0.041_897_93, 0.166_676_36, 0.499_991_5, 0.999_999_7];
/// Beyond these an exponential is 0, or stays as it is.
const EXP_RANGE: [f32; 2] = [-87.0, 88.0];
/// The normal distribution's integral from 0 to x is x times the quotient of these in x², up to [`NORMAL_RANGE`].
const NORMAL_ABOVE: [f32; 6] =
    [2.338_671_8e-8, 6.360_027e-6, 1.643_222_3e-4, 0.004_650_854_5, 0.033_372_28, 0.398_942_23];
const NORMAL_BELOW: [f32; 6] = [1.216_591e-6, 7.240_038e-5, 0.001_858_984_6, 0.028_378_716, 0.250_318, 1.0];
const NORMAL_RANGE: f32 = 5.4;

#[inline(always)]
fn polynomial(x: v128, coefficients: &[f32]) -> v128 {
    coefficients[1..].iter().fold(f32x4_splat(coefficients[0]), |sum, &next| multiply_add(sum, x, f32x4_splat(next)))
}

/// For an `x` that is not above [`EXP_RANGE`].
#[inline(always)]
fn exp(x: v128) -> v128 {
    // ln(2) in two parts, the first so short that its multiples are exact.
    const COARSE: f32 = 0.693_359_4;
    const FINE: f32 = (std::f64::consts::LN_2 - COARSE as f64) as f32;
    let rounded = multiply_add(x, f32x4_splat(LOG2_E), f32x4_splat(ROUNDER));
    let twos = f32x4_sub(rounded, f32x4_splat(ROUNDER));
    let rest = multiply_add(twos, f32x4_splat(-FINE), multiply_add(twos, f32x4_splat(-COARSE), x));
    let power = i32x4_add(i32x4_shl(rounded, 23), f32x4_splat(1.0));
    let made = f32x4_mul(multiply_add(polynomial(rest, &EXP), rest, f32x4_splat(1.0)), power);
    v128_andnot(made, f32x4_lt(x, f32x4_splat(EXP_RANGE[0])))
}

/// `above` / (1 + exp(-x)).
#[inline(always)]
pub fn over_sigmoid(above: v128, x: v128) -> v128 {
    let negated = f32x4_pmin(f32x4_sub(f32x4_splat(0.0), x), f32x4_splat(EXP_RANGE[1]));
    f32x4_div(above, f32x4_add(exp(negated), f32x4_splat(1.0)))
}

#[inline(always)]
pub fn gelu(x: v128) -> v128 {
    let x = f32x4_pmax(x, f32x4_splat(-NORMAL_RANGE));
    let within = f32x4_pmin(x, f32x4_splat(NORMAL_RANGE));
    let square = f32x4_mul(within, within);
    let quotient = f32x4_div(polynomial(square, &NORMAL_ABOVE), polynomial(square, &NORMAL_BELOW));
    f32x4_mul(x, multiply_add(within, quotient, f32x4_splat(0.5)))
}

/// The approximation by tanh, which is a sigmoid of twice its argument.
#[inline(always)]
pub fn tanh_gelu(x: v128) -> v128 {
    const SLOPE: f32 = 1.595_769_2;
    over_sigmoid(x, f32x4_mul(x, polynomial(f32x4_mul(x, x), &[0.044_715 * SLOPE, SLOPE])))
}

/// Turns scores into a softmax's numerators, and returns their sum. That is NaN where the softmax is.
pub fn exponentiate(scores: &mut [f32]) -> f32 {
    let (whole, rest) = scores.as_chunks_mut::<4>();
    let mut last = [f32::NEG_INFINITY; 4];
    last.iter_mut().zip(&*rest).for_each(|(last, score)| *last = *score);
    let mut most = [load(last); 2];
    let (pairs, odd) = whole.as_chunks::<2>();
    for pair in pairs.iter().copied().chain(odd.first().map(|&four| [four; 2])) {
        most = [f32x4_pmax(most[0], load(pair[0])), f32x4_pmax(most[1], load(pair[1]))];
    }
    let most =
        f32x4_splat(store::<[f32; 4]>(f32x4_pmax(most[0], most[1])).into_iter().fold(f32::NEG_INFINITY, f32::max));
    let mut sums = exp(f32x4_sub(load(last), most));
    rest.iter_mut().zip(store::<[f32; 4]>(sums)).for_each(|(score, made)| *score = made);
    for four in whole {
        let made = exp(f32x4_sub(load(*four), most));
        sums = f32x4_add(sums, made);
        *four = store(made);
    }
    store::<[f32; 4]>(sums).into_iter().sum()
}
