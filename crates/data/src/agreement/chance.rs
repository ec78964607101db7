//! How far the source's answer to one example agrees with its answer to another.

use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::score::{Prediction, Score};
use contract::reports::USUAL_LEAST_AGREEMENT;

/// With few examples, every pair is taken.
const MOST_PAIRS: usize = 4000;

/// Several ways to give each of `count` examples another one.
pub fn pairings(count: usize) -> impl Iterator<Item = Vec<usize>> {
    // Files often hold each class's examples together.
    let mut order: Vec<usize> = (0..count).collect();
    order.shuffle(&mut rand_pcg::Pcg64::seed_from_u64(0));
    (1..count).take(MOST_PAIRS.div_ceil(count.max(1))).map(move |shift| {
        let mut others = vec![0; count];
        order.iter().enumerate().for_each(|(at, &own)| others[own] = order[(at + shift) % count]);
        others
    })
}

/// `compare` says how much of two items agrees, out of how much.
pub fn among<T>(items: &[T], compare: impl Fn(&T, &T) -> Option<(f64, f64)>) -> Option<f64> {
    let pairs = pairings(items.len()).flat_map(|others| others.into_iter().enumerate());
    let parts = pairs.filter_map(|(own, other)| compare(&items[own], &items[other]));
    let (agreed, of) = parts.fold((0.0, 0.0), |sum, part| (sum.0 + part.0, sum.1 + part.1));
    (of > 0.0).then(|| (agreed / of).max(0.0))
}

pub fn of_predictions(scores: &[Score], compare: impl Fn([&Prediction; 2]) -> Option<(f64, f64)>) -> Option<f64> {
    among(scores, |own, other| compare([&own.predictions[0], &other.predictions[0]]))
}

/// Whether a build that ignored its input could reach `least`, or the usual limit.
pub fn is_too_high(chance: f64, least: f64) -> bool {
    // One constant answer scores about halfway between chance and 1.
    chance >= least || chance.midpoint(1.0) >= least.max(USUAL_LEAST_AGREEMENT)
}
