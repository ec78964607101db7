//! Sets a build's answers beside those of its source, on the same engine.

use contract::protocol::{Failure, UserError};
use contract::settings::{BuildOptions, Config, Device, EngineOptimize, Optimize, Runtime};
use runner::Optimizer;

use crate::host::Runners;
use crate::parts::{Fp16Emulation, ModelSet, RunPurpose};
use crate::trial::{Trial, TrialLoader};
use crate::workload::{Score, Source};

#[derive(Debug, thiserror::Error)]
#[error("The source fails its own output check on this engine. {0}")]
struct WrongSource(String);

impl UserError for WrongSource {}

/// The model as it came, kept loaded from one use to the next. It has a worker of its own, so that it and a build need
/// not fit in one memory.
#[derive(Default)]
pub(crate) struct SourceTrial {
    trial: Option<Trial>,
    /// How many times it has been loaded, where there are several builds to score.
    loads: Option<usize>,
}

impl SourceTrial {
    pub fn for_many_builds() -> Self {
        Self { trial: None, loads: Some(0) }
    }

    /// On `config`'s inputs, and on that runtime and device where it runs there.
    pub(super) async fn get(
        &mut self,
        models: &mut ModelSet,
        config: &Config,
        place: (Runtime, Device, Optimizer),
    ) -> Result<Source<'_>, Failure> {
        let (runtime, device, optimizer) = place;
        let config = Config {
            export: BuildOptions { optimize: Optimize::None, ..BuildOptions::default() },
            // With no passes the engine's optimizer would be off too, which only makes the wait longer.
            engine_optimize: if optimizer == Optimizer::Off { EngineOptimize::None } else { EngineOptimize::Extended },
            runtime,
            device,
            ignore_cache: true,
            work: config.work.unbuilt(),
            ..config.clone()
        };
        let trial = match self.trial.take().filter(|trial| trial.config == config && !trial.has_lost_a_builder()) {
            Some(trial) => trial,
            None => {
                models.lab.step("Loading the source, to compare its answers");
                let trial = TrialLoader::new(models, &Runners::default(), RunPurpose::Auxiliary)
                    .load_on_any_runtime(&config)
                    .await?;
                trial.check.failure().map_or(Ok(()), |reason| Err(WrongSource(reason.into())))?;
                self.loads = self.loads.map(|loads| loads + 1);
                trial
            }
        };
        let trial = self.trial.insert(trial);
        Ok(Source { workload: &*trial.workload, parts: &trial.parts, id: self.loads })
    }
}

/// Gives `trial` its agreement. It may be of another file than `models` are. One that is calibrated or `is_mixed` is not
/// scored on the examples that made it so.
pub(crate) async fn measure(models: &mut ModelSet, source: &mut SourceTrial, trial: &mut Trial, is_mixed: bool) {
    let start = trial.lab.now();
    trial.agreement.score = Box::pin(score(models, source, trial, is_mixed)).await.transpose();
    trial.agreement.ms = trial.lab.now() - start;
}

async fn score(
    models: &mut ModelSet,
    source: &mut SourceTrial,
    trial: &mut Trial,
    is_mixed: bool,
) -> Result<Option<Score>, Failure> {
    if models.subject().model.identity.rounded_to().is_some() {
        return Ok(None);
    }
    let is_calibrated = is_mixed || trial.parts.iter().any(|part| part.config.export.is_calibrated());
    let mut used = Vec::new();
    if let Some(examples) = trial.workload.examples().filter(|_| is_calibrated) {
        used = examples.set_aside.borrow().clone();
        trial.agreement.is_timed_input_used = !used.is_empty() && examples.count().await? == 1;
    }
    let is_scored = trial.workload.is_scored().await?;
    if is_scored {
        trial.keep_memory().await?;
    }
    let emulation = Fp16Emulation::load(&trial.parts).await?;
    // These parts are judged on the timed inputs alone.
    let unscored = (usize::from(is_scored)..trial.parts.len()).filter(|_| trial.workload.loop_spec().is_none());
    let mut timed = Vec::new();
    for (emulation, at) in unscored.filter_map(|at| Some((emulation.as_ref()?, at))) {
        let Some((_, session)) = models.parts.get(at) else { break };
        timed.extend(emulation.timed_quality(at, &session.builder).await?.map(|quality| (at, quality)));
    }
    let mut score = None;
    if is_scored {
        let is_source = trial.parts.iter().all(|part| part.quality.as_ref().is_some_and(|quality| quality.is_source));
        let place = (trial.engine().row().runtime, trial.device(), trial.parts[0].options.optimizer);
        let source = if is_source { None } else { Some(source.get(models, &trial.config, place).await?) };
        let found = score.insert(trial.workload.score(&trial.parts, source, used).await?);
        found.quality.emulates_fp16 = emulation.is_some();
    }
    drop(emulation);
    timed.into_iter().for_each(|(at, quality)| trial.parts[at].set_quality(Some(quality)));
    Ok(score)
}
