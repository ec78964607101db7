//! Gives jobs to the lab, and keeps their outcomes.

use std::rc::Rc;

use contract::format::file_name;
use contract::protocol::builder::BuildFile;
use contract::protocol::{Failure, UserError};
use contract::reports::ModelIdentity;
use contract::settings::{Config, Device, Job, JobKind, Workload};
use futures::FutureExt;
use gloo_timers::future::TimeoutFuture;
use lab::state::Action;
use lab::{Examples, Export, Finished, Model, Subject};
use leptos::prelude::*;

use super::activity::{Problem, State};
use super::job_view::JobView;
use super::model_state::ModelState;
use super::workbench::{Tab, Workbench};
use crate::host::browser;

#[derive(Debug, thiserror::Error)]
#[error("There is no model to run. Drop one, or paste a Hub id.")]
struct NoModel;

impl UserError for NoModel {}

/// What a module's files are cut from.
pub struct Cutting {
    model: Rc<Model>,
    examples: Examples,
    config: Config,
}

impl Workbench {
    /// The Run button.
    pub fn run(self) {
        self.run_as(|_| {});
    }

    /// A form's button, whose change to the job holds for this once.
    pub fn run_as(self, change: impl FnOnce(&mut Job) + 'static) {
        self.act_with(Action::Run, change);
    }

    /// The same for a button on a result, which is about the model that is open.
    pub fn run_changed(self, change: impl FnOnce(&mut Job) + 'static) {
        self.act_with(Action::RunOpenModel, change);
    }

    /// A benchmark of the workload that Run is set to, with a change that holds for this once.
    fn run_profile(self, change: impl FnOnce(&mut Config) + 'static) {
        self.run_changed(|job| {
            *job = Job { kind: JobKind::Benchmark, ..job.resolved() };
            change(&mut job.config);
        });
    }

    /// That of the open model's last run. What it profiled is profiled again, so that one outcome has modules and operators.
    fn last_config(self) -> Config {
        let run = self.model_state.get_untracked().run.get_untracked();
        run.and_then(|run| Some(run.report.as_ref()?.config.clone())).unwrap_or_default()
    }

    /// With no pattern, those that `module` names.
    pub fn run_modules(self, pattern: Option<String>) {
        let operators = self.last_config().operators;
        self.run_profile(move |config| {
            config.module = pattern.or(config.module.take());
            config.operators |= operators;
        });
    }

    pub fn run_operators(self) {
        self.tab.set(Tab::Graph);
        let module = self.last_config().module;
        self.run_profile(|config| {
            config.operators = true;
            config.module = module;
        });
    }

    /// Benchmarks that build of the open model, and tries it on each `ort`.
    pub fn run_works_on(self, config: &Config) {
        let config = Config { works_on: true, rebuild: false, ..config.clone() };
        self.tab.set(Tab::Benchmark);
        self.run_changed(|job| *job = Job { config, ..Job::default() });
    }

    /// Whether the open model is the one with that hash.
    pub fn has_open(self, model: &ModelIdentity) -> bool {
        untrack(|| self.model_state()).model().is_some_and(|open| open.opened.hash == model.hash)
    }

    /// Makes that workload what Run starts, and starts it.
    pub fn run_workload(self, workload: Workload) {
        self.set("job", "");
        self.set("workload", &workload.to_string());
        self.run_changed(|_| {});
    }

    pub(super) async fn run_if_asked(self) -> Result<State, Problem> {
        if self.model_state.get_untracked().checked_job()?.config.run {
            self.run_now(|_| {}).await
        } else {
            Ok(State::Ready)
        }
    }

    pub(super) async fn run_now(self, change: impl FnOnce(&mut Job)) -> Result<State, Problem> {
        let model_state = self.model_state.get_untracked();
        let form = model_state.checked_job()?;
        let mut job = form.clone();
        change(&mut job);
        let subject = untrack(|| model_state.subject()).ok_or(NoModel).map_err(Failure::refused)?;
        self.activity.state.set(State::Running);
        if model_state.saved.read_untracked().is_some() {
            model_state.saved.set(None);
        }
        if job.kind.is_interleaved() {
            self.tab.set(Tab::Compare);
        }
        // In a task of its own, which no later action ends.
        let keep = |finished: Finished| {
            let keeping = self.keep(model_state.clone(), finished, form.clone()).shared();
            wasm_bindgen_futures::spawn_local(keeping.clone());
            keeping
        };
        let finished = self.lab().run_or_keep(&subject, &job, |partial| drop(keep(partial))).await?;
        keep(finished).await;
        Ok(State::Done)
    }

    async fn keep(self, model_state: Rc<ModelState>, finished: Finished, form: Job) {
        // Ending the workers, copying the report and drawing the outcome each block the page, so each gets its own task.
        // After Cancel the page is at rest already, and must not offer the earlier result meanwhile.
        let is_partial = finished.outcome.sweep().is_some_and(|sweep| sweep.partial);
        let pause = async || {
            if !is_partial {
                TimeoutFuture::new(0).await;
            }
        };
        pause().await;
        let job_view = JobView::new(finished, Some(form));
        pause().await;
        let job_view = model_state.record(job_view);
        self.history.add(&job_view.outcome).await;
    }

    /// Of the run on show, while its model and its inputs are the ones that are loaded.
    pub fn race_of_engines(self) -> Option<Job> {
        let model_state = self.model_state();
        let run = model_state.shown_run()?;
        let Some(Subject::Model { model, examples }) = &run.subject else { return None };
        let report = run.report.as_ref().filter(|_| !run.outcome.kind().is_interleaved())?;
        let devices = [Device::Cpu].into_iter().chain(report.environment.adapter.as_ref().map(|_| Device::Webgpu));
        let is_loaded = Rc::ptr_eq(model, model_state.model()?) && *examples == model_state.examples.get();
        is_loaded.then(|| Job::race_of_engines(report.config.clone(), &Vec::from_iter(devices)))
    }

    /// The model, inputs and config of the profile on show, or with none those of the next run. `None` for a saved
    /// profile whose model or inputs are not here, and for a workload's, whose inputs came from its loop.
    pub fn cutting(self) -> Option<Cutting> {
        let model_state = self.model_state();
        let model = model_state.model()?.clone();
        let profiled = model_state.shown_run().and_then(|run| Some((run.report.clone()?, run.subject.clone())));
        match profiled.filter(|(report, _)| !report.modules.is_empty()) {
            Some((report, _)) if !report.steps.is_empty() => None,
            None => Some(Cutting { model, examples: model_state.examples.get(), config: self.config() }),
            Some((report, Some(Subject::Model { model, examples }))) => {
                Some(Cutting { model, examples, config: report.config.clone() })
            }
            Some((report, _)) => {
                let is_repeatable = report.model.hash == model.opened.hash && !report.inputs.has_brought();
                is_repeatable.then(|| Cutting { model, examples: Examples::default(), config: report.config.clone() })
            }
        }
    }

    pub fn save(self, export: Export) {
        self.activity.start(State::Running, async move {
            browser::save(&export.name, browser::blob_of(&self.lab().file_of(&export).await?));
            Ok(State::Done)
        });
    }

    pub fn save_module(self, path: String, file: BuildFile) {
        let Some(Cutting { model, examples, config }) = untrack(|| self.cutting()) else { return };
        let after = if untrack(|| self.report()).is_some() { State::Done } else { State::Ready };
        self.activity.start(State::Running, async move {
            let made = self.lab().module_file(&model, &examples, &config, &path, file).await?;
            let ending = if file == BuildFile::Model { "onnx" } else { "inputs.npz" };
            browser::save(
                &format!(
                    "{}.{}.{ending}",
                    results::names::stem(&model.identity()),
                    results::names::cleaned(file_name(&path))
                ),
                browser::blob_of(&made),
            );
            Ok(after)
        });
    }
}
