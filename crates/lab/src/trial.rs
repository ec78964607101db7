//! A workload whose parts are loaded on one engine and checked: ready to be warmed up and sampled.

mod first_answer;
mod loader;
mod preload;
mod report;
mod sampler;
pub(crate) mod warnings;

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::Gzip;
use contract::reports::{Check, Download, FirstAnswer, Report, Warning, WorksOn};
use contract::settings::{Config, Device, EngineKind};
use runner::calls::{DeviceTimes, MemoryUsage};
use runner::chain::Lap;
use runner::timing::runs_per_sample;

use crate::host::{Lab, Placement, Runners};
use crate::parts::Part;
use crate::workload::{Inference, Reviewed, Score, Workload, joined_check};
pub(crate) use loader::TrialLoader;
pub use report::RunFiles;
pub(crate) use sampler::{FailedTrial, gpu_spoiled, sample, warm_up};

pub(crate) struct Trial {
    pub lab: Lab,
    /// As it was asked for, wherever it ran.
    pub config: Config,
    /// They share one worker.
    pub parts: Vec<Part>,
    pub workload: Box<dyn Workload>,
    /// Of the last run that was checked.
    pub check: Check,
    pub agreement: Agreement,
    /// Why it is not on the device or the runtime that was asked for.
    pub fallback: Option<String>,
    /// Beside those of its parts and of its samples.
    pub warnings: Vec<Warning>,
    pub runs_per_sample: usize,
    /// The runs before the first sample, where they are counted.
    pub warmups: Option<usize>,
    pub delivery: Delivery,
    /// Of this load: how many runs it has made, and the time of the fastest.
    pub runs: usize,
    pub fastest_ms: f64,
    pub first_run_ms: f64,
    gpu_floor_ms: Option<f64>,
    /// Of a split build, one for each block of runs, with their number.
    laps: Vec<(Lap, usize)>,
    /// Of its worker, while that did nothing else.
    own_memory: Option<runner::Memory>,
}

/// What came of setting a trial's answers beside its source's.
#[derive(Clone, Default)]
pub(crate) struct Agreement {
    /// `None` where there was nothing to score.
    pub score: Option<Result<Score, Failure>>,
    /// Whether the build was calibrated on the input that it is timed on, whose agreement then proves nothing.
    pub is_timed_input_used: bool,
    pub ms: f64,
}

/// What has been found of how its files reach a visitor.
#[derive(Clone, Default)]
pub(crate) struct Delivery {
    pub gzip_bytes: Option<u64>,
    pub first_answer: Option<Result<(FirstAnswer, Download), Failure>>,
    pub works_on: Vec<WorksOn>,
}

impl Delivery {
    pub fn add_to(&self, report: &mut Report) {
        report.build.gzip_bytes = self.gzip_bytes;
        report.works_on.clone_from(&self.works_on);
        (report.first_answer_ms, report.first_download) = self.first_answer.clone().and_then(Result::ok).unzip();
        if let Some(Err(failure)) = &self.first_answer {
            report.warnings.push(Warning::NoFirstAnswer(failure.cause()).into());
        }
    }
}

impl Agreement {
    pub fn review(&self) -> Option<Rc<Reviewed>> {
        self.score.as_ref()?.as_ref().ok()?.review.clone()
    }
}

impl Trial {
    /// Runs the workload once, and checks it.
    async fn start(config: &Config, parts: Vec<Part>, mut workload: Box<dyn Workload>) -> Result<Self, Failure> {
        let first_run_ms = workload.start(&parts).await?.unwrap_or(parts[0].phases_ms.first_run);
        let mut trial = Self {
            lab: parts[0].lab.clone(),
            config: config.clone(),
            parts,
            workload,
            check: Check::default(),
            agreement: Agreement::default(),
            fallback: None,
            warnings: Vec::new(),
            runs_per_sample: 1,
            warmups: None,
            delivery: Delivery::default(),
            runs: 1,
            fastest_ms: first_run_ms,
            first_run_ms,
            gpu_floor_ms: None,
            laps: Vec::new(),
            own_memory: None,
        };
        trial.check().await.map(|()| trial)
    }

    pub async fn of_inference(part: Part) -> Result<Self, Failure> {
        let workload = Box::new(Inference::of(&part.model));
        Self::start(&part.config.clone(), vec![part], workload).await
    }

    /// Its workload on other loads of its parts.
    pub async fn copy_with(&self, parts: Vec<Part>) -> Result<Self, Failure> {
        Self::start(&self.config, parts, self.workload.copy()).await
    }

    pub fn placement(&self) -> Placement {
        self.parts[0].placement
    }

    pub fn engine(&self) -> EngineKind {
        self.placement().engine
    }

    /// Where it really runs.
    pub fn device(&self) -> Device {
        let is_split = self.parts.iter().any(|part| part.build.built.layout.division.is_some());
        if is_split { Device::Split } else { self.placement().device }
    }

    pub fn clock_step_ms(&self) -> f64 {
        self.parts[0].runner.started.clock_step_ms
    }

    /// Whether the browser may still be compiling its engine.
    pub fn is_cold(&self) -> bool {
        self.parts[0].code.as_ref().is_some_and(|code| self.lab.now() < code.optimised_at_ms)
    }

    /// It cannot be checked once one of its builders has crashed.
    pub fn has_lost_a_builder(&self) -> bool {
        self.parts.iter().any(|part| part.build.builder.has_crashed())
    }

    /// Whether it can still be timed and checked, after a failure in a worker that it shares.
    pub async fn is_alive(&mut self) -> bool {
        !self.has_lost_a_builder() && self.time(1).await.is_ok()
    }

    /// Loads its builds afresh on a worker of `runners`, and runs it once.
    pub async fn reload(&mut self, runners: &Runners) -> Result<(), Failure> {
        self.keep_memory().await?;
        for part in &mut self.parts {
            self.fastest_ms = part.reload(runners).await?;
        }
        self.fastest_ms = self.workload.start(&self.parts).await?.unwrap_or(self.fastest_ms);
        self.runs = 1;
        self.runs_per_sample = 1;
        Ok(())
    }

    /// Before its worker does other work than the timed run, or is left.
    pub async fn keep_memory(&mut self) -> Result<(), Failure> {
        self.own_memory = Some(self.memory().await?);
        Ok(())
    }

    pub async fn memory(&self) -> Result<runner::Memory, Failure> {
        match self.own_memory {
            Some(memory) => Ok(memory),
            None => self.parts[0].runner.ask(MemoryUsage).await,
        }
    }

    async fn check(&mut self) -> Result<(), Failure> {
        self.check = self.workload.check(&mut self.parts).await?;
        Ok(())
    }

    /// Whether its check has only held rten to itself. A loop's is against ONNX Runtime already.
    pub fn awaits_second_reference(&self) -> bool {
        self.check.failure().is_none()
            && self.parts.iter().any(|part| part.awaits_second_reference)
            && (self.workload.loop_spec().is_none() || self.check.reference != Some(EngineKind::unlowered()))
    }

    /// It takes a load of ONNX Runtime, so it is for after the timing.
    pub async fn ask_second_reference(&mut self) {
        if self.awaits_second_reference() {
            for part in self.parts.iter_mut().filter(|part| part.awaits_second_reference) {
                part.ask_second_reference().await;
            }
            // A loop that could not be checked as a whole stays so.
            let of_parts = joined_check(&self.parts);
            if self.workload.loop_spec().is_none() || self.check.reason.is_none() || of_parts.failure().is_some() {
                self.check = of_parts;
            }
        }
    }

    /// Of the number that its config asks for. The first run was one.
    pub fn warm_ups_left(&self) -> usize {
        self.config.warmup.runs().unwrap_or_default().saturating_sub(self.runs)
    }

    /// Settles how many runs make a sample, by the fastest so far.
    pub fn batch_short_runs(&mut self) {
        self.runs_per_sample = runs_per_sample(self.fastest_ms, self.clock_step_ms());
    }

    /// In milliseconds per run. Only the sampler's samples may be reported, since it checks what they gave.
    pub async fn time(&mut self, samples: usize) -> Result<Vec<f64>, Failure> {
        self.take_lap().await?;
        let taken = self.workload.time(&self.parts, samples, self.runs_per_sample).await?;
        let runs = samples * self.runs_per_sample;
        let lap = self.take_lap().await?;
        self.laps.extend(lap.map(|lap| (lap, runs)));
        self.runs += runs;
        self.fastest_ms = taken.iter().copied().fold(self.fastest_ms, f64::min);
        Ok(taken)
    }

    async fn take_lap(&self) -> Result<Option<Lap>, Failure> {
        let Some(mut sum) = (self.device() == Device::Split).then(Lap::default) else { return Ok(None) };
        for part in &self.parts {
            sum = sum + part.runner.ask(DeviceTimes { slot: part.slot }).await?;
        }
        Ok(Some(sum))
    }

    /// Returns the size of its files.
    pub async fn measure_gzipped(&mut self) -> Result<u64, Failure> {
        if let Some(known) = self.delivery.gzip_bytes {
            return Ok(known);
        }
        let sizes = self.parts.iter().map(|Part { build, .. }| build.builder.ask(Gzip(build.built.id)));
        Ok(*self.delivery.gzip_bytes.insert(futures::future::try_join_all(sizes).await?.into_iter().sum()))
    }

    pub async fn note_gpu_floor(&mut self) {
        if self.device().uses_gpu() {
            self.gpu_floor_ms = self.lab.host.gpu_floor_ms().await;
        }
    }
}
