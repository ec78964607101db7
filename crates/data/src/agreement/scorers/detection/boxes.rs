//! Suppresses a side's repeated boxes, and matches the two sides' by class and overlap.

use contract::reports::Boxes;

use crate::agreement::score::{BoundingBox, Prediction, Score};

const LEAST_OVERLAP: f32 = 0.5;
/// A box that overlaps a better one of its class by more than this is the same find.
const SUPPRESSING_OVERLAP: f32 = 0.45;
const MOST_CANDIDATES: usize = 3000;
const MOST_BOXES: usize = 300;

impl BoundingBox {
    /// Intersection over union, or 0 between classes.
    fn overlap(&self, other: &Self) -> f32 {
        if self.class != other.class {
            return 0.0;
        }
        let a = self.edges;
        let b = other.edges;
        let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
        let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
        if a == b { 1.0 } else { (shared / (area(a) + area(b) - shared)).max(0.0) }
    }
}

/// Best first. With `suppresses`, one box for each find.
pub fn best(mut found: Vec<BoundingBox>, suppresses: bool) -> Vec<BoundingBox> {
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept: Vec<BoundingBox> = Vec::new();
    for next in found.into_iter().take(MOST_CANDIDATES) {
        let is_known = suppresses && kept.iter().any(|better| better.overlap(&next) > SUPPRESSING_OVERLAP);
        if !is_known && kept.len() < MOST_BOXES {
            kept.push(next);
        }
    }
    kept
}

pub fn score(mut source: Vec<BoundingBox>, mut build: Vec<BoundingBox>) -> Score {
    for wanted in &mut source {
        let free = build.iter_mut().filter(|given| !given.is_matched).map(|given| (wanted.overlap(given), given));
        if let Some((_, given)) =
            free.filter(|(overlap, _)| *overlap >= LEAST_OVERLAP).max_by(|a, b| a.0.total_cmp(&b.0))
        {
            wanted.is_matched = true;
            given.is_matched = true;
        }
    }
    let matched = source.iter().filter(|found| found.is_matched).count();
    Score {
        agreed: 2.0 * matched as f64,
        of: (source.len() + build.len()) as f64,
        source_found: !source.is_empty(),
        boxes: Some(Boxes { matched, lost: source.len() - matched, gained: build.len() - matched }),
        predictions: [source, build].map(Prediction::Boxes),
        ..Score::default()
    }
}
