//! One build, loaded on one engine and checked: ready to be warmed up and sampled.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::{BuildFile, CheckOutputs, Checked, Gzip};
use contract::protocol::clues::TaskClues;
use contract::reports::{Data, Memory, OneThread, Quality, Report, Sound, Throughput, Warning, WarningKind};
use contract::settings::{Device, Reference, Warmup};
use runner::calls::{DeviceTimes, Feed, Load, Loaded, MemoryUsage, Read, Run};
use runner::chain::Lap;
use runner::timing::runs_per_sample;
use runner::{LoadOptions, Optimizer};
use stats::Latency;

use crate::builder::HeldBuild;
use crate::host::File;
use crate::runners::{Placement, Runner, Runners};
use crate::work::Work;
use crate::{Lab, RunFiles, warnings};

/// Dropping it frees the build and the loaded model, inside workers that may go on with other trials.
pub(crate) struct Trial {
    /// Everything but the samples and what follows from them.
    pub report: Report,
    pub build: HeldBuild,
    pub placement: Placement,
    pub options: LoadOptions,
    pub lab: Lab,
    /// Where its run is more than one inference.
    pub work: Option<Box<Work>>,
    /// One sample of it, where the model may make a sound.
    pub made_sound: Option<Sound>,
    pub runner: Rc<Runner>,
    pub slot: usize,
    /// Of this load: how many inferences it has made, and the time of the fastest.
    seen: Cell<(usize, f64)>,
    /// Of a split build, one for each block of runs, with their number.
    laps: RefCell<Vec<(Lap, usize)>>,
    /// Of its worker, while that did nothing else.
    own_memory: Option<runner::Memory>,
    is_checked: bool,
    warm_at_ms: f64,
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
        report.threads = runner.threads;
        report.runs_per_sample = 1;
        report.phases_ms.load = load_ms;
        report.phases_ms.start = runner.started.start_ms;
        report.environment.clock_step_ms = runner.started.clock_step_ms;
        report.environment.relaxed_simd = runner.started.relaxed_simd;
        if runner.threads < placement.threads {
            report.warnings.push(Warning::OneThread(OneThread::NoThreadedEngine).into());
        }
        let (work, made_sound, seen, own_memory, is_checked, warm_at_ms) = Default::default();
        Self {
            report,
            build,
            placement,
            options,
            lab: lab.clone(),
            work,
            made_sound,
            runner,
            slot,
            seen,
            laps: RefCell::default(),
            own_memory,
            is_checked,
            warm_at_ms,
        }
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
        let first_ms = self.time_inference(1).await?.pop().unwrap_or_default();
        self.begin_count(first_ms);
        if self.report.device == Device::Cpu {
            self.warm_at_ms = self.lab.host.first_use_ms(self.report.engine) + self.report.engine.row().cold_ms;
        }
        Ok(first_ms)
    }

    /// Its runs are counted from one that took so long.
    pub fn begin_count(&self, first_ms: f64) {
        self.seen.set((1, first_ms));
    }

    /// Whether the browser may still be compiling its engine.
    pub fn is_cold(&self) -> bool {
        self.lab.now() < self.warm_at_ms
    }

    /// Loads its build afresh on a worker of `runners`, and runs it once.
    pub async fn reload(&mut self, runners: &Runners) -> Result<(), Failure> {
        self.reload_alone(runners).await?;
        for other in self.work.iter_mut().flat_map(|work| &mut work.others) {
            other.reload_alone(runners).await?;
        }
        if self.work.is_some() {
            self.set_up_own().await?;
            self.begin_count(self.time_work(1).await?[0]);
        }
        Ok(())
    }

    async fn reload_alone(&mut self, runners: &Runners) -> Result<(), Failure> {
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
            None => Ok(self.runner.call(MemoryUsage, Vec::new()).await?.0),
        }
    }

    /// Compares the last run's outputs with the reference.
    pub async fn check(&mut self) -> Result<(), Failure> {
        if self.work.is_some() { self.check_work().await } else { self.check_with(None, None).await }
    }

    /// The first check of a random model needs the outputs of its twin. With `clues` it finds the agreement too.
    pub async fn check_with(&mut self, of_twin: Option<File>, clues: Option<TaskClues>) -> Result<(), Failure> {
        let ((), outputs) = self.runner.call(Read { slot: self.slot, outputs: None }, Vec::new()).await?;
        let Report { device, engine_optimize, config, .. } = &self.report;
        let is_plain = *device == Device::Cpu && *engine_optimize == Some(Optimizer::Off);
        // With no optimizer, rten's own reference could not disagree with it.
        let lost_its_reference = self.placement.spares_optimizer && self.placement.engine.row().is_reference;
        let reference = if lost_its_reference { Reference::Onnxruntime } else { config.reference };
        let judge = CheckOutputs { build: self.build.built.id, is_plain, reference, clues };
        let judged = self.build.builder.ask(judge, outputs.into_iter().chain(of_twin).collect());
        let (Checked { mut check, quality, warnings, sound_samples }, ms) = self.lab.timed(judged).await?;
        // What follows from the build alone is settled by the first check.
        if std::mem::replace(&mut self.is_checked, true) {
            check.build_error = self.report.check.build_error.take();
        } else {
            self.report.warnings.extend(warnings);
            self.set_timed_quality(quality);
        }
        if let Some((sample, count)) = self.made_sound.zip(sound_samples) {
            self.report.sound = Some(Sound { seconds: sample.seconds * count as f64, ..sample });
            // The rate is that of what it makes.
            let is_the_only = self.report.config.examples.changed().eq(["sample-rate"]);
            self.report.warnings.retain(|notice| !(is_the_only && notice.is(WarningKind::IdleSettings)));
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
        self.take_lap().await?;
        let taken =
            if self.work.is_some() { self.time_work(samples).await } else { self.time_inference(samples).await }?;
        let lap = self.take_lap().await?;
        self.laps.borrow_mut().extend(lap.map(|lap| (lap, samples * self.report.runs_per_sample)));
        let runs = self.runs() + samples * self.report.runs_per_sample;
        self.seen.set((runs, taken.iter().copied().fold(self.fastest_ms(), f64::min)));
        Ok(taken)
    }

    async fn take_lap(&self) -> Result<Option<Lap>, Failure> {
        let Some(mut sum) = self.report.split.as_ref().map(|_| Lap::default()) else { return Ok(None) };
        for part in self.parts() {
            sum = sum + part.runner.call(DeviceTimes { slot: part.slot }, Vec::new()).await?.0;
        }
        Ok(Some(sum))
    }

    async fn time_inference(&self, samples: usize) -> Result<Vec<f64>, Failure> {
        let run = Run { slot: self.slot, samples, runs_per_sample: self.report.runs_per_sample, ..Run::default() };
        Ok(self.runner.call(run, Vec::new()).await?.0)
    }

    /// Of all its parts.
    pub async fn gzip_bytes(&self) -> Result<u64, Failure> {
        let mut bytes = 0;
        for Self { build, .. } in self.parts() {
            bytes += build.builder.ask(Gzip(build.built.id), Vec::new()).await?;
        }
        Ok(bytes)
    }

    /// Whether it can still be timed and checked, after a failure in a worker that it shares.
    pub async fn is_alive(&self) -> bool {
        !self.build.builder.has_crashed() && self.time(1).await.is_ok()
    }

    pub async fn note_gpu_floor(&mut self) {
        if self.report.device.uses_gpu() {
            self.report.gpu_floor_ms = self.lab.host.gpu_floor_ms().await;
        }
    }

    /// The whole report, with the memory of this trial's worker and every warning that the run calls for.
    pub async fn report_of(&self, samples_ms: Vec<f64>) -> Result<Report, Failure> {
        let mut report = with_samples(&self.lab, &self.report, samples_ms);
        let memory = self.memory().await?;
        report.memory = Memory::measured(report.file_bytes, memory.wasm_bytes, memory.gpu_bytes);
        if let Some(split) = &mut report.split {
            split.note(&self.laps.borrow(), report.samples_ms.len() * report.runs_per_sample);
        }
        if self.work.is_some() {
            self.add_times(&mut report);
        }
        report.warnings.extend(warnings::of_run(&report));
        warnings::note_hidden_tab(&self.lab, &mut report.warnings);
        Ok(report)
    }

    pub async fn files(&self) -> Result<RunFiles, Failure> {
        let files = RunFiles {
            model: self.build.model().await?,
            inputs: self.build.file(BuildFile::Inputs).await?,
            outputs: self.build.file(BuildFile::Outputs).await?,
        };
        if self.work.is_some() { self.files_of_work(files).await } else { Ok(files) }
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
    let real_time_factor =
        report.sound.filter(|_| !samples_ms.is_empty()).map(|sound| latency_ms.mean / 1000.0 / sound.seconds);
    Report { created: lab.host.timestamp(), samples_ms, latency_ms, throughput, real_time_factor, ..report.clone() }
}
