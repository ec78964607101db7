//! Suppresses a side's repeated boxes, and matches the two sides' by class and overlap.

use super::attachments;
use crate::agreement::score::{BoundingBox, Prediction, Score};

/// Of two boxes that match, and of their keypoints or masks.
const LEAST_OVERLAP: f32 = 0.5;
/// A box that overlaps a better one of its class by more than this is the same find.
const SUPPRESSING_OVERLAP: f32 = 0.45;
const MOST_CANDIDATES: usize = 3000;
const MOST_BOXES: usize = 300;

/// A box, with what is needed only while it is matched.
#[derive(Default)]
pub struct Find {
    pub bounds: BoundingBox,
    /// Its place in the outputs.
    pub row: usize,
    /// The columns that follow its classes.
    pub rest: Vec<f32>,
    pub mask: Vec<bool>,
}

impl From<BoundingBox> for Find {
    fn from(bounds: BoundingBox) -> Self {
        Self { bounds: BoundingBox { is_matched: false, ..bounds }, ..Self::default() }
    }
}

pub fn area([left, top, right, bottom]: [f32; 4]) -> f32 {
    (right - left).max(0.0) * (bottom - top).max(0.0)
}

impl BoundingBox {
    /// Intersection over union, or 0 between classes.
    fn overlap(&self, other: &Self) -> f32 {
        if self.class != other.class {
            return 0.0;
        }
        let a = self.edges;
        let b = other.edges;
        let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
        if a == b { 1.0 } else { (shared / (area(a) + area(b) - shared)).max(0.0) }
    }
}

/// Best first. With `suppresses`, one box for each find.
pub fn best(mut found: Vec<Find>, suppresses: bool) -> Vec<Find> {
    found.sort_by(|a, b| b.bounds.score.total_cmp(&a.bounds.score));
    let mut kept: Vec<Find> = Vec::new();
    for next in found.into_iter().take(MOST_CANDIDATES) {
        let is_known =
            suppresses && kept.iter().any(|better| better.bounds.overlap(&next.bounds) > SUPPRESSING_OVERLAP);
        if !is_known && kept.len() < MOST_BOXES {
            kept.push(next);
        }
    }
    kept
}

pub fn score(mut source: Vec<Find>, mut build: Vec<Find>) -> Score {
    let mut likeness = Vec::new();
    for wanted in &mut source {
        let free = build.iter_mut().filter(|given| !given.bounds.is_matched);
        let near = free.map(|given| (wanted.bounds.overlap(&given.bounds), given)).filter(|own| own.0 >= LEAST_OVERLAP);
        let alike = near.map(|(overlap, given)| (overlap, attachments::likeness(wanted, given), given));
        let best = alike.filter(|own| own.1 >= LEAST_OVERLAP).max_by(|a, b| (a.0 * a.1).total_cmp(&(b.0 * b.1)));
        if let Some((_, own, given)) = best {
            wanted.bounds.is_matched = true;
            given.bounds.is_matched = true;
            likeness.push(f64::from(own));
        }
    }
    let counts = [source.len(), build.len()];
    let predictions = [source, build].map(|all| Prediction::Boxes(all.into_iter().map(|own| own.bounds).collect()));
    Score { agreed: 2.0 * likeness.iter().sum::<f64>() + 0.0, ..Score::of_matches(likeness.len(), counts, predictions) }
}
