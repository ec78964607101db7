//! Where a build's inner values first differ from what they should be.

use contract::reports::{Divergence, ErrorPoint, Spot};
use data::check;
use model::taps::{Tap, Taps};
use tensor::{Tensor, Tensors};

pub fn has_nan(value: &Tensor) -> bool {
    value.dtype.is_float() && value.to_f32s().iter().any(|element| element.is_nan())
}

pub fn find(Taps { taps, values, first_overflow }: &Taps, got: &Tensors, expected: &Tensors, limit: f64) -> Divergence {
    let error = |tap: &Tap| {
        let difference = check::of_output(&tap.value, got.get(&tap.value), expected.get(&tap.counterpart)?);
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
