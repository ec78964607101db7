//! From a drop, a selection or an address to the next study.

use std::rc::Rc;

use contract::failure::Failure;
use contract::job::JobKind;
use contract::outcome::{Outcome, OutcomeError};
use contract::simulate::{Architecture, Guess};
use data::files::{self, DropError};
use gloo_timers::future::TimeoutFuture;
use lab::{Address, LocalFile, Model, NotOpened, Subject, Unfetched};
use leptos::prelude::*;
use predict::PlanError;

use super::activity::{Problem, Remedy, State};
use super::workbench::{Tab, Workbench};
use crate::host::browser;

impl Workbench {
    /// Loads whatever `files` turn out to be: a model, its data, inputs for it, or a saved report.
    pub fn open_files(self, files: impl Future<Output = Vec<LocalFile>> + 'static) {
        let waiting = match untrack(|| self.activity.remedy()) {
            Some(Remedy::AddData(waiting)) => waiting,
            _ => Vec::new(),
        };
        self.activity.start(State::Loading, async move { self.sort_out(waiting, files.await).await });
    }

    /// Loads another model of the same drop.
    pub fn open_dropped(self, model: usize) {
        self.activity.start(State::Loading, self.open_model(self.study.get_untracked().dropped.clone(), model));
    }

    /// Loads the model that the config names, if it names one and none is open.
    pub fn open_linked(self) {
        let study = self.study.get_untracked();
        if let Ok(job) = study.checked_job()
            && job.config.model.is_some()
            && study.name().is_none()
        {
            self.fetch(Address::of(&job.config));
        }
    }

    pub fn fetch(self, address: Address) {
        self.asked.set(address.clone());
        self.activity.start(State::Loading, async move {
            let fetched = self.lab().fetch(&address.within(&untrack(|| self.config()))).await;
            let answered = self.browser.read_value().hub.borrow().clone();
            if answered != self.hub.get_untracked() {
                self.hub.set(answered);
            }
            match fetched? {
                Ok(model) => self.adopt(model, Vec::new(), None).await,
                Err(model) if model.refusal.simulates() => self.adopt_unfetched(model).await,
                Err(model) => {
                    let failure = Failure::refused(&model.refusal).about(&model.name);
                    Err(Problem { failure, remedy: Some(Remedy::Refetch(model.into())) })
                }
            }
        });
    }

    pub fn simulate(self, model: Unfetched) {
        self.activity.start(State::Loading, self.adopt_unfetched(model));
    }

    /// Simulates the same model with the architecture that the user entered, if that is one.
    pub fn correct_guess(self, architecture: Option<Architecture>) {
        let Some(model) = self.study.get_untracked().unfetched().cloned() else { return };
        let encoder_only = model.guess.as_ref().is_some_and(|guess| guess.encoder_only);
        match architecture.filter(Architecture::is_sound).map(predict::entered) {
            Some(guess) => {
                self.simulate(Unfetched { guess: Some(Guess { encoder_only, ..guess }), ..Rc::unwrap_or_clone(model) })
            }
            None => self.activity.fail(Failure::refused(PlanError::NoSize).into()),
        }
    }

    async fn sort_out(self, waiting: Vec<LocalFile>, new: Vec<LocalFile>) -> Result<State, Problem> {
        let selection = files::sort(&LocalFile::paths(&new), !waiting.is_empty());
        if let Some(&model) = selection.models.first() {
            return self.open_model(new, model).await;
        }
        if let Some(LocalFile { path, file }) = selection.report.map(|at| &new[at]) {
            let outcome =
                read_outcome(browser::blob_of(file)).await.map_err(|error| Failure::refused(error).about(path))?;
            outcome.report().inspect(|report| self.history.add(report));
            self.show_saved(outcome);
            return Ok(State::Done);
        }
        if !waiting.is_empty() {
            return self.open_model([waiting, new].concat(), 0).await;
        }
        let inputs = &new[selection.inputs.ok_or(DropError::Empty).map_err(Failure::refused)?];
        let study = self.study.get_untracked();
        study.npz.set(Some(inputs.clone()));
        study.model().ok_or_else(|| Failure::refused(DropError::InputsAlone(inputs.path.clone())))?;
        self.run_if_asked().await
    }

    async fn open_model(self, mut dropped: Vec<LocalFile>, at: usize) -> Result<State, Problem> {
        match self.lab().open(&dropped, at).await {
            Ok(model) => {
                let inputs = files::sort(&LocalFile::paths(&dropped), true).inputs.map(|at| dropped[at].clone());
                self.adopt(model, dropped, inputs).await
            }
            Err(NotOpened { failure, awaits_data }) => {
                dropped.swap(0, at);
                Err(Problem { failure, remedy: awaits_data.then_some(Remedy::AddData(dropped)) })
            }
        }
    }

    /// Until now, the last model and its results have stayed in place.
    async fn adopt(self, model: Model, dropped: Vec<LocalFile>, npz: Option<LocalFile>) -> Result<State, Problem> {
        // Decoding the model's summary and drawing the workspace each block the page, so each gets its own task.
        TimeoutFuture::new(0).await;
        self.replace_study(Subject::Model { model: model.into(), npz: None }, dropped, npz);
        TimeoutFuture::new(0).await;
        self.run_if_asked().await
    }

    /// It is simulated at once, if enough is known of it.
    async fn adopt_unfetched(self, model: Unfetched) -> Result<State, Problem> {
        self.activity.note(&format!("Simulating {}. {}", model.name, model.refusal));
        let is_known = model.guess.is_some();
        self.replace_study(Subject::Unfetched(model.into()), Vec::new(), None);
        self.tab.set(Tab::Benchmark);
        let job = self.study.get_untracked().checked_job()?;
        // A link that asks for another job is told that it cannot be had.
        if job.config.run && job.kind != JobKind::Benchmark {
            return self.run_now(|_| {}).await.inspect_err(|_| self.tab.set(Tab::Benchmark));
        }
        if is_known { self.run_now(|job| job.kind = JobKind::Benchmark).await } else { Ok(State::Ready) }
    }

    fn replace_study(self, subject: Subject, dropped: Vec<LocalFile>, npz: Option<LocalFile>) {
        self.study.set(self.study.get_untracked().followed_by(subject, dropped, npz).into());
    }

    async fn run_if_asked(self) -> Result<State, Problem> {
        if self.study.get_untracked().checked_job()?.config.run { self.run_now(|_| {}).await } else { Ok(State::Ready) }
    }
}

async fn read_outcome(file: &web_sys::Blob) -> Result<Outcome, OutcomeError> {
    Outcome::admit(file.size() as u64)?;
    Outcome::from_json(
        &browser::blob_text(file).await.map_err(|error| OutcomeError::Unreadable(port::describe(&error)))?,
    )
}
