//! One config of one workload, with the modules and the operators that are asked for.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::reports::{CheckStatus, Report, Warning};
use contract::settings::{Config, Device, EngineKind, FEWEST_WARM_UPS, Reference, USUAL_ITERATIONS, Warmup};
use runner::timing::STEPS_PER_SAMPLE;
use stats::schedule::BatchedSampling;

use crate::analysis::agreement::{self, SourceTrial};
use crate::analysis::{calibration, delivery, modules, overflow, profile};
use crate::host::{Event, Lab, compile_ms};
use crate::parts::{ModelSet, RunPurpose, export_for_ort};
use crate::source::{Examples, Model};
use crate::trial::{RunFiles, Trial, TrialLoader, gpu_spoiled, sample, warm_up, warnings};
use crate::workload::Reviewed;

/// Of a workload that takes too long for more.
const FEWEST_RUNS: usize = 3;

pub(crate) struct Benchmarked {
    pub report: Report,
    pub files: RunFiles,
    pub review: Option<Rc<Reviewed>>,
}

pub(crate) async fn run(
    lab: &Lab,
    model: &Rc<Model>,
    examples: &Examples,
    config: &Config,
) -> Result<Benchmarked, Failure> {
    let runners = model.runners.take();
    refuse_without_room(model, config)?;
    if !config.work.is_whole() {
        export_for_ort(lab, config)?;
    }
    let mut models = ModelSet::open(lab, model, examples, config).await?;
    let mut loader = TrialLoader::new(&mut models, &runners, RunPurpose::Benchmark);
    loader.bind_and_preload(config).await?;
    modules::check_pattern(loader.models(), config)?;
    let mut source = SourceTrial::default();
    calibration::prepare_for(loader.models(), &mut source, config).await?;
    overflow::prepare_for(loader.models(), &mut source, config).await?;
    let mut trial = loader.load_on_any_runtime(config).await?;
    let mut measured = measure(lab, config, &mut trial).await;
    if let Some(reason) = gpu_spoiled(&trial, measured.as_ref().err()) {
        let on_its_runtime = Config { runtime: trial.engine().row().runtime, ..config.clone() };
        let reason = trial.fallback.iter().fold(reason, |reason, earlier| format!("{earlier} {reason}"));
        drop(trial);
        trial = loader.fall_back(&on_its_runtime, reason).await?;
        trial.config = config.clone();
        measured = measure(lab, config, &mut trial).await;
    }
    let samples = measured?;
    draw(lab, so_far(&trial, samples.clone())).await;
    let files = trial.files().await?;
    trial.keep_memory().await?;
    agreement::measure(loader.models(), &mut source, &mut trial, false).await;
    drop(source);
    if trial.awaits_second_reference() {
        lab.step("Checking the outputs against ONNX Runtime");
        trial.ask_second_reference().await;
        if let Some(reason) = trial.check.failure() {
            lab.note(format!("Starting again, since rten's outputs are wrong. {reason}"));
            drop((trial, models));
            return start_again(lab, model, examples, config).await;
        }
    }
    delivery::measure(&mut trial).await?;
    let review = trial.agreement.review();
    let mut report = trial.report(samples).await?;
    report.warnings.extend(warnings::idle_in_build(config).map(Into::into));
    report.warnings.extend(warnings::idle_work(config).map(Into::into));
    profile::add_to(&mut report, loader.models(), &runners, trial).await;
    warnings::note_hidden_tab(lab, &mut report.warnings);
    Ok(Benchmarked { report, files, review })
}

/// With ONNX Runtime asked first, so that the loader falls back to what gives the right outputs.
async fn start_again(
    lab: &Lab,
    model: &Rc<Model>,
    examples: &Examples,
    config: &Config,
) -> Result<Benchmarked, Failure> {
    let asking_first = Config { reference: Reference::Onnxruntime, ..config.clone() };
    let mut again = Box::pin(run(lab, model, examples, &asking_first)).await?;
    again.report.config = config.clone();
    Ok(again)
}

/// It does not say "passed" before the check is whole.
fn so_far(trial: &Trial, samples_ms: Vec<f64>) -> Report {
    let mut report = trial.report_so_far(samples_ms);
    if trial.awaits_second_reference() {
        report.check.status = CheckStatus::Unchecked;
        report.check.reason = Some("ONNX Runtime checks the outputs after the timing.".into());
    }
    report
}

/// Before the trace, which takes far longer. The last engine that the job could go to decides, if the first has no room.
fn refuse_without_room(model: &Model, config: &Config) -> Result<(), Failure> {
    let footprint = model.opened.footprint.at(config.export.precision());
    let room = |engine: EngineKind| footprint.room_on(engine, config.device).map(drop);
    let first = EngineKind::of(config.runtime, Device::Cpu);
    let last = EngineKind::unlowered();
    match (room(first), room(last)) {
        (Err(failure), Err(_)) if first == last => Err(failure),
        (Err(on_first), Err(on_last)) => Err(Failure::OnBoth(on_first.into(), on_last.into())),
        _ => Ok(()),
    }
}

async fn measure(lab: &Lab, config: &Config, trial: &mut Trial) -> Result<Vec<f64>, Failure> {
    if config.untimed {
        return Ok(Vec::new());
    }
    lab.step("Warming up");
    draw(lab, so_far(trial, Vec::new())).await;
    match config.warmup {
        Warmup::Auto => {
            warm_up(lab, &mut [trial], lab.budgets().warm_up_ms).await?;
            while trial.runs < FEWEST_WARM_UPS {
                trial.time(1).await?;
            }
        }
        Warmup::Runs(_) => drop(trial.time(trial.warm_ups_left()).await?),
    }
    lab.note("Timing");
    let within_ms = compile_ms(&*lab.host, trial.placement());
    let cold = trial.is_cold().then(|| Warning::ColdEngine { engine: trial.engine(), within_ms });
    trial.warnings.extend(cold);
    let until_ms = lab.now() + 1000.0 * config.until_stable.unwrap_or(0) as f64;
    // A cold run can be a hundred times slower than a warm one, so only the samples may show that they are too short.
    let samples = loop {
        let earlier = trial.runs_per_sample;
        trial.batch_short_runs();
        let Trial { fastest_ms: run_ms, runs_per_sample, runs, .. } = *trial;
        let counts_first_run = config.warmup == Warmup::Runs(0) && runs_per_sample == 1 && runs == 1;
        trial.warmups = Some(if counts_first_run { 0 } else { runs });
        // Where no larger batch was found, there is no use in looking again.
        let may_grow = earlier == 1 || runs_per_sample > earlier;
        let shortest_ms = if may_grow { STEPS_PER_SAMPLE * trial.clock_step_ms() } else { 0.0 };
        let affordable = ((lab.budgets().workload_ms / run_ms) as usize).clamp(FEWEST_RUNS, USUAL_ITERATIONS);
        let wanted = config.iterations.unwrap_or(if config.work.is_whole() { affordable } else { USUAL_ITERATIONS });
        let at_least_until_ms = lab.now() + 1000.0 * config.duration.unwrap_or(0.0);
        let mut sampling =
            BatchedSampling { wanted, at_least_until_ms, until_ms, run_ms, runs_per_sample, shortest_ms };
        let samples = take(lab, trial, &mut sampling, counts_first_run).await?;
        if !sampling.is_too_short(&samples) {
            break samples;
        }
    };
    trial.note_gpu_floor().await;
    Ok(samples)
}

async fn take(
    lab: &Lab,
    trial: &mut Trial,
    sampling: &mut BatchedSampling,
    counts_first_run: bool,
) -> Result<Vec<f64>, Failure> {
    let so_far = so_far(trial, Vec::new());
    let mut taken = vec![Vec::from_iter(counts_first_run.then_some(trial.first_run_ms))];
    let show = async |&BatchedSampling { wanted, .. }: &BatchedSampling, taken: &[Vec<f64>]| {
        let done = taken[0].len();
        lab.progress(format!("Timing: {done} of {wanted}"), Some(done as f64 / wanted as f64));
        draw(lab, so_far.clone().with_samples(taken[0].clone())).await;
    };
    sample(lab, &mut [trial], sampling, &mut taken, show).await?;
    Ok(taken.concat())
}

/// The engine rests meanwhile: drawing takes a core, and would show in the samples.
async fn draw(lab: &Lab, so_far: Report) {
    lab.send(Event::Samples(so_far.into()));
    lab.host.rest().await;
}
