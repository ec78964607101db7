//! All that belongs to one model: its files, its settings and its results. Another model gets another state, so
//! nothing is reset by hand.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::settings::{ConfigError, Job, Phase};
use lab::state::{Inheritance, changes_since};
use lab::{Examples, LocalFile, Model, Subject, Survey, Unfetched};
use leptos::prelude::*;

use super::job_view::JobView;
use crate::host::browser;

/// The name that typed lines go by.
const TYPED: &str = "typed.txt";

type Slot = ArcRwSignal<Option<Rc<JobView>>>;

#[derive(Default)]
pub struct ModelState {
    /// Without its examples. `None` before the first model.
    subject: Option<Subject>,
    /// The files of examples that the user brought, and the lines that they typed.
    pub files: ArcRwSignal<Vec<LocalFile>>,
    pub typed: ArcRwSignal<String>,
    /// Both, as a job takes them.
    pub examples: ArcRwSignal<Examples>,
    /// What they are, or why they cannot be used, once that is known.
    pub survey: ArcRwSignal<Option<Result<Survey, String>>>,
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
    /// The step of a workload whose profile the user chose to see.
    pub chosen_step: ArcRwSignal<Option<String>>,
    /// The last comparison, sweep or search.
    pub sweep: Slot,
    /// The outcome of the last job that ended.
    pub latest: Slot,
    /// A past run or a file, on show in place of those. It may be of any model.
    pub saved: Slot,
}

impl ModelState {
    pub fn without_model(job: Job, refused: Vec<ConfigError>, set_for: Option<String>) -> Self {
        Self {
            job: ArcRwSignal::new(job),
            refused: ArcRwSignal::new(refused),
            set_for,
            step: js_sys::Math::random(),
            ..Self::default()
        }
    }

    /// The state of the next subject, with what of this one holds for it, and a remark on a setting that does not.
    pub fn followed_by(&self, subject: Subject, files: Vec<LocalFile>) -> (Self, Option<String>) {
        let examples = [!self.examples.read_untracked().is_empty(), !files.is_empty()];
        let inherited = Inheritance::of(
            &self.job.read_untracked(),
            self.set_for.as_deref(),
            self.subject.as_ref(),
            &subject,
            examples,
        );
        let mut refused = self.refused.get_untracked();
        refused.retain(|error| inherited.keeps(&error.name));
        let set_for = Some(subject.identity().into());
        let mut next = Self { subject: Some(subject), ..Self::without_model(inherited.job, refused, set_for) };
        if inherited.has_examples {
            next.typed.set(self.typed.get_untracked());
            next.files.set(self.files.get_untracked());
            next.examples.set(self.examples.get_untracked());
        }
        if !files.is_empty() && files != next.files.get_untracked() {
            next.set_files(files);
        }
        if inherited.has_results {
            // The very slots, since a job that was just cancelled is still to fill them.
            next.run = self.run.clone();
            next.sweep = self.sweep.clone();
            next.latest = self.latest.clone();
        }
        (next, inherited.remark)
    }

    /// What a job would run on now.
    pub fn subject(&self) -> Option<Subject> {
        match &self.subject {
            Some(Subject::Model { model, .. }) => {
                Some(Subject::Model { model: model.clone(), examples: self.examples.get() })
            }
            other => other.clone(),
        }
    }

    pub fn set_files(&self, files: Vec<LocalFile>) {
        self.files.set(files);
        self.join_examples();
    }

    pub fn set_typed(&self, text: String) {
        self.typed.set(text);
        self.join_examples();
    }

    fn join_examples(&self) {
        let typed = Some(self.typed.get_untracked()).filter(|text| !text.trim().is_empty());
        let typed =
            typed.map(|text| LocalFile { path: TYPED.into(), file: browser::file_of(browser::text_blob(&text)) });
        self.examples.set(self.files.get_untracked().into_iter().chain(typed).collect());
        self.survey.set(None);
    }

    pub fn name(&self) -> Option<&str> {
        self.subject.as_ref().map(Subject::name)
    }

    pub fn model(&self) -> Option<&Rc<Model>> {
        self.subject.as_ref()?.model()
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

    /// As its field shows it, which may be a value that was refused.
    pub fn typed_value(&self, name: &str) -> String {
        let refused = self.refused.read().iter().find(|error| error.name == name).map(|error| error.value.clone());
        refused.unwrap_or_else(|| self.job.read().get(name))
    }

    /// The job, unless a parameter was refused.
    pub fn checked_job(&self) -> Result<Job, Failure> {
        let errors: Vec<String> = self.refused.read_untracked().iter().map(ToString::to_string).collect();
        if errors.is_empty() { Ok(self.job.get_untracked()) } else { Err(Failure::Refused(errors.join(" "), None)) }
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
        let examples = match &self.examples.read()[..] {
            [] => None,
            [one] if one.path != TYPED => Some(one.path.clone()),
            _ => Some("your examples".into()),
        };
        model.into_iter().chain(examples).collect()
    }

    pub fn record(&self, job_view: JobView) -> Rc<JobView> {
        let job_view = Rc::new(job_view);
        if job_view.report.is_some() {
            self.run.set(Some(job_view.clone()));
        }
        if job_view.outcome.sweep().is_some() {
            self.sweep.set(Some(job_view.clone()));
        }
        self.latest.set(Some(job_view.clone()));
        job_view
    }

    /// The settings and files that differ from those that `result` was measured with.
    pub fn changes_since(&self, result: &JobView) -> Vec<String> {
        let (Some(then), Some(subject)) = (result.subject.as_ref().zip(result.form.as_ref()), self.subject()) else {
            return Vec::new();
        };
        changes_since(result.outcome.kind(), then, (&subject, &self.job.read()))
    }

    /// The saved outcome on show, or else the last job's.
    pub fn last(&self) -> Option<Rc<JobView>> {
        self.saved.get().or_else(|| self.latest.get())
    }

    /// Whose report the tabs show.
    pub fn shown_run(&self) -> Option<Rc<JobView>> {
        self.saved.get().or_else(|| self.run.get()).filter(|job_view| job_view.report.is_some())
    }

    pub fn shown_sweep(&self) -> Option<Rc<JobView>> {
        self.saved.get().or_else(|| self.sweep.get()).filter(|job_view| job_view.outcome.sweep().is_some())
    }
}
