//! Scaling the stand-ins' times up to the whole model.

use contract::reports::simulate::Part;

use crate::plan::Piece;

#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    pub latency_ms: f64,
    pub range_ms: [f64; 2],
    pub parts: Vec<Part>,
}

/// `timed` pairs each piece with its runs' times. `floor_ms` is what even an empty run costs, which a model pays once.
/// The range is `uncertainty` around the lower and upper quartiles of the runs. `None` if a piece has no run.
pub fn predict(timed: &[(Piece, Vec<f64>)], floor_ms: f64, uncertainty: f64) -> Option<Prediction> {
    let mut totals = [floor_ms; 3];
    let mut parts = Vec::new();
    for (piece, samples) in timed {
        let sorted = stats::sorted(samples);
        let last = sorted.len().checked_sub(1)?;
        let quarter = sorted.len() / 4;
        let median = stats::median(samples);
        let scaled = [sorted[quarter], median, sorted[last - quarter]].map(|ms| (ms - floor_ms).max(0.0) * piece.times);
        totals = std::array::from_fn(|index| totals[index] + scaled[index]);
        parts.push(Part { name: piece.name.clone(), stand_in_ms: median, times: piece.times, predicted_ms: scaled[1] });
    }
    let [low, latency_ms, high] = totals;
    Some(Prediction { latency_ms, range_ms: [low / uncertainty, high * uncertainty], parts })
}
