//! Segmentations agree by the overlap of each class's mask, averaged over the classes that either finds.

use std::collections::BTreeMap;

use contract::settings::Modality;
use tensor::Tensor;

use crate::agreement::candidates::{Candidates, names_classes};
use crate::agreement::chance;
use crate::agreement::math::are_shares;
use crate::agreement::score::{Mask, Prediction, Score};
use crate::agreement::scorer::{Evidence, Example, Metric, Scorer, Weighting};
use crate::inputs::mentions;

/// The longest side of the copy that is kept to be drawn.
const THUMBNAIL_SIDE: usize = 96;
/// So many examples' masks are set beside each other.
const MOST_COMPARED: usize = 20;

pub const SCORER: Scorer = Scorer {
    words: &["segmentation"],
    needs: "a map of classes or of their scores",
    select: |candidates| {
        let maps = candidates.logits(|output| fits(output) && output.shape.len() == 4);
        let output = maps.or_else(|| candidates.logits(fits))?;
        let first = &candidates.outputs[&output];
        let has_one_thing = first.dtype.is_float() && grid(first)?.channels <= 2;
        Some(Box::new(MeanIou { output, has_one_thing }))
    },
    weighting: Weighting::Continuous,
};

#[derive(Debug)]
struct MeanIou {
    output: String,
    /// Where there is one thing to find, the background's overlap would hide its loss.
    has_one_thing: bool,
}

impl Metric for MeanIou {
    fn outputs(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn evidence(&self, candidates: &Candidates) -> Evidence {
        let name = &self.output;
        let output = &candidates.outputs[name];
        let is_one_map = output.shape[1] == 1 && are_shares(&output.to_f32s()) && !mentions(name, &["depth"]);
        let is_named = names_classes(name) || mentions(name, &["mask", "seg", "alpha"]);
        let holds_classes = output.dtype.is_integer() && output.dtype.bits() > 8;
        Evidence::likely_if(candidates.clues.modality == Modality::Vision && (is_named || is_one_map || holds_classes))
    }

    fn score(&self, example: &Example) -> Option<Score> {
        let sides = example.sides(&self.output)?;
        let grid = grid(sides[0])?;
        let scores = sides.map(Tensor::to_f32s);
        if scores[1].iter().zip(&scores[0]).any(|(build, source)| build.is_nan() && !source.is_nan()) {
            return None;
        }
        let border = sides[0].dtype.is_float().then(|| if are_shares(&scores[0]) { 0.5 } else { 0.0 });
        let [source, build] = scores.map(|scores| grid.classes(&scores, border));
        let (agreed, of) = self.overlap(&source, &build);
        Some(Score {
            agreed,
            of,
            source_found: source.iter().any(|&class| class != 0),
            predictions: [source, build].map(|classes| Prediction::Mask(grid.thumbnail(&classes))),
            ..Score::default()
        })
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        let spaced = Vec::from_iter(scores.iter().step_by(scores.len().div_ceil(MOST_COMPARED).max(1)));
        chance::among(&spaced, |a, b| {
            let [Prediction::Mask(a), Prediction::Mask(b)] = [&a.predictions[0], &b.predictions[0]] else {
                return None;
            };
            Some(self.overlap(&a.classes(), &b.classes()))
        })
    }
}

impl MeanIou {
    /// The mean over the classes, and 1 if there are any.
    fn overlap(&self, source: &[u16], build: &[u16]) -> (f64, f64) {
        // For each class: the cells that both give it, and that either does.
        let mut overlaps: BTreeMap<u16, (usize, usize)> = BTreeMap::new();
        for (&a, &b) in source.iter().zip(build) {
            let of_a = overlaps.entry(a).or_default();
            *of_a = (of_a.0 + usize::from(a == b), of_a.1 + 1);
            if a != b {
                overlaps.entry(b).or_default().1 += 1;
            }
        }
        if self.has_one_thing || overlaps.keys().all(|&class| class == 0) {
            overlaps.remove(&0);
        }
        let sum: f64 = overlaps.values().map(|&(both, either)| both as f64 / either as f64).sum();
        (sum / overlaps.len().max(1) as f64, f64::from(!overlaps.is_empty()))
    }
}

/// Where the scores of a map's cells are.
struct Grid {
    height: usize,
    width: usize,
    channels: usize,
    is_channels_last: bool,
}

fn grid(output: &Tensor) -> Option<Grid> {
    let (channels, height, width, is_channels_last) = match output.shape[..] {
        [1, height, width] => (1, height, width, false),
        // Maps are about square, which tells the channels from the sides.
        [1, a, b, c] if a.abs_diff(b) < b.abs_diff(c) && a > 1 && c < b => (c, a, b, true),
        [1, channels, height, width] => (channels, height, width, false),
        _ => return None,
    };
    (height > 1 && width > 1).then_some(Grid { height, width, channels, is_channels_last })
}

fn fits(output: &Tensor) -> bool {
    grid(output).is_some()
}

impl Grid {
    /// One channel holds scores that are a find above `border`, or with none the classes themselves.
    fn classes(&self, scores: &[f32], border: Option<f32>) -> Vec<u16> {
        let cells = self.height * self.width;
        let score = |cell: usize, class: usize| match self.is_channels_last {
            true => scores[cell * self.channels + class],
            false => scores[class * cells + cell],
        };
        let class = |cell: usize| match (self.channels, border) {
            (1, Some(border)) => u16::from(scores[cell] > border),
            (1, None) => scores[cell] as u16,
            _ => (1..self.channels).fold(0, |best, at| if score(cell, at) > score(cell, best) { at } else { best })
                as u16,
        };
        (0..cells).map(class).collect()
    }

    fn thumbnail(&self, classes: &[u16]) -> Mask {
        let step = self.height.max(self.width).div_ceil(THUMBNAIL_SIDE);
        let rows = classes.chunks(self.width).step_by(step);
        let cells: Vec<u16> = rows.flat_map(|row| row.iter().step_by(step)).copied().collect();
        let runs = cells.chunk_by(PartialEq::eq).map(|run| [run[0], run.len() as u16]).collect();
        Mask { width: self.width.div_ceil(step), runs }
    }
}
