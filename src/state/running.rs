//! Gives jobs to the lab, and keeps their outcomes.

use std::rc::Rc;

use contract::format::file_name;
use contract::protocol::builder::BuildFile;
use contract::protocol::{Failure, UserError};
use contract::settings::{Config, Device, Job, JobKind, Workload};
use gloo_timers::future::TimeoutFuture;
use lab::{Examples, Export, Model, Subject};
use leptos::prelude::*;

use super::activity::{Problem, State};
use super::job_view::JobView;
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
        self.run_changed(|_| {});
    }

    /// Runs the job with a change that holds for this once.
    pub fn run_changed(self, change: impl FnOnce(&mut Job) + 'static) {
        self.activity.start(State::Running, self.run_now(change));
    }

    /// A benchmark of the workload that Run is set to, with a change that holds for this once.
    pub fn run_profile(self, change: impl FnOnce(&mut Config) + 'static) {
        self.run_changed(|job| {
            *job = Job { kind: JobKind::Benchmark, ..job.resolved() };
            change(&mut job.config);
        });
    }

    pub fn run_operators(self) {
        self.tab.set(Tab::Graph);
        self.run_profile(|config| {
            config.operators = true;
            config.module = None;
        });
    }

    /// Makes that workload what Run starts, and starts it.
    pub fn run_workload(self, workload: Workload) {
        self.set("job", "");
        self.set("workload", &workload.to_string());
        self.run();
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
        let mut job = model_state.checked_job()?;
        change(&mut job);
        let subject = untrack(|| model_state.subject()).ok_or(NoModel).map_err(Failure::refused)?;
        self.activity.state.set(State::Running);
        if model_state.saved.read_untracked().is_some() {
            model_state.saved.set(None);
        }
        if job.kind.is_interleaved() {
            self.tab.set(Tab::Compare);
        }
        let finished = self.lab().run(&subject, &job).await?;
        // Ending the workers, copying the report and drawing the outcome each block the page, so each gets its own task.
        TimeoutFuture::new(0).await;
        let job_view = JobView::new(finished);
        TimeoutFuture::new(0).await;
        self.history.add(&job_view.outcome).await;
        model_state.record(job_view);
        Ok(State::Done)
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
                &format!("{}.{}.{ending}", results::names::stem(&model.identity()), file_name(&path)),
                browser::blob_of(&made),
            );
            Ok(after)
        });
    }
}
