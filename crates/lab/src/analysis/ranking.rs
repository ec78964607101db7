//! What quantising each layer costs, measured on the inputs that builds are calibrated on.

use contract::protocol::Failure;
use contract::protocol::builder::{Probe, ProbeFeeds, ProbeScore, ScoreProbe};
use contract::reports::{Layer, Ranking};
use contract::settings::{Config, Task, Workload};
use runner::LoadOptions;
use runner::calls::Infer;

use super::agreement::SourceTrial;
use super::calibration;
use crate::host::{Builder, Placement, Runner, Runners};
use crate::parts::{ModelSet, Session};

/// About so many inferences rank the layers.
const RANKING_INFERENCES: usize = 160;
/// Of the loss that is allowed, the share that the calibration examples may show. Other examples will differ.
const MARGIN: f64 = 0.75;
/// The second mixed build leaves this share of the first one's error.
const SECOND_TRY: f64 = 0.3;

/// For each quantised part of `config`'s build that gets examples: which layers cost the most, and how many of them to
/// keep for an agreement of `least`.
pub(crate) async fn rank(
    models: &mut ModelSet,
    source: &mut SourceTrial,
    config: &Config,
    least: f64,
) -> Result<Vec<Ranking>, Failure> {
    calibration::collect(models, source, config).await?;
    let mut rankings = Vec::new();
    for at in 0..models.parts.len() {
        let own = models.config_of(at, config)?;
        let (spec, session) = &mut models.parts[at];
        if own.export.dtype.is_quantised() && !session.calibration.is_empty() {
            rankings
                .push(Ranking { part: (at > 0).then(|| spec.name.clone()), ..rank_part(session, &own, least).await? });
        }
    }
    Ok(rankings)
}

async fn rank_part(session: &mut Session, config: &Config, least: f64) -> Result<Ranking, Failure> {
    session.revive().await?;
    session.send_calibration().await?;
    let Session { lab, builder, model, calibration, .. } = &*session;
    let count = calibration.len();
    let mut clues = model.clues.clone().unwrap_or_default();
    if config.work.workload == Workload::Stream {
        clues.set = Task::Tensor;
    }
    let (mut layers, file): (Vec<Layer>, _) =
        builder.call(Probe { export: config.export.clone(), clues }, Vec::new()).await?;
    let runner = Runners::default().get(&lab.host, Placement::of_reference(config, &model.environment)).await?;
    let prober =
        Prober { builder, runner: &runner, slot: runner.load(LoadOptions::default(), Vec::from_iter(file)).await? };
    let switches = layers.len() + 1;
    prober.score(count, vec![false; switches]).await?;

    let examples = (RANKING_INFERENCES / switches).max(2).min(count);
    for (at, layer) in layers.iter_mut().enumerate() {
        lab.progress(format!("Measuring layer {} of {}", at + 1, switches - 1), Some(at as f64 / switches as f64));
        layer.error = prober.score(examples, (0..switches).map(|switch| switch == at + 1).collect()).await?.error;
    }
    let mut order: Vec<usize> = (0..layers.len()).collect();
    order.sort_by(|&a, &b| layers[b].error.total_cmp(&layers[a].error));

    lab.progress("Finding the fewest layers to keep", None);
    let mut fewest = 1;
    let mut enough = layers.len();
    while fewest < enough {
        let kept = &order[..(fewest + enough) / 2];
        let score =
            prober.score(count, (0..switches).map(|switch| !kept.iter().any(|at| at + 1 == switch)).collect()).await?;
        match score.agreement.is_none_or(|agreement| 1.0 - agreement <= MARGIN * (1.0 - least)) {
            true => enough = kept.len(),
            false => fewest = kept.len() + 1,
        }
    }
    let layers: Vec<Layer> = order.into_iter().map(|at| layers[at].clone()).collect();
    Ok(Ranking { kept: counts_to_try(&layers, enough), layers, examples, ..Ranking::default() })
}

/// A few examples can agree by luck, so there is a second count, in case the first fails on the others.
fn counts_to_try(layers: &[Layer], first: usize) -> Vec<usize> {
    let left = |kept: usize| layers[kept..].iter().map(|layer| layer.error).sum::<f64>();
    let second = (first + 1..layers.len()).find(|&kept| left(kept) <= SECOND_TRY * left(first));
    Some(first).filter(|&first| first < layers.len()).into_iter().chain(second).collect()
}

struct Prober<'a> {
    builder: &'a Builder,
    runner: &'a Runner,
    slot: usize,
}

impl Prober<'_> {
    /// Over the first `examples`, with the mean of their errors.
    async fn score(&self, examples: usize, switches: Vec<bool>) -> Result<ProbeScore, Failure> {
        let builder = self.builder;
        let mut all = ProbeScore::default();
        for example in 0..examples {
            let feeds = builder.call(ProbeFeeds { example, switches: switches.clone() }, Vec::new()).await?.1;
            let outputs = self.runner.call(Infer { slot: self.slot }, Vec::from_iter(feeds)).await?.1;
            let ProbeScore { agreement, error } = builder.call(ScoreProbe(example), Vec::from_iter(outputs)).await?.0;
            all = ProbeScore { agreement, error: all.error + error / examples as f64 };
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeping_every_layer_is_no_mixed_build() {
        let layers = [8.0, 4.0, 2.0, 1.0].map(|error| Layer { error, ..Layer::default() });
        assert_eq!([1, 3, 4].map(|first| counts_to_try(&layers, first)), [vec![1, 3], vec![3], vec![]]);
    }
}
