//! What a scorer makes of one example.

use contract::reports::Boxes;

/// One side's answer to one example.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Prediction {
    #[default]
    Nothing,
    /// Of unit length.
    Vector(Vec<f32>),
    /// The likeliest first, each with its probability.
    Classes(Vec<(usize, f32)>),
    /// A model's only score.
    Score(f32),
    /// The top token at each position that is not padding, and how many there are to choose from.
    Tokens(Vec<usize>, usize),
    Boxes(Vec<BoundingBox>),
    Mask(Mask),
    /// The output that agrees least, and its first values.
    Values(String, Vec<f32>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct BoundingBox {
    pub class: usize,
    pub score: f32,
    /// Left, top, right and bottom, in the pixels of the model's input.
    pub edges: [f32; 4],
    /// Whether the other side has it too.
    pub is_matched: bool,
}

/// A class for each cell, row by row.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    pub width: usize,
    pub classes: Vec<u16>,
}

/// How the two sides did on one example.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Score {
    /// How much of it agreed, out of how much: positions, boxes, or the example as a whole.
    pub agreed: f64,
    pub of: f64,
    /// The source's, and the build's.
    pub predictions: [Prediction; 2],
    /// How many a classifier has.
    pub classes: Option<usize>,
    pub(super) source_found: bool,
    pub(super) top5_overlap: Option<f64>,
    pub probability_change: Option<f64>,
    /// Summed over the positions.
    pub(super) kl_divergence: Option<f64>,
    pub(super) boxes: Option<Boxes>,
    /// Where the source found nothing.
    pub(super) concordance: Option<f64>,
}

impl Score {
    pub(super) fn whole(agreed: f64, predictions: [Prediction; 2]) -> Self {
        Self { agreed, of: 1.0, predictions, source_found: true, ..Self::default() }
    }

    /// `None` where neither side found anything.
    pub fn agreement(&self) -> Option<f64> {
        (self.of > 0.0).then(|| self.agreed / self.of)
    }

    /// From the source's score against itself, that of a build which gave no answer.
    pub(super) fn unanswered(self) -> Self {
        let [of_source, _] = self.predictions;
        let predictions = [of_source, Prediction::Nothing];
        Self { of: self.of.max(1.0), predictions, source_found: self.source_found, ..Self::default() }
    }
}
