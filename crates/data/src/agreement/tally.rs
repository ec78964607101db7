//! From each example's score to the figures of a report.

use contract::reports::{Details, Quality};

use super::head::Head;
use super::math::mean;
use super::score::Score;
use super::scorer::Weighting;
use super::scorers;

/// It leaves to the caller all that is about the data.
pub fn tally(head: &Head, scores: &[&Score]) -> Quality {
    let (is_counted, weight) = match scorers::row(head.task).scorer.weighting {
        Weighting::Continuous => (false, 1.0),
        Weighting::Counted(weight) => (true, weight),
    };
    let counted = scores.iter().filter(|score| score.of > 0.0);
    let weighted: Vec<_> = counted.map(|score| (score.agreed * weight, score.of * weight)).collect();
    let has_finds = scores.iter().any(|score| score.source_found) && !head.metric.is_trivial(scores);
    let (agreement, interval) = stats::share_with_interval(&weighted, is_counted).filter(|_| has_finds).unzip();
    let tensor_agreement = mean(scores.iter().filter_map(|score| score.concordance)).filter(|_| !has_finds);
    let details = Details { tensor_agreement, ..head.metric.details(scores) };
    let nothing = "The source finds nothing in these inputs, so no build can be said to agree with it. Bring examples \
                   that hold what the model looks for, and check the preprocessing.";
    Quality {
        task: head.task,
        examples: scores.len(),
        agreement,
        interval,
        worst: scores.iter().filter_map(|score| score.agreement()).reduce(f64::min).filter(|_| has_finds),
        outputs: head.outputs.clone(),
        details,
        notes: Vec::from_iter((!has_finds).then(|| nothing.into())),
        ..Quality::default()
    }
}
