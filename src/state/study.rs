//! All that belongs to one model: its files, its settings and its results. Another model gets another study, so
//! nothing is reset by hand.

use std::rc::Rc;

use contract::config::{ConfigError, Phase};
use contract::failure::Failure;
use contract::inputs::Shapes;
use contract::job::{Job, belongs_to_a_model};
use lab::host::File;
use lab::{LocalFile, Model, Subject, Unfetched};
use leptos::prelude::*;

use super::finding::Finding;

type Slot = ArcRwSignal<Option<Rc<Finding>>>;

#[derive(Default)]
pub struct Study {
    /// Without its `.npz`. `None` before the first model.
    subject: Option<Subject>,
    /// What was dropped with the model, other models perhaps among them.
    pub dropped: Vec<LocalFile>,
    /// The user's own inputs.
    pub npz: ArcRwSignal<Option<LocalFile>>,
    /// The shapes in it, once it has been examined and found fit.
    pub brought: ArcRwSignal<Shapes>,
    /// What Run starts.
    pub job: ArcRwSignal<Job>,
    /// Parameters whose value was refused. Nothing runs while there are any.
    pub refused: ArcRwSignal<Vec<ConfigError>>,
    /// The identity of the subject that the job's sizes were set for. A link's are for whichever comes first.
    pub set_for: Option<String>,
    /// Tells its place in the browser's history from every other.
    pub step: f64,
    /// The last outcome with a report: a benchmark's, or that of a search with a winner.
    pub run: Slot,
    /// The last sweep, as far as it has come.
    pub sweep: Slot,
    /// The outcome of the last job that ended.
    pub latest: Slot,
    /// A past run or a file, on show in place of those. It may be of any model.
    pub saved: Slot,
}

impl Study {
    pub fn without_model(job: Job, refused: Vec<ConfigError>, set_for: Option<String>) -> Self {
        Self {
            job: ArcRwSignal::new(job),
            refused: ArcRwSignal::new(refused),
            set_for,
            step: js_sys::Math::random(),
            ..Self::default()
        }
    }

    /// The study of the next subject, with the settings of this one that hold for it.
    pub fn followed_by(&self, subject: Subject, dropped: Vec<LocalFile>, npz: Option<LocalFile>) -> Self {
        let (mut job, mut refused) = (self.job.get_untracked(), self.refused.get_untracked());
        if !subject.inherits(&job, self.set_for.as_deref()) {
            job = job.for_any_model();
            refused.retain(|error| !belongs_to_a_model(&error.name));
        }
        job.config = subject.address().within(&job.config);
        job.config.simulate.take_if(|_| matches!(subject, Subject::Model { .. }));
        // Inputs that came before any model were meant for the next one.
        let npz = ArcRwSignal::new(npz.or_else(|| self.npz.get_untracked().filter(|_| self.model().is_none())));
        let set_for = Some(subject.identity().into());
        Self { subject: Some(subject), dropped, npz, ..Self::without_model(job, refused, set_for) }
    }

    /// What a job would run on now.
    pub fn subject(&self) -> Option<Subject> {
        match &self.subject {
            Some(Subject::Model { model, .. }) => Some(Subject::Model { model: model.clone(), npz: self.npz_file() }),
            other => other.clone(),
        }
    }

    pub fn set_npz(&self, npz: Option<LocalFile>) {
        self.npz.set(npz);
        self.brought.set(Shapes::new());
    }

    pub fn npz_file(&self) -> Option<File> {
        self.npz.get().map(|npz| npz.file)
    }

    pub fn name(&self) -> Option<&str> {
        self.subject.as_ref().map(Subject::name)
    }

    pub fn model(&self) -> Option<&Rc<Model>> {
        if let Subject::Model { model, .. } = self.subject.as_ref()? { Some(model) } else { None }
    }

    pub fn unfetched(&self) -> Option<&Rc<Unfetched>> {
        if let Subject::Unfetched(model) = self.subject.as_ref()? { Some(model) } else { None }
    }

    /// Sets a parameter by its name in the URL.
    pub fn set(&self, name: &str, value: &str) {
        let error = self.job.write().set(name, value).err();
        // The context's field is for a decode step only.
        if name == "phase" && self.job.read_untracked().config.inputs.phase == Phase::Prefill {
            self.set("context", "");
        }
        self.refused.update(|errors| {
            errors.retain(|error| error.name != name);
            errors.extend(error);
        });
    }

    /// The job, unless a parameter was refused.
    pub fn checked_job(&self) -> Result<Job, Failure> {
        let errors: Vec<String> = self.refused.read_untracked().iter().map(ToString::to_string).collect();
        if errors.is_empty() { Ok(self.job.get_untracked()) } else { Err(Failure::Refused(errors.join(" "))) }
    }

    /// The job's query, with a Hub model pinned to its commit.
    pub fn query_to_share(&self) -> String {
        let mut job = self.job.get();
        let commit = self.model().and_then(|model| model.hub()?.commit.clone());
        job.config.revision = commit.or(job.config.revision);
        job.to_query()
    }

    /// The names of the files that a link cannot carry.
    pub fn local_files(&self) -> Vec<String> {
        let model = self.model().filter(|model| model.address.model.is_none()).map(|model| model.name.clone());
        model.into_iter().chain(self.npz.get().map(|npz| npz.path)).collect()
    }

    pub fn record(&self, finding: Finding) {
        let finding = Rc::new(finding);
        if finding.report.is_some() {
            self.run.set(Some(finding.clone()));
        }
        if finding.outcome.sweep().is_some() {
            self.sweep.set(Some(finding.clone()));
        }
        self.latest.set(Some(finding));
    }

    /// The saved outcome on show, or else the last job's.
    pub fn last(&self) -> Option<Rc<Finding>> {
        self.saved.get().or_else(|| self.latest.get())
    }

    /// Whose report the tabs show.
    pub fn shown_run(&self) -> Option<Rc<Finding>> {
        self.saved.get().or_else(|| self.run.get()).filter(|finding| finding.report.is_some())
    }

    pub fn shown_sweep(&self) -> Option<Rc<Finding>> {
        self.saved.get().or_else(|| self.sweep.get()).filter(|finding| finding.outcome.sweep().is_some())
    }
}
