//! Tells the state machine of loading what happens, and does what it answers.

use contract::settings::Job;
use lab::state::{Action, Effect};
use leptos::prelude::*;

use super::activity::{Problem, Recovery, State};
use super::workbench::Workbench;

impl Workbench {
    pub fn act(self, action: Action) {
        self.act_with(action, |_| {});
    }

    /// If a job follows, it has that change for this once.
    pub(super) fn act_with(self, action: Action, change: impl FnOnce(&mut Job) + 'static) {
        match self.tell(action) {
            Effect::Nothing => {}
            Effect::Fetch(address) => self.fetch(address, None),
            Effect::FetchAndRun(address) => self.fetch(address, Some(Box::new(change))),
            Effect::Run => self.activity.start(State::Running, self.run_now(change)),
            Effect::AskForData(failure) => self.activity.fail(Problem { failure, recovery: Some(Recovery::AddData) }),
        }
    }

    pub(super) fn tell(self, action: Action) -> Effect {
        self.loading.write().apply(action)
    }
}
