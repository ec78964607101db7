//! Looks inside a trial once it has been timed: each operator's time and device, and where its error starts. All of it
//! is done on other loads of the model, so the trial's own figures carry none of the cost.

use std::rc::Rc;

use contract::protocol::builder::{Attribute, BuildFile, Built, Diverge, NameNodes, Tap};
use contract::protocol::{Failure, UserError};
use contract::reports::simulate::StandIn;
use contract::reports::{
    Baseline, Divergence, NodePlacement, OperatorProfile, OperatorRole, OperatorTime, Peaks, Report, Warning,
};
use contract::settings::{Arithmetic, Config, Device};
use runner::LoadOptions;
use runner::calls::{EndProfile, StartProfile};
use runner::profile::undisturbed_ms;
use stats::schedule::Rounds;

use crate::host::{Budgets, HeldBuild, Runner, Runners, compile_ms};
use crate::parts::{LoadRequest, Part, RunPurpose, Session};
use crate::trial::{Trial, sample};

const FEWEST_RUNS: usize = 3;
const MOST_RUNS: usize = 90;
/// Browsers round a GPU's timestamps to this.
const GPU_STEP_MS: f64 = 0.1;
/// An engine's profiler holds an event for each node of each run.
const MOST_EVENTS: usize = 100_000;
/// Past this, a worker may have no room for a second load.
const ROOMY_BYTES: u64 = 1_200_000_000;
/// A product that takes this long fills a GPU.
const PEAK_MS: f64 = 3.0;
const LARGEST_SIDE: usize = 2048;

#[derive(Debug, thiserror::Error)]
enum ProfileError {
    #[error("This adapter has no timestamp-query, so its shaders cannot be timed. Time modules, or use the CPU.")]
    NoTimestamps,
    #[error("The outputs went wrong in the runs beside them. {0}")]
    Spoiled(String),
    #[error("Part of this model is left to chance, so its inner values differ from run to run.")]
    Random,
}

impl UserError for ProfileError {}

/// `trial` is of one inference. `known_peaks` spare measuring them again.
pub(super) async fn add_to(report: &mut Report, runners: &Runners, trial: &mut Trial, known_peaks: Option<Peaks>) {
    if report.config.operators {
        let Budgets { shortest_profile_ms, longest_profile_ms, .. } = trial.lab.budgets();
        let budget_ms = (1.5 * report.samples_ms.iter().sum::<f64>()).clamp(shortest_profile_ms, longest_profile_ms);
        match profile(trial, budget_ms).await {
            Ok((operators, profile)) => (report.operators, report.operator_profile) = (operators, Some(profile)),
            Err(failure) => report.warnings.push(Warning::OperatorsFailed(failure.cause()).into()),
        }
    }
    report.warnings.extend(report.overhead_ms().map(|each_ms| Warning::ProfilerOverhead { each_ms }.into()));
    add_placement(report, trial).await;
    if let Some(profile) = &mut report.operator_profile {
        let peaks = if known_peaks.is_some() { Ok(known_peaks) } else { peaks(runners, trial).await };
        profile.peaks =
            peaks.inspect_err(|failure| trial.lab.note(format!("No peaks. {}", failure.cause()))).ok().flatten();
    }
    if report.config.operators && report.may_have_an_error() {
        match divergence(trial, &trial.parts[0]).await {
            Ok(found) => report.divergence = Some(found.into()),
            Err(failure) => report.warnings.push(Warning::NotLocated(failure.cause()).into()),
        }
    }
}

async fn profile(trial: &mut Trial, budget_ms: f64) -> Result<(Vec<OperatorTime>, OperatorProfile), Failure> {
    let lab = trial.lab.clone();
    let was_right = trial.check.failure().is_none();
    lab.step("Timing the operators");
    let instrumented = InstrumentedBuild::profiled(trial, &trial.parts[0]).await?;
    instrumented.run().await?;
    let nodes = trial.parts[0].build.built.record.passes.last().map_or(1, |pass| pass.after.nodes.max(1));
    let most = (MOST_EVENTS / nodes).clamp(FEWEST_RUNS, MOST_RUNS);
    let mut rounds = Rounds::within(FEWEST_RUNS..=most, lab.now() + budget_ms);
    let mut taken = Vec::new();
    let mut ran = Ok(());
    // They take turns, so that the sum and the whole meet the same machine.
    let between = async |_: &Rounds, _: &[Vec<f64>]| {
        if ran.is_ok() {
            ran = instrumented.run().await;
        }
    };
    sample(&lab, &mut [trial], &mut rounds, &mut taken, between).await?;
    ran.and(instrumented.run().await)?;
    if let Some(reason) = trial.check.failure().filter(|_| was_right) {
        return Err(Failure::refused(ProfileError::Spoiled(reason.into())));
    }
    let operators = instrumented.operators(&trial.parts[0]).await?;
    let mut shaders =
        operators.iter().filter(|row| row.device == Device::Webgpu && row.role != OperatorRole::Copy).peekable();
    if shaders.peek().is_some() && shaders.all(|shader| shader.ms == 0.0) {
        return Err(Failure::refused(ProfileError::NoTimestamps));
    }
    let sum_ms = operators.iter().map(|row| row.ms).sum();
    let whole_ms = undisturbed_ms(&taken[0], 0.0);
    Ok((operators, OperatorProfile { runs: taken[0].len(), sum_ms, whole_ms, peaks: None }))
}

/// On an engine that may divide a model between the GPU and the CPU unasked.
pub(super) async fn add_placement(report: &mut Report, trial: &Trial) {
    if report.device != Device::Webgpu || !report.engine.row().leaves_nodes_on_cpu {
        return;
    }
    let mut operators = report.operators.clone();
    for part in trial.parts.iter().filter(|_| report.operators.is_empty()) {
        part.lab.step("Finding where each node ran");
        let found = async {
            let instrumented = InstrumentedBuild::profiled(trial, part).await?;
            instrumented.run().await?;
            instrumented.operators(part).await
        };
        match found.await {
            Ok(found) => operators.extend(found),
            Err(failure) => return report.warnings.push(Warning::NotPlaced(failure.cause()).into()),
        }
    }
    let found = NodePlacement::of(&operators);
    report.placement = Some(found);
    report.warnings.extend((found.working_on_cpu() > 0).then(|| Warning::WorkOnCpu(found).into()));
}

/// They are timed as the model's operators are, so that the two can be set against each other.
async fn peaks(runners: &Runners, trial: &Trial) -> Result<Option<Peaks>, Failure> {
    let lab = &trial.lab;
    let placement = trial.placement();
    let builder = lab.spawn_builder()?;
    let config = Config { ignore_cache: true, ..Config::default() };
    let quiet = lab.without_steps();
    lab.step("Measuring this machine's peaks");
    let mut side = if placement.device == Device::Cpu { 512 } else { 256 };
    loop {
        let mut session = Session::of_stand_in(&quiet, &builder, "peaks", &StandIn::Peaks { side }).await?;
        session.bind(&config.inputs, None).await?;
        let request = LoadRequest::new(placement, &config, RunPurpose::Auxiliary, runners);
        let probe = Trial::of_inference(Part::load(&mut session, request, None).await?).await?;
        let instrumented = InstrumentedBuild::profiled(&probe, &probe.parts[0]).await?;
        let until_ms = lab.now() + lab.budgets().peaks_ms;
        for _ in (0..MOST_RUNS).take_while(|&runs| runs < FEWEST_RUNS || lab.now() < until_ms) {
            instrumented.run().await?;
        }
        let operators = instrumented.operators(&probe.parts[0]).await?;
        let of = |op: &str| operators.iter().find(|row| row.op.ends_with(op) && probe.check.failure().is_none());
        let Some((product, sum)) = of("MatMul").zip(of("Add")) else { return Ok(None) };
        if product.ms >= PEAK_MS || placement.device == Device::Cpu || side >= LARGEST_SIDE {
            let gigabytes_per_second = sum.bytes.filter(|_| sum.ms > 0.0).map(|bytes| bytes as f64 / sum.ms / 1e6);
            let both = product.gflops().zip(gigabytes_per_second);
            return Ok(both.map(|(gflops, gigabytes_per_second)| Peaks { gflops, side, gigabytes_per_second }));
        }
        side *= 2;
    }
}

/// `part` is one of `trial`'s.
pub(super) async fn divergence(trial: &Trial, part: &Part) -> Result<Divergence, Failure> {
    if part.build.built.is_random {
        return Err(ProfileError::Random.into());
    }
    trial.lab.step("Finding where the error starts");
    let usual = data::check::tolerance(Arithmetic::Fp32, 0.0);
    let (against, limit) = match part.check.failure() {
        Some(_) => (Baseline::Reference, part.check.tolerance.unwrap_or(usual)),
        None => (Baseline::Source, usual),
    };
    let tap = Tap { build: part.build.built.id, against, reference: part.check.reference };
    let tapped = InstrumentedBuild::load(trial, part, part.build.builder.ask(tap).await?, false).await?;
    tapped.run().await?;
    let values = Vec::from_iter(tapped.runner.outputs(tapped.slot).await?);
    Ok(tapped.build.builder.call(Diverge { build: tapped.build.built.id, limit }, values).await?.0)
}

/// Another form of a part's build, loaded as that is, and fed.
struct InstrumentedBuild {
    build: HeldBuild,
    runner: Rc<Runner>,
    slot: usize,
}

impl InstrumentedBuild {
    async fn load(trial: &Trial, part: &Part, built: Built, is_profiled: bool) -> Result<Self, Failure> {
        let build = HeldBuild::new(&part.build.builder, built);
        let runner = match trial.memory().await?.wasm_bytes < ROOMY_BYTES {
            true => part.runner.clone(),
            false => Runners::default().get(&part.lab.host, part.placement).await?,
        };
        let options = LoadOptions { is_profiled, resident: Vec::new(), ..part.options.clone() };
        let loaded = Self { slot: runner.load(options, build.engine_files().await?).await?, build, runner };
        loaded.runner.feed(loaded.slot, &loaded.build).await.map(|()| loaded)
    }

    async fn profiled(trial: &Trial, part: &Part) -> Result<Self, Failure> {
        let loaded =
            Self::load(trial, part, part.build.builder.ask(NameNodes(part.build.built.id)).await?, true).await?;
        let lab = &trial.lab;
        let is_cold = loaded.runner.is_cold && !Rc::ptr_eq(&loaded.runner, &part.runner);
        let compiled_at_ms = lab.now() + compile_ms(&*lab.host, part.placement);
        while is_cold && lab.now() < compiled_at_ms {
            loaded.run().await?;
        }
        let steps = loaded.build.file(BuildFile::Steps).await?;
        loaded.runner.call(StartProfile { slot: loaded.slot }, vec![steps]).await.map(|_| loaded)
    }

    async fn run(&self) -> Result<(), Failure> {
        self.runner.run_once(self.slot).await.map(drop)
    }

    async fn operators(self, Part { placement, .. }: &Part) -> Result<Vec<OperatorTime>, Failure> {
        let ((), kernels) = self.runner.call(EndProfile { slot: self.slot }, Vec::new()).await?;
        let coarsest_ms = if placement.device == Device::Webgpu { GPU_STEP_MS } else { 0.0 };
        let call = Attribute {
            build: self.build.built.id,
            clock_step_ms: self.runner.started.clock_step_ms.max(coarsest_ms),
            keeps_fp16: placement.computes_in_fp16(&self.build.built),
        };
        Ok(self.build.builder.call(call, Vec::from_iter(kernels)).await?.0)
    }
}

impl Drop for InstrumentedBuild {
    fn drop(&mut self) {
        self.runner.unload(self.slot);
    }
}
