//! The workers that time models.

use std::cell::RefCell;
use std::rc::Rc;

use call::{Call, Crash};
use contract::protocol::Failure;
use contract::protocol::builder::{BuildFile, Built};
use contract::reports::Environment;
use contract::settings::{Config, Device, EngineKind, Kernels, Ort, Program, Threads};
use runner::calls::{Feed, Load, Read, Run, Start, Started, Unload};
use runner::{EngineError, LoadOptions, Optimizer};

use super::compiled_code::needs_own_code;
use super::{File, HeldBuild, Host, Link, Pending, ort_build, pending};

/// Where a model is to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Placement {
    pub engine: EngineKind,
    /// `Auto` on any other engine than ONNX Runtime.
    pub ort: Ort,
    /// `Cpu` or `Webgpu`.
    pub device: Device,
    pub threads: usize,
    /// Whether the engine's optimizer is kept off, whatever the config asks for.
    pub spares_optimizer: bool,
    isolated: bool,
}

impl Placement {
    pub fn without_optimizer(self) -> Self {
        Self { spares_optimizer: true, ..self }
    }

    /// Ours are fusions too, so they go with the engine's own.
    pub fn kernels(self, config: &Config) -> Kernels {
        if self.spares_optimizer || config.optimizer() == Optimizer::Off { Kernels::Stock } else { config.kernels }
    }

    pub fn computes_in_fp16(self, built: &Built) -> bool {
        built.layout.is_in_fp16
            || (self.device == Device::Webgpu && self.engine.row().keeps_fp16 && built.computes_in_fp16)
    }

    /// ONNX Runtime on the CPU, which runs any standard file.
    pub fn of_reference(config: &Config, environment: &Environment) -> Self {
        Self::of_ort(Ort::Auto, config, Device::Cpu, environment)
    }

    pub fn of_ort(ort: Ort, config: &Config, device: Device, environment: &Environment) -> Self {
        Self::new(
            &Config { runtime: EngineKind::unlowered().row().runtime, ort, ..config.clone() },
            device,
            environment,
        )
    }

    /// Whether, with its optimizer off, it runs just as a reference does.
    pub fn is_like_a_reference(self) -> bool {
        self.device == Device::Cpu && self.ort.is_auto()
    }

    pub fn new(config: &Config, device: Device, environment: &Environment) -> Self {
        let engine = EngineKind::of(config.runtime, device);
        let isolated = environment.isolated;
        let threads = if isolated && device == Device::Cpu { config.thread_count(environment.cores) } else { 1 };
        Self { engine, ort: config.ort_in_use(), device, threads, spares_optimizer: false, isolated }
    }
}

pub(crate) struct Runner {
    link: Link,
    engine: EngineKind,
    /// Fewer than its placement's, if the threaded worker did not start.
    pub threads: usize,
    pub started: Started,
    pub is_cold: bool,
}

impl Runner {
    /// On the first of the engine's workers that starts. One that `is_cold` compiles its engine afresh, as on a first visit.
    pub async fn start(host: &dyn Host, placement: Placement, is_cold: bool) -> Result<Self, Failure> {
        let Placement { engine, ort, device, threads, isolated, .. } = placement;
        let webgpu = device == Device::Webgpu;
        let library = ort_build(host, ort)?.library;
        let start = async |program: &Program| {
            let threads = if program.threads == Threads::One { 1 } else { threads };
            let link =
                Link::spawn(host, program.role, is_cold).map_err(|crash| Failure::EngineCrashed(engine, crash))?;
            let start = Start { threads, webgpu, library: library.clone() };
            let (started, _) = call_engine(&link, engine, start, Vec::new()).await?;
            Ok(Self { link, engine, threads, started, is_cold })
        };
        let mut runner = Err(Failure::EngineCrashed(engine, Crash::NotLoaded("the page is not isolated".into())));
        for program in engine.row().programs(device) {
            if runner.is_err() && (isolated || program.threads != Threads::NeedsIsolation) {
                runner = start(program).await;
            }
        }
        runner
    }

    pub async fn call<C: Call<Error = EngineError>>(
        &self,
        call: C,
        parts: Vec<File>,
    ) -> Result<(C::Reply, Option<File>), Failure> {
        call_engine(&self.link, self.engine, call, parts).await
    }

    pub async fn ask<C: Call<Error = EngineError>>(&self, call: C) -> Result<C::Reply, Failure> {
        Ok(self.call(call, Vec::new()).await?.0)
    }

    /// Returns the model's slot.
    pub async fn load(&self, options: LoadOptions, files: Vec<File>) -> Result<usize, Failure> {
        Ok(self.call(Load(options), files).await?.0.slot)
    }

    pub async fn feed(&self, slot: usize, build: &HeldBuild) -> Result<(), Failure> {
        self.call(Feed { slot }, vec![build.file(BuildFile::EngineFeeds).await?]).await.map(drop)
    }

    /// One sample of one inference.
    pub async fn run_once(&self, slot: usize) -> Result<f64, Failure> {
        Ok(self.ask(Run { slot, samples: 1, runs_per_sample: 1, ..Run::default() }).await?.pop().unwrap_or_default())
    }

    /// Of the last run.
    pub async fn outputs(&self, slot: usize) -> Result<Option<File>, Failure> {
        Ok(self.call(Read { slot, outputs: None }, Vec::new()).await?.1)
    }

    pub fn unload(&self, slot: usize) {
        self.link.tell(Unload { slot });
    }
}

async fn call_engine<C: Call<Error = EngineError>>(
    link: &Link,
    engine: EngineKind,
    call: C,
    parts: Vec<File>,
) -> Result<(C::Reply, Option<File>), Failure> {
    let (reply, file) = link.call(call, parts).await.map_err(|crash| Failure::EngineCrashed(engine, crash))?;
    Ok((reply.map_err(|error| Failure::Engine(engine, error))?, file))
}

/// A worker for each placement, started on first use. Trials that share one of these share workers; a trial whose
/// memory is to be measured needs its own. A worker ends when these and its trials are gone.
#[derive(Default)]
pub(crate) struct Runners {
    started: RefCell<Vec<(Placement, Starting)>>,
}

type Starting = Pending<Result<Rc<Runner>, Failure>>;

impl Runners {
    /// With `runner` as its worker for `placement`, unless that has crashed.
    pub fn with(placement: Placement, runner: Rc<Runner>) -> Self {
        let started = (!runner.link.has_crashed()).then(|| (placement, pending(async { Ok(runner) })));
        Self { started: RefCell::new(Vec::from_iter(started)) }
    }

    /// A start that was left halfway goes on from there. One that failed is tried again.
    pub fn get(&self, host: &Rc<dyn Host>, placement: Placement) -> Starting {
        let mut started = self.started.borrow_mut();
        let is_alive =
            |runner: &Result<Rc<Runner>, Failure>| runner.as_ref().is_ok_and(|runner| !runner.link.has_crashed());
        started.retain(|(_, runner)| runner.peek().is_none_or(is_alive));
        if let Some((_, runner)) = started.iter().find(|(known, _)| *known == placement) {
            return runner.clone();
        }
        let (host, is_cold) = (host.clone(), needs_own_code(&**host, placement));
        let runner = pending(async move { Runner::start(&*host, placement, is_cold).await.map(Rc::new) });
        started.push((placement, runner.clone()));
        runner
    }

    pub fn retire_all_but(&self, placement: Option<Placement>) {
        self.started.borrow_mut().retain(|(known, _)| Some(*known) == placement);
    }

    pub fn retire(&self, placement: Placement) {
        self.started.borrow_mut().retain(|(known, _)| *known != placement);
    }

    /// After a GPU's error, nothing more can be trusted to its worker.
    pub fn retire_gpu(&self) {
        self.started.borrow_mut().retain(|(placement, _)| placement.device != Device::Webgpu);
    }
}
