//! Detectors agree by the F1 of their boxes.

mod boxes;
mod layouts;

use contract::reports::{Boxes, Details};

use crate::agreement::candidates::Candidates;
use crate::agreement::score::Score;
use crate::agreement::scorer::{Example, Metric, Scorer, Weighting};
use layouts::Detector;

pub const SCORER: Scorer = Scorer {
    words: &["object-detection", "objectdetection", "detect", "pose"],
    needs: "boxes and scores as YOLO or DETR lay them out, or apart",
    select: |candidates| Some(Box::new(BoxF1(Detector::of(candidates.clues, candidates.case, candidates.outputs)?))),
    // F1 counts each matched box twice, and the interval must not.
    weighting: Weighting::Counted(0.5),
    plays_sound: false,
};

#[derive(Debug)]
struct BoxF1(Detector);

impl Metric for BoxF1 {
    fn outputs(&self) -> Vec<String> {
        self.0.outputs()
    }

    fn is_evident(&self, _: &Candidates) -> bool {
        self.0.is_certain()
    }

    /// A detector's further outputs, such as masks, belong to its boxes.
    fn covers_model(&self, _: &Candidates) -> bool {
        true
    }

    fn score(&self, &Example { case, source, build, .. }: &Example) -> Option<Score> {
        Some(boxes::score(self.0.read(case, source)?, self.0.read(case, build)?))
    }

    /// Every box is lost.
    fn unanswered(&self, of_source: Score) -> Score {
        let boxes = of_source.boxes.map(|boxes| Boxes { lost: boxes.matched, ..Boxes::default() });
        let of = boxes.map_or(of_source.of, |boxes| boxes.lost as f64);
        Score { boxes, ..Score { of, ..of_source }.unanswered() }
    }

    fn details(&self, scores: &[&Score]) -> Details {
        let add = |a: Boxes, b: Boxes| Boxes {
            matched: a.matched + b.matched,
            lost: a.lost + b.lost,
            gained: a.gained + b.gained,
        };
        Details { boxes: scores.iter().filter_map(|score| score.boxes).reduce(add), ..Details::default() }
    }
}
