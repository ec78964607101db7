//! Gives the builder the examples that are set aside for tuning, and measures a build's layers on them.

use contract::protocol::Failure;
use contract::protocol::builder::{Probe, ProbeFeeds, ProbeScore, ScoreProbe, SetCalibrationData};
use contract::protocol::evaluator::{CalibrationFeeds, StartEvaluation};
use contract::reports::{Data, Layer, Ranking};
use contract::settings::{Config, Device, EngineKind, Precision};
use runner::LoadOptions;
use runner::calls::{Infer, Load};

use crate::judging::is_the_examples;
use crate::runners::{Placement, Runner, Runners};
use crate::session::Session;

const MOST_TUNING_EXAMPLES: usize = 32;
/// The builder holds them all.
const MOST_TUNING_BYTES: u64 = 64 << 20;
/// About so many inferences rank the layers.
const RANKING_INFERENCES: usize = 160;
/// Of the loss that is allowed, the share that the tuning examples may show. Other examples will differ.
const MARGIN: f64 = 0.75;
/// The second mixed build leaves this share of the first one's error.
const SECOND_TRY: f64 = 0.3;

#[derive(Debug, thiserror::Error)]
#[error(
    "int8-static is calibrated on your examples, and there are none. Drop some of what the model really gets: images, \
     sounds, lines of text or .npz files, 20 or more if you can. Or use int8, which needs none."
)]
struct NoExamples;

/// Up to half of `count` examples, from all over them, and never the one that is timed. A lone one is split by its rows.
pub(crate) fn set_aside(count: usize, timed: usize) -> Vec<usize> {
    let spans = (count / 2).min(MOST_TUNING_EXAMPLES);
    // Not every other one, since files often hold two kinds by turns.
    let choose = |span: usize| {
        let start = span * count / spans;
        let offset = (span.count_ones() as usize + 1) % 2;
        start + if start + offset == timed { 1 - offset } else { offset }
    };
    if count == 1 { vec![0] } else { (0..spans).map(choose).collect() }
}

impl Session {
    pub fn has_own_examples(&self) -> bool {
        self.exam.as_ref().is_some_and(|exam| exam.data() != Data::BuiltIn)
    }

    /// Before a build of `config`.
    pub async fn calibrate_for(&self, config: &Config) -> Result<(), Failure> {
        if config.export.precision() == Precision::Int8Static {
            self.has_own_examples().then_some(()).ok_or(NoExamples).map_err(Failure::refused)?;
            self.send_tuning_examples(config).await?;
        }
        Ok(())
    }

    /// Returns how many the builder got.
    async fn send_tuning_examples(&self, config: &Config) -> Result<usize, Failure> {
        let exam = self.exam.as_ref().ok_or(NoExamples).map_err(Failure::refused)?;
        let evaluator = exam.evaluator().await?;
        let mut files = Vec::new();
        let mut first_failure = None;
        evaluator
            .call(StartEvaluation { settings: self.refined(&config.inputs), ..StartEvaluation::default() }, Vec::new())
            .await?;
        let mut chosen = set_aside(evaluator.dataset_info.count, evaluator.dataset_info.typical);
        // So that the first few are from all over them too.
        chosen.sort_by_key(|example| example.wrapping_mul(0x9E37_79B9) as u32);
        for example in chosen {
            let feeds = async {
                exam.load_example(&evaluator, example).await?;
                evaluator.call(CalibrationFeeds(example), Vec::new()).await
            };
            match feeds.await {
                Ok(((), file)) => files.extend(file),
                Err(failure) if is_the_examples(&failure) => _ = first_failure.get_or_insert(failure),
                Err(failure) => return Err(failure),
            }
            if files.iter().map(|file| self.lab.host.size(file)).sum::<u64>() >= MOST_TUNING_BYTES {
                break;
            }
        }
        let count = files.len();
        first_failure.filter(|_| count == 0).map_or(Ok(()), Err)?;
        self.builder.ask(SetCalibrationData, files).await.map(|()| count)
    }

    /// Which layers of `config`'s build cost the most, and how many of them to keep for an agreement of `least`.
    pub async fn rank_layers(&mut self, config: &Config, least: f64) -> Result<Ranking, Failure> {
        self.revive().await?;
        let count = self.send_tuning_examples(config).await?;
        let probe = Probe { export: config.export.clone(), clues: self.clues.clone().unwrap_or_default() };
        let (mut layers, file): (Vec<Layer>, _) = self.builder.call(probe, Vec::new()).await?;
        let on_any_model = Config { runtime: EngineKind::unlowered().row().runtime, ..config.clone() };
        let runner = Runners::default()
            .get(&self.lab.host, Placement::new(&on_any_model, Device::Cpu, &self.base.environment))
            .await?;
        let slot = runner.call(Load(LoadOptions::default()), Vec::from_iter(file)).await?.0.slot;
        let switches = layers.len() + 1;
        let prober = Prober { session: self, runner: &runner, slot };
        prober.score_probe(count, vec![false; switches]).await?;

        let examples = (RANKING_INFERENCES / switches).max(2).min(count);
        for (at, layer) in layers.iter_mut().enumerate() {
            self.lab
                .progress(format!("Measuring layer {} of {}", at + 1, switches - 1), Some(at as f64 / switches as f64));
            layer.error =
                prober.score_probe(examples, (0..switches).map(|switch| switch == at + 1).collect()).await?.error;
        }
        let mut order: Vec<usize> = (0..layers.len()).collect();
        order.sort_by(|&a, &b| layers[b].error.total_cmp(&layers[a].error));

        self.lab.progress("Finding the fewest layers to keep", None);
        let mut fewest = 1;
        let mut enough = layers.len();
        while fewest < enough {
            let kept = &order[..(fewest + enough) / 2];
            let heard = prober
                .score_probe(count, (0..switches).map(|switch| !kept.iter().any(|at| at + 1 == switch)).collect())
                .await?;
            match heard.of - heard.agreed <= MARGIN * (1.0 - least) * heard.of {
                true => enough = kept.len(),
                false => fewest = kept.len() + 1,
            }
        }
        let layers: Vec<Layer> = order.into_iter().map(|at| layers[at].clone()).collect();
        Ok(Ranking { kept: counts_to_try(&layers, enough), layers, examples, ..Ranking::default() })
    }
}

/// A few examples can agree by luck, so there is a second count, in case the first fails on the others.
fn counts_to_try(layers: &[Layer], first: usize) -> Vec<usize> {
    let left = |kept: usize| layers[kept..].iter().map(|layer| layer.error).sum::<f64>();
    let second = (first + 1..layers.len()).find(|&kept| left(kept) <= SECOND_TRY * left(first));
    Some(first).filter(|&first| first < layers.len()).into_iter().chain(second).collect()
}

struct Prober<'a> {
    session: &'a Session,
    runner: &'a Runner,
    slot: usize,
}

impl Prober<'_> {
    /// Over the first `examples`, with the mean of their errors.
    async fn score_probe(&self, examples: usize, switches: Vec<bool>) -> Result<ProbeScore, Failure> {
        let builder = &self.session.builder;
        let mut all = ProbeScore::default();
        for example in 0..examples {
            let feeds = builder.call(ProbeFeeds { example, switches: switches.clone() }, Vec::new()).await?.1;
            let outputs = self.runner.call(Infer { slot: self.slot }, Vec::from_iter(feeds)).await?.1;
            let ProbeScore { agreed, of, error } = builder.ask(ScoreProbe(example), Vec::from_iter(outputs)).await?;
            all =
                ProbeScore { agreed: all.agreed + agreed, of: all.of + of, error: all.error + error / examples as f64 };
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_most_half_are_set_aside_from_all_over_and_never_the_timed_one() {
        assert_eq!([1, 2, 3, 8].map(|count| set_aside(count, 0)), [vec![0], vec![1], vec![1], vec![1, 2, 4, 7]]);
        for (count, timed) in (2..200).flat_map(|count| (0..count).map(move |timed| (count, timed))) {
            let chosen = set_aside(count, timed);
            assert!(chosen.is_sorted_by(|a, b| a < b) && !chosen.contains(&timed), "{count} {timed}");
            assert!(chosen.len() == (count / 2).min(32) && chosen.last() < Some(&count));
        }
    }

    #[test]
    fn keeping_every_layer_is_no_mixed_build() {
        let layers = [8.0, 4.0, 2.0, 1.0].map(|error| Layer { error, ..Layer::default() });
        assert_eq!([1, 3, 4].map(|first| counts_to_try(&layers, first)), [vec![1, 3], vec![3], vec![]]);
    }
}
