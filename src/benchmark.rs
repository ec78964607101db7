//! The Run button: one benchmark of the whole model, and of the selected modules.

use contract::check::CheckStatus;
use contract::config::{Config, Device};
use contract::protocol::Failure;
use contract::report::Report;
use contract::stats::Latency;
use contract::warnings;
use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;

use crate::browser::{self, ObjectUrl};
use crate::pipeline::{Runners, Session, Trial};
use crate::workbench::{RunFiles, State, Workbench};
use crate::{modules, simulate};

/// "Until stable" judges no fewer samples than this.
const STABLE_MIN_SAMPLES: usize = 20;
/// The most that is timed between two drawings of the panels.
const STRETCH_MS: f64 = 500.0;
const STRETCH_SAMPLES: usize = 5000;
const PAINT_MS: u32 = 50;

pub fn start(workbench: Workbench) {
    workbench.start(State::Running, run(workbench));
}

pub async fn run(workbench: Workbench) -> Result<State, Failure> {
    (workbench.deferred().await?.benchmark)(workbench).await
}

/// Only `deferred` may name this, or the empty page would have to download it.
pub async fn run_now(workbench: Workbench) -> Result<State, Failure> {
    let config = workbench.checked_config()?;
    workbench.state.set(State::Running);
    if simulate::is_active(workbench) {
        return simulate::run(workbench, config).await;
    }
    let mut session = Session::open(workbench).await?;
    workbench.step("Making inputs and tracing");
    let mut runners = Runners::default();
    let bound = session.bind_while_starting(&config, &runners).await?;
    let selected =
        config.module.as_ref().map(|pattern| bound.tree.select(pattern)).transpose().map_err(Failure::refused)?;

    let mut trial = session.prepare(&config, None, &runners).await?;
    let mut measured = measure(workbench, &config, &mut trial).await;
    // A GPU can be lost, or go wrong, after a good first run.
    if let (Device::Webgpu, Some(reason)) = (trial.report.device, spoiled(&measured)) {
        let reason = format!("{} failed while it was timed: {reason}", trial.report.engine);
        runners = Runners::default();
        trial = session.prepare_on_cpu(&config, None, &runners, Some(reason)).await?;
        measured = measure(workbench, &config, &mut trial).await;
    }
    let mut report = measured?;
    let files = trial.files().await?;
    if let Some(paths) = selected {
        modules::profile(&session, &runners, &trial, &bound.tree, &paths, &mut report).await?;
    }
    report.warnings.extend(workbench.was_hidden.get_value().then(warnings::hidden_tab));
    let (inputs, outputs, model) =
        (ObjectUrl::new(&files.inputs), ObjectUrl::new(&files.outputs), ObjectUrl::new(&files.model));
    // Making the addresses, drawing the report and ending the workers each block the page, so each gets its own task.
    TimeoutFuture::new(0).await;
    workbench.live.set(None);
    workbench.finish(report, Some(RunFiles { inputs, outputs, model }));
    TimeoutFuture::new(0).await;
    Ok(State::Done)
}

fn spoiled(measured: &Result<Report, Failure>) -> Option<String> {
    match measured {
        Ok(report) => report.check.reason.clone().filter(|_| report.check.status == CheckStatus::Failed),
        Err(failure) => Some(failure.message.clone()),
    }
}

async fn measure(workbench: Workbench, config: &Config, trial: &mut Trial) -> Result<Report, Failure> {
    workbench.step("Warming up");
    draw(workbench, trial, &[]).await;
    let warm_ms = trial.warm_up(config.warmup).await?;
    workbench.note("Timing");
    let mut samples = Vec::new();
    if config.warmup == 0 && trial.report.runs_per_sample == 1 {
        samples.push(trial.report.phases_ms.first_run);
    }
    let deadline = port::now() + 1000.0 * config.until_stable.unwrap_or(0) as f64;
    let samples_in = |ms: f64, run_ms: f64| (ms / (run_ms * trial.report.runs_per_sample as f64).max(1e-3)) as usize;
    let mut wanted = config.iterations;
    loop {
        let stretch = samples_in(STRETCH_MS, samples.last().copied().unwrap_or(warm_ms)).clamp(1, STRETCH_SAMPLES);
        samples.extend(trial.time(stretch.min(wanted - samples.len())).await?);
        if samples.len() == wanted {
            let latency = Latency::of(&samples);
            let affordable = samples_in(deadline - port::now(), latency.mean);
            if affordable == 0 || (samples.len() >= STABLE_MIN_SAMPLES && latency.is_stable()) {
                break;
            }
            // Few looks, far apart: stopping at the first lucky one would make the interval too narrow.
            wanted += affordable.min(wanted);
        }
        let done = samples.len();
        workbench.progress.set((format!("Timing: {done} of {wanted}"), Some(done as f64 / wanted as f64)));
        draw(workbench, trial, &samples).await;
    }
    trial.check().await?;
    if trial.report.device == Device::Webgpu {
        trial.report.gpu_floor_ms = browser::gpu_floor_ms().await;
    }
    trial.finish(samples).await
}

/// The engine rests meanwhile: drawing takes a core, and would show in the samples.
async fn draw(workbench: Workbench, trial: &Trial, samples: &[f64]) {
    workbench.live.set(Some(trial.report_with(samples.to_vec()).into()));
    // The first wait ends once the panels' code has run, and the second gives the browser time to paint.
    TimeoutFuture::new(0).await;
    TimeoutFuture::new(PAINT_MS).await;
}
