//! What the workloads of many inferences share. One worker runs the whole loop, so that no step waits for a message.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::BuildFile;
use contract::reports::{Check, CheckStatus, Data};
use contract::settings::EngineKind;
use futures::future::OptionFuture;
use runner::calls::{RunWorkload, SetUpWorkload, TakeFeeds};
use runner::workload::{RecordedStep, WorkloadRun, WorkloadSpec};
use runner::{LoadOptions, Optimizer};

use super::{Answer, Step, joining};
use crate::host::{File, Placement, Runner, Runners};
use crate::parts::{Part, RunPurpose};
use crate::source::ExampleSet;

/// The runs whose steps are kept for the report.
const MOST_KEPT: usize = 1000;
/// Where a part's own check gave none.
const USUAL_TOLERANCE: f64 = 1e-2;

/// A run, and a stream's outputs.
pub(super) type Ran = (WorkloadRun, Option<File>);

/// Where a loop's tensors come from.
#[derive(Clone, Copy)]
pub(super) enum InputSource {
    Nothing,
    /// The inputs that this part was checked on.
    Bound(usize),
    /// That example's, for that part.
    Example(usize, usize),
    /// The whole of that example's sound.
    Wave(usize),
}

#[derive(Clone)]
pub(super) struct WorkloadInput {
    pub spec: WorkloadSpec,
    pub source: InputSource,
}

pub(super) struct Loop {
    /// The one that is timed.
    pub input: WorkloadInput,
    /// What that is made of.
    pub data: Data,
    pub examples: Option<Rc<ExampleSet>>,
    pub purpose: RunPurpose,
    pub first: Option<WorkloadRun>,
    /// Of the last run.
    pub outputs: Option<File>,
    /// Each run, with the sample that it is in.
    runs: VecDeque<(f64, WorkloadRun)>,
    /// What the reference gave, which holds as long as the engine gives these tokens.
    reference: Option<(Vec<i64>, Result<Ran, Failure>)>,
    /// A check that has failed stays so.
    failed: Option<Check>,
}

impl Loop {
    pub fn new(input: WorkloadInput, data: Data, examples: Option<Rc<ExampleSet>>, purpose: RunPurpose) -> Self {
        Self {
            input,
            data,
            examples,
            purpose,
            first: None,
            outputs: None,
            runs: VecDeque::new(),
            reference: None,
            failed: None,
        }
    }

    /// It keeps what the reference gave, which holds for any load that makes the same tokens.
    pub fn copy(&self) -> Self {
        let unrun = Self::new(self.input.clone(), self.data, self.examples.clone(), RunPurpose::Comparison);
        Self { reference: self.reference.clone(), ..unrun }
    }

    /// To the end of its first step, on another worker than the parts' own.
    pub async fn first_step_ms(&self, parts: &[Part], runner: &Runner, slots: Vec<usize>) -> Result<f64, Failure> {
        let call = RunWorkload { slot: slots[0], pauses_at: Some(1), ..RunWorkload::default() };
        self.set_up_on(runner, slots, parts, &self.input).await?;
        let mut run = runner.ask(call).await?;
        run.steps_ms.truncate(1);
        Ok(run.total_ms())
    }

    pub async fn set_up(&self, parts: &[Part], input: &WorkloadInput) -> Result<(), Failure> {
        self.set_up_on(&parts[0].runner, parts.iter().map(|part| part.slot).collect(), parts, input).await
    }

    async fn set_up_on(
        &self,
        runner: &Runner,
        slots: Vec<usize>,
        parts: &[Part],
        input: &WorkloadInput,
    ) -> Result<(), Failure> {
        let given = match (input.source, &self.examples) {
            (InputSource::Bound(part), _) => Some(parts[part].build.file(BuildFile::EngineFeeds).await?),
            (InputSource::Example(example, part), Some(examples)) => {
                Some(parts[part].build.feeds(examples.tensors(example).await?).await?)
            }
            (InputSource::Wave(example), Some(examples)) => examples.wave(example).await?,
            (InputSource::Nothing, _) | (_, None) => None,
        };
        runner.call(SetUpWorkload { slots, spec: input.spec.clone() }, Vec::from_iter(given)).await.map(drop)
    }

    pub async fn start(&mut self, parts: &[Part]) -> Result<Option<f64>, Failure> {
        self.set_up(parts, &self.input).await?;
        Ok(self.time(parts, 1, 1).await?.pop())
    }

    pub async fn time(&mut self, parts: &[Part], samples: usize, runs_per_sample: usize) -> Result<Vec<f64>, Failure> {
        let mut taken = Vec::new();
        while taken.len() < samples {
            let mut runs = Vec::new();
            while runs.len() < runs_per_sample {
                let (run, outputs) = run(parts, RunWorkload::default()).await?;
                self.outputs = outputs;
                runs.push(run);
            }
            taken.push(self.keep(runs));
        }
        Ok(taken)
    }

    /// Returns the sample that they make.
    pub fn keep(&mut self, runs: Vec<WorkloadRun>) -> f64 {
        let ms = runs.iter().map(WorkloadRun::total_ms).sum::<f64>() / runs.len() as f64;
        self.first = self.first.take().or_else(|| runs.first().cloned());
        self.runs.extend(runs.into_iter().map(|run| (ms, run)));
        self.runs.drain(..self.runs.len().saturating_sub(MOST_KEPT));
        ms
    }

    /// The runs that these samples are of, the last first.
    pub fn timed_runs(&self, samples_ms: &[f64], runs_per_sample: usize) -> Vec<&WorkloadRun> {
        let samples = HashSet::<u64>::from_iter(samples_ms.iter().map(|ms| ms.to_bits()));
        let timed = self.runs.iter().rev().filter(|(ms, _)| samples.contains(&ms.to_bits()));
        timed.map(|(_, run)| run).take(samples_ms.len() * runs_per_sample).collect()
    }

    /// Each part has passed its own check on one inference. The loop is then held to the same builds on ONNX Runtime's
    /// CPU with its optimizer off: `compare` gets what those gave and the parts' tolerance, and returns any fault.
    pub async fn check(
        &mut self,
        parts: &mut [Part],
        compare: impl AsyncFnOnce(&Part, Ran, f64, &mut Check) -> Result<Option<String>, Failure>,
    ) -> Result<Check, Failure> {
        let mut check = self.failed.clone().unwrap_or_else(|| joining::check(parts));
        let Part { lab, placement, options, .. } = &parts[0];
        let is_its_own_reference = placement.engine == EngineKind::unlowered()
            && placement.is_like_a_reference()
            && options.optimizer == Optimizer::Off;
        let is_beyond_it = is_its_own_reference || parts.iter().any(|part| part.build.built.is_random);
        if is_beyond_it || self.purpose == RunPurpose::Auxiliary || check.failure().is_some() {
            return Ok(check);
        }
        let start = lab.now();
        let tokens = self.runs.back().map(|(_, run)| run.tokens.clone()).unwrap_or_default();
        let reference = match self.reference.take().filter(|(known, _)| *known == tokens) {
            Some((_, reference)) => reference,
            None => self.run_on_reference(parts, tokens.clone()).await,
        };
        self.reference = Some((tokens, reference.clone()));
        match reference {
            Err(failure) => {
                check.status = CheckStatus::Unchecked;
                check.reason = Some(format!("One inference was checked, but not the whole loop. {}", failure.cause()));
            }
            Ok(ran) => {
                check.reference = Some(EngineKind::unlowered());
                if let Some(fault) =
                    compare(&parts[0], ran, check.tolerance.unwrap_or(USUAL_TOLERANCE), &mut check).await?
                {
                    check =
                        self.failed.insert(Check { status: CheckStatus::Failed, reason: Some(fault), ..check }).clone();
                }
            }
        }
        parts[0].phases_ms.check += parts[0].lab.now() - start;
        Ok(check)
    }

    /// A generation is fed this engine's `tokens`, so that a near tie does not lead the two apart.
    async fn run_on_reference(&self, parts: &[Part], tokens: Vec<i64>) -> Result<Ran, Failure> {
        let Part { lab, config, model, .. } = &parts[0];
        lab.step("Running the reference");
        let placement = Placement::of_reference(config, &model.environment);
        let runner = Runners::default().get(&lab.host, placement).await?;
        let mut slots = Vec::new();
        for Part { build, placement: own, .. } in parts {
            let files = match own.engine == placement.engine {
                true => build.engine_files().await?,
                false => vec![build.file(BuildFile::Standard).await?],
            };
            let slot = runner.load(LoadOptions { optimizer: Optimizer::Off, ..LoadOptions::default() }, files).await?;
            runner.feed(slot, build).await?;
            slots.push(slot);
        }
        let forced_language = self.runs.back().and_then(|(_, run)| run.language);
        let call = RunWorkload { slot: slots[0], forced: Some(tokens), forced_language, ..RunWorkload::default() };
        self.set_up_on(&runner, slots, parts, &self.input).await?;
        runner.call(call, Vec::new()).await
    }

    /// It leaves the worker set up for the timed input.
    pub async fn run_once(
        &self,
        parts: &[Part],
        input: &WorkloadInput,
        call: RunWorkload,
    ) -> Result<(Answer, Vec<Step>), Failure> {
        let (runner, slot) = parts[0].answering();
        self.set_up_on(&runner, parts.iter().map(|part| part.answering().1).collect(), parts, input).await?;
        let running = async {
            let (WorkloadRun { tokens, recorded, .. }, outputs) =
                runner.call(RunWorkload { slot, ..call }, Vec::new()).await?;
            let mut steps = Vec::new();
            for RecordedStep { name, part, calls } in recorded {
                let ((), fed) = runner.call(TakeFeeds { slot }, Vec::new()).await?;
                let feeds = OptionFuture::from(fed.map(|fed| parts[part].build.feeds(fed))).await.transpose()?;
                steps.push(Step { name, part, feeds, calls });
            }
            Ok((Answer { tokens, outputs }, steps))
        };
        let ran = running.await;
        self.set_up(parts, &self.input).await.and(ran)
    }
}

pub(super) async fn run(parts: &[Part], call: RunWorkload) -> Result<Ran, Failure> {
    parts[0].runner.call(RunWorkload { slot: parts[0].slot, ..call }, Vec::new()).await
}

/// The median over `runs` of what `read` finds in each.
pub(super) fn typical(runs: &[&WorkloadRun], read: impl Fn(&WorkloadRun) -> Option<f64>) -> f64 {
    stats::median(&Vec::from_iter(runs.iter().filter_map(|run| read(run))))
}

/// The same, for each step of the last.
pub(super) fn typical_steps_ms(runs: &[&WorkloadRun]) -> Vec<f64> {
    let steps = runs.first().map_or(0, |last| last.steps_ms.len());
    (0..steps).map(|at| typical(runs, |run| run.steps_ms.get(at).copied())).collect()
}
