//! From a session and a config to a trial: choosing the device, building, loading, and falling back.

use contract::building::{Build, BuildFile, Key, Target};
use contract::cache::{CacheMode, CacheUse};
use contract::config::{Config, Device};
use contract::failure::Failure;
use contract::precision::{self, Arithmetic, Storage};
use contract::report::Report;
use contract::spec::Optimize;
use contract::warnings::Warning;
use runner::calls::Load;
use runner::{LoadOptions, Optimizer};

use crate::builder::HeldBuild;
use crate::runners::{Placement, Runners};
use crate::session::Session;
use crate::trial::Trial;

impl Session {
    /// Builds, loads, runs once and checks the whole model. It goes to WebGPU where `config` asks for that, and to the
    /// CPU where WebGPU fails, with the reason in the trial's report.
    pub async fn prepare(&mut self, config: &Config, runners: &Runners) -> Result<Trial, Failure> {
        let fallback = match (config.device, self.unsuitable_adapter(config).map(String::from)) {
            (Device::Cpu, _) => return self.prepare_on(Device::Cpu, config, None, runners).await,
            (Device::Auto, Some(reason)) => {
                let mut trial = self.prepare_on(Device::Cpu, config, None, runners).await?;
                trial.report.warnings.push(Warning::AutoCpu(reason).into());
                return Ok(trial);
            }
            (Device::Webgpu, Some(reason)) => format!("WebGPU is not available: {reason}."),
            (_, None) => match self.prepare_on(Device::Webgpu, config, None, runners).await {
                Ok(trial) => match trial.report.check.failure() {
                    Some(reason) => format!("{} failed the output check. {reason}", trial.report.engine),
                    None => return Ok(trial),
                },
                Err(failure @ Failure::Refused(_)) => return Err(failure),
                Err(failure) => failure.cause(),
            },
        };
        self.fall_back(config, runners, fallback).await
    }

    /// `reason` says why it is not on WebGPU.
    pub async fn fall_back(&mut self, config: &Config, runners: &Runners, reason: String) -> Result<Trial, Failure> {
        self.lab.note(format!("Falling back to the CPU. {reason}"));
        runners.retire_gpu();
        let mut trial = self.prepare_on(Device::Cpu, config, None, runners).await?;
        trial.report.fallback = Some(reason);
        Ok(trial)
    }

    /// The CPU's placement, if that is where `config` will go without trying WebGPU.
    pub fn certain_placement(&self, config: &Config) -> Option<Placement> {
        let on_cpu = config.device == Device::Cpu || self.unsuitable_adapter(config).is_some();
        on_cpu.then(|| Placement::new(config, Device::Cpu, &self.base.environment))
    }

    fn unsuitable_adapter(&self, config: &Config) -> Option<&str> {
        match &self.adapter {
            Ok(adapter) if adapter.software && config.device == Device::Auto => {
                Some("this browser has only a software adapter")
            }
            Ok(_) => None,
            Err(reason) => Some(reason),
        }
    }

    /// On that device or not at all. `module` is one that the session has cut.
    pub async fn prepare_on(
        &mut self,
        device: Device,
        config: &Config,
        module: Option<&str>,
        runners: &Runners,
    ) -> Result<Trial, Failure> {
        let placement = Placement::new(config, device, &self.base.environment);
        self.revive().await?;
        let mut trial = self.attempt(placement, config, module, runners).await;
        if let Err(Failure::BuilderCrashed(crash)) = &trial
            && placement.engine.row().does_without_trace()
            && module.is_none()
            && self.borrow_untraced(crash).await?
        {
            trial = self.attempt(placement, config, module, runners).await;
        }
        if device == Device::Webgpu && matches!(trial, Err(Failure::Engine(..))) {
            runners.retire_gpu();
        }
        trial.map_err(|failure| match failure {
            Failure::Engine(..) | Failure::EngineCrashed(..) if !self.is_traced() => Failure::Untraced(failure.into()),
            failure => failure,
        })
    }

    async fn attempt(
        &self,
        placement: Placement,
        config: &Config,
        module: Option<&str>,
        runners: &Runners,
    ) -> Result<Trial, Failure> {
        let (Placement { engine, device, .. }, host) = (placement, &*self.lab.host);
        let step = |doing: String| module.is_none().then(|| self.lab.step(doing));
        let mut report = Report { engine, device, config: config.clone(), ..self.base.clone() };

        step(format!("Building for {engine}"));
        let target = Target { module: module.map(String::from), export: config.export.clone(), engine };
        let build = self.build(target, CacheMode::of(config), &mut report).await?;
        if device == Device::Webgpu && engine.row().keeps_fp16 && report.build.floats == Storage::Fp16 {
            if !self.adapter.as_ref().is_ok_and(|adapter| adapter.shader_f16) {
                return Err(Failure::NoShaderF16(engine));
            }
            if report.build.computed == Arithmetic::Fp32 {
                report.build.computed = Arithmetic::Fp16;
                report.build.arithmetic = precision::describe(report.build.stored, Arithmetic::Fp16);
            }
        }

        step(format!("Loading on {engine}"));
        let (runner, model) = futures::try_join!(runners.get(host, placement), build.file(BuildFile::EngineModel))?;
        host.quiet().await;
        let optimizer = optimizer(config.export.optimize);
        let options = LoadOptions { webgpu: device == Device::Webgpu, optimizer, resident: Vec::new() };
        let (loaded, _) = runner.call(Load(options), vec![model]).await?;
        let mut trial = Trial::new(&self.lab, build, runner, placement, loaded, report);
        trial.first_run().await?;

        step("Checking the outputs".into());
        trial.check().await?;
        Ok(trial)
    }

    /// Reuses or makes the artifact, and notes how in `report`.
    async fn build(&self, target: Target, mode: CacheMode, report: &mut Report) -> Result<HeldBuild, Failure> {
        let start = self.lab.now();
        let key = self.builder.ask(Key(target.clone()), Vec::new()).await?;
        let store = if mode == CacheMode::Ignore { None } else { Some(self.lab.host.store().await) };
        let cached = match &store {
            Some(Ok(store)) if mode == CacheMode::Reuse => store.get(&key).await,
            _ => None,
        };
        let (label, to_store) = (target.label(), matches!(store, Some(Ok(_))));
        let (built, artifact) = self.builder.call(Build { target, to_store }, Vec::from_iter(cached)).await?;
        let build = self.builder.hold(&built);
        report.phases_ms.build = self.lab.now() - start;
        // A repo's downloads are listed under its id, before any hash is known.
        let model = if report.model.hub.is_some() { report.model.name.clone() } else { report.model.label() };
        let stored = match (store, artifact) {
            (Some(Ok(store)), Some(artifact)) => store.put(&key, &model, &label, &artifact).await,
            (Some(Err(error)), _) => Err(error),
            _ => Ok(()),
        };
        report.warnings.extend(stored.err().map(|error| Warning::NotCached(error).into()));
        (report.cache, report.build) = (CacheUse { state: mode.state(built.reused), key }, built.record);
        Ok(build)
    }
}

fn optimizer(level: Optimize) -> Optimizer {
    match level {
        Optimize::None => Optimizer::Off,
        Optimize::O1 => Optimizer::Basic,
        Optimize::O2 => Optimizer::Extended,
        Optimize::O3 | Optimize::O4 => Optimizer::All,
    }
}
