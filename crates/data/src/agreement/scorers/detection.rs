//! Detectors agree by the F1 of their boxes. Where a box has keypoints or a mask, a match counts as far as those agree.

mod attachments;
mod boxes;
mod layouts;

use contract::reports::Details;

use crate::agreement::candidates::Candidates;
use crate::agreement::chance;
use crate::agreement::score::{Prediction, Score, all_matches};
use crate::agreement::scorer::{AS_F1, Evidence, Example, Metric, Scorer};
use attachments::Attachments;
use boxes::Find;
use layouts::Layout;

pub const SCORER: Scorer = Scorer {
    words: &["detect", "pose", "segment", "obb"],
    needs: "boxes and scores as YOLO or DETR lay them out, or apart",
    select: |candidates| {
        let layout = Layout::of(candidates)?;
        Some(Box::new(BoxF1 { attachments: Attachments::of(candidates, &layout), layout }))
    },
    weighting: AS_F1,
};

/// Each pair of examples takes the product of their boxes.
const MOST_COMPARED: usize = 32;

#[derive(Debug)]
struct BoxF1 {
    layout: Layout,
    attachments: Attachments,
}

impl Metric for BoxF1 {
    fn outputs(&self) -> Vec<String> {
        self.layout.outputs().into_iter().chain(self.attachments.outputs()).collect()
    }

    fn evidence(&self, candidates: &Candidates) -> Evidence {
        match self.layout.evidence(candidates) {
            Evidence::Likely if self.attachments.has_prototypes() => Evidence::Certain,
            // Voices are detected too, and maps are segmented.
            Evidence::Possible if !candidates.says(&["object-detection", "objectdetection"]) => {
                let is_ultralytics = |word: &String| SCORER.words.contains(&word.as_str());
                if candidates.clues.words.iter().any(is_ultralytics) { Evidence::Possible } else { Evidence::Contrary }
            }
            evidence => evidence,
        }
    }

    fn measure(&self) -> Option<String> {
        Some(format!("F1 of boxes with their {}", self.attachments.name()?))
    }

    fn score(&self, &Example { case, source, build, .. }: &Example) -> Option<Score> {
        let read = |outputs| self.attachments.add(self.layout.read(case, outputs)?, case, outputs);
        Some(boxes::score(read(source)?, read(build)?))
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        let finds = |score: &Score| match &score.predictions[0] {
            Prediction::Boxes(boxes) => boxes.iter().cloned().map(Find::from).collect(),
            _ => Vec::new(),
        };
        let spaced = scores.iter().step_by(scores.len().div_ceil(MOST_COMPARED).max(1));
        chance::among(&Vec::from_iter(spaced), |a, b| Some(boxes::score(finds(a), finds(b)).share()))
    }

    fn details(&self, scores: &[Score]) -> Details {
        Details { boxes: all_matches(scores), ..Details::default() }
    }
}
