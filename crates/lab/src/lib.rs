//! The lab takes a [`Job`] and returns its [`Outcome`], with [`Event`]s on the way. It holds every job's policy, and
//! reaches workers, storage and the clock through a [`Host`].
//!
//! To cancel a job, drop its future. Its workers end with it.

mod ahead;
mod beside;
mod budgets;
mod builder;
mod bundle;
mod drawing;
mod exam;
mod fallback;
pub mod host;
mod jobs;
mod judging;
mod link;
mod loading;
mod opening;
mod prepare;
mod runners;
mod sampler;
mod session;
mod subject;
mod trial;
mod tuning;
mod warnings;
mod work;

use std::rc::Rc;

use contract::protocol::Failure;
use contract::reports::{Outcome, Report, Sweep};
use contract::settings::{Config, Job, JobKind};

pub use budgets::Budgets;
pub use drawing::Drawing;
pub use exam::Survey;
use host::{File, Host};
pub use jobs::cell_count;
pub use judging::Reviewed;
pub use opening::{LocalFile, NotOpened, Reader};
pub use subject::{Address, Examples, Model, Repo, Subject, Unfetched};
pub use work::suited;

/// Drawing the status bar takes a core from the engine.
const PROGRESS_EVERY_MS: f64 = 250.0;

pub enum Event {
    /// What is being done now. It is worth a line in a log.
    Step(String),
    /// The same, too often for a log, with the share that is done if that is known.
    Progress(String, Option<f64>),
    Note(String),
    /// A benchmark's report, as far as it has come. The engine rests for a moment, so that it can be drawn.
    Samples(Box<Report>),
    /// What a generation has said so far.
    Text(String),
    /// A sweep, as far as it has come. It is never sent between the blocks of a comparison.
    Cells(Box<Sweep>),
}

pub struct Finished {
    pub outcome: Outcome,
    /// Those of the outcome's report, where it is of a real run.
    pub files: Option<RunFiles>,
    /// The file of each recommended cell.
    pub winners: Vec<(usize, File)>,
    /// One for each run that was judged on examples.
    pub reviews: Vec<Reviewed>,
}

#[derive(Clone)]
pub struct RunFiles {
    /// The built, standard model.
    pub model: File,
    pub inputs: File,
    pub outputs: File,
}

#[derive(Clone)]
pub struct Lab {
    host: Rc<dyn Host>,
    listener: Rc<dyn Fn(Event)>,
    /// When the job that it runs began.
    began_ms: f64,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "job={0} needs the model itself, and this one is only simulated. Drop its ONNX file here, or use job=benchmark."
)]
struct NeedsTheModel(JobKind);

impl Lab {
    pub fn new(host: Rc<dyn Host>, listener: impl Fn(Event) + 'static) -> Self {
        Self { began_ms: host.now(), host, listener: Rc::new(listener) }
    }

    pub async fn run(&self, subject: &Subject, job: &Job) -> Result<Finished, Failure> {
        job.validate().map_err(Failure::refused)?;
        // An outcome is passed around, and a signed URL's query is a secret.
        let model = job.config.model.as_deref().map(|model| hub::without_query(model).into());
        let job = &Job { config: Config { model, ..job.config.clone() }, ..job.clone() }.resolved();
        let lab = &Self { began_ms: self.now(), ..self.clone() };
        match (subject, job.kind) {
            (Subject::Model { model, examples }, kind) if !kind.is_interleaved() => {
                jobs::benchmark(lab, model, examples, &job.config).await
            }
            (Subject::Model { model, examples }, _) => jobs::sweep(lab, model, examples, job).await,
            (Subject::Unfetched(model), JobKind::Benchmark) => jobs::simulation(lab, model, &job.config).await,
            (Subject::Unfetched(_), kind) => Err(Failure::refused(NeedsTheModel(kind))),
        }
    }

    pub fn step(&self, doing: impl Into<String>) {
        self.send(Event::Step(doing.into()));
    }

    pub fn progress(&self, doing: impl Into<String>, share: Option<f64>) {
        self.send(Event::Progress(doing.into(), share));
    }

    pub fn note(&self, line: impl Into<String>) {
        self.send(Event::Note(line.into()));
    }

    /// For work on a model that is not the user's, whose steps would be taken for theirs.
    fn without_steps(&self) -> Self {
        Self { listener: Rc::new(drop), ..self.clone() }
    }

    fn send(&self, event: Event) {
        (self.listener)(event);
    }

    fn now(&self) -> f64 {
        self.host.now()
    }

    fn budgets(&self) -> Budgets {
        self.host.budgets()
    }

    /// The result of `work`, and the milliseconds that it took.
    async fn timed<T, E>(&self, work: impl Future<Output = Result<T, E>>) -> Result<(T, f64), E> {
        let start = self.now();
        Ok((work.await?, self.now() - start))
    }
}
