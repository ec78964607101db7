//! Arithmetic that several scorers share.

pub fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

pub fn softmax(logits: &[f32]) -> Vec<f32> {
    let largest = logits.iter().copied().fold(f32::MIN, f32::max);
    let mut shares: Vec<f32> = logits.iter().map(|logit| (logit - largest).exp()).collect();
    let sum: f32 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= sum);
    shares
}

pub fn are_shares(values: &[f32]) -> bool {
    values.iter().all(|value| (0.0..=1.0001).contains(value))
}

pub fn is_distribution(values: &[f32]) -> bool {
    values.len() > 1 && are_shares(values) && (values.iter().sum::<f32>() - 1.0).abs() < 0.01
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// `scores` as they are if they all lie from 0 to 1, as a sigmoid leaves them. Otherwise they are logits.
pub fn probabilities(scores: &[f32]) -> impl Fn(f32) -> f32 + use<> {
    let are_logits = !are_shares(scores);
    move |score| if are_logits { sigmoid(score) } else { score }
}

/// In nats, between two distributions.
pub fn kl_divergence(source: &[f32], build: &[f32]) -> f64 {
    let terms = source.iter().zip(build).filter(|(p, _)| **p > 1e-10);
    terms.map(|(&p, &q)| f64::from(p * (p / q.max(1e-30)).ln())).sum::<f64>().max(0.0)
}

/// The mean squared difference of the pairs' two sides if they were paired at random.
pub fn unpaired_error(pairs: &[[f64; 2]]) -> Option<f64> {
    let [a, b] = [0, 1].map(|side| mean(pairs.iter().map(|pair| pair[side])));
    let means = [a?, b?];
    let variances = mean(pairs.iter().map(|pair| (pair[0] - means[0]).powi(2) + (pair[1] - means[1]).powi(2)))?;
    Some(variances + (means[0] - means[1]).powi(2))
}

/// Lin's coefficient: 1 where the sides are equal, and 0 where one says nothing of the other.
pub fn concordance(pairs: &[[f64; 2]]) -> Option<f64> {
    let error = mean(pairs.iter().map(|[a, b]| (a - b).powi(2)))?;
    Some(if error == 0.0 { 1.0 } else { 1.0 - error / unpaired_error(pairs)? })
}
