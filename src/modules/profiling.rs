//! Times modules in rounds, each taking turns with the whole model.

use std::collections::HashMap;

use contract::cache::CacheUse;
use contract::config::{Config, Device};
use contract::files::file_name;
use contract::modules::{FLOOR, ModuleResult, ModuleTree};
use contract::protocol::{BuilderRequest, Built, Failure, Target};
use contract::report::Report;
use contract::spec::{EngineKind, Export};
use contract::warnings::Warning;
use leptos::prelude::*;
use wasm_bindgen::JsCast;

use crate::browser;
use crate::pipeline::{Runners, Session, Trial};
use crate::workbench::{State, Workbench};

/// Drawing the status bar takes a core from the engine.
const PROGRESS_EVERY_MS: f64 = 250.0;

/// Times `paths` interleaved with `whole`, and adds them to its `report`.
pub async fn profile(
    session: &Session,
    runners: &Runners,
    whole: &Trial,
    tree: &ModuleTree,
    paths: &[String],
    report: &mut Report,
) -> Result<(), Failure> {
    let is_idle = |path: &String| tree.index_of(path).is_some_and(|at| tree.modules[at].idle);
    let mut rounds = tree.rounds(paths);
    rounds.iter_mut().for_each(|round| round.retain(|path| !is_idle(path)));
    rounds.retain(|round| !round.is_empty());
    if let Some(first) = rounds.first_mut().filter(|_| report.device == Device::Webgpu) {
        first.push(FLOOR.into());
    }

    let mut profiler =
        Profiler { session, like: &whole.report, results: HashMap::new(), cache: HashMap::new(), warnings: Vec::new() };
    // A module that crashes its worker takes the whole model with it, so both are then started anew.
    let mut restarted: Option<(Runners, Trial)> = None;
    for (index, round) in rounds.iter().enumerate() {
        let title =
            if rounds.len() > 1 { format!("Level {} of {}", index + 1, rounds.len()) } else { "Modules".into() };
        let outcome: Result<(), Failure> = async {
            session.workbench.step(&format!("{title}: tracing their inputs"));
            session.builder.ask::<()>(BuilderRequest::Cut(round.clone()), &[]).await?;
            loop {
                let (runners, whole) = restarted.as_ref().map_or((runners, whole), |(runners, whole)| (runners, whole));
                if profiler.round(&title, round, runners, whole).await? == Round::Finished {
                    return Ok(());
                }
                session.workbench.step(&format!("{title}: starting the engine again"));
                let runners = Runners::default();
                let whole = profiler.prepare(None, &runners).await?;
                restarted = Some((runners, whole));
            }
        }
        .await;
        if let Err(failure) = outcome {
            round.iter().for_each(|path| profiler.fail(path, &failure));
        }
    }

    let Profiler { mut results, warnings, .. } = profiler;
    report.gpu_floor_ms = results.remove(FLOOR).and_then(|floor| floor.latency_ms.p50).or(report.gpu_floor_ms);
    report.modules =
        paths.iter().map(|path| results.remove(path).unwrap_or_else(|| ModuleResult::idle(path))).collect();
    let mut failed =
        report.modules.iter().filter(|result| !is_idle(&result.path)).filter_map(|r| Some((&r.path, r.problem()?)));
    if let Some((path, problem)) = failed.next() {
        let count = failed.count() + 1;
        let message = format!("{count} of {} modules have no time. The first is {path}: {problem}", paths.len());
        report.warnings.push(Warning::new("modules-failed", message));
    }
    for warning in warnings {
        if report.warnings.iter().all(|known| known.kind != warning.kind) {
            report.warnings.push(warning);
        }
    }
    report.module_tree = tree.clone();
    Ok(())
}

struct Profiler<'a> {
    session: &'a Session,
    /// The whole model's report, whose config and engine every part shares.
    like: &'a Report,
    results: HashMap<String, ModuleResult>,
    /// As it was when each module was first built: after a restart, it would always be a hit.
    cache: HashMap<String, CacheUse>,
    warnings: Vec<Warning>,
}

struct Part {
    path: String,
    trial: Trial,
    samples: Vec<f64>,
}

#[derive(PartialEq)]
enum Round {
    Finished,
    /// One module failed and took the worker with it.
    WorkerLost,
}

impl Profiler<'_> {
    async fn prepare(&self, module: Option<&str>, runners: &Runners) -> Result<Trial, Failure> {
        let mut config = self.like.config.clone();
        if module == Some(FLOOR) {
            (config.export, config.ignore_cache) = (Export::default(), true);
        }
        let mut trial = self.session.prepare_like(self.like, &config, module, runners).await?;
        trial.warm_up(config.warmup).await?;
        Ok(trial)
    }

    fn fail(&mut self, path: &str, failure: &Failure) {
        self.results.entry(path.into()).or_insert_with(|| ModuleResult::failed(path, failure));
    }

    /// Times those of `paths` that have no result yet.
    async fn round(
        &mut self,
        title: &str,
        paths: &[String],
        runners: &Runners,
        whole: &Trial,
    ) -> Result<Round, Failure> {
        let mut parts = Vec::new();
        let outcome = self.load_and_time(title, paths, runners, whole, &mut parts).await;
        for part in parts {
            part.trial.release().await;
        }
        outcome
    }

    async fn load_and_time(
        &mut self,
        title: &str,
        paths: &[String],
        runners: &Runners,
        whole: &Trial,
        parts: &mut Vec<Part>,
    ) -> Result<Round, Failure> {
        let progress = self.session.workbench.progress;
        for (at, path) in paths.iter().enumerate() {
            if self.results.contains_key(path) {
                continue;
            }
            progress.set((
                format!("{title}: building {} of {}", at + 1, paths.len()),
                Some(at as f64 / paths.len() as f64),
            ));
            match self.prepare(Some(path), runners).await {
                Ok(mut trial) => {
                    trial.report.cache = self.cache.entry(path.clone()).or_insert(trial.report.cache).clone();
                    parts.push(Part { path: path.clone(), trial, samples: Vec::new() });
                }
                Err(failure) if self.survives(path, &failure, whole).await => {}
                Err(_) => return Ok(Round::WorkerLost),
            }
        }

        // One sample of each in turn: a slow spell then falls on all alike, and no part finds its weights in the
        // processor's cache when it would not inside the model.
        let (passes, mut whole_ms, mut shown_at) = (self.like.config.iterations, Vec::new(), f64::MIN);
        for pass in 0..if parts.is_empty() { 0 } else { passes } {
            whole_ms.extend(whole.time(1).await?);
            for part in parts.iter_mut() {
                if port::now() - shown_at >= PROGRESS_EVERY_MS {
                    shown_at = port::now();
                    progress
                        .set((format!("{title}: timing {} of {passes}", pass + 1), Some(pass as f64 / passes as f64)));
                }
                if self.results.contains_key(&part.path) {
                    continue;
                }
                match part.trial.time(1).await {
                    Ok(sample) => part.samples.extend(sample),
                    Err(failure) if self.survives(&part.path, &failure, whole).await => {}
                    Err(_) => return Ok(Round::WorkerLost),
                }
            }
        }

        for Part { path, trial, samples } in parts {
            if let Err(failure) = trial.check().await {
                self.fail(path, &failure);
            }
            let mut report = trial.report_with(std::mem::take(samples));
            self.warnings.append(&mut report.warnings);
            self.results.entry(path.clone()).or_insert_with(|| ModuleResult::timed(path, report, &whole_ms));
        }
        Ok(Round::Finished)
    }

    /// Records a module's failure, and tells whether the worker still runs the whole model.
    async fn survives(&mut self, path: &str, failure: &Failure, whole: &Trial) -> bool {
        self.session.workbench.note(&format!("{path}: {failure}"));
        self.fail(path, failure);
        whole.time(1).await.is_ok()
    }
}

/// A file of one module.
#[derive(Clone, Copy)]
pub enum ModuleFile {
    Model,
    Inputs,
}

/// Cuts `path` out again under `config`, and saves it. Keeping every module of a profile would hold the model many
/// times over.
pub fn download(workbench: Workbench, config: Config, path: String, file: ModuleFile) {
    let after = if workbench.report.read_untracked().is_some() { State::Done } else { State::Ready };
    workbench.start(State::Running, async move {
        let mut session = Session::open(workbench).await?;
        workbench.step(&format!("Cutting out {path}"));
        session.bind(&config).await?;
        session.builder.ask::<()>(BuilderRequest::Cut(vec![path.clone()]), &[]).await?;
        // This engine takes the standard file as it is, so a module that another engine refuses can be saved too.
        let target = Target { module: Some(path.clone()), export: config.export, engine: EngineKind::Onnxruntime };
        let built: Built = session.builder.ask(BuilderRequest::Build { target, to_store: false }, &[]).await?;
        let ((), parts) = session.builder.call(BuilderRequest::Downloads(built.id), &[]).await?;
        let (part, ending) = match file {
            ModuleFile::Model => (2, "onnx"),
            ModuleFile::Inputs => (0, "inputs.npz"),
        };
        browser::save(&format!("{}.{ending}", file_name(&path)), parts[part].unchecked_ref());
        Ok(after)
    });
}
