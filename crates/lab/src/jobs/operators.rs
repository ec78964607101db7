//! Looks inside a trial once it has been timed: each operator's time and device, and where its error starts. All of it
//! is done on other loads of the model, so the trial's own figures carry none of the cost.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::{Attribute, BuildFile, Built, Diverge, NameNodes, Tap};
use contract::reports::simulate::StandIn;
use contract::reports::{
    Baseline, Divergence, NodePlacement, OperatorProfile, OperatorRole, OperatorTime, Peaks, Report, Warning,
};
use contract::settings::{Arithmetic, Config, Device};
use runner::LoadOptions;
use runner::calls::{EndProfile, Feed, Load, Read, Run, StartProfile};
use runner::profile::undisturbed_ms;
use stats::schedule::Rounds;

use crate::Budgets;
use crate::builder::{Builder, HeldBuild};
use crate::runners::{Runner, Runners};
use crate::sampler::sample;
use crate::session::Session;
use crate::trial::Trial;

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
enum LookError {
    #[error("This adapter has no timestamp-query, so its shaders cannot be timed. Time modules, or use the CPU.")]
    NoTimestamps,
    #[error("The outputs went wrong in the runs beside them. {0}")]
    Spoiled(String),
    #[error("Part of this model is left to chance, so its inner values differ from run to run.")]
    Random,
}

/// What fails here becomes a warning of `report`.
pub(super) async fn look_inside(session: &Session, runners: &Runners, trial: &mut Trial, report: &mut Report) {
    let may_be_divided = report.device == Device::Webgpu && report.engine.row().leaves_nodes_on_cpu;
    if report.config.operators {
        let Budgets { shortest_profile_ms, longest_profile_ms, .. } = trial.lab.budgets();
        let budget_ms = (1.5 * report.samples_ms.iter().sum::<f64>()).clamp(shortest_profile_ms, longest_profile_ms);
        match profile(trial, budget_ms).await {
            Ok((operators, profile)) => (report.operators, report.operator_profile) = (operators, Some(profile)),
            Err(failure) => report.warnings.push(Warning::OperatorsFailed(failure.cause()).into()),
        }
    }
    report.warnings.extend(report.overhead_ms().map(|each_ms| Warning::ProfilerOverhead { each_ms }.into()));
    if may_be_divided {
        match node_placement(trial, &report.operators).await {
            Ok(found) => {
                report.placement = Some(found);
                report.warnings.extend((found.working_on_cpu() > 0).then(|| Warning::WorkOnCpu(found).into()));
            }
            Err(failure) => report.warnings.push(Warning::NotPlaced(failure.cause()).into()),
        }
    }
    if let Some(profile) = &mut report.operator_profile {
        let peaks = peaks(session, runners, trial).await;
        profile.peaks =
            peaks.inspect_err(|failure| trial.lab.note(format!("No peaks. {}", failure.cause()))).ok().flatten();
    }
    if report.config.operators && report.may_have_an_error() {
        match divergence(trial).await {
            Ok(found) => report.divergence = Some(found.into()),
            Err(failure) => report.warnings.push(Warning::NotLocated(failure.cause()).into()),
        }
    }
}

async fn profile(trial: &mut Trial, budget_ms: f64) -> Result<(Vec<OperatorTime>, OperatorProfile), Failure> {
    let lab = trial.lab.clone();
    let was_right = trial.report.check.failure().is_none();
    lab.step("Timing the operators");
    let double = Double::watched(trial).await?;
    double.run(1).await?;
    let nodes = trial.report.build.passes.last().map_or(1, |pass| pass.after.nodes.max(1));
    let most = (MOST_EVENTS / nodes).clamp(FEWEST_RUNS, MOST_RUNS);
    let mut rounds = Rounds::within(FEWEST_RUNS..=most, lab.now() + budget_ms);
    let mut taken = Vec::new();
    let mut ran = Ok(());
    // They take turns, so that the sum and the whole meet the same machine.
    let between = async |_: &Rounds, _: &[Vec<f64>]| {
        if ran.is_ok() {
            ran = double.run(1).await;
        }
    };
    sample(&lab, &mut [trial], &mut rounds, &mut taken, between).await.map_err(|lost| lost.failure)?;
    ran.and(double.run(1).await)?;
    if let Some(reason) = trial.report.check.failure().filter(|_| was_right) {
        return Err(Failure::refused(LookError::Spoiled(reason.into())));
    }
    let operators = double.operators(trial).await?;
    let mut shaders =
        operators.iter().filter(|row| row.device == Device::Webgpu && row.role != OperatorRole::Copy).peekable();
    if shaders.peek().is_some() && shaders.all(|shader| shader.ms == 0.0) {
        return Err(Failure::refused(LookError::NoTimestamps));
    }
    let sum_ms = operators.iter().map(|row| row.ms).sum();
    let whole_ms = undisturbed_ms(&taken[0], 0.0);
    Ok((operators, OperatorProfile { runs: taken[0].len(), sum_ms, whole_ms, peaks: None }))
}

/// Of all the parts of a workload. `timed` are the trial's operators, if it has been profiled.
async fn node_placement(trial: &Trial, timed: &[OperatorTime]) -> Result<NodePlacement, Failure> {
    let mut operators = timed.to_vec();
    for part in trial.parts().filter(|_| timed.is_empty()) {
        part.lab.step("Finding where each node ran");
        let double = Double::watched(part).await?;
        double.run(1).await?;
        operators.extend(double.operators(part).await?);
    }
    Ok(NodePlacement::of(&operators))
}

/// They are timed as the model's operators are, so that the two can be set against each other.
async fn peaks(session: &Session, runners: &Runners, trial: &Trial) -> Result<Option<Peaks>, Failure> {
    let lab = &session.lab;
    let placement = trial.placement;
    let builder = Builder::spawn(&*lab.host)?;
    let config = Config { ignore_cache: true, ..Config::default() };
    let quiet = lab.without_steps();
    lab.step("Measuring this machine's peaks");
    let mut side = if placement.device == Device::Cpu { 512 } else { 256 };
    loop {
        let mut session = Session::of_stand_in(&quiet, &builder, "peaks", &StandIn::Peaks { side }).await?;
        session.bind(&config.inputs).await?;
        let gauge = session.prepare_at(placement, &config, None, runners).await?;
        let double = Double::watched(&gauge).await?;
        let until_ms = lab.now() + lab.budgets().peaks_ms;
        for _ in (0..MOST_RUNS).take_while(|&runs| runs < FEWEST_RUNS || lab.now() < until_ms) {
            double.run(1).await?;
        }
        let operators = double.operators(&gauge).await?;
        let of = |op: &str| operators.iter().find(|row| row.op.ends_with(op) && gauge.report.check.failure().is_none());
        let Some((product, sum)) = of("MatMul").zip(of("Add")) else { return Ok(None) };
        if product.ms >= PEAK_MS || placement.device == Device::Cpu || side >= LARGEST_SIDE {
            let gigabytes_per_second = sum.bytes.filter(|_| sum.ms > 0.0).map(|bytes| bytes as f64 / sum.ms / 1e6);
            let both = product.gflops().zip(gigabytes_per_second);
            return Ok(both.map(|(gflops, gigabytes_per_second)| Peaks { gflops, side, gigabytes_per_second }));
        }
        side *= 2;
    }
}

async fn divergence(trial: &Trial) -> Result<Divergence, Failure> {
    if trial.build.built.is_random {
        return Err(Failure::refused(LookError::Random));
    }
    trial.lab.step("Finding where the error starts");
    let (check, usual) = (&trial.report.check, data::check::tolerance(Arithmetic::Fp32, 0.0));
    let (against, limit) = match check.failure() {
        Some(_) => (Baseline::Reference, check.tolerance.unwrap_or(usual)),
        None => (Baseline::Source, usual),
    };
    let tap = Tap { build: trial.build.built.id, against, reference: check.reference };
    let double = Double::load(trial, trial.build.builder.ask(tap, Vec::new()).await?, false).await?;
    double.run(1).await?;
    let ((), values) = double.runner.call(Read { slot: double.slot, outputs: None }, Vec::new()).await?;
    double.build.builder.ask(Diverge { build: double.build.built.id, limit }, Vec::from_iter(values)).await
}

/// Another form of a trial's build, loaded as that is, and fed.
struct Double {
    build: HeldBuild,
    runner: Rc<Runner>,
    slot: usize,
}

impl Double {
    async fn load(trial: &Trial, built: Built, is_profiled: bool) -> Result<Self, Failure> {
        let build = trial.build.builder.hold(&built);
        let runner = match trial.memory().await?.wasm_bytes < ROOMY_BYTES {
            true => trial.runner.clone(),
            false => Runners::default().get(&trial.lab.host, trial.placement).await?,
        };
        let options = LoadOptions { is_profiled, resident: Vec::new(), ..trial.options.clone() };
        let slot = runner.call(Load(options), build.engine_files().await?).await?.0.slot;
        let double = Self { build, runner, slot };
        double.runner.call(Feed { slot }, vec![double.build.file(BuildFile::EngineFeeds).await?]).await?;
        Ok(double)
    }

    async fn watched(trial: &Trial) -> Result<Self, Failure> {
        let double =
            Self::load(trial, trial.build.builder.ask(NameNodes(trial.build.built.id), Vec::new()).await?, true)
                .await?;
        double
            .runner
            .call(StartProfile { slot: double.slot }, vec![double.build.file(BuildFile::Steps).await?])
            .await?;
        Ok(double)
    }

    async fn run(&self, samples: usize) -> Result<(), Failure> {
        self.runner.call(Run { slot: self.slot, samples, ..Run::default() }, Vec::new()).await.map(drop)
    }

    async fn operators(self, trial: &Trial) -> Result<Vec<OperatorTime>, Failure> {
        let ((), kernels) = self.runner.call(EndProfile { slot: self.slot }, Vec::new()).await?;
        let build = self.build.built.id;
        let keeps_fp16 = trial.placement.computes_in_fp16(&self.build.built);
        let clock_step_ms = self.runner.started.clock_step_ms;
        let clock_step_ms =
            if trial.placement.device == Device::Webgpu { clock_step_ms.max(GPU_STEP_MS) } else { clock_step_ms };
        self.build.builder.ask(Attribute { build, clock_step_ms, keeps_fp16 }, Vec::from_iter(kernels)).await
    }
}

impl Drop for Double {
    fn drop(&mut self) {
        self.runner.unload(self.slot);
    }
}
