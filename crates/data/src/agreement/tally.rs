//! From each example's mark to the figures of a report.

use contract::reports::{Boxes, Details, Quality};
use contract::settings::Task;

use super::{Head, Prediction, Score, nearest};

/// The pairs take the square of this.
const MOST_ORDERED: usize = 2000;

/// It leaves to the caller all that is about the data.
pub fn tally(head: &Head, scores: &[&Score]) -> Quality {
    let parts: Vec<(f64, f64)> =
        scores.iter().filter(|score| score.of > 0.0).map(|score| (score.agreed, score.of)).collect();
    let is_counted = matches!(head.task, Task::Classification | Task::Tokens | Task::Detection);
    // F1 counts each matched box twice, and the interval must not.
    let weight = if head.task == Task::Detection { 0.5 } else { 1.0 };
    let weighted: Vec<_> = parts.iter().map(|(agreed, of)| (agreed * weight, of * weight)).collect();
    let has_finds = scores.iter().any(|score| score.source_found) && !says_one_token(scores);
    let (agreement, interval) = stats::share_with_interval(&weighted, is_counted).filter(|_| has_finds).unzip();
    let mut details = details(scores);
    details.tensor_agreement.take_if(|_| has_finds);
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

/// As a CTC model says "blank" to silence, and a tagger "no entity" to noise.
fn says_one_token(scores: &[&Score]) -> bool {
    let of_source = |score: &&Score| {
        if let Prediction::Tokens(tokens, _) = &score.predictions[0] { tokens.clone() } else { Vec::new() }
    };
    let tokens: Vec<usize> = scores.iter().flat_map(of_source).collect();
    tokens.len() > 1 && tokens.iter().all(|token| *token == tokens[0])
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

fn details(scores: &[&Score]) -> Details {
    let each = |read: fn(&Score) -> Option<f64>| scores.iter().filter_map(move |score| read(score));
    let positions: f64 = each(|score| score.kl_divergence.map(|_| score.of)).sum();
    let add = |a: Boxes, b: Boxes| Boxes {
        matched: a.matched + b.matched,
        lost: a.lost + b.lost,
        gained: a.gained + b.gained,
    };
    let neighbours = nearest(scores, 0)
        .into_iter()
        .zip(nearest(scores, 1))
        .filter_map(|(source, build)| Some(f64::from(Some(source?.0) == build.map(|(neighbour, _)| neighbour))));
    Details {
        // Of two examples, each is the other's nearest whatever the build does.
        neighbours_kept: mean(neighbours).filter(|_| scores.len() > 2),
        top5_overlap: mean(each(|score| score.top5_overlap)),
        largest_probability_change: each(|score| score.probability_change).reduce(f64::max),
        order_kept: order_kept(scores),
        kl_divergence: (positions > 0.0).then(|| each(|score| score.kl_divergence).sum::<f64>() / positions),
        boxes: scores.iter().filter_map(|score| score.boxes).reduce(add),
        tensor_agreement: mean(each(|score| score.concordance)),
    }
}

fn order_kept(scores: &[&Score]) -> Option<f64> {
    let of_both = |score: &&Score| {
        if let [Prediction::Score(a), Prediction::Score(b)] = score.predictions { Some([a, b]) } else { None }
    };
    let scores: Vec<[f32; 2]> = scores.iter().filter_map(of_both).take(MOST_ORDERED).collect();
    let pairs = scores.iter().enumerate().flat_map(|(at, x)| scores[..at].iter().map(move |y| (x, y)));
    mean(pairs.map(|(x, y)| f64::from(x[0].total_cmp(&y[0]) == x[1].total_cmp(&y[1]))))
}
