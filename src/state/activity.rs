//! The one task that may be running, how far it has come, and what went wrong with the last.

use std::rc::Rc;
use std::sync::Arc;

use contract::protocol::Failure;
use contract::reports::Report;
use futures::future::{AbortHandle, LocalBoxFuture, abortable};
use lab::Unfetched;
use leptos::prelude::*;
use strum::Display;

use super::job_view::JobView;
use crate::host::browser;

const LOG_LINES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Idle,
    Loading,
    Ready,
    Running,
    Done,
    Error,
}

/// A failure on show. What its remedy holds goes when it does.
#[derive(Clone)]
pub struct Problem {
    pub failure: Failure,
    pub recovery: Option<Recovery>,
}

#[derive(Clone)]
pub enum Recovery {
    /// A model is waiting for its external data.
    AddData,
    /// A checkpoint, which is the first of these files, fits only if it is rounded as it is read.
    Round(Vec<lab::LocalFile>),
    /// A token, another file of its repo, or a simulation.
    Refetch(Box<Unfetched>),
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self { failure, recovery: None }
    }
}

#[derive(Clone, Copy)]
pub struct Activity {
    pub state: RwSignal<State>,
    pub problem: RwSignal<Option<Problem>, LocalStorage>,
    /// What else the user should know of the last thing that they opened. It has not stopped anything.
    pub remarks: RwSignal<Vec<String>>,
    /// The same, of the link that they came by.
    pub link_remarks: RwSignal<Vec<String>>,
    /// What is being done, and the share of it that is done, if that is known.
    pub progress: RwSignal<(String, Option<f64>)>,
    /// The report of the run in progress, as far as it has come.
    pub live: RwSignal<Option<Arc<Report>>>,
    /// The same, of a sweep.
    pub live_sweep: RwSignal<Option<Rc<JobView>>, LocalStorage>,
    /// What a generation has said, until there is such a report.
    pub text: RwSignal<Option<String>>,
    pub log: RwSignal<Vec<String>>,
    task: StoredValue<Option<AbortHandle>>,
    side_task: StoredValue<Option<AbortHandle>>,
}

impl Activity {
    pub fn new() -> Self {
        let (remarks, link_remarks, progress, live, text, log, task, side_task) = Default::default();
        let activity = Self {
            state: RwSignal::new(State::Idle),
            problem: RwSignal::new_local(None),
            remarks,
            link_remarks,
            progress,
            live,
            live_sweep: RwSignal::new_local(None),
            text,
            log,
            task,
            side_task,
        };
        // An exception that escapes a task would otherwise leave it running for ever.
        window_event_listener(leptos::ev::error, move |event| {
            if event.error().is_object() && untrack(|| activity.is_busy()) {
                activity.fail(Failure::PageCrashed(port::describe(&event.error())).into());
            }
        });
        activity
    }

    pub fn is_busy(self) -> bool {
        matches!(self.state.get(), State::Loading | State::Running)
    }

    pub fn recovery(self) -> Option<Recovery> {
        self.problem.read().as_ref()?.recovery.clone()
    }

    /// Runs `task` in place of any other. It ends in the state that it returns.
    pub fn start(self, state: State, task: impl Future<Output = Result<State, Problem>> + 'static) {
        self.start_boxed(state, Box::pin(task));
    }

    fn start_boxed(self, state: State, task: LocalBoxFuture<'static, Result<State, Problem>>) {
        let (task, handle) = abortable(task);
        self.settle(state);
        self.task.set_value(Some(handle));
        self.side_task.write_value().take().inspect(AbortHandle::abort);
        wasm_bindgen_futures::spawn_local(async move {
            match task.await {
                Ok(Ok(state)) => self.settle(state),
                Ok(Err(problem)) => self.fail(problem),
                Err(_aborted) => {}
            }
        });
    }

    /// Runs `task` without ending the one in progress. Any task that is started later ends it.
    pub fn beside(self, task: impl Future<Output = ()> + 'static) {
        let (task, handle) = abortable(task);
        self.side_task.write_value().replace(handle).inspect(AbortHandle::abort);
        wasm_bindgen_futures::spawn_local(async { _ = task.await });
    }

    /// Leaves a task or an error behind. A task is dropped, and its workers with it.
    pub fn settle(self, state: State) {
        self.task.write_value().take().inspect(AbortHandle::abort);
        self.live.set(None);
        if self.live_sweep.read_untracked().is_some() {
            self.live_sweep.set(None);
        }
        self.text.set(None);
        self.progress.set(Default::default());
        self.problem.set(None);
        self.state.set(state);
    }

    pub fn fail(self, problem: Problem) {
        self.settle(State::Error);
        self.note(&problem.failure.to_string());
        self.problem.set(Some(problem));
    }

    pub fn remark(self, lines: impl IntoIterator<Item = String>) {
        self.remarks.write().extend(lines);
    }

    pub fn note(self, line: &str) {
        let time = browser::clock_time(&js_sys::Date::new_0());
        self.log.update(|log| {
            log.drain(..log.len().saturating_sub(LOG_LINES - 1));
            log.push(format!("{time}  {line}"));
        });
    }
}
