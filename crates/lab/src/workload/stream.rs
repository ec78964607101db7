//! A sound through a model with a state, one chunk after another.

use std::rc::Rc;

use async_trait::async_trait;
use contract::protocol::Failure;
use contract::protocol::builder::CompareTensors;
use contract::protocol::evaluator::RunKind;
use contract::reports::{self, Check, Data, Report, Sound, Warning};
use contract::settings::Config;
use data::workloads::{WorkloadError, streaming};
use runner::calls::RunWorkload;
use runner::workload::WorkloadSpec;
use stats::{percentile, sorted};

use super::looping::{InputSource, Loop, Ran, WorkloadInput};
use super::scoring::Scoring;
use super::{Answer, Score, Source, Step, Workload, joining};
use crate::host::{File, Runner};
use crate::parts::{BoundPart, Part, RunPurpose};
use crate::source::ExampleSet;

/// Its error builds up in its state, so it is allowed this many times that of one chunk.
const BUILD_UP: f64 = 10.0;
const LOOSEST: f64 = 0.5;

pub(super) struct Stream {
    chunks: Loop,
    /// All but what its runs show.
    planned: reports::Stream,
    /// Of one chunk, if that is a row of samples.
    sound: Option<Sound>,
    warnings: Vec<Warning>,
}

impl Stream {
    pub fn plan(parts: &[BoundPart], config: &Config, purpose: RunPurpose) -> Result<Self, Failure> {
        let model = &parts[0].model;
        let summary = &model.identity.summary;
        let sound = parts[0].sound();
        let rate = sound.map_or(1, |sound| sound.sample_rate);
        let (spec, chunk_ms) =
            streaming::spec(&summary.inputs, &summary.outputs, &model.bound.plan, &config.work, rate)?;
        let source = match model.examples.as_ref().filter(|_| model.timed_on == Data::Sound) {
            Some(_) if spec.window == 0 => {
                return Err(WorkloadError::Setting("A sound file", "the input is not a row of samples").into());
            }
            Some(examples) => InputSource::Wave(examples.timed_example()),
            None => InputSource::Bound(0),
        };
        let states = spec.states.iter().map(|state| (state.input.clone(), state.output.clone())).collect();
        Ok(Self {
            planned: reports::Stream { chunk_ms, overlap: spec.overlap, states, ..reports::Stream::default() },
            sound: sound.filter(|_| spec.window > 0),
            warnings: streaming::unpaired(&summary.inputs, &summary.outputs, &model.bound.plan, &spec, &config.work),
            chunks: Loop::new(
                WorkloadInput { spec: WorkloadSpec::Stream(spec), source },
                model.timed_on,
                model.examples.clone(),
                purpose,
            ),
        })
    }

    fn scoring(&self) -> Scoring<'_> {
        let timed = self.examples().filter(|all| all.data() == self.chunks.data);
        Scoring { of: &self.chunks, kind: RunKind::Stream, timed_example: timed.map(|all| all.timed_example()) }
    }

    fn input_for(&self, example: Option<usize>) -> WorkloadInput {
        let of_example = |example| {
            if self.chunks.data == Data::Sound { InputSource::Wave(example) } else { InputSource::Example(example, 0) }
        };
        WorkloadInput { source: example.map_or(self.chunks.input.source, of_example), ..self.chunks.input.clone() }
    }
}

#[async_trait(?Send)]
impl Workload for Stream {
    async fn start(&mut self, parts: &[Part]) -> Result<Option<f64>, Failure> {
        self.chunks.start(parts).await
    }

    fn copy(&self) -> Box<dyn Workload> {
        let Self { chunks, planned, sound, warnings } = self;
        Box::new(Self { chunks: chunks.copy(), planned: planned.clone(), sound: *sound, warnings: warnings.clone() })
    }

    async fn first_answer_ms(&self, parts: &[Part], runner: &Runner, slots: Vec<usize>) -> Result<f64, Failure> {
        self.chunks.first_step_ms(parts, runner, slots).await
    }

    async fn time(&mut self, parts: &[Part], samples: usize, runs_per_sample: usize) -> Result<Vec<f64>, Failure> {
        self.chunks.time(parts, samples, runs_per_sample).await
    }

    async fn check(&mut self, parts: &mut [Part]) -> Result<Check, Failure> {
        let outputs = self.outputs();
        let compare = async |part: &Part, (_, right): Ran, tolerance: f64, check: &mut Check| {
            let call = CompareTensors { tolerance: (tolerance * BUILD_UP).min(LOOSEST) };
            let found = part.build.builder.call(call, right.into_iter().chain(outputs).collect()).await?.0;
            check.engine_error.clone_from(&found.engine_error);
            Ok(found.failure().map(|reason| format!("Over the whole stream: {reason}")))
        };
        self.chunks.check(parts, compare).await
    }

    async fn answer(&self, parts: &[Part], example: Option<usize>, _: Option<Vec<i64>>) -> Result<Answer, Failure> {
        Ok(self.chunks.run_once(parts, &self.input_for(example), RunWorkload::default()).await?.0)
    }

    async fn score(&self, parts: &[Part], source: Option<Source<'_>>, set_aside: Vec<usize>) -> Result<Score, Failure> {
        if source.is_none() {
            return Ok(self.scoring().of_source());
        }
        let build = Source { workload: self, parts, id: None };
        Ok(self.scoring().score(&parts[0].lab.spawn_evaluator()?, build, source, &set_aside).await?.0)
    }

    async fn inputs(&self) -> Result<Vec<Option<usize>>, Failure> {
        Ok(self.scoring().inputs(&[]).await?.0)
    }

    async fn steps(&self, parts: &[Part], example: Option<usize>, records: usize) -> Result<Vec<Step>, Failure> {
        Ok(self
            .chunks
            .run_once(parts, &self.input_for(example), RunWorkload { records, ..RunWorkload::default() })
            .await?
            .1)
    }

    fn describe(&self, parts: &[Part], samples_ms: &[f64], runs_per_sample: usize, score: Option<&Score>) -> Report {
        let mut report = joining::report(parts, score.map(|score| &score.quality));
        let chunks = self.chunks.first.as_ref().map_or(0, |first| first.steps_ms.len());
        let chunk_ms = self.planned.chunk_ms;
        let runs = self.chunks.timed_runs(samples_ms, runs_per_sample);
        let all = sorted(&Vec::from_iter(runs.iter().flat_map(|run| run.steps_ms.iter().copied())));
        let missed = all.iter().filter(|&&ms| ms > chunk_ms).count();
        report.stream = Some(reports::Stream {
            chunks,
            p50_ms: percentile(&all, 0.5).unwrap_or_default(),
            p99_ms: percentile(&all, 0.99).unwrap_or_default(),
            missed,
            timed_chunks: all.len(),
            chunks_ms: runs.first().map(|last| last.steps_ms.clone()).unwrap_or_default(),
            ..self.planned.clone()
        });
        report
            .warnings
            .extend((missed > 0).then(|| Warning::MissedDeadlines { missed, chunks: all.len(), chunk_ms }.into()));
        report.warnings.extend(self.warnings.iter().cloned().map(Into::into));
        report.sound = Some(Sound { seconds: chunks as f64 * chunk_ms / 1000.0, ..self.sound.unwrap_or_default() });
        report.gpu_read_backs = report.gpu_read_backs.map(|each| each * chunks);
        report.inputs.items_per_run = chunks as u64;
        report.inputs.unit = "chunks/s".into();
        report
    }

    fn examples(&self) -> Option<&Rc<ExampleSet>> {
        self.chunks.examples.as_ref()
    }

    fn loop_spec(&self) -> Option<WorkloadSpec> {
        Some(self.chunks.input.spec.clone())
    }

    fn outputs(&self) -> Option<File> {
        self.chunks.outputs.clone()
    }
}
