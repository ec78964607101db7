//! The output check: how far one set of outputs is from another.

mod spread;
mod verdict;

use contract::format;
use contract::reports::{Check, CheckStatus, Difference};
use contract::settings::Arithmetic;
use tensor::{DType, Tensor, Tensors};

pub use spread::Spread;
pub use verdict::{OutputCheck, ReferenceRun, Verdict};

/// The engine error allowed with this `arithmetic`, for a build that is `build_error` from its source.
pub fn tolerance(arithmetic: Arithmetic, build_error: f64) -> f64 {
    match arithmetic {
        Arithmetic::Fp32 => 1e-3,
        Arithmetic::Fp16 => 1e-2,
        // One activation rounded the other way changes every later rounding, so two right engines can be as far apart
        // as either is from the unquantised model. Where that is the source, the build error says how far.
        Arithmetic::Int8 if build_error > 1e-3 => (1.5 * build_error).clamp(5e-2, 0.5),
        Arithmetic::Int8 => 0.1,
    }
}

pub fn unchecked(outputs: &Tensors, reason: impl Into<String>) -> Check {
    Check { reason: Some(reason.into()), nan_count: nan_count(outputs), ..Check::default() }
}

pub fn against(outputs: &Tensors, reference: &Tensors, tolerance: f64) -> Check {
    let elements: usize = reference.values().map(Tensor::len).sum();
    if elements > 0 && nan_count(reference) == elements {
        let reason = "The reference outputs are all NaN on these inputs. Give the inputs values that suit the model.";
        return unchecked(outputs, reason);
    }
    let error = difference(outputs, reference);
    let too_far = || {
        let share = format::number(error.relative_error);
        let limit = format::number(tolerance);
        format!("Output \"{}\" is off by {share} of its largest value, where the limit is {limit}.", error.output)
    };
    let reason = error.mismatch.clone().or_else(|| (error.relative_error > tolerance).then(too_far));
    Check {
        status: if reason.is_some() { CheckStatus::Failed } else { CheckStatus::Passed },
        reason,
        tolerance: Some(tolerance),
        engine_error: Some(error),
        nan_count: nan_count(outputs),
        ..Check::default()
    }
}

pub fn nan_count(tensors: &Tensors) -> usize {
    tensors.values().map(|tensor| tensor.to_f32s().into_iter().filter(|value| value.is_nan()).count()).sum()
}

pub fn difference(outputs: &Tensors, reference: &Tensors) -> Difference {
    let each = reference.iter().map(|(name, expected)| of_output(name, outputs.get(name), expected));
    let worst = each.reduce(|a, b| {
        let cosine = a.cosine.min(b.cosine);
        let mismatch = a.mismatch.clone().or(b.mismatch.clone());
        Difference { cosine, mismatch, ..if b.relative_error > a.relative_error { b } else { a } }
    });
    worst.unwrap_or_default()
}

pub fn of_output(name: &str, got: Option<&Tensor>, expected: &Tensor) -> Difference {
    let mut difference = Difference { output: name.into(), ..Difference::default() };
    let Some(got) = got.filter(|got| got.shape == expected.shape) else {
        let found = got.map_or("missing".into(), |got| format::shape(&got.shape));
        let mismatch = format!("Output \"{name}\" should be {}, and is {found}.", format::shape(&expected.shape));
        return Difference { mismatch: Some(mismatch), ..difference };
    };
    if let Some((a, b)) = first_inexact(got, expected) {
        difference.mismatch = Some(format!("Output \"{name}\" has {a} where {b} belongs."));
    }
    let mut dot = 0.0;
    let mut got_norm = 0.0;
    let mut expected_norm = 0.0;
    let mut largest = 0.0_f64;
    for (a, b) in got.to_f64s().into_iter().zip(expected.to_f64s()) {
        // A mask's "minus infinity" is often the lowest float, which would hide every other error behind it.
        if a.abs() < 1e30 && b.abs() < 1e30 {
            difference.max_error = difference.max_error.max((a - b).abs());
            largest = largest.max(b.abs());
            dot += a * b;
            got_norm += a * a;
            expected_norm += b * b;
        } else if !(a == b || (a.is_nan() && b.is_nan()) || (a / b - 1.0).abs() < 1e-3) {
            difference.mismatch.get_or_insert_with(|| format!("Output \"{name}\" has {a:e} where {b:e} belongs."));
        }
    }
    difference.relative_error = difference.max_error / if largest > 0.0 { largest } else { 1.0 };
    let norms = (got_norm * expected_norm).sqrt();
    difference.cosine = if norms > 0.0 { dot / norms } else { f64::from(got_norm == expected_norm) };
    difference
}

/// Strings have no "nearly", and a whole number past 32 bits is an id or a hash, whose share of the largest says nothing.
fn first_inexact(got: &Tensor, expected: &Tensor) -> Option<(String, String)> {
    if expected.dtype == DType::String {
        let quoted = |text: &[u8]| format!("\"{}\"", String::from_utf8_lossy(text));
        let pair = got.to_strings().into_iter().zip(expected.to_strings()).find(|(a, b)| a != b);
        return pair.map(|(a, b)| (quoted(&a), quoted(&b)));
    }
    let is_wide = expected.dtype.is_integer() && expected.max_abs().max(got.max_abs()) >= i32::MAX.into();
    let pair = is_wide.then(|| got.to_i64s().into_iter().zip(expected.to_i64s()).find(|(a, b)| a != b));
    pair.flatten().map(|(a, b)| (a.to_string(), b.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(got: &[f32], expected: &[f32]) -> Check {
        let outputs = |values: &[f32]| Tensors::from([("y".into(), Tensor::f32s(&[values.len()], values.to_vec()))]);
        against(&outputs(got), &outputs(expected), 1e-3)
    }

    #[test]
    fn error_is_a_share_of_the_largest_value() {
        assert_eq!(check(&[100.0, 0.05], &[100.0, 0.0]).status, CheckStatus::Passed);
        let error = check(&[3.0, 4.0], &[4.0, 3.0]).engine_error.unwrap();
        assert_eq!((error.max_error, error.relative_error, error.cosine), (1.0, 0.25, 0.96));
    }

    #[test]
    fn the_limit_for_int8_follows_the_builds_own_noise_but_never_passes_zeros() {
        assert_eq!([0.0, 0.01, 0.25, 3.0].map(|noise| tolerance(Arithmetic::Int8, noise)), [0.1, 0.05, 0.375, 0.5]);
        assert_eq!(tolerance(Arithmetic::Fp32, 0.25), 1e-3);
    }

    #[test]
    fn zeros_nans_masks_and_shapes_cannot_pass_for_right() {
        let wrong: [(&[f32], &[f32]); 5] = [
            (&[0.0, 0.0], &[1e-6, 2e-6]),
            (&[f32::NAN, 1.0], &[1.0, 1.0]),
            (&[1.0, 1.0], &[f32::INFINITY, 1.0]),
            (&[f32::MIN, 0.0], &[f32::MIN, 1.0]),
            (&[1.0], &[1.0, 1.0]),
        ];
        for (got, expected) in wrong {
            assert_eq!(check(got, expected).status, CheckStatus::Failed, "{got:?}");
        }
        let shared = check(&[f32::NAN, 1.0], &[f32::NAN, 1.0]);
        assert_eq!((shared.status, shared.nan_count), (CheckStatus::Passed, 1));
        assert_eq!(check(&[f32::NAN], &[f32::NAN]).status, CheckStatus::Unchecked);
    }
}
