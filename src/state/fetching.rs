//! From an address to a model, or to its simulation.

use contract::protocol::Failure;
use contract::settings::{Job, JobKind};
use lab::state::Action;
use lab::{Address, Subject, Unfetched};
use leptos::prelude::*;
use predict::{Correction, PlanError};

use super::activity::{Problem, Recovery, State};
use super::workbench::{Tab, Workbench};

const SAMPLES: &str = "./samples/";

type Change = Box<dyn FnOnce(&mut Job)>;

impl Workbench {
    /// Loads the model that the config names, if it names one and none is open.
    pub fn open_linked(self) {
        let model_state = self.model_state.get_untracked();
        if let Ok(job) = model_state.checked_job()
            && job.config.model.is_some()
            && model_state.name().is_none()
        {
            self.act(Action::Follow(Address::of(&job.config)));
        }
    }

    /// With a change to the job, it runs once it has loaded.
    pub(super) fn fetch(self, address: Address, then_run: Option<Change>) {
        self.activity.start(State::Loading, async move {
            match (self.download(address).await?, then_run) {
                (Some(unfetched), _) => self.adopt_unfetched(unfetched).await,
                (None, Some(change)) => self.run_now(change).await,
                (None, None) => self.run_if_asked().await,
            }
        });
    }

    /// It runs at once, and leaves no setting behind.
    pub fn try_sample(self, file: &str) {
        let address = Address { model: Some(format!("{SAMPLES}{file}")), ..Address::default() };
        self.tell(Action::Follow(address.clone()));
        self.fetch(address, Some(Box::new(|_| {})));
    }

    /// Returns the model if it is to be simulated instead.
    async fn download(self, address: Address) -> Result<Option<Unfetched>, Problem> {
        self.activity.remarks.set(Vec::new());
        let fetched = self.lab().fetch(&address.within(&self.config_for_opening())).await;
        let answered = self.browser.read_value().hub.borrow().clone();
        if answered != self.hub.get_untracked() {
            self.hub.set(answered);
        }
        // A sample's name is that of a far larger model.
        let is_sample = address.model.is_some_and(|model| model.starts_with(SAMPLES));
        match fetched.inspect_err(|_| _ = self.tell(Action::Failed(None)))? {
            Ok(model) => Ok(self.adopt(model).await.map(|()| None)?),
            Err(model) if model.refusal.simulates() && !is_sample => Ok(Some(model)),
            Err(model) => {
                self.tell(Action::Failed(Some(model.address.clone())));
                let failure = Failure::refused(model.refusal.clone()).about(&model.name);
                Err(Problem { failure, recovery: (!is_sample).then(|| Recovery::Refetch(model.into())) })
            }
        }
    }

    pub fn simulate(self, model: Unfetched) {
        self.activity.start(State::Loading, self.adopt_unfetched(model));
    }

    /// Simulates the same model with what the user entered, if that is a size.
    pub fn correct_guess(self, correction: Option<Correction>) {
        let Some(correction) = correction else {
            return self.activity.fail(Failure::refused(PlanError::NoSize).into());
        };
        let model_state = self.model_state.get_untracked();
        model_state.set("simulate", &correction.to_string());
        let job = model_state.job.get_untracked();
        if untrack(|| model_state.subject())
            .is_some_and(|subject| !subject.inherits(&job, model_state.set_for.as_deref()))
        {
            model_state.job.write().config.inputs = Default::default();
        }
        self.run_changed(|job| job.kind = JobKind::Benchmark);
    }

    /// It is simulated at once, if enough is known of it.
    async fn adopt_unfetched(self, model: Unfetched) -> Result<State, Problem> {
        self.activity.note(&format!("Simulating {}. {}", model.name, model.reason()));
        let is_guessed = model.guess.is_some();
        self.move_on(Subject::Unfetched(model.into()), Vec::new());
        self.tab.set(Tab::Benchmark);
        let job = self.model_state.get_untracked().checked_job()?;
        // A link that asks for another job is told that it cannot be had.
        if job.config.run && job.kind != JobKind::Benchmark {
            return self.run_now(|_| {}).await.inspect_err(|_| self.tab.set(Tab::Benchmark));
        }
        if is_guessed || job.config.correction().is_some() {
            return self.run_now(|job| job.kind = JobKind::Benchmark).await;
        }
        Ok(State::Ready)
    }
}
