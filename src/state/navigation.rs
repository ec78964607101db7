//! Each model is a step in the browser's history, so that Back returns to the one before, or to the empty page.

use std::rc::Rc;

use lab::state::{Action, Loading};
use lab::{Address, LocalFile, Subject};
use leptos::prelude::*;

use super::address_bar;
use super::model_state::ModelState;
use super::workbench::{Tab, Workbench};

/// Each holds its files and its builds. For a step further back, the page loads its address afresh.
const STATES_KEPT: usize = 3;

impl Workbench {
    /// Makes `subject` the open model.
    pub(super) fn move_on(self, subject: Subject, examples: Vec<LocalFile>) {
        let last = self.model_state.get_untracked();
        let was_linked = last.name().is_none() && last.job.read_untracked().config.model.is_some();
        let is_same_step = was_linked || last.set_for.as_deref() == Some(subject.identity());
        self.tell(Action::Opened(subject.address().clone()));
        let (mut next, remark) = last.followed_by(subject, examples);
        self.activity.remark(remark);
        if is_same_step {
            next.step = last.step;
        } else {
            address_bar::push();
        }
        self.enter(next.into());
    }

    pub(super) fn follow_back_and_forward(self) {
        window_event_listener(leptos::ev::popstate, move |_| {
            let step = address_bar::mark().map(|mark| mark.step);
            let kept = self.navigation.read_value().iter().find(|model_state| Some(model_state.step) == step).cloned();
            let Some(model_state) = kept else { return drop(window().location().reload()) };
            self.loading.set(Loading::default());
            self.tell(Action::Opened(Address::of(&model_state.job.read_untracked().config)));
            self.activity.remarks.set(Vec::new());
            self.enter(model_state);
            self.tab.set(Tab::Benchmark);
            self.close_saved();
        });
    }

    fn enter(self, model_state: Rc<ModelState>) {
        let left = self.model_state.get_untracked();
        left.model().inspect(|model| model.set_aside());
        self.navigation.update_value(|navigation| {
            navigation.push(left);
            navigation.retain(|kept| kept.step != model_state.step);
            navigation.drain(..navigation.len().saturating_sub(STATES_KEPT));
        });
        self.model_state.set(model_state);
    }
}
