//! The context that every view shares.

use std::rc::Rc;
use std::sync::Arc;

use contract::reports::{Outcome, Report};
use contract::settings::{Config, is_of_examples};
use hub::{Hub, Token};
use lab::host::Host;
use lab::state::{Action, Loading};
use lab::{Event, Lab};
use leptos::prelude::*;
use strum::{Display, VariantArray};

use super::activity::{Activity, State};
use super::address_bar;
use super::explorer::Explorer;
use super::history::History;
use super::job_view::JobView;
use super::model_state::ModelState;
use crate::host::Browser;
use crate::host::cli_client::CliClient;

#[derive(Clone, Copy, Debug, PartialEq, Display, VariantArray)]
pub enum Tab {
    Benchmark,
    Modules,
    Graph,
    Model,
    Compare,
    Cache,
}

#[derive(Clone, Copy)]
pub struct Workbench {
    pub activity: Activity,
    pub history: History,
    pub tab: RwSignal<Tab>,
    /// An address enters the config only once its model is open.
    pub loading: RwSignal<Loading, LocalStorage>,
    /// The Hub that last answered.
    pub hub: RwSignal<Hub>,
    pub(super) model_state: RwSignal<Rc<ModelState>, LocalStorage>,
    /// The states that Back and Forward can return to.
    pub(super) navigation: StoredValue<Vec<Rc<ModelState>>, LocalStorage>,
    pub(super) browser: StoredValue<Rc<Browser>, LocalStorage>,
    /// Not in the model's state, since it has a worker, which those of earlier models would keep.
    explorer: StoredValue<Option<Rc<Explorer>>, LocalStorage>,
    token: RwSignal<Option<Token>>,
}

impl Workbench {
    pub fn provide(history: History, cli_client: Option<CliClient>) -> Self {
        let model_state = address_bar::read();
        let browser = Browser::new(model_state.job.read_untracked().config.hub.as_deref(), cli_client);
        let hub = browser.hub.borrow().clone();
        let checked = model_state.checked_job();
        let workbench = Self {
            activity: Activity::new(),
            history,
            tab: RwSignal::new(Tab::Benchmark),
            loading: RwSignal::new_local(Loading::default()),
            hub: RwSignal::new(hub),
            model_state: RwSignal::new_local(model_state.into()),
            navigation: StoredValue::new_local(Vec::new()),
            browser: StoredValue::new_local(browser.into()),
            explorer: StoredValue::new_local(None),
            token: RwSignal::new(None),
        };
        provide_context(workbench);
        workbench
            .activity
            .link_remarks
            .set(contract::settings::Job::ignored(&window().location().search().unwrap_or_default()));
        checked.err().into_iter().for_each(|failure| workbench.activity.fail(failure.into()));
        Effect::new(move || address_bar::write(&workbench.model_state()));
        Effect::new(move || drop(workbench.explorer()));
        workbench.follow_back_and_forward();
        workbench
    }

    pub fn get() -> Self {
        expect_context()
    }

    /// This and the other readers are tracked.
    pub fn model_state(self) -> Rc<ModelState> {
        self.model_state.get()
    }

    pub fn config(self) -> Config {
        self.model_state().job.read().config.clone()
    }

    /// The report on show.
    pub fn report(self) -> Option<Arc<Report>> {
        self.model_state().shown_run()?.report.clone()
    }

    /// The sweep on show: the one under way, or else the last.
    pub fn shown_sweep(self) -> Option<Rc<JobView>> {
        self.activity.live_sweep.get().or_else(|| self.model_state().shown_sweep())
    }

    /// The place of the step on show: the one that the user chose, or else the one that takes most of a run.
    pub fn shown_step(self) -> Option<usize> {
        let report = self.report()?;
        let chosen = self.model_state().chosen_step.get();
        report
            .steps
            .iter()
            .position(|step| Some(&step.name) == chosen.as_ref())
            .or(results::workloads::longest_step(&report))
    }

    /// The report whose operators and modules are on show: that step's, or else the run's own.
    pub fn profile(self) -> Option<Arc<Report>> {
        let run = self.model_state().shown_run()?;
        self.shown_step().map_or(run.report.clone(), |step| run.steps.get(step).cloned())
    }

    /// Of the open model.
    pub fn explorer(self) -> Option<Rc<Explorer>> {
        let model_state = self.model_state();
        let mut slot = self.explorer.write_value();
        slot.take_if(|known| model_state.model().is_none_or(|model| model.opened.hash != known.hash));
        let model = model_state.model()?;
        Some(slot.get_or_insert_with(|| Explorer::of(model).into()).clone())
    }

    /// Has the graph drawn while no job runs, at the sizes of the profile on show, or else at those of the next run.
    pub fn keep_drawn(self) {
        let (model_state, Some(explorer)) = (self.model_state(), self.explorer()) else { return };
        let report = self.profile().filter(|report| report.model.hash == explorer.hash);
        let report = report.filter(|report| !report.operators.is_empty() || report.divergence.is_some());
        let config = report.as_ref().map_or_else(|| self.config(), |report| report.config.clone());
        explorer.show_report(report);
        match model_state.model().filter(|_| !self.is_busy()) {
            Some(model) => explorer.draw(
                Lab::new(self.browser.get_value(), drop),
                model.clone(),
                model_state.examples.get(),
                config,
            ),
            None => explorer.pause(),
        }
    }

    pub fn is_busy(self) -> bool {
        self.activity.is_busy()
    }

    /// Whether the command that serves this page has brought the user's copy of ONNX Runtime Web.
    pub fn has_own_ort(self) -> bool {
        self.browser.read_value().own_ort().is_some()
    }

    pub fn has_token(self) -> bool {
        self.token.read().as_ref().is_some_and(|token| token.is_for(&self.hub.read()))
    }

    /// Sets a parameter by its name in the URL.
    pub fn set(self, name: &str, value: &str) {
        let model_state = self.model_state.get_untracked();
        let was_refused = model_state.checked_job().is_err();
        model_state.set(name, value);
        self.drop_stale_error();
        if is_of_examples(name) || name == "modality" {
            self.survey_quietly();
        }
        if was_refused && self.activity.state.get_untracked() == State::Idle {
            self.open_linked();
        }
    }

    /// After a change of settings, the error on show may no longer hold. One that waits for files or a token still does.
    pub fn drop_stale_error(self) {
        if self.activity.state.get_untracked() == State::Error && untrack(|| self.activity.recovery()).is_none() {
            match self.model_state.get_untracked().checked_job() {
                Ok(_) => self.dismiss(),
                Err(failure) => self.activity.problem.set(Some(failure.into())),
            }
        }
    }

    /// Says so if the link that was just copied leaves files out.
    pub fn link_copied(self) {
        let names = untrack(|| self.model_state().local_files()).join(" or ");
        let remark =
            format!("The link has the settings, but not {names}. Whoever opens it has to bring their own copy.");
        self.activity.remarks.set(Vec::from_iter((!names.is_empty()).then_some(remark)));
    }

    /// For the Hub that last answered.
    pub fn enter_token(self, secret: &str) {
        self.token.set(Token::new(&self.hub.get_untracked(), secret));
        self.browser.read_value().token.replace(self.token.get_untracked());
    }

    pub fn use_default_hub(self) {
        self.set("hub", "");
        self.hub.set(Hub::default());
        self.browser.read_value().hub.take();
    }

    pub fn cancel(self) {
        self.activity.note("Cancelled");
        self.rest();
        self.act(Action::Cancel);
    }

    /// Leaves an error behind.
    pub fn dismiss(self) {
        self.rest();
        self.act(Action::Dismiss);
    }

    fn rest(self) {
        self.activity.settle(if self.model_state.get_untracked().name().is_some() {
            State::Ready
        } else {
            State::Idle
        });
    }

    /// Puts a past run or a file on show. The model's own results wait behind it.
    pub fn show_saved(self, outcome: Outcome) {
        self.tab.set(if outcome.sweep().is_some() { Tab::Compare } else { Tab::Benchmark });
        self.model_state.get_untracked().saved.set(Some(JobView::of(outcome).into()));
        self.activity.settle(State::Done);
    }

    pub fn close_saved(self) {
        let model_state = self.model_state.get_untracked();
        model_state.saved.set(None);
        if model_state.latest.read_untracked().is_some() { self.activity.settle(State::Done) } else { self.rest() }
    }

    pub(super) fn lab(self) -> Lab {
        let activity = self.activity;
        Lab::new(self.browser.get_value(), move |event| match event {
            Event::Step(doing) => {
                activity.note(&doing);
                activity.progress.set((doing, None));
            }
            Event::Progress(doing, share) => activity.progress.set((doing, share)),
            Event::Note(line) => activity.note(&line),
            Event::Text(text) => activity.text.set(Some(text)),
            Event::Samples(report) => activity.live.set(Some(report.into())),
            Event::Cells(cells) => activity.live_sweep.set(Some(JobView::of(Outcome::Sweep(cells)).into())),
        })
    }
}
