//! The workers that time models.

use std::cell::RefCell;
use std::rc::Rc;

use call::{Call, Crash};
use contract::config::{Config, Device};
use contract::engines::{EngineKind, Program, Threads};
use contract::failure::Failure;
use contract::report::Environment;
use futures::lock::Mutex;
use runner::EngineError;
use runner::calls::{Start, Started, Unload};

use crate::host::{File, Host};
use crate::link::Link;

/// Where a model is to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Placement {
    pub engine: EngineKind,
    /// Never `Auto`.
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

    pub fn new(config: &Config, device: Device, environment: &Environment) -> Self {
        let (engine, isolated) = (EngineKind::of(config.runtime, device), environment.isolated);
        let threads = if isolated && device == Device::Cpu { config.thread_count(environment.cores) } else { 1 };
        Self { engine, device, threads, spares_optimizer: false, isolated }
    }
}

pub(crate) struct Runner {
    link: Link,
    engine: EngineKind,
    /// Fewer than its placement's, if the threaded worker did not start.
    pub threads: usize,
    pub started: Started,
    pub start_ms: f64,
}

impl Runner {
    /// On the first of the engine's workers that starts.
    async fn start(
        host: &dyn Host,
        Placement { engine, device, threads, isolated, .. }: Placement,
    ) -> Result<Self, Failure> {
        let (began_ms, webgpu) = (host.now(), device == Device::Webgpu);
        let start = async |program: &Program| {
            let threads = if program.threads == Threads::One { 1 } else { threads };
            let link = Link::spawn(host, program.role).map_err(|crash| Failure::EngineCrashed(engine, crash))?;
            let (started, _) = call_engine(&link, engine, Start { threads, webgpu }, Vec::new()).await?;
            Ok(Self { link, engine, threads, started, start_ms: host.now() - began_ms })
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
    started: RefCell<Vec<(Placement, Rc<Runner>)>>,
    /// Held while one starts, so that it is not started twice.
    starting: Mutex<()>,
}

impl Runners {
    pub async fn get(&self, host: &dyn Host, placement: Placement) -> Result<Rc<Runner>, Failure> {
        let _starting = self.starting.lock().await;
        self.started.borrow_mut().retain(|(_, runner)| !runner.link.has_crashed());
        if let Some((_, runner)) = self.started.borrow().iter().find(|(known, _)| *known == placement) {
            return Ok(runner.clone());
        }
        let runner = Rc::new(Runner::start(host, placement).await?);
        self.started.borrow_mut().push((placement, runner.clone()));
        Ok(runner)
    }

    pub fn retire(&self, placement: Placement) {
        self.started.borrow_mut().retain(|(known, _)| *known != placement);
    }

    /// After a GPU's error, nothing more can be trusted to its worker.
    pub fn retire_gpu(&self) {
        self.started.borrow_mut().retain(|(placement, _)| placement.device != Device::Webgpu);
    }
}
