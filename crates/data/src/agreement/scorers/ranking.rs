//! Rerankers agree on a query by the share of its pairs of passages that keep their order, and not at all if its top
//! hit changes.

use std::collections::BTreeMap;

use contract::reports::Details;
use contract::settings::Task;
use tensor::Tensor;

use super::regression::{self, first_scores};
use crate::agreement::candidates::{Candidates, is_row_of_floats};
use crate::agreement::chance;
use crate::agreement::head::Head;
use crate::agreement::math::mean;
use crate::agreement::score::Score;
use crate::agreement::scorer::{Evidence, Example, Metric, Scorer, Weighting};

const WORDS: [&str; 2] = ["ranking", "rerank"];
/// Each takes the square of a query's passages.
const MOST_PAIRINGS: usize = 32;

pub const SCORER: Scorer = Scorer {
    words: &WORDS,
    needs: "one score for each passage",
    select: |candidates| {
        Some(Box::new(Order(candidates.logits(|output| is_row_of_floats(output) && output.len() <= 2)?)))
    },
    weighting: Weighting::ByQuery,
};

/// By this output.
#[derive(Debug)]
struct Order(String);

/// What became of one query.
struct Query {
    /// For each passage that differs from another: its example, and the share of its pairs that keep their order.
    passages: Vec<(usize, f64)>,
    has_same_top: bool,
}

impl Metric for Order {
    fn outputs(&self) -> Vec<String> {
        vec![self.0.clone()]
    }

    fn evidence(&self, candidates: &Candidates) -> Evidence {
        let is_unstated = candidates.is_lone_score(&self.0) && candidates.clues.problem_type != "regression";
        Evidence::certain_if(candidates.clues.has_queries && (candidates.says(&WORDS) || is_unstated))
    }

    fn further_heads(&self, candidates: &Candidates) -> Vec<Head> {
        let note = "The order is kept, but the scores themselves move, and nothing says that this model is only a \
                    reranker. If you read only the order, say so with task=ranking.";
        let as_values = || Head::new(Task::Regression, regression::Concordance(self.0.clone())).into_backup(note);
        Vec::from_iter((!candidates.is_task_set && !candidates.says(&WORDS)).then(as_values))
    }

    fn score(&self, example: &Example) -> Option<Score> {
        // Of two logits, the second is for "relevant".
        let relevance = |output: &Tensor| match output.to_f32s()[..] {
            [no, yes] => vec![yes - no],
            ref own => own.into(),
        };
        regression::of_values(example.sides(&self.0)?.map(relevance))
    }

    fn settle(&self, scores: &mut [Score]) {
        let sides = [0, 1].map(|side| first_scores(scores, side));
        let of_query = Vec::from_iter(scores.iter().map(|score| score.query));
        for (at, score) in scores.iter_mut().enumerate() {
            let is_ahead =
                |side: &[Option<f32>], other: usize| of_query[other] == of_query[at] && side[other] > side[at];
            let rank = |side: &Vec<Option<f32>>| 1 + (0..side.len()).filter(|&other| is_ahead(side, other)).count();
            score.ranks = Some(sides.each_ref().map(rank));
        }
        let queries = queries(scores, &sides[1]);
        // With nothing to put in order, the measure cannot fail, and so a finer one takes over.
        if queries.is_empty() {
            return;
        }
        scores
            .iter_mut()
            .filter(|score| score.residual.is_some())
            .for_each(|score| (score.agreed, score.of) = (0.0, 0.0));
        for Query { passages, has_same_top } in queries {
            for (at, kept) in passages {
                (scores[at].agreed, scores[at].of) = (if has_same_top { kept } else { 0.0 }, 1.0);
            }
        }
    }

    fn chance(&self, scores: &[Score]) -> Option<f64> {
        let source = first_scores(scores, 0);
        let shuffled = |others: Vec<usize>| queries(scores, &Vec::from_iter(others.into_iter().map(|at| source[at])));
        let all = chance::pairings(scores.len()).take(MOST_PAIRINGS).flat_map(shuffled);
        let chance = mean(all.map(|query| query.order_kept() * f64::from(query.has_same_top)));
        chance.or((scores.len() > 1).then_some(1.0))
    }

    fn details(&self, scores: &[Score]) -> Details {
        let queries = queries(scores, &first_scores(scores, 1));
        Details {
            order_kept: mean(queries.iter().map(Query::order_kept)),
            top_hit_kept: mean(queries.iter().map(|query| query.has_same_top.into())),
            ..Details::default()
        }
    }
}

impl Query {
    fn order_kept(&self) -> f64 {
        mean(self.passages.iter().map(|&(_, kept)| kept)).unwrap_or(1.0)
    }

    /// Each passage is its example, and the two sides' scores. `None` where the source has no order for them.
    fn of(passages: &[(usize, f32, f32)]) -> Option<Self> {
        let kept = |&(at, source, build): &(usize, f32, f32)| {
            let others = passages.iter().filter(|other| other.1 != source);
            let is_kept = |other: &(usize, f32, f32)| build.partial_cmp(&other.2) == source.partial_cmp(&other.1);
            Some((at, mean(others.map(|other| is_kept(other).into()))?))
        };
        let best = passages.iter().map(|own| own.1).reduce(f32::max)?;
        let best_built = passages.iter().map(|own| own.2).reduce(f32::max)?;
        let mut tops = passages.iter().filter(|own| own.2 == best_built).peekable();
        let has_same_top = tops.peek().is_some() && tops.all(|own| own.1 == best);
        Some(Self { passages: passages.iter().map(kept).collect::<Option<_>>()?, has_same_top })
    }
}

/// With `build` as the build's scores.
fn queries(scores: &[Score], build: &[Option<f32>]) -> Vec<Query> {
    let mut queries: BTreeMap<usize, Vec<(usize, f32, f32)>> = BTreeMap::new();
    for (at, source) in first_scores(scores, 0).into_iter().enumerate() {
        let passage = source.map(|source| (at, source, build[at].unwrap_or(f32::NAN)));
        queries.entry(scores[at].query).or_default().extend(passage);
    }
    queries.values().filter_map(|passages| Query::of(passages)).collect()
}
