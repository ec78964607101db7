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
