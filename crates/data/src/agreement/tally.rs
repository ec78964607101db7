//! From one head's scores to its figure, which is a finer one where its own could not have failed.

use std::collections::BTreeMap;

use contract::reports::Measured;
use contract::settings::Task;
use stats::Agrees;

use super::chance;
use super::head::Head;
use super::math::mean;
use super::score::Score;
use super::scorer::Weighting;
use super::scorers;
use super::spread::Spread;

pub struct Tally {
    pub measured: Measured,
    pub interval: Option<(f64, f64)>,
    /// For each example.
    pub each: Vec<Option<f64>>,
    /// The task's own measure, where it could not have failed.
    pub coarse: Option<Measured>,
}

impl Tally {
    pub fn of(head: &Head, scores: &[Score], spread: &Spread, least: f64) -> Self {
        let weighting = scorers::row(head.task).scorer.weighting;
        let has_finds = scores.iter().any(|score| score.source_found);
        let (agreement, interval) = share(scores, weighting).filter(|_| has_finds).unzip();
        let measured = Measured {
            outputs: head.metric.outputs(),
            measure: head.metric.measure().unwrap_or(head.task.measure().into()),
            agreement,
            chance: head.metric.chance(scores).filter(|_| has_finds),
        };
        let own = Self { interval, each: scores.iter().map(Score::agreement).collect(), coarse: None, measured };
        let is_too_high = |chance: f64| chance::is_too_high(chance, least);
        let proves_nothing = own.measured.chance.map_or(scores.iter().all(Score::is_one_decision), is_too_high);
        if proves_nothing && has_finds && head.backup_note.is_none() { own.refined(scores, spread) } else { own }
    }

    /// What the task's own measure did see still counts.
    fn refined(self, scores: &[Score], spread: &Spread) -> Self {
        let (finer, has_spread) = spread.agreements(scores.iter().map(|score| score.residual));
        let with_own =
            |(finer, own): (f64, &Option<f64>)| own.filter(|&own| own < 1.0).map_or(finer, |own| own.min(finer));
        let each: Vec<f64> = finer.into_iter().zip(&self.each).map(with_own).collect();
        let (agreement, interval) =
            clipped_share(each.iter().map(|&agreed| (agreed, 1.0)).collect(), Agrees::ToADegree).unzip();
        let measured = Measured {
            outputs: self.measured.outputs.clone(),
            measure: if has_spread { Task::Regression } else { Task::Tensor }.measure().into(),
            agreement: agreement.into_iter().chain(self.measured.agreement).reduce(f64::min),
            chance: has_spread.then_some(0.0),
        };
        Self {
            interval: interval.zip(measured.agreement).map(|((low, high), figure)| (low.min(figure), high)),
            each: each.into_iter().map(|agreed| Some(agreed.max(0.0))).collect(),
            coarse: Some(self.measured),
            measured,
        }
    }

    /// For a head in which the source finds nothing, beside one in which it does.
    pub fn or_as_tensors(self, scores: &[Score]) -> Self {
        let Some(agreement) = tensor_agreement(scores).filter(|_| self.measured.agreement.is_none()) else {
            return self;
        };
        Self {
            measured: Measured { measure: Task::Tensor.measure().into(), agreement: Some(agreement), ..self.measured },
            each: scores.iter().map(|score| score.concordance).collect(),
            ..self
        }
    }
}

/// Of the examples in which the source finds nothing.
pub fn tensor_agreement(scores: &[Score]) -> Option<f64> {
    mean(scores.iter().filter_map(|score| score.concordance))
}

fn share(scores: &[Score], weighting: Weighting) -> Option<(f64, (f64, f64))> {
    let counted = scores.iter().filter(|score| score.agreement().is_some());
    match weighting {
        Weighting::Continuous => clipped_share(counted.map(Score::share).collect(), Agrees::ToADegree),
        Weighting::Counted(weight) => {
            clipped_share(counted.map(|score| (score.agreed * weight, score.of * weight)).collect(), Agrees::InCounts)
        }
        Weighting::ByPosition => clipped_share(counted.map(Score::share).collect(), Agrees::InManyCounts),
        Weighting::ByQuery => {
            let mut queries: BTreeMap<usize, (f64, f64)> = BTreeMap::new();
            for score in counted {
                let sum = queries.entry(score.query).or_default();
                *sum = (sum.0 + score.agreed, sum.1 + score.of);
            }
            clipped_share(queries.into_values().map(|(agreed, of)| (agreed / of, 1.0)).collect(), Agrees::ToADegree)
        }
    }
}

fn clipped_share(mut parts: Vec<(f64, f64)>, agrees: Agrees) -> Option<(f64, (f64, f64))> {
    if parts.iter().map(|part| part.0).sum::<f64>() < 0.0 {
        parts.iter_mut().for_each(|part| part.0 = 0.0);
    }
    stats::share_with_interval(&parts, agrees)
}
