//! Where a build's inner values first differ from what they should be.

use contract::reports::{Divergence, ErrorPoint, Spot};
use data::check;
use model::taps::{Tap, Taps};
use tensor::{Tensor, Tensors};

pub fn has_nan(value: &Tensor) -> bool {
    value.dtype.is_float() && value.to_f32s().iter().any(|element| element.is_nan())
}

/// `got`, with each channel scaled by the factor that brings it nearest to `expected`.
fn fitted(got: &Tensor, expected: &Tensor) -> Option<Tensor> {
    let (&[_, channels], pixels) = got.shape.split_first_chunk().filter(|_| got.shape == expected.shape)?;
    let pixels: usize = pixels.iter().product();
    let mut values = got.to_f32s();
    let mut sums = vec![[0.0; 2]; channels];
    for (at, (&own, right)) in values.iter().zip(expected.to_f32s()).enumerate() {
        let [products, squares] = &mut sums[at / pixels % channels];
        *products += f64::from(own) * f64::from(right);
        *squares += f64::from(own).powi(2);
    }
    for (at, own) in values.iter_mut().enumerate().filter(|(_, own)| **own != 0.0) {
        let [products, squares] = sums[at / pixels % channels];
        *own *= (products / squares) as f32;
    }
    Some(Tensor::f32s(&got.shape, values))
}

pub fn find(Taps { taps, values, first_overflow }: &Taps, got: &Tensors, expected: &Tensors, limit: f64) -> Divergence {
    let error = |tap: &Tap| {
        let (got, expected) = (got.get(&tap.value), expected.get(&tap.counterpart)?);
        let scaled_back = got.filter(|_| tap.is_equalised()).and_then(|got| fitted(got, expected));
        let difference = check::of_output(&tap.value, scaled_back.as_ref().or(got), expected);
        difference.mismatch.is_none().then_some(difference.relative_error)
    };
    let errors = Vec::from_iter(taps.iter().map(error));
    let spot = |at: usize| Spot { figure: errors[at], ..taps[at].spot.clone() };
    let rise = |at: usize| {
        let before: Option<Vec<f64>> = taps[at].after.iter().map(|&earlier| errors[earlier]).collect();
        Some((errors[at]? - before?.into_iter().fold(0.0, f64::max), at)).filter(|&(rise, _)| rise > limit)
    };
    let rises = (0..taps.len()).filter(|&at| taps[at].is_layer && !taps[at].is_kept).filter_map(rise);
    Divergence {
        limit,
        values: *values,
        points: taps
            .iter()
            .zip(&errors)
            .map(|(tap, &error)| ErrorPoint { node: tap.spot.node.clone(), error })
            .collect(),
        first_departure: errors.iter().position(|error| error.is_none_or(|error| error > limit)).map(spot),
        steepest_rise: rises.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, at)| spot(at)),
        first_nan: taps.iter().position(|tap| got.get(&tap.value).is_some_and(has_nan)).map(|at| taps[at].spot.clone()),
        first_overflow: first_overflow.clone(),
        ..Divergence::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_for_each_channel_is_no_error_but_what_is_left_is() {
        let tensor = |values: [f32; 8]| Tensor::f32s(&[2, 2, 2], values.into());
        let expected = tensor([1.0, 2.0, 3.0, 0.0, -1.0, 4.0, 5.0, 6.0]);
        let scaled = tensor([0.5, 1.0, 12.0, 0.0, -0.5, 2.0, 20.0, 24.0]);
        assert_eq!(fitted(&scaled, &expected).as_ref(), Some(&expected));
        let spoiled = fitted(&tensor([0.5, 1.0, 12.0, 0.0, -0.5, 0.0, 20.0, 24.0]), &expected);
        assert!(check::of_output("x", spoiled.as_ref(), &expected).relative_error > 0.5);
    }
}
