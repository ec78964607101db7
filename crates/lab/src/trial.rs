//! One build, loaded on one engine and checked: ready to be warmed up and sampled.

use std::cell::Cell;
use std::rc::Rc;

use contract::building::{BuildFile, Checked, Judge};
use contract::clues::TaskClues;
use contract::config::{Device, Reference, Warmup};
use contract::failure::Failure;
use contract::quality::{Data, Quality};
use contract::report::{Memory, Report, Throughput};
use contract::warnings::{OneThread, Warning};
use runner::calls::{Feed, Load, Loaded, Read, Run, Weigh};
use runner::timing::runs_per_sample;
use runner::{LoadOptions, Optimizer};
use stats::Latency;

use crate::builder::HeldBuild;
use crate::host::File;
use crate::runners::{Placement, Runner, Runners};
use crate::{Lab, RunFiles, warnings};

/// Dropping it frees the build and the loaded model, inside workers that may go on with other trials.
pub(crate) struct Trial {
    /// Everything but the samples and what follows from them.
    pub report: Report,
    pub build: HeldBuild,
    pub placement: Placement,
    pub options: LoadOptions,
    lab: Lab,
    pub runner: Rc<Runner>,
    pub slot: usize,
    /// Of this load: how many inferences it has made, and the time of the fastest.
    seen: Cell<(usize, f64)>,
    /// Of its worker, while that did nothing else.
    own_memory: Option<runner::Memory>,
    is_checked: bool,
}

impl Trial {
    pub fn new(
        lab: &Lab,
        build: HeldBuild,
        runner: Rc<Runner>,
        placement: Placement,
        options: LoadOptions,
        Loaded { slot, load_ms }: Loaded,
        mut report: Report,
    ) -> Self {
        (report.threads, report.runs_per_sample, report.phases_ms.load) = (runner.threads, 1, load_ms);
        report.phases_ms.start = runner.started.start_ms;
        report.environment.clock_step_ms = runner.started.clock_step_ms;
        report.environment.relaxed_simd = runner.started.relaxed_simd;
        if runner.threads < placement.threads {
            report.warnings.push(Warning::OneThread(OneThread::NoThreadedEngine).into());
        }
        let (lab, seen) = (lab.clone(), Cell::default());
        Self { report, build, placement, options, lab, runner, slot, seen, own_memory: None, is_checked: false }
    }

    /// Gives it the inputs that it is timed on.
    pub async fn feed(&self) -> Result<(), Failure> {
        let feeds = self.build.file(BuildFile::EngineFeeds).await?;
        self.runner.call(Feed { slot: self.slot }, vec![feeds]).await.map(drop)
    }

    /// Returns its time.
    pub async fn first_run(&mut self) -> Result<f64, Failure> {
        self.feed().await?;
        self.report.runs_per_sample = 1;
        self.seen.set((0, f64::INFINITY));
        Ok(self.time(1).await?.pop().unwrap_or_default())
    }

    /// Loads its build afresh on a worker of `runners`, and runs it once.
    pub async fn reload(&mut self, runners: &Runners) -> Result<(), Failure> {
        self.keep_memory().await?;
        let runner = runners.get(&self.lab.host, self.placement).await?;
        // The worker that it leaves ends with its last trial. Meanwhile this one has no model to unload.
        std::mem::replace(&mut self.runner, runner).unload(std::mem::replace(&mut self.slot, usize::MAX));
        self.slot = self.runner.call(Load(self.options.clone()), self.build.engine_files().await?).await?.0.slot;
        self.first_run().await.map(drop)
    }

    /// Before its worker does other work than the timed run, or is left.
    pub async fn keep_memory(&mut self) -> Result<(), Failure> {
        self.own_memory = Some(self.memory().await?);
        Ok(())
    }

    pub async fn memory(&self) -> Result<runner::Memory, Failure> {
        match self.own_memory {
            Some(memory) => Ok(memory),
            None => Ok(self.runner.call(Weigh, Vec::new()).await?.0),
        }
    }

    /// Compares the last run's outputs with the reference.
    pub async fn check(&mut self) -> Result<(), Failure> {
        self.check_with(None, None).await
    }

    /// The first check of a random model needs the outputs of its twin. With `clues` it finds the agreement too.
    pub async fn check_with(&mut self, of_twin: Option<File>, clues: Option<TaskClues>) -> Result<(), Failure> {
        let ((), outputs) = self.runner.call(Read { slot: self.slot, outputs: None }, Vec::new()).await?;
        let Report { device, engine_optimize, config, .. } = &self.report;
        let is_plain = *device == Device::Cpu && *engine_optimize == Some(Optimizer::Off);
        // With no optimizer, rten's own reference could not disagree with it.
        let lost_its_reference = self.placement.spares_optimizer && self.placement.engine.row().is_reference;
        let reference = if lost_its_reference { Reference::Onnxruntime } else { config.reference };
        let judge = Judge { build: self.build.built.id, is_plain, reference, clues };
        let judged = self.build.builder.ask(judge, outputs.into_iter().chain(of_twin).collect());
        let (Checked { mut check, quality, warnings }, ms) = self.lab.timed(judged).await?;
        // What follows from the build alone is settled by the first check.
        if std::mem::replace(&mut self.is_checked, true) {
            check.build_error = self.report.check.build_error.take();
        } else {
            self.report.warnings.extend(warnings);
            self.set_timed_quality(quality);
        }
        self.report.check = check;
        self.report.phases_ms.check += ms;
        Ok(())
    }

    /// `quality` is on the inputs of the timed run.
    pub fn set_timed_quality(&mut self, quality: Option<Quality>) {
        let data = self.report.timed_on();
        self.report.quality = quality.map(|quality| Quality { data, real: data != Data::Synthetic, ..quality });
    }

    pub fn runs(&self) -> usize {
        self.seen.get().0
    }

    pub fn fastest_ms(&self) -> f64 {
        self.seen.get().1
    }

    /// Of the number that its config asks for. The first run was one.
    pub fn warm_ups_left(&self) -> usize {
        match self.report.config.warmup {
            Warmup::Runs(runs) => runs.saturating_sub(self.runs()),
            Warmup::Auto => 0,
        }
    }

    /// Settles how many runs make a sample, by the fastest so far.
    pub fn batch_short_runs(&mut self) {
        self.report.runs_per_sample = runs_per_sample(self.fastest_ms(), self.runner.started.clock_step_ms);
    }

    /// In milliseconds per inference. Only the sampler's samples may be reported, since it checks what they gave.
    pub async fn time(&self, samples: usize) -> Result<Vec<f64>, Failure> {
        let run = Run { slot: self.slot, samples, runs_per_sample: self.report.runs_per_sample, ..Run::default() };
        let (taken, _) = self.runner.call(run, Vec::new()).await?;
        let runs = self.runs() + samples * self.report.runs_per_sample;
        self.seen.set((runs, taken.iter().copied().fold(self.fastest_ms(), f64::min)));
        Ok(taken)
    }

    /// Whether it can still be timed and checked, after a failure in a worker that it shares.
    pub async fn is_alive(&self) -> bool {
        !self.build.builder.has_crashed() && self.time(1).await.is_ok()
    }

    pub async fn note_gpu_floor(&mut self) {
        if self.report.device == Device::Webgpu {
            self.report.gpu_floor_ms = self.lab.host.gpu_floor_ms().await;
        }
    }

    /// The whole report, with the memory of this trial's worker and every warning that the run calls for.
    pub async fn report_of(&self, samples_ms: Vec<f64>) -> Result<Report, Failure> {
        let mut report = with_samples(&self.lab, &self.report, samples_ms);
        let memory = self.memory().await?;
        report.memory = Memory::measured(report.file_bytes, memory.wasm_bytes, memory.gpu_bytes);
        report.warnings.extend(warnings::of_run(&report));
        warnings::note_hidden_tab(&self.lab, &mut report.warnings);
        Ok(report)
    }

    pub async fn files(&self) -> Result<RunFiles, Failure> {
        Ok(RunFiles {
            model: self.build.model().await?,
            inputs: self.build.file(BuildFile::Inputs).await?,
            outputs: self.build.file(BuildFile::Outputs).await?,
        })
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        self.runner.unload(self.slot);
    }
}

/// A trial's report with these samples and their statistics.
pub(crate) fn with_samples(lab: &Lab, report: &Report, samples_ms: Vec<f64>) -> Report {
    let latency_ms = Latency::of(&samples_ms);
    let throughput = Throughput::new(&report.inputs, latency_ms.mean);
    Report { created: lab.host.timestamp(), samples_ms, latency_ms, throughput, ..report.clone() }
}
