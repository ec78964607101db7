//! The context that every component shares: the config, the model, the results, and the one job that may be running.

use std::rc::Rc;
use std::sync::Arc;

use contract::config::{Config, ConfigError};
use contract::protocol::{Failure, FailureKind};
use contract::report::Report;
use futures::future::{AbortHandle, LocalBoxFuture, abortable};
use leptos::prelude::*;
use strum::{Display, VariantArray};

use crate::browser::{self, ObjectUrl};
use crate::deferred::{self, Deferred};
use crate::history::History;
use crate::loading::{LoadedModel, LocalFile};
use crate::pipeline::Builder;

const REMEMBERED_CONFIG: &str = "config.v1";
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

#[derive(Clone, Copy, Debug, PartialEq, Display, VariantArray)]
pub enum Tab {
    Benchmark,
    Modules,
    Model,
    Compare,
    Cache,
}

/// The files of the run on show, beside its report.
#[derive(Debug, PartialEq)]
pub struct RunFiles {
    pub inputs: ObjectUrl,
    pub outputs: ObjectUrl,
    pub model: ObjectUrl,
}

#[derive(Clone, Copy)]
pub struct Workbench {
    pub config: RwSignal<Config>,
    /// Parameters whose value was refused. Nothing runs while there are any.
    pub config_errors: RwSignal<Vec<ConfigError>>,
    pub model: RwSignal<Option<Rc<LoadedModel>>, LocalStorage>,
    /// The user's own inputs.
    pub npz: RwSignal<Option<LocalFile>, LocalStorage>,
    /// Files whose model is still waiting for its external data.
    pub waiting: RwSignal<Vec<LocalFile>, LocalStorage>,
    /// The builder that read the model, kept for the first run.
    pub parked_builder: StoredValue<Option<Builder>, LocalStorage>,
    pub report: RwSignal<Option<Arc<Report>>>,
    pub run_files: RwSignal<Option<RunFiles>>,
    /// The report of the run in progress, as far as it has come.
    pub live: RwSignal<Option<Arc<Report>>>,
    pub history: History,
    pub tab: RwSignal<Tab>,
    pub state: RwSignal<State>,
    pub error: RwSignal<Option<Failure>>,
    /// What is being done, and the share of it that is done, if that is known.
    pub progress: RwSignal<(String, Option<f64>)>,
    pub log: RwSignal<Vec<String>>,
    /// Whether the tab has been hidden since the job began.
    pub was_hidden: StoredValue<bool>,
    /// `None` until it has been downloaded.
    pub deferred: RwSignal<Option<Deferred>>,
    job: StoredValue<Option<AbortHandle>>,
}

impl Workbench {
    /// Reads the config from the URL, or from the last visit if the URL has no query.
    pub fn provide() -> Self {
        let query = window().location().search().unwrap_or_default();
        let (config, errors) = match query.as_str() {
            "" => (Config::from_query(&browser::recall::<String>(REMEMBERED_CONFIG).unwrap_or_default()).0, Vec::new()),
            query => Config::from_query(query),
        };
        let workbench = Self {
            config: RwSignal::new(config),
            config_errors: RwSignal::new(errors),
            model: RwSignal::new_local(None),
            npz: RwSignal::new_local(None),
            waiting: RwSignal::new_local(Vec::new()),
            parked_builder: StoredValue::new_local(None),
            report: RwSignal::new(None),
            run_files: RwSignal::new(None),
            live: RwSignal::new(None),
            history: History::load(),
            tab: RwSignal::new(Tab::Benchmark),
            state: RwSignal::new(State::Idle),
            error: RwSignal::new(None),
            progress: RwSignal::default(),
            log: RwSignal::default(),
            was_hidden: StoredValue::new(false),
            deferred: RwSignal::new(None),
            job: StoredValue::new(None),
        };
        provide_context(workbench);
        if let Err(failure) = workbench.checked_config() {
            workbench.fail(failure);
        }
        Effect::new(move || workbench.publish_config());
        window_event_listener_untyped("visibilitychange", move |_| workbench.was_hidden.set_value(true));
        window_event_listener(leptos::ev::error, move |event| workbench.crashed(&event.error()));
        workbench
    }

    /// An exception that escapes a job would otherwise leave it running for ever.
    fn crashed(self, error: &wasm_bindgen::JsValue) {
        if error.is_object() && untrack(|| self.is_busy()) {
            self.end_job();
            let message = format!(
                "The page itself failed ({}). Reload it: past runs and the cache are kept.",
                port::describe(error)
            );
            self.fail(Failure::new(FailureKind::Crashed, message));
        }
    }

    pub async fn deferred(self) -> Result<Deferred, Failure> {
        let loaded = deferred::load().await?;
        if self.deferred.read_untracked().is_none() {
            self.deferred.set(Some(loaded));
        }
        Ok(loaded)
    }

    pub fn get() -> Self {
        expect_context()
    }

    fn publish_config(self) {
        // A bad parameter stays in the address bar, where the user can correct it.
        if self.config_errors.read().is_empty() {
            let config = self.config.read();
            browser::remember(REMEMBERED_CONFIG, &config.remembered().to_query());
            _ = window().history().and_then(|history| {
                history.replace_state_with_url(&wasm_bindgen::JsValue::NULL, "", Some(&link_to(&config)))
            });
        }
    }

    /// Sets a parameter by its name in the URL.
    pub fn set(self, name: &str, value: &str) {
        let refused = self.config.write().set(name, value).err();
        self.config_errors.update(|errors| {
            errors.retain(|error| error.name != name);
            errors.extend(refused);
        });
    }

    pub fn checked_config(self) -> Result<Config, Failure> {
        let errors =
            self.config_errors.with_untracked(|errors| errors.iter().map(ToString::to_string).collect::<Vec<_>>());
        if errors.is_empty() { Ok(self.config.get_untracked()) } else { Err(Failure::refused(errors.join(" "))) }
    }

    pub fn can_run(self) -> bool {
        self.model.read().is_some() || crate::simulate::is_active(self)
    }

    pub fn is_busy(self) -> bool {
        matches!(self.state.get(), State::Loading | State::Running)
    }

    /// Runs `job` in place of any other. It ends in the state that it returns. Cancel drops it, and its workers with it.
    pub fn start(self, state: State, job: impl Future<Output = Result<State, Failure>> + 'static) {
        self.start_boxed(state, Box::pin(job));
    }

    fn start_boxed(self, state: State, job: LocalBoxFuture<'static, Result<State, Failure>>) {
        // Whatever a job ends in is shown by the deferred part.
        let (job, handle) = abortable(async move {
            self.deferred().await?;
            job.await
        });
        self.end_job();
        self.job.set_value(Some(handle));
        self.was_hidden.set_value(document().hidden());
        self.error.set(None);
        self.state.set(state);
        wasm_bindgen_futures::spawn_local(async move {
            let Ok(outcome) = job.await else { return };
            self.end_job();
            match outcome {
                Ok(state) => self.state.set(state),
                Err(failure) => self.fail(failure),
            }
        });
    }

    fn end_job(self) {
        self.job.write_value().take().inspect(AbortHandle::abort);
        self.live.set(None);
        self.progress.set(Default::default());
    }

    pub fn cancel(self) {
        self.end_job();
        self.note("Cancelled");
        self.settle();
    }

    /// Leaves a job or an error behind.
    pub fn settle(self) {
        self.error.set(None);
        self.state.set(if untrack(|| self.can_run()) { State::Ready } else { State::Idle });
    }

    pub fn fail(self, failure: Failure) {
        if failure.kind == FailureKind::Cancelled {
            return self.settle();
        }
        self.note(&failure.message);
        self.error.set(Some(failure));
        self.state.set(State::Error);
    }

    /// Says in the status bar and the log what is being done now.
    pub fn step(self, doing: &str) {
        self.note(doing);
        self.progress.set((doing.into(), None));
    }

    pub fn note(self, line: &str) {
        let time = browser::clock_time(&js_sys::Date::new_0());
        self.log.update(|log| {
            log.drain(..log.len().saturating_sub(LOG_LINES - 1));
            log.push(format!("{time}  {line}"));
        });
    }

    /// Puts a finished report on show.
    pub fn show(self, report: Report, files: Option<RunFiles>) {
        self.report.set(Some(report.into()));
        self.run_files.set(files);
    }

    /// Shows a report that was just made, and adds it to the history.
    pub fn finish(self, report: Report, files: Option<RunFiles>) {
        self.history.add(&report);
        self.show(report, files);
    }
}

/// The page's address with `config` as its query.
pub fn link_to(config: &Config) -> String {
    let (location, query) = (window().location(), config.to_query());
    let page = location.origin().unwrap_or_default() + &location.pathname().unwrap_or_default();
    if query.is_empty() { page } else { format!("{page}?{query}") }
}
