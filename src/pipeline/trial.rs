//! One build, loaded on one engine and checked: ready to be timed.

use std::rc::Rc;

use contract::protocol::{BuilderRequest, Checked, Failure, RunnerRequest};
use contract::report::{Memory, Report, Throughput};
use contract::stats::Latency;
use contract::timing::{STEPS_PER_SAMPLE, runs_per_sample};
use contract::warnings::{self, Warning};
use wasm_bindgen::JsCast;
use web_sys::Blob;

use super::runner::Runner;
use super::{Builder, timed};
use crate::browser;

pub struct Trial {
    /// Everything but the samples and what follows from them.
    pub report: Report,
    builder: Rc<Builder>,
    build: usize,
    runner: Rc<Runner>,
    slot: usize,
}

pub struct TrialFiles {
    pub inputs: Blob,
    pub outputs: Blob,
    /// The built, standard model.
    pub model: Blob,
}

impl Trial {
    pub(super) fn new(builder: Rc<Builder>, build: usize, runner: Rc<Runner>, slot: usize, mut report: Report) -> Self {
        (report.threads, report.runs_per_sample) = (runner.threads, 1);
        report.environment.clock_step_ms = runner.started.clock_step_ms;
        report.environment.relaxed_simd = runner.started.relaxed_simd;
        if runner.threads_failure.is_some() {
            let message = "The threaded engine did not start, so this ran on one thread. A plain `trunk serve` leaves it out: use `./dev serve`.";
            report.warnings.push(Warning::new("one-thread", message));
        }
        Self { report, builder, build, runner, slot }
    }

    pub(super) async fn first_run(&mut self) -> Result<(), Failure> {
        self.report.phases_ms.first_run = self.time(1).await?[0];
        Ok(())
    }

    /// Compares the last run's outputs with the reference.
    pub async fn check(&mut self) -> Result<(), Failure> {
        let ((), outputs) = self.runner.call(RunnerRequest::Outputs(self.slot), &[]).await?;
        let (Checked { check, mut warnings }, ms) =
            timed(self.builder.ask(BuilderRequest::Check(self.build), &outputs)).await?;
        warnings.retain(|warning| !self.report.warnings.contains(warning));
        self.report.warnings.append(&mut warnings);
        self.report.check = check;
        self.report.phases_ms.check += ms;
        Ok(())
    }

    /// Makes `runs` warm-ups in all, of which the first run was one, and settles how many runs make a sample.
    /// Returns the time of the fastest.
    pub async fn warm_up(&mut self, runs: usize) -> Result<f64, Failure> {
        let step = self.runner.started.clock_step_ms;
        let mut fastest =
            self.time(runs.saturating_sub(1)).await?.into_iter().fold(self.report.phases_ms.first_run, f64::min);
        // A cold run can be a hundred times slower than a warm one, and still too short to tell the warm one's length.
        if runs > 0 && fastest < (STEPS_PER_SAMPLE * step).max(0.1) * 10.0 {
            fastest = self.time(10).await?.into_iter().fold(fastest, f64::min);
        }
        self.report.runs_per_sample = runs_per_sample(fastest, step);
        Ok(fastest)
    }

    /// Takes `samples` samples, in milliseconds per inference.
    pub async fn time(&self, samples: usize) -> Result<Vec<f64>, Failure> {
        let request = RunnerRequest::Time { slot: self.slot, samples, runs_per_sample: self.report.runs_per_sample };
        Ok(self.runner.call(request, &[]).await?.0)
    }

    /// The report with these samples and their statistics.
    pub fn report_with(&self, samples_ms: Vec<f64>) -> Report {
        let latency_ms = Latency::of(&samples_ms);
        let throughput = Throughput::new(&self.report.inputs, latency_ms.mean);
        Report { created: browser::timestamp(), samples_ms, latency_ms, throughput, ..self.report.clone() }
    }

    /// [`Trial::report_with`], with the warnings that the samples call for, and the memory of this trial's worker.
    pub async fn finish(&self, samples_ms: Vec<f64>) -> Result<Report, Failure> {
        let mut report = self.report_with(samples_ms);
        let ((wasm_bytes, gpu_bytes), _) = self.runner.call(RunnerRequest::Memory, &[]).await?;
        report.memory = Memory::measured(report.file_bytes, wasm_bytes, gpu_bytes);
        report.warnings.extend(warnings::of_run(&report));
        Ok(report)
    }

    pub async fn files(&self) -> Result<TrialFiles, Failure> {
        let ((), parts) = self.builder.call(BuilderRequest::Downloads(self.build), &[]).await?;
        let part = |at: usize| parts[at].clone().unchecked_into();
        Ok(TrialFiles { inputs: part(0), outputs: part(1), model: part(2) })
    }

    /// Frees the build and the loaded model inside workers that go on with other trials.
    pub async fn release(self) -> Report {
        _ = self.builder.ask::<bool>(BuilderRequest::Release(self.build), &[]).await;
        _ = self.runner.call::<bool>(RunnerRequest::Unload(self.slot), &[]).await;
        self.report
    }
}
