//! One config of the whole model, and the selected modules beside it.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::reports::{Report, Warning};
use contract::settings::{Config, Device, EngineKind, Warmup};
use data::workloads::WorkloadError;
use runner::timing::STEPS_PER_SAMPLE;
use stats::schedule::BatchedSampling;

use super::{modules, operators};
use crate::judging::Answering;
use crate::sampler::{gpu_spoiled, sample, settle};
use crate::session::{Meanwhile, Session};
use crate::trial::{Trial, with_samples};
use crate::{Event, Examples, Finished, Lab, Model, warnings};

const FEWEST_WHOLE_RUNS: usize = 3;

pub async fn run(lab: &Lab, model: &Rc<Model>, examples: &Examples, config: &Config) -> Result<Finished, Failure> {
    let runners = model.runners.take();
    refuse_without_room(model, config)?;
    if config.work.is_whole() && config.module.is_some() {
        let why = "modules are timed in one inference. Clear it, or set workload=inference";
        return Err(WorkloadError::Setting("module", why).into());
    }
    if config.work.is_whole() && config.operators {
        let why = "operators are timed in one inference. Clear it, or set job=benchmark and workload=inference";
        return Err(WorkloadError::Setting("operators", why).into());
    }
    let mut session = Session::open(lab, model, examples, config).await?;
    session.meanwhile = Meanwhile::ChoresAndDownload;
    let bound = session.bind_beside_a_load(config, &runners).await?;
    let selected = config.module.as_ref().map(|pattern| bound.tree.select(pattern));
    let selected = selected.transpose().map_err(Failure::refused)?;
    let mut trial = session.prepare_on_any_runtime(config, &runners).await?;

    let mut measured = measure(lab, config, &mut trial).await;
    if let Some(reason) = gpu_spoiled(&trial, measured.as_ref().err()) {
        let on_its_runtime = Config { runtime: trial.report.engine.row().runtime, ..config.clone() };
        let reason = trial.report.fallback.iter().fold(reason, |reason, earlier| format!("{earlier} {reason}"));
        drop(trial);
        trial = session.fall_back(&on_its_runtime, &runners, reason).await?;
        trial.report.config = config.clone();
        measured = measure(lab, config, &mut trial).await;
    }
    let samples = measured?;
    let files = trial.files().await?;
    trial.keep_memory().await?;
    let reviews = Vec::from_iter(session.judge(&mut trial, &mut Answering::default(), false).await);
    let mut report = trial.report_of(samples).await?;
    let has_idle_keep = config.export.keep.is_some() && config.export.in_effect().keep.is_none();
    report.warnings.extend(has_idle_keep.then(|| Warning::IdleKeep(config.export.dtype).into()));
    report.warnings.extend(warnings::idle_work(config).map(Into::into));
    operators::look_inside(&session, &runners, &mut trial, &mut report).await;
    if let Some(paths) = selected {
        modules::profile(&mut session, runners, trial, &bound.tree, &paths, &mut report).await;
    }
    warnings::note_hidden_tab(lab, &mut report.warnings);
    Ok(Finished { outcome: report.into(), files: Some(files), winners: Vec::new(), reviews })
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
    lab.step("Warming up");
    draw(lab, &trial.report, &[]).await;
    // The usual counts are for single inferences.
    let usual = Config::default();
    let is_whole = config.work.is_whole();
    match if is_whole && config.warmup == usual.warmup { Warmup::Auto } else { config.warmup } {
        Warmup::Auto => {
            let until_ms = lab.now() + lab.budgets().engine_compile_ms;
            while trial.is_cold() && lab.now() < until_ms {
                trial.time(1).await?;
            }
            settle(lab, &mut [trial], lab.budgets().warm_up_ms).await.map_err(|lost| lost.failure)?
        }
        Warmup::Runs(_) => drop(trial.time(trial.warm_ups_left()).await?),
    }
    lab.note("Timing");
    let cold = trial.is_cold().then(|| Warning::ColdEngine { engine: trial.report.engine }.into());
    trial.report.warnings.extend(cold);
    let until_ms = lab.now() + 1000.0 * config.until_stable.unwrap_or(0) as f64;
    // A cold run can be a hundred times slower than a warm one, so only the samples may show that they are too short.
    let samples = loop {
        let earlier = trial.report.runs_per_sample;
        trial.batch_short_runs();
        let run_ms = trial.fastest_ms();
        let runs_per_sample = trial.report.runs_per_sample;
        let counts_first_run = config.warmup == Warmup::Runs(0) && runs_per_sample == 1 && trial.runs() == 1;
        trial.report.warmups = Some(if counts_first_run { 0 } else { trial.runs() });
        // Where no larger batch was found, there is no use in looking again.
        let may_grow = earlier == 1 || runs_per_sample > earlier;
        let shortest_ms = if may_grow { STEPS_PER_SAMPLE * trial.report.environment.clock_step_ms } else { 0.0 };
        let affordable = ((lab.budgets().workload_ms / run_ms) as usize).clamp(FEWEST_WHOLE_RUNS, usual.iterations);
        let wanted = if is_whole && config.iterations == usual.iterations { affordable } else { config.iterations };
        let at_least_until_ms = lab.now() + 1000.0 * config.duration.unwrap_or(0.0);
        let mut stretches =
            BatchedSampling { wanted, at_least_until_ms, until_ms, run_ms, runs_per_sample, shortest_ms };
        let samples = take(lab, trial, &mut stretches, counts_first_run).await?;
        if !stretches.is_too_short(&samples) {
            break samples;
        }
    };
    trial.note_gpu_floor().await;
    Ok(samples)
}

async fn take(
    lab: &Lab,
    trial: &mut Trial,
    stretches: &mut BatchedSampling,
    counts_first_run: bool,
) -> Result<Vec<f64>, Failure> {
    let so_far = trial.report.clone();
    let mut taken = vec![Vec::from_iter(counts_first_run.then_some(so_far.phases_ms.first_run))];
    let show = async |&BatchedSampling { wanted, .. }: &BatchedSampling, taken: &[Vec<f64>]| {
        let done = taken[0].len();
        lab.progress(format!("Timing: {done} of {wanted}"), Some(done as f64 / wanted as f64));
        draw(lab, &so_far, &taken[0]).await;
    };
    sample(lab, &mut [trial], stretches, &mut taken, show).await.map_err(|lost| lost.failure)?;
    Ok(taken.concat())
}

/// The engine rests meanwhile: drawing takes a core, and would show in the samples.
async fn draw(lab: &Lab, so_far: &Report, samples: &[f64]) {
    lab.send(Event::Samples(with_samples(lab, so_far, samples.to_vec()).into()));
    lab.host.rest().await;
}
