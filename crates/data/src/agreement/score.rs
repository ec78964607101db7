//! What a scorer makes of one example.

use contract::reports::Matches;
use tensor::Tensor;

use super::spread::Residual;

/// One side's answer to one example.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Prediction {
    #[default]
    Nothing,
    /// Of unit length.
    Vector(Vec<f32>),
    /// The likeliest first, each with its probability.
    Classes(Vec<(usize, f32)>),
    /// All that apply, each with its probability.
    Labels(Vec<(usize, f32)>),
    /// A reranker's, a regression's, or a classifier's only one.
    Scores(Vec<f32>),
    /// The top token at each position that is not padding, and how many there are to choose from.
    Tokens(Vec<usize>, usize),
    Entities(Vec<Entity>),
    Text(String),
    Boxes(Vec<BoundingBox>),
    Mask(Mask),
    /// An output's name, and its first values.
    Values(String, Vec<f32>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entity {
    /// Such as `PER`.
    pub kind: String,
    pub tokens: std::ops::Range<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BoundingBox {
    pub class: usize,
    pub score: f32,
    /// Left, top, right and bottom, in the pixels of the model's input.
    pub edges: [f32; 4],
    /// Each one's x and y, in the same units, and its confidence.
    pub keypoints: Vec<[f32; 3]>,
    /// Whether the other side has it too.
    pub is_matched: bool,
}

/// A class for each cell, row by row.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    pub width: usize,
    /// Each is a class, and how many cells in a row have it.
    pub(super) runs: Vec<[u16; 2]>,
}

impl Mask {
    pub fn classes(&self) -> Vec<u16> {
        self.runs.iter().flat_map(|&[class, cells]| std::iter::repeat_n(class, cells.into())).collect()
    }
}

/// How the two sides did on one example.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Score {
    /// How much of it agreed, out of how much: positions, boxes, or the example as a whole. Errors can outweigh the
    /// whole, and `agreed` is then negative.
    pub agreed: f64,
    pub of: f64,
    /// The source's, and the build's.
    pub predictions: [Prediction; 2],
    /// How many a classifier has.
    pub classes: Option<usize>,
    pub query: usize,
    /// Each side's place for it among its query's passages, from 1.
    pub ranks: Option<[usize; 2]>,
    pub probability_change: Option<f64>,
    pub(super) source_found: bool,
    pub(super) top5_overlap: Option<f64>,
    /// Its sum, and how many positions that is over.
    pub(super) kl_divergence: Option<(f64, usize)>,
    pub(super) matches: Option<Matches>,
    /// Where the source found nothing.
    pub(super) concordance: Option<f64>,
    /// The source's, where no prediction can stand for it. Only the first examples keep theirs.
    pub(super) output: Option<Tensor>,
    /// `None` where the build gave no answer.
    pub(super) residual: Option<Residual>,
}

impl Score {
    pub(super) fn whole(agreed: f64, predictions: [Prediction; 2]) -> Self {
        Self { agreed, of: 1.0, predictions, source_found: true, ..Self::default() }
    }

    /// F1, where each side found some items and `matched` of them are the same.
    pub(super) fn of_matches(matched: usize, [source, build]: [usize; 2], predictions: [Prediction; 2]) -> Self {
        Self {
            agreed: 2.0 * matched as f64,
            of: (source + build) as f64,
            source_found: source > 0,
            matches: Some(Matches { matched, lost: source - matched, gained: build - matched }),
            predictions,
            ..Self::default()
        }
    }

    /// Whether the source's answer is a single choice, which a ruined build may well share.
    pub(super) fn is_one_decision(&self) -> bool {
        match &self.predictions[0] {
            Prediction::Classes(_) | Prediction::Labels(_) | Prediction::Scores(_) => true,
            Prediction::Tokens(tokens, _) => tokens.iter().all(|token| *token == tokens[0]),
            _ => false,
        }
    }

    pub(super) fn share(&self) -> (f64, f64) {
        (self.agreed, self.of)
    }

    /// `None` where neither side found anything.
    pub fn agreement(&self) -> Option<f64> {
        (self.of > 0.0 || self.agreed < 0.0).then(|| (self.agreed / self.of).max(0.0))
    }

    /// From the source's score against itself, that of a build which gave no answer. All that was found is lost.
    pub(super) fn unanswered(self) -> Self {
        let [of_source, _] = self.predictions;
        let matches = self.matches.map(|own| Matches { lost: own.matched, ..Matches::default() });
        Self {
            of: matches.map_or(self.of, |own| own.lost as f64).max(1.0),
            predictions: [of_source, Prediction::Nothing],
            classes: self.classes,
            source_found: self.source_found,
            kl_divergence: self.kl_divergence.map(|(_, positions)| (UNANSWERED_NATS * positions as f64, positions)),
            matches,
            output: self.output,
            ..Self::default()
        }
    }
}

/// The divergence from an answer that gives the source's choice no chance, as far as fp32 can tell.
const UNANSWERED_NATS: f64 = 69.0;

pub(super) fn all_matches(scores: &[Score]) -> Option<Matches> {
    scores.iter().filter_map(|score| score.matches).reduce(|a, b| Matches {
        matched: a.matched + b.matched,
        lost: a.lost + b.lost,
        gained: a.gained + b.gained,
    })
}

pub(super) fn mean_kl_divergence(scores: &[Score]) -> Option<f64> {
    let each = scores.iter().filter_map(|score| score.kl_divergence);
    let (sum, positions) = each.fold((0.0, 0), |all, own| (all.0 + own.0, all.1 + own.1));
    (positions > 0).then(|| sum / positions as f64)
}
