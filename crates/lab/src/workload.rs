//! What one run is: an inference, a pipeline, a generation or a stream. Trials, analyses and jobs know no more of any
//! than [`Workload`] tells.

mod generation;
mod inference;
mod joining;
mod looping;
mod pipeline;
mod scoring;
mod stream;

use std::rc::Rc;

use async_trait::async_trait;
use contract::protocol::Failure;
use contract::protocol::review::Review;
use contract::reports::{Check, Quality, Report};
use contract::settings::{self, Config};
use runner::calls::Run;
use runner::decoder::Decoding;
use runner::workload::WorkloadSpec;

use crate::host::{File, Placement, Runner};
use crate::parts::{BoundPart, ModelSet, Part, RunPurpose};
use crate::source::ExampleSet;
use generation::Generation;
pub(crate) use inference::Inference;
pub(crate) use joining::check as joined_check;
use pipeline::Pipeline;
use stream::Stream;

/// `parts` are those that it was planned with, loaded into one worker. With no `example`, it runs on the timed input.
#[async_trait(?Send)]
pub(crate) trait Workload {
    /// After each load of its parts. Returns the time of its first run, unless that was the parts' own.
    async fn start(&mut self, parts: &[Part]) -> Result<Option<f64>, Failure>;

    /// The same workload before any run, for other loads of its parts.
    fn copy(&self) -> Box<dyn Workload>;

    /// How long its first answer takes on a `runner` that has just been given its parts, in these `slots`.
    async fn first_answer_ms(&self, parts: &[Part], runner: &Runner, slots: Vec<usize>) -> Result<f64, Failure> {
        let mut ms = 0.0;
        for (part, slot) in parts.iter().zip(slots) {
            let run = Run { slot, samples: part.spec.calls.max(1), ..Run::default() };
            ms += runner.ask(run).await?.iter().sum::<f64>();
        }
        Ok(ms)
    }

    /// In milliseconds per run.
    async fn time(&mut self, parts: &[Part], samples: usize, runs_per_sample: usize) -> Result<Vec<f64>, Failure>;

    /// Whether the engine got the last run right.
    async fn check(&mut self, parts: &mut [Part]) -> Result<Check, Failure>;

    /// One run that is not timed. A generation is fed the `forced` tokens in place of its own.
    async fn answer(&self, parts: &[Part], example: Option<usize>, forced: Option<Vec<i64>>)
    -> Result<Answer, Failure>;

    /// Whether [`Workload::score`] could tell more than the parts' own checks did.
    async fn is_scored(&self) -> Result<bool, Failure> {
        Ok(true)
    }

    /// How far its answers are the source's, on all examples but those `set_aside`. `source` is `None` where the build
    /// is the source.
    async fn score(&self, parts: &[Part], source: Option<Source<'_>>, set_aside: Vec<usize>) -> Result<Score, Failure>;

    /// The inferences that stand for a run. One that repeats is taken at up to `samples` places.
    async fn steps(&self, parts: &[Part], example: Option<usize>, samples: usize) -> Result<Vec<Step>, Failure>;

    /// As [`Workload::steps`], for calibrated rounding: the fewest that show each layer the most of that example.
    async fn widest_steps(&self, parts: &[Part], example: usize, samples: usize) -> Result<Vec<Step>, Failure> {
        self.steps(parts, Some(example), samples).await
    }

    /// All of a report that follows from its parts, its runs and its score.
    fn describe(&self, parts: &[Part], samples_ms: &[f64], runs_per_sample: usize, score: Option<&Score>) -> Report;

    /// Those that it takes.
    fn examples(&self) -> Option<&Rc<ExampleSet>>;

    /// What its worker runs, if that is a loop. Its steps can then be known only by running it.
    fn loop_spec(&self) -> Option<WorkloadSpec> {
        None
    }

    /// What its decoder is to be built for on an engine of fixed shapes, if it has one. Fails where it cannot run there.
    async fn at_fixed_shapes(&self, _: &[BoundPart], placement: Placement) -> Result<Option<Decoding>, Failure> {
        let refused =
            || Failure::NoLoops(placement.engine, "a stream, whose state would be read back at each chunk".into());
        self.loop_spec().map_or(Ok(None), |_| Err(refused()))
    }

    /// Of a loop, what it is judged on: examples, and `None` for the timed input.
    async fn inputs(&self) -> Result<Vec<Option<usize>>, Failure> {
        Ok(vec![None])
    }

    /// Of its last run, where they are more than its first part's.
    fn outputs(&self) -> Option<File> {
        None
    }
}

pub(crate) struct Step {
    pub name: String,
    pub part: usize,
    /// `None` for the inputs that the part is bound to.
    pub feeds: Option<File>,
    pub calls: usize,
}

#[derive(Default)]
pub(crate) struct Answer {
    pub tokens: Vec<i64>,
    pub outputs: Option<File>,
}

/// The model as it came, loaded beside a build.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub workload: &'a dyn Workload,
    pub parts: &'a [Part],
    /// Tells this load from others, where its answers are worth keeping for the next build.
    pub id: Option<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Score {
    pub quality: Quality,
    /// Of a generation.
    pub source_text: Option<String>,
    pub review: Option<Rc<Reviewed>>,
}

/// A run's examples, with the files that the page shows of them.
pub struct Reviewed {
    pub review: Review,
    /// For each entry, the user's image or sound.
    pub originals: Vec<Option<File>>,
    /// For the first entries, the source's answer and the build's where they are sounds.
    pub sounds: Vec<[Option<File>; 2]>,
}

/// The workload that `config` names, ready for its parts to be loaded.
pub(crate) async fn plan(
    models: &ModelSet,
    parts: &[BoundPart],
    config: &Config,
    purpose: RunPurpose,
) -> Result<Box<dyn Workload>, Failure> {
    Ok(match config.work.workload {
        settings::Workload::Auto | settings::Workload::Inference => Box::new(Inference::of(&parts[0].model)),
        settings::Workload::Pipeline => Box::new(Pipeline::plan(parts, config, purpose)),
        settings::Workload::Generate => Box::new(Generation::plan(models, parts, config, purpose).await?),
        settings::Workload::Stream => Box::new(Stream::plan(parts, config, purpose)?),
    })
}
