//! The interval of a share, from examples that each agree in part.

/// Below this many examples their spread says too little of the ones that were not seen.
const ENOUGH_FOR_A_SPREAD: usize = 30;
const Z: f64 = 1.959_964;

/// Wilson's, for `count` trials that each succeed or fail. Values from 0 to 1 cannot vary more than those do.
fn wilson(share: f64, count: f64) -> (f64, f64) {
    let centre = share + Z * Z / (2.0 * count);
    let scale = 1.0 + Z * Z / count;
    let reach = Z * (share * (1.0 - share) / count + Z * Z / (4.0 * count * count)).sqrt();
    ((centre - reach) / scale, (centre + reach) / scale)
}

/// The share and its 95% interval, from how much of each example agreed and how much there was of it. `is_counted` says
/// that those are counts of things that agree or do not, so that seeing no miss does not rule one out.
pub fn share_with_interval(parts: &[(f64, f64)], is_counted: bool) -> Option<(f64, (f64, f64))> {
    let count = parts.len() as f64;
    let whole = parts.iter().map(|part| part.1).sum::<f64>();
    let share = Some(parts.iter().map(|part| part.0).sum::<f64>() / whole).filter(|share| share.is_finite())?;
    let (low, high) = if parts.len() < ENOUGH_FOR_A_SPREAD {
        wilson(share, count)
    } else {
        let squares: f64 = parts.iter().map(|(agreed, of)| (agreed - share * of).powi(2)).sum();
        // Within 0.003 of Student's quantile, from this count up.
        let student = Z + 2.4 / (count - 1.0);
        let reach = student * (squares * count / (count - 1.0)).sqrt() / whole;
        let (low, high) = if is_counted { wilson(share, whole) } else { (share, share) };
        (low.min(share - reach), high.max(share + reach))
    };
    Some((share, (low.clamp(0.0, share), high.clamp(share, 1.0))))
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    fn low(parts: &[(f64, f64)], is_counted: bool) -> f64 {
        (share_with_interval(parts, is_counted).unwrap().1.0 * 1000.0).round() / 1000.0
    }

    #[test]
    fn a_few_examples_cannot_show_a_high_share() {
        assert_eq!([low(&[(1.0, 1.0); 8], true), low(&[(0.999, 1.0); 8], false)], [0.676, 0.674]);
        assert_eq!([low(&[(1.0, 1.0); 100], true), low(&[(1.0, 1.0); 400], true)], [0.963, 0.99]);
        assert_eq!(share_with_interval(&[], true), None);
    }

    #[test]
    fn the_interval_holds_the_true_share_where_misses_come_in_clusters() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let holds = |_: &usize| {
            let parts: Vec<_> = (0..100).map(|_| (if rng.random_bool(0.8) { 20.0 } else { 10.0 }, 20.0)).collect();
            let (low, high) = share_with_interval(&parts, true).unwrap().1;
            (low..=high).contains(&0.9)
        };
        assert!((920..=980).contains(&(0..1000).filter(holds).count()));
    }
}
