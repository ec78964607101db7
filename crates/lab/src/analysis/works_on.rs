//! Loads a trial's downloads, byte for byte, on other builds of ONNX Runtime Web, and checks what each gives.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::AsDownloaded;
use contract::reports::{CheckStatus, Works, WorksOn};
use contract::settings::{Device, EngineKind, Ort, OrtBuild, OrtTarget, USUAL_ITERATIONS};
use runner::Optimizer;
use stats::schedule::Rounds;

use super::operators;
use crate::host::{HeldBuild, Placement, Runners, ort_build};
use crate::parts::{OrtRefusal, Part};
use crate::trial::{Trial, sample, warm_up};

const DEVICES: [Device; 2] = [Device::Cpu, Device::Webgpu];
const FEWEST_RUNS: usize = 3;

/// Gives `trial` the rows that its config asks for.
pub(crate) async fn add_to(trial: &mut Trial) -> Result<(), Failure> {
    let mut targets = if trial.config.works_on { everywhere(trial) } else { Vec::new() };
    targets.extend(&trial.config.must_work_on);
    check(trial, &targets).await
}

fn everywhere(trial: &Trial) -> Vec<OrtTarget> {
    let own = trial.lab.host.own_ort().map(|build| build.ort);
    let on_each_device = |ort: Ort| DEVICES.map(|device| OrtTarget { ort, device: Some(device) });
    Ort::SERVED.into_iter().chain(own).flat_map(on_each_device).collect()
}

/// Gives `trial` the rows that it lacks. WebGPU has none in a browser with no adapter.
pub(crate) async fn check(trial: &mut Trial, targets: &[OrtTarget]) -> Result<(), Failure> {
    let has_adapter = trial.parts[0].model.environment.adapter.is_some();
    let mut files = Vec::new();
    for target in targets {
        let build = ort_build(&*trial.lab.host, target.ort)?;
        for device in DEVICES.into_iter().filter(|&device| has_adapter || !device.uses_gpu()) {
            let is_asked = target.includes(device, build.has_webgpu());
            if !is_asked || trial.delivery.works_on.iter().any(|row| (row.ort, row.device) == (build.ort, device)) {
                continue;
            }
            for part in trial.parts.iter().skip(files.len()) {
                let builder = &part.build.builder;
                files.push(HeldBuild::new(builder, builder.ask(AsDownloaded(part.build.built.id)).await?).into());
            }
            let row = Box::pin(Attempt { trial, files: &files, build: &build, device }.row()).await;
            trial.delivery.works_on.push(row);
        }
    }
    trial.delivery.works_on.sort_by_key(|row| (row.ort as usize, row.device.uses_gpu()));
    Ok(())
}

struct Attempt<'a> {
    trial: &'a Trial,
    /// One for each of its parts.
    files: &'a [Rc<HeldBuild>],
    build: &'a OrtBuild,
    device: Device,
}

impl Attempt<'_> {
    async fn row(&self) -> WorksOn {
        let Self { trial, build, device, .. } = *self;
        let row = WorksOn { ort: build.ort, version: build.version.clone(), device, ..WorksOn::default() };
        let on_cpu = ("device".to_string(), Device::Cpu.to_string());
        if device.uses_gpu() && !build.has_webgpu() {
            let reason = Some("It has no WebGPU.".into());
            return WorksOn { status: Works::Refused, reason, fix: Some(on_cpu), ..row };
        }
        trial.lab.step(format!("Trying it on {build}, on {}", if device.uses_gpu() { "WebGPU" } else { "the CPU" }));
        let mut row = match self.load_and_time(self.optimizer()).await {
            Ok((copy, p50_ms)) => judged(&copy, WorksOn { p50_ms, ..row }).await,
            Err(failure) if failure.is_the_pages() => WorksOn { reason: Some(failure.to_string()), ..row },
            Err(failure) => self.refused(&failure, row),
        };
        if matches!(row.status, Works::Wrong | Works::Refused) && row.fix.is_none() {
            let is_right_on_cpu = |own: &WorksOn| own.ort == build.ort && own.status == Works::Right;
            let elsewhere = trial.delivery.works_on.iter().any(is_right_on_cpu) && device.uses_gpu();
            let level = self.level_that_works().await.map(|level| ("engine-optimize".into(), level.to_string()));
            row.fix = level.or(elsewhere.then_some(on_cpu));
        }
        row
    }

    /// The level that the build is handed out with.
    fn optimizer(&self) -> Optimizer {
        let is_chosen = self.trial.engine() == EngineKind::unlowered() && self.build.ort.takes_session_options();
        if is_chosen { self.trial.parts[0].options.optimizer } else { Optimizer::All }
    }

    async fn load(&self, optimizer: Optimizer) -> Result<Trial, Failure> {
        let Trial { config, parts, .. } = self.trial;
        let placement = Placement::of_ort(self.build.ort, config, self.device, &parts[0].model.environment);
        let runners = Runners::default();
        let mut copies = Vec::new();
        for (part, file) in parts.iter().zip(self.files) {
            copies.push(part.load_copy(file, placement, optimizer, &runners).await?);
        }
        self.trial.copy_with(copies).await
    }

    /// With its median time.
    async fn load_and_time(&self, optimizer: Optimizer) -> Result<(Trial, Option<f64>), Failure> {
        let mut copy = self.load(optimizer).await?;
        if copy.config.untimed || copy.check.failure().is_some() {
            return Ok((copy, None));
        }
        let lab = &self.trial.lab;
        let adapter = self.trial.parts[0].model.environment.adapter.as_ref();
        // Such a time is slow to get, and says nothing of a GPU.
        let is_on_software = self.device.uses_gpu() && adapter.is_some_and(|adapter| adapter.software);
        if !is_on_software {
            warm_up(lab, &mut [&mut copy], lab.budgets().warm_up_ms).await?;
        }
        let fewest = if is_on_software { 1 } else { FEWEST_RUNS };
        let mut rounds = Rounds::within(fewest..=USUAL_ITERATIONS, lab.now() + lab.budgets().works_on_ms);
        let mut taken = Vec::new();
        sample(lab, &mut [&mut copy], &mut rounds, &mut taken, async |_, _| {}).await?;
        Ok((copy, Some(stats::median(&taken.concat()))))
    }

    fn refused(&self, failure: &Failure, row: WorksOn) -> WorksOn {
        let explained = |part: &Part| {
            OrtRefusal::of(failure, (self.build, self.device), &part.config.export, &part.model.identity.summary)
        };
        // The message does not say which part it is about, so a fix must hold for each.
        let all = Vec::from_iter(self.trial.parts.iter().filter_map(explained));
        let surest = all.into_iter().min_by_key(|refusal| refusal.fix.is_some());
        let (reason, fix) = surest.map_or((failure.cause(), None), |OrtRefusal { cause, fix }| (cause, fix));
        WorksOn { status: Works::Refused, reason: Some(reason), fix, ..row }
    }

    /// An optimizer can break a valid graph.
    async fn level_that_works(&self) -> Option<Optimizer> {
        let lower: &[Optimizer] = match self.optimizer() {
            _ if !self.build.ort.takes_session_options() => &[],
            Optimizer::All | Optimizer::Extended => &[Optimizer::Basic, Optimizer::Off],
            Optimizer::Basic => &[Optimizer::Off],
            Optimizer::Off => &[],
        };
        for &level in lower {
            if self.load_and_time(level).await.is_ok_and(|(copy, _)| copy.check.status == CheckStatus::Passed) {
                return Some(level);
            }
        }
        None
    }
}

async fn judged(copy: &Trial, row: WorksOn) -> WorksOn {
    let reason = copy.check.reason.clone();
    match copy.check.status {
        CheckStatus::Passed => {
            let caveat = copy.parts.iter().find_map(|part| part.ignored_mask());
            WorksOn { status: Works::Right, reason: caveat.map(|warning| warning.to_string()), ..row }
        }
        CheckStatus::Unchecked => WorksOn { status: Works::Unchecked, reason, ..row },
        CheckStatus::Failed => {
            WorksOn { status: Works::Wrong, reason, node: first_departure(copy).await, p50_ms: None, ..row }
        }
    }
}

async fn first_departure(copy: &Trial) -> Option<String> {
    let part = copy.parts.iter().find(|part| part.check.failure().is_some())?;
    let spot = operators::divergence(copy, part).await.ok()?.first_departure?;
    Some(format!("{} ({})", spot.node, spot.op))
}
