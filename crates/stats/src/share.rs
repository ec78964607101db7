//! The interval of a share, from examples that each agree in part.

use crate::comparison::student_t;

/// Below this many examples their spread says too little of the ones that were not seen.
const ENOUGH_FOR_A_SPREAD: usize = 30;
/// So many are enough where they hold so many counts between them.
const ENOUGH_LONG_ONES: usize = 8;
const MANY_COUNTS: f64 = 200.0;
const Z: f64 = 1.959_964;

/// Wilson's, for `count` trials that each succeed or fail. Values from 0 to 1 cannot vary more than those do.
fn wilson(share: f64, count: f64) -> (f64, f64) {
    let centre = share + Z * Z / (2.0 * count);
    let scale = 1.0 + Z * Z / count;
    let reach = Z * (share * (1.0 - share) / count + Z * Z / (4.0 * count * count)).sqrt();
    ((centre - reach) / scale, (centre + reach) / scale)
}

/// How an example agrees.
#[derive(Clone, Copy, PartialEq)]
pub enum Agrees {
    ToADegree,
    /// In counts of things that agree or do not, so that seeing no miss does not rule one out.
    InCounts,
    /// The same, where each example has many. Fewer examples then show their spread.
    InManyCounts,
}

/// The ratio of the sums, and how far its 95% interval reaches by the spread of the examples. There are two or more.
fn ratio_and_reach(parts: &[(f64, f64)]) -> (f64, f64) {
    let count = parts.len() as f64;
    let whole = parts.iter().map(|part| part.1).sum::<f64>();
    let ratio = parts.iter().map(|part| part.0).sum::<f64>() / whole;
    let squares: f64 = parts.iter().map(|(own, of)| (own - ratio * of).powi(2)).sum();
    // Within 0.003 of Student's quantile, from that count up.
    let student = if parts.len() < ENOUGH_FOR_A_SPREAD { student_t(parts.len()) } else { Z + 2.4 / (count - 1.0) };
    (ratio, student * (squares * count / (count - 1.0)).sqrt() / whole)
}

/// The share and its 95% interval, from how much of each example agreed and how much there was of it.
pub fn share_with_interval(parts: &[(f64, f64)], agrees: Agrees) -> Option<(f64, (f64, f64))> {
    let whole = parts.iter().map(|part| part.1).sum::<f64>();
    let share = Some(parts.iter().map(|part| part.0).sum::<f64>() / whole).filter(|share| share.is_finite())?;
    let has_many = agrees == Agrees::InManyCounts && parts.len() >= ENOUGH_LONG_ONES && whole >= MANY_COUNTS;
    let (low, high) = if parts.len() < ENOUGH_FOR_A_SPREAD && !has_many {
        wilson(share, parts.len() as f64)
    } else {
        let (_, reach) = ratio_and_reach(parts);
        let (low, high) = if agrees == Agrees::ToADegree { (share, share) } else { wilson(share, whole) };
        (low.min(share - reach), high.max(share + reach))
    };
    Some((share, (low.clamp(0.0, share), high.clamp(share, 1.0))))
}

/// The 95% interval of a mean that is never negative, from each example's sum and how many values that is of. It is
/// taken on a log scale, since a few examples hold much of such a sum. `None` for too few.
pub fn positive_mean_interval(parts: &[(f64, f64)]) -> Option<(f64, f64)> {
    let (mean, reach) = (parts.len() >= ENOUGH_LONG_ONES).then(|| ratio_and_reach(parts))?;
    Some((mean / (reach / mean).exp(), mean * (reach / mean).exp())).filter(|(_, high)| high.is_finite())
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    fn low(parts: &[(f64, f64)], is_counted: bool) -> f64 {
        (share_with_interval(parts, if is_counted { Agrees::InCounts } else { Agrees::ToADegree }).unwrap().1.0
            * 1000.0)
            .round()
            / 1000.0
    }

    #[test]
    fn a_few_examples_cannot_show_a_high_share() {
        assert_eq!([low(&[(1.0, 1.0); 8], true), low(&[(0.999, 1.0); 8], false)], [0.676, 0.674]);
        assert_eq!([low(&[(1.0, 1.0); 100], true), low(&[(1.0, 1.0); 400], true)], [0.963, 0.99]);
        assert_eq!(share_with_interval(&[], Agrees::InCounts), None);
    }

    #[test]
    fn the_interval_holds_the_true_share_where_misses_come_in_clusters() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let holds = |_: &usize| {
            let parts: Vec<_> = (0..100).map(|_| (if rng.random_bool(0.8) { 20.0 } else { 10.0 }, 20.0)).collect();
            let (low, high) = share_with_interval(&parts, Agrees::InCounts).unwrap().1;
            (low..=high).contains(&0.9)
        };
        assert!((920..=980).contains(&(0..1000).filter(holds).count()));
    }

    #[test]
    fn sixteen_texts_give_intervals_that_hold_the_true_share_and_the_true_divergence() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(2);
        let mut held = [0; 2];
        for _ in 0..1000 {
            // Texts differ in how hard they are, and a few tokens hold most of the divergence.
            let hardness = Vec::from_iter((0..16).map(|_| rng.random_range(0.5..1.5)));
            let mut text = |token: &mut dyn FnMut(&mut rand_pcg::Pcg64, f64) -> f64| {
                Vec::from_iter(hardness.iter().map(|&own| ((0..32).map(|_| token(&mut rng, own)).sum(), 32.0)))
            };
            let same = text(&mut |rng, own| f64::from(!rng.random_bool(0.2 * own)));
            let nats = text(&mut |rng, own| 0.05 * own * rng.random::<f64>().ln().powi(2));
            let (low, high) = share_with_interval(&same, Agrees::InManyCounts).unwrap().1;
            held[0] += usize::from((low..=high).contains(&0.8) && high - low < 0.2);
            let (low, high) = positive_mean_interval(&nats).unwrap();
            held[1] += usize::from((low..=high).contains(&0.1));
        }
        assert!(held.iter().all(|count| (920..=990).contains(count)), "{held:?}");
    }
}
