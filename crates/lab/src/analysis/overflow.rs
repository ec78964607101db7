//! Finds the values that would overflow an fp16 build on any example, so that the build keeps them in fp32.

use std::collections::BTreeSet;
use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::{LargeValues, WatchMagnitudes};
use contract::settings::{BuildOptions, Config, Device, EngineKind};
use runner::calls::Infer;

use super::agreement::SourceTrial;
use crate::host::{Builder, File, Runner};
use crate::parts::{BoundPart, ModelSet, RunPurpose, load_on_any_cpu};
use crate::source::ExampleSet;
use crate::workload::{self, Source, Step};

/// Of each kind of step that a loop repeats, so many are looked at.
const STEPS_PER_RUN: usize = 8;

/// One part, as a model that gives its values' magnitudes.
struct Watch {
    builder: Builder,
    runner: Rc<Runner>,
    slot: usize,
    large: BTreeSet<String>,
}

/// Before a build of `config`, for each of its parts that needs that. The builder knows the timed inputs' own values.
pub(crate) async fn prepare_for(
    models: &mut ModelSet,
    source: &mut SourceTrial,
    config: &Config,
) -> Result<(), Failure> {
    let is_unknown =
        |at: usize, export: &BuildOptions| export.uses_fp16() && models.parts[at].1.large_values_for(export).is_none();
    let mut exports = Vec::new();
    for at in 0..models.parts.len() {
        exports.push(Some(models.config_of(at, config)?.export).filter(|export| is_unknown(at, export)));
    }
    if exports.iter().any(Option::is_some) {
        let found = Box::pin(search(models, source, config, &exports)).await?;
        for ((_, session), (export, large)) in models.parts.iter_mut().zip(exports.into_iter().zip(found)) {
            session.large_values.extend(export.map(|export| (export, large)));
        }
    }
    Ok(())
}

/// For each part.
async fn search(
    models: &mut ModelSet,
    source: &mut SourceTrial,
    config: &Config,
    exports: &[Option<BuildOptions>],
) -> Result<Vec<Vec<String>>, Failure> {
    let bound = models.bind(config).await?;
    let is_loop = workload::plan(models, &bound, config, RunPurpose::Auxiliary).await?.loop_spec().is_some();
    let sets = if is_loop { Vec::new() } else { example_sets(models, &bound[0]).await? };
    let mut watches = Vec::new();
    for (at, export) in exports.iter().enumerate() {
        let export = export.as_ref().filter(|_| is_loop || (at == 0 && !sets.is_empty()));
        watches.push(if let Some(export) = export { Watch::load(models, at, config, export).await } else { None });
    }
    let lab = models.lab.clone();
    let show =
        |done: usize, count: usize| lab.progress(format!("Looking for overflows: {done} of {count} examples"), None);
    if is_loop {
        let Source { workload, parts, .. } =
            source.get(models, config, (config.runtime, Device::Cpu, config.optimizer())).await?;
        let inputs = workload.inputs().await?;
        for (done, &input) in inputs.iter().enumerate() {
            show(done, inputs.len());
            let steps = unless_refused(workload.steps(parts, input, STEPS_PER_RUN).await)?;
            for Step { part, feeds, .. } in steps.into_iter().flatten() {
                if let Some((watch, feeds)) = watches[part].as_mut().zip(feeds) {
                    unless_refused(watch.look(feeds).await)?;
                }
            }
        }
    } else if let Some(watch) = &mut watches[0] {
        for set in &sets {
            let count = set.count().await?;
            for example in 0..count {
                show(example, count);
                unless_refused(async { watch.look(set.feeds(example, &bound[0].model.settings).await?).await }.await)?;
            }
        }
    }
    Ok(watches.into_iter().map(|watch| watch.into_iter().flat_map(|watch| watch.large).collect()).collect())
}

/// The user's examples, and the built-in sentences if they suit the model.
async fn example_sets(
    models: &ModelSet,
    BoundPart { model, config, .. }: &BoundPart,
) -> Result<Vec<Rc<ExampleSet>>, Failure> {
    let built_in = match (&model.examples, &model.source) {
        (Some(examples), _) if !examples.are_own() => examples.fills_every_input().await.then(|| examples.clone()),
        (_, Some(source)) => ExampleSet::built_in(&models.lab, source, config, false).await?,
        _ => None,
    };
    Ok(model.examples.clone().filter(|examples| examples.are_own()).into_iter().chain(built_in).collect())
}

/// An example that the model cannot take is named when the examples are judged.
fn unless_refused<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(failure) if failure.is_the_examples() => Ok(None),
        result => result.map(Some),
    }
}

impl Watch {
    /// `None` where no engine takes it. An overflow then shows in the agreement.
    async fn load(models: &ModelSet, part: usize, config: &Config, export: &BuildOptions) -> Option<Self> {
        let (_, session) = &models.parts[part];
        let builder = session.builder.clone();
        let files = async |engine: EngineKind| {
            Ok(vec![builder.file(WatchMagnitudes { export: export.clone(), engine }, Vec::new()).await?])
        };
        let (runner, slots) = load_on_any_cpu(&models.lab, config, &session.model.environment, files).await.ok()?;
        Some(Self { builder, runner, slot: slots[0], large: BTreeSet::new() })
    }

    async fn look(&mut self, feeds: File) -> Result<(), Failure> {
        let (_, magnitudes) = self.runner.call(Infer { slot: self.slot }, vec![feeds]).await?;
        self.large.extend(self.builder.call(LargeValues, Vec::from_iter(magnitudes)).await?.0);
        Ok(())
    }
}
