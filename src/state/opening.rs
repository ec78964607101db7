//! From a drop or a selection to a model, its examples, or saved outcomes.

use std::collections::HashSet;

use contract::protocol::Failure;
use contract::reports::{Outcome, OutcomeError, Remedy};
use contract::settings::{Config, Job, Precision};
use data::files::{self, DropError};
use gloo_timers::future::TimeoutFuture;
use lab::state::Action;
use lab::{Lab, LocalFile, Model, NotOpened, Subject};
use leptos::prelude::*;
use results::devices::Grid;

use super::activity::{Problem, Recovery, State};
use super::workbench::{Tab, Workbench};
use crate::host::browser;
use crate::host::cli_client::CliClient;

/// What a selection has turned out to be. Finding that out changes nothing.
enum Picked {
    Model(Box<Model>),
    /// For the model that is open, or for the next.
    Data {
        examples: Vec<LocalFile>,
        companions: Vec<LocalFile>,
    },
    Saved(Vec<Outcome>),
}

/// With remarks on the files that were left out.
type Reading = Result<(Picked, Vec<String>), Unread>;

struct Settings {
    config: Config,
    /// The job that will start once a model is open. Beside a job in progress, nothing is got ready for it.
    next: Option<Job>,
}

struct Unread {
    failure: Failure,
    /// If the first of them is a checkpoint that only fits once it is rounded.
    too_large: Option<Vec<LocalFile>>,
    /// If the first of them is a model that lacks its data.
    waiting: Option<Vec<LocalFile>>,
}

impl From<Failure> for Unread {
    fn from(failure: Failure) -> Self {
        Self { failure, too_large: None, waiting: None }
    }
}

impl Workbench {
    /// Loads whatever `files` turn out to be: a model, its data, examples for it, or saved outcomes.
    pub fn open_files(self, files: impl Future<Output = Vec<LocalFile>> + 'static) {
        let waiting = self.loading.read_untracked().waiting_files().to_vec();
        let settings = self.settings_for_opening();
        self.open(async move |lab: &Lab| read_selection(lab, waiting, files.await, settings).await);
    }

    /// Opens what the command that serves this page has named, or else what the link names.
    pub fn open_ordered(self, cli_client: CliClient) {
        self.activity.start(State::Loading, async move {
            self.model_state.get_untracked().set_files(cli_client.files(&cli_client.request.examples).await?);
            let offered = Vec::from_iter(cli_client.request.models.iter().flat_map(|model| model.files.clone()));
            let files = cli_client.files(&offered).await?;
            self.activity.settle(State::Idle);
            if files.is_empty() {
                self.open_linked()
            } else {
                self.open_files(async { files })
            }
            // This task has been replaced, so nothing may settle in its name.
            std::future::pending().await
        });
    }

    /// Loads another model of the same drop.
    pub fn open_dropped(self, model: usize) {
        let dropped = self.model_state.get_untracked().model().map(|model| model.dropped.clone()).unwrap_or_default();
        let settings = self.settings_for_opening();
        self.open(async move |lab: &Lab| read_model(lab, dropped, model, settings).await);
    }

    /// Opens a checkpoint that is too large for fp32, which is the first of the `files`.
    pub fn open_rounded(self, files: Vec<LocalFile>, dtype: Precision) {
        self.set("dtype", &dtype.to_string());
        let settings = self.settings_for_opening();
        self.open(async move |lab: &Lab| read_model(lab, files, 0, settings).await);
    }

    fn settings_for_opening(self) -> Settings {
        let model_state = self.model_state.get_untracked();
        let is_idle = self.activity.state.get_untracked() != State::Running;
        Settings {
            config: self.config_for_opening(),
            next: model_state.checked_job().ok().filter(|job| job.config.run && is_idle),
        }
    }

    /// A head that was set for one model is not the next one's.
    pub(super) fn config_for_opening(self) -> Config {
        let is_set_by_a_link = self.model_state.get_untracked().set_for.is_none();
        untrack(|| self.config()).without(|name| name == "head" && !is_set_by_a_link)
    }

    fn open(self, read: impl AsyncFnOnce(&Lab) -> Reading + 'static) {
        self.activity.remarks.set(Vec::new());
        if self.activity.state.get_untracked() == State::Running {
            return self.activity.beside(self.open_beside_a_job(read));
        }
        self.tell(Action::Read);
        self.activity.start(State::Loading, async move {
            let (picked, remarks) = read(&self.lab()).await.map_err(|Unread { failure, too_large, waiting }| {
                let recovery = waiting.is_some().then_some(Recovery::AddData).or(too_large.map(Recovery::Round));
                self.tell(waiting.map_or(Action::Failed(None), |files| Action::LacksData(files, failure.clone())));
                Problem { failure, recovery }
            })?;
            self.activity.remark(remarks);
            self.take(picked).await
        });
    }

    /// A job in progress gives way only to a model or to examples that can be used.
    async fn open_beside_a_job(self, read: impl AsyncFnOnce(&Lab) -> Reading) {
        let lab = Lab::new(self.browser.get_value(), drop);
        let model_state = self.model_state.get_untracked();
        let usable = async {
            let (picked, remarks) = read(&lab).await?;
            if let (Picked::Data { examples, companions }, Some(model)) = (&picked, model_state.model())
                && companions.is_empty()
            {
                lab.survey(model, &examples[..].into(), &untrack(|| self.config())).await?;
            }
            self.activity.remark(remarks);
            Ok::<_, Unread>(picked)
        };
        match usable.await {
            Ok(Picked::Saved(outcomes)) => {
                self.import(&outcomes).await;
                self.activity.remark(
                    ["It is among the past runs, under Compare.".into()].into_iter().filter(|_| outcomes.len() == 1),
                );
            }
            Ok(picked) => return self.activity.start(State::Loading, self.take(picked)),
            Err(problem) => self.activity.remark([problem.failure.to_string()]),
        }
        self.activity.remark(["The job went on, though reading the file may have slowed it for a moment.".into()]);
    }

    async fn take(self, picked: Picked) -> Result<State, Problem> {
        if !matches!(picked, Picked::Model(_)) {
            self.tell(Action::Taken);
        }
        match picked {
            Picked::Model(model) => self.adopt(*model).await?,
            Picked::Data { examples, companions } => self.take_data(examples, companions).await?,
            Picked::Saved(mut outcomes) => {
                self.import(&outcomes).await;
                let is_of_devices = Grid::of(&outcomes).spans_machines();
                if is_of_devices {
                    self.history.ticked.set(outcomes.iter().map(Outcome::key).collect());
                }
                outcomes.pop().into_iter().for_each(|last| self.show_saved(last));
                if is_of_devices {
                    self.tab.set(Tab::Compare);
                }
                return Ok(State::Done);
            }
        }
        self.run_if_asked().await
    }

    async fn import(self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            self.history.add(outcome).await;
        }
        self.activity.remark(
            (outcomes.len() > 1).then(|| format!("{} files joined the past runs, under Compare.", outcomes.len())),
        );
    }

    async fn take_data(self, examples: Vec<LocalFile>, companions: Vec<LocalFile>) -> Result<(), Failure> {
        let model_state = self.model_state.get_untracked();
        match model_state.model() {
            None => self.replace_examples([examples, companions].concat()).await,
            Some(_) if companions.is_empty() => self.replace_examples(examples).await,
            Some(model) => {
                let model = self.lab().add_companions(model, companions).await;
                self.adopt_with(model, examples).await
            }
        }
    }

    pub(super) async fn adopt(self, mut model: Model) -> Result<(), Failure> {
        let model_state = self.model_state.get_untracked();
        let (waiting, examples) = LocalFile::split_companions(model_state.files.get_untracked());
        if !waiting.is_empty() {
            model = self.lab().add_companions(&model, waiting).await;
            model_state.set_files(examples);
        }
        let examples = model.dropped_examples().0;
        self.adopt_with(model, examples).await
    }

    /// Until now, the last model and its results have stayed in place. With no `examples`, it may inherit some.
    async fn adopt_with(self, model: Model, examples: Vec<LocalFile>) -> Result<(), Failure> {
        self.activity.remark(model.warnings.iter().map(|warning| warning.message().into()));
        // Decoding the model's summary and drawing the workspace each block the page, so each gets its own task.
        TimeoutFuture::new(0).await;
        self.move_on(Subject::Model { model: model.into(), examples: Default::default() }, examples);
        TimeoutFuture::new(0).await;
        self.survey(&self.lab()).await
    }
}

/// `waiting` starts with a model that lacks its data, if there is one.
async fn read_selection(lab: &Lab, waiting: Vec<LocalFile>, new: Vec<LocalFile>, settings: Settings) -> Reading {
    let paths = LocalFile::paths(&new);
    let selection = files::sort(&paths, !waiting.is_empty());
    if let Some(&model) = selection.models.first().or(selection.checkpoints.first()) {
        return read_model(lab, new, model, settings).await;
    }
    if !selection.reports.is_empty() {
        let mut outcomes = Vec::new();
        let mut remarks = Vec::new();
        let mut records = Vec::new();
        for LocalFile { path, file } in selection.reports.iter().map(|&at| &new[at]) {
            match read_outcomes(browser::blob_of(file)).await {
                Ok(read) => outcomes.extend(read),
                Err(OutcomeError::Records) => records.push(LocalFile { path: path.clone(), file: file.clone() }),
                Err(error) => remarks.push(Failure::refused(error).about(path).to_string()),
            }
        }
        if outcomes.is_empty() && !records.is_empty() {
            return Ok((Picked::Data { examples: records, companions: Vec::new() }, remarks));
        }
        remarks.extend(files::unused_note(&LocalFile::paths(&records), |_| false));
        if outcomes.is_empty() {
            return Err(Failure::Refused(remarks.join(" "), None).into());
        }
        remarks.extend(files::unused_note(&paths, |at| selection.reports.contains(&at)));
        return Ok((Picked::Saved(outcomes), remarks));
    }
    if !waiting.is_empty() {
        return read_model(lab, [waiting, new].concat(), 0, settings).await;
    }
    let used: HashSet<usize> = selection.examples.iter().chain(&selection.companions).copied().collect();
    (!used.is_empty()).then_some(()).ok_or(DropError::Empty).map_err(Failure::refused)?;
    let [examples, companions] =
        [selection.examples, selection.companions].map(|part| part.into_iter().map(|at| new[at].clone()).collect());
    Ok((Picked::Data { examples, companions }, Vec::from_iter(files::unused_note(&paths, |at| used.contains(&at)))))
}

async fn read_model(lab: &Lab, mut dropped: Vec<LocalFile>, at: usize, settings: Settings) -> Reading {
    match lab.open_for(settings.next.as_ref(), lab.open(&dropped, at, &settings.config)).await {
        Ok(model) => {
            let (examples, remark) = model.dropped_examples();
            let remarks = model.unused_note(&examples).into_iter().chain(remark).collect();
            Ok((Picked::Model(model.into()), remarks))
        }
        Err(NotOpened { failure, awaits_data }) => {
            dropped.swap(0, at);
            let too_large = (failure.remedy() == Some(Remedy::Quantise)).then(|| dropped.clone());
            Err(Unread { failure, too_large, waiting: awaits_data.then_some(dropped) })
        }
    }
}

async fn read_outcomes(file: &web_sys::Blob) -> Result<Vec<Outcome>, OutcomeError> {
    Outcome::admit(file.size() as u64)?;
    Outcome::all_from_json(
        &browser::blob_text(file).await.map_err(|error| OutcomeError::Unreadable(port::describe(&error)))?,
    )
}
