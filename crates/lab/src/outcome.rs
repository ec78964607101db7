//! The lab's door: from a job to its outcome, with the files that go with that.

use std::collections::BTreeSet;
use std::rc::Rc;

use contract::protocol::review::Entry;
use contract::protocol::{Failure, UserError};
use contract::reports::{Outcome, Remedy, Report};
use contract::settings::{Config, Job, JobKind, Runtime, Workload};
use data::agreement::WORST_LISTED;

use crate::host::Lab;
use crate::job::benchmark::{self, Benchmarked};
use crate::job::simulation;
use crate::job::sweep::{self, Swept};
use crate::parts::worded;
use crate::source::{Model, Subject};
use crate::trial::RunFiles;
use crate::workload::Reviewed;

/// A run is named by its cell in a sweep, and by `None` in a benchmark.
pub struct Finished {
    pub outcome: Outcome,
    /// What it was run on, unless it was saved.
    pub subject: Option<Subject>,
    /// Of a real benchmark, and of each winner.
    pub(crate) files: Vec<(Option<usize>, RunFiles)>,
    reviews: Vec<(Option<usize>, Rc<Reviewed>)>,
}

#[derive(Debug, thiserror::Error)]
#[error("The job {0} needs the model itself, and this one is only simulated.")]
struct NeedsTheModel(String);

impl UserError for NeedsTheModel {
    fn remedy(&self) -> Option<Remedy> {
        Some(Remedy::LocalFile)
    }
}

#[derive(Debug, thiserror::Error)]
enum CheckpointError {
    #[error("head applies to a checkpoint, and this is an ONNX file. Leave it out, or set file to model.safetensors.")]
    NoCheckpoint,
    #[error(
        "This checkpoint is too large for fp32, so there is no source to set builds against. Benchmark it in int8 and in q4, \
         one after the other."
    )]
    NoSource,
}

impl UserError for CheckpointError {}

/// An encoder and its decoder came as one model, so they run as one unless the job says otherwise.
fn suit_checkpoint(job: &mut Job, model: &Model) -> Result<(), CheckpointError> {
    let Some(converted) = model.converted() else {
        let has_one = model.challengers.iter().any(|(_, other)| other.converted().is_some());
        return (job.config.head.is_auto() || has_one).then_some(()).ok_or(CheckpointError::NoCheckpoint);
    };
    if converted.parts.len() > 1 && job.config.work.workload == Workload::Auto {
        job.config.work.workload = Workload::Generate;
    }
    (converted.rounded_to.is_none() || !job.kind.is_interleaved()).then_some(()).ok_or(CheckpointError::NoSource)
}

impl Lab {
    pub async fn run(&self, subject: &Subject, job: &Job) -> Result<Finished, Failure> {
        self.run_or_keep(subject, job, drop).await
    }

    /// If a comparison, a sweep or a search is dropped after its first cell, `if_cancelled` gets its partial outcome.
    pub async fn run_or_keep(
        &self,
        subject: &Subject,
        job: &Job,
        if_cancelled: impl FnOnce(Finished),
    ) -> Result<Finished, Failure> {
        job.validate()?;
        // An outcome is passed around, and a signed URL's query is a secret.
        let model = job.config.model.as_deref().map(|model| hub::without_query(model).into());
        let mut job = Job { config: Config { model, ..job.config.clone() }, ..job.clone() }.resolved();
        let mut subject = subject.clone();
        if let Subject::Model { model, .. } = &mut subject {
            *model = self.converted_for(model, &job.config).await?;
            suit_checkpoint(&mut job, model)?;
        }
        let job = &job;
        let subject = &subject;
        let lab = &self.starting_now();
        let completed = |mut finished: Finished| {
            *finished.outcome.gates_mut() = results::gates::of(&finished.outcome, job.config.limits);
            Finished { subject: Some(subject.clone()), ..finished }
        };
        Ok(completed(match subject {
            Subject::Model { model, examples } if job.kind == JobKind::Benchmark => {
                let benchmarked = benchmark::run(lab, model, examples, &job.config).await;
                let Benchmarked { report, files, review } =
                    benchmarked.map_err(|failure| worded(failure, lab, &job.config, &model.opened.summary))?;
                let reviews = Vec::from_iter(review.map(|review| (None, review)));
                Finished { files: vec![(None, files)], reviews, ..Outcome::from(report).into() }
            }
            Subject::Model { model, examples } => {
                sweep::run(lab, model, examples, job, |partial| if_cancelled(completed(partial.into()))).await?.into()
            }
            Subject::Unfetched(model) if job.get("job") == JobKind::Benchmark.to_string() => {
                Outcome::from(simulation::run(lab, model, &job.config).await?).into()
            }
            Subject::Unfetched(_) => return Err(NeedsTheModel(job.get("job")).into()),
        }))
    }

    /// A search times no operators. This benchmarks a winner's build again, with them.
    pub async fn profile(&self, subject: &Subject, winner: &Report) -> Result<Finished, Failure> {
        self.run_again(subject, winner, Config { operators: true, works_on: false, ..winner.config.clone() }).await
    }

    /// A benchmark of the file that `run` was of, which may be another than the subject's own.
    pub(crate) async fn run_again(&self, subject: &Subject, run: &Report, config: Config) -> Result<Finished, Failure> {
        let mut subject = subject.clone();
        if let Subject::Model { model, .. } = &mut subject
            && let Some(file) = config.file.as_deref().filter(|_| run.model.hash != model.opened.hash)
        {
            *model = self.open_neighbour(model, file, &config).await?;
        }
        self.run(&subject, &Job { config, ..Job::default() }).await
    }
}

impl From<Outcome> for Finished {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, subject: None, files: Vec::new(), reviews: Vec::new() }
    }
}

impl From<Swept> for Finished {
    fn from(Swept { sweep, winners, reviews }: Swept) -> Self {
        let files = winners.into_iter().map(|(cell, files)| (Some(cell), files)).collect();
        let reviews = reviews.into_iter().map(|(cell, review)| (Some(cell), review)).collect();
        Self { files, reviews, ..Outcome::from(sweep).into() }
    }
}

impl Finished {
    /// The benchmark's run, or that runtime's winner. With no runtime, the first that is recommended.
    pub fn chosen(&self, runtime: Option<Runtime>) -> Option<(&Report, Option<&RunFiles>)> {
        let (cell, report) = self.outcome.chosen(runtime)?;
        Some((report, self.files.iter().find(|(own, _)| *own == cell).map(|(_, files)| files)))
    }

    /// The examples on which its gated run agrees least. None, if all agree in full.
    pub fn worst_examples(&self, runtime: Option<Runtime>) -> Vec<Entry> {
        let reviewed = self.outcome.gated(runtime).and_then(|(cell, _)| self.review(cell));
        let entries = reviewed.as_ref().map_or(&[][..], |reviewed| &reviewed.review.entries);
        let differs = entries.first().is_some_and(|worst| worst.agreement.is_some_and(|agreement| agreement < 1.0));
        entries.iter().take(if differs { WORST_LISTED } else { 0 }).cloned().collect()
    }

    /// A sentence for each example that one of its runs could not use.
    pub fn left_out(&self) -> Vec<String> {
        let all = self.reviews.iter().flat_map(|(_, reviewed)| reviewed.review.left_out.iter().cloned());
        BTreeSet::from_iter(all).into_iter().collect()
    }

    /// Of that cell of its sweep, or with none of its report.
    pub fn review(&self, cell: Option<usize>) -> Option<Rc<Reviewed>> {
        let cell = cell.or_else(|| Some(self.outcome.sweep()?.winner()?.0));
        self.reviews.iter().find(|(own, _)| *own == cell).map(|(_, review)| review.clone())
    }
}
