//! One build, loaded on one engine and checked: ready to be warmed up and sampled.

use std::rc::Rc;

use contract::building::{BuildFile, Checked, Judge};
use contract::config::{Device, Reference};
use contract::failure::Failure;
use contract::report::{Memory, Report, Throughput};
use contract::warnings::{OneThread, Warning};
use runner::Optimizer;
use runner::calls::{Feed, Loaded, Read, Run, Weigh};
use runner::timing::{STEPS_PER_SAMPLE, runs_per_sample};
use stats::Latency;

use crate::builder::HeldBuild;
use crate::host::File;
use crate::runners::{Placement, Runner};
use crate::{Lab, RunFiles, warnings};

/// Dropping it frees the build and the loaded model, inside workers that may go on with other trials.
pub(crate) struct Trial {
    /// Everything but the samples and what follows from them.
    pub report: Report,
    pub build: HeldBuild,
    pub placement: Placement,
    lab: Lab,
    runner: Rc<Runner>,
    slot: usize,
    is_checked: bool,
}

impl Trial {
    pub fn new(
        lab: &Lab,
        build: HeldBuild,
        runner: Rc<Runner>,
        placement: Placement,
        Loaded { slot, load_ms }: Loaded,
        mut report: Report,
    ) -> Self {
        (report.threads, report.runs_per_sample, report.phases_ms.load) = (runner.threads, 1, load_ms);
        report.environment.clock_step_ms = runner.started.clock_step_ms;
        report.environment.relaxed_simd = runner.started.relaxed_simd;
        if runner.threads < placement.threads {
            report.warnings.push(Warning::OneThread(OneThread::NoThreadedEngine).into());
        }
        Self { report, build, placement, lab: lab.clone(), runner, slot, is_checked: false }
    }

    pub async fn first_run(&mut self) -> Result<(), Failure> {
        let feeds = self.build.file(BuildFile::EngineFeeds).await?;
        self.runner.call(Feed { slot: self.slot }, vec![feeds]).await?;
        self.report.phases_ms.first_run = self.time(1).await?.pop().unwrap_or_default();
        Ok(())
    }

    /// Compares the last run's outputs with the reference.
    pub async fn check(&mut self) -> Result<(), Failure> {
        self.check_with(None).await
    }

    /// The first check of a random model needs the outputs of its twin.
    pub async fn check_with(&mut self, of_twin: Option<File>) -> Result<(), Failure> {
        let ((), outputs) = self.runner.call(Read { slot: self.slot, outputs: None }, Vec::new()).await?;
        let Report { device, engine_optimize, config, .. } = &self.report;
        let is_plain = *device == Device::Cpu && *engine_optimize == Some(Optimizer::Off);
        // With no optimizer, rten's own reference could not disagree with it.
        let lost_its_reference = self.placement.spares_optimizer && self.placement.engine.row().is_reference;
        let reference = if lost_its_reference { Reference::Onnxruntime } else { config.reference };
        let judge = Judge { build: self.build.built.id, is_plain, reference };
        let judged = self.build.builder.ask(judge, outputs.into_iter().chain(of_twin).collect());
        let (Checked { mut check, warnings }, ms) = self.lab.timed(judged).await?;
        // What follows from the build alone is settled by the first check.
        if std::mem::replace(&mut self.is_checked, true) {
            check.build_error = self.report.check.build_error.take();
        } else {
            self.report.warnings.extend(warnings);
        }
        self.report.check = check;
        self.report.phases_ms.check += ms;
        Ok(())
    }

    /// Makes `runs` warm-ups in all, of which the first run was one, and more until `least_ms` have passed. It settles
    /// how many runs make a sample, and returns the time of the fastest.
    pub async fn warm_up(&mut self, runs: usize, least_ms: f64) -> Result<f64, Failure> {
        let (step, warm_at) = (self.runner.started.clock_step_ms, self.lab.now() + least_ms);
        let mut fastest = self.report.phases_ms.first_run;
        fastest = self.time(runs.saturating_sub(1)).await?.into_iter().fold(fastest, f64::min);
        // A cold run can be a hundred times slower than a warm one, and still too short to tell the warm one's length.
        if runs > 0 && fastest < (STEPS_PER_SAMPLE * step).max(0.1) * 10.0 {
            fastest = self.time(10).await?.into_iter().fold(fastest, f64::min);
        }
        self.report.runs_per_sample = runs_per_sample(fastest, step);
        while self.lab.now() < warm_at {
            self.time(1).await?;
        }
        Ok(fastest)
    }

    /// In milliseconds per inference. Only the sampler's samples may be reported, since it checks what they gave.
    pub async fn time(&self, samples: usize) -> Result<Vec<f64>, Failure> {
        let run = Run { slot: self.slot, samples, runs_per_sample: self.report.runs_per_sample, ..Run::default() };
        Ok(self.runner.call(run, Vec::new()).await?.0)
    }

    /// Whether it can still be timed and checked, after a failure in a worker that it shares.
    pub async fn is_alive(&self) -> bool {
        !self.build.builder.has_crashed() && self.time(1).await.is_ok()
    }

    /// The whole report, with the memory of this trial's worker and every warning that the run calls for.
    pub async fn report_of(&self, samples_ms: Vec<f64>) -> Result<Report, Failure> {
        let mut report = with_samples(&self.lab, &self.report, samples_ms);
        let (memory, _) = self.runner.call(Weigh, Vec::new()).await?;
        report.memory = Memory::measured(report.file_bytes, memory.wasm_bytes, memory.gpu_bytes);
        report.warnings.extend(warnings::of_run(&report));
        warnings::note_hidden_tab(&self.lab, &mut report.warnings);
        Ok(report)
    }

    pub async fn files(&self) -> Result<RunFiles, Failure> {
        Ok(RunFiles {
            model: self.build.file(BuildFile::Model).await?,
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
