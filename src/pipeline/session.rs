//! An open model in a builder, from which trials are prepared.

use std::rc::Rc;

use contract::cache::{CacheMode, CacheUse};
use contract::check::CheckStatus;
use contract::config::{Config, Device, Runtime};
use contract::precision::{self, Arithmetic, Storage};
use contract::protocol::{
    Bound, BuilderRequest, Built, Failure, FailureKind, LoadOptions, Loaded, Opened, RunnerRequest, Target,
};
use contract::report::{Adapter, Memory, ModelIdentity, Report, SCHEMA};
use contract::spec::EngineKind;
use contract::warnings::Warning;
use futures::future::OptionFuture;
use leptos::prelude::*;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::Blob;

use super::runner::{Placement, Runners};
use super::{Builder, Trial, timed};
use crate::store::Store;
use crate::workbench::Workbench;
use crate::{browser, link};

pub struct Session {
    pub workbench: Workbench,
    pub builder: Rc<Builder>,
    /// What the reports of this model at the bound inputs have in common.
    base: Report,
    npz: Option<Blob>,
    adapter: Result<Adapter, String>,
}

impl Session {
    /// On the workbench's model.
    pub async fn open(workbench: Workbench) -> Result<Self, Failure> {
        let model = workbench
            .model
            .get_untracked()
            .ok_or_else(|| Failure::refused("There is no model to run. Drop one, or paste a Hub id."))?;
        let parked = workbench.parked_builder.write_value().take();
        let (builder, opened, read_ms) = match parked {
            Some(builder) => (builder, model.opened.clone(), model.read_ms),
            None => {
                workbench.step("Reading the model");
                let builder = Builder::spawn()?;
                let (opened, read_ms) = timed(async {
                    builder.parse(&model.file).await?;
                    builder.open(&model.data).await
                })
                .await?;
                (builder, opened, read_ms)
            }
        };
        let mut session = Self::new(workbench, builder.into(), &model.name, opened).await;
        session.npz = workbench.npz.get_untracked().map(|npz| npz.blob);
        session.base.model.hub.clone_from(&model.hub);
        (session.base.phases_ms.download, session.base.phases_ms.read) = (model.download_ms, read_ms);
        Ok(session)
    }

    /// On whatever `builder` has just opened.
    pub async fn new(workbench: Workbench, builder: Rc<Builder>, name: &str, opened: Opened) -> Self {
        let adapter = browser::adapter().await;
        let base = Report {
            schema: SCHEMA,
            file_bytes: opened.file_bytes,
            memory: Memory::estimated(opened.file_bytes),
            model: ModelIdentity { name: name.into(), hash: opened.hash, hub: None, summary: opened.summary },
            environment: browser::environment(adapter.clone().ok()),
            ..Report::default()
        };
        Self { workbench, builder, base, npz: None, adapter }
    }

    /// Gives another file of the same model the user's own inputs too.
    pub fn share_inputs(&mut self, other: &Self) {
        self.npz.clone_from(&other.npz);
    }

    /// Makes the inputs for the trials prepared from here on, and traces the source on them.
    pub async fn bind(&mut self, config: &Config) -> Result<Bound, Failure> {
        let npz: Vec<JsValue> = self.npz.iter().map(Into::into).collect();
        let inputs = self.base.model.hub.clone().unwrap_or_default().refine(&config.inputs);
        let (bound, trace_ms): (Bound, _) = timed(self.builder.ask(BuilderRequest::Bind(inputs), &npz)).await?;
        (self.base.inputs, self.base.work) = (bound.plan.clone(), bound.work.clone());
        (self.base.warnings, self.base.phases_ms.trace) = (bound.warnings.clone(), trace_ms);
        Ok(bound)
    }

    /// [`Session::bind`], while another core starts the CPU's worker, if that is where the run will go.
    pub async fn bind_while_starting(&mut self, config: &Config, runners: &Runners) -> Result<Bound, Failure> {
        let on_cpu = config.device == Device::Cpu || self.unsuitable_adapter(config).is_some();
        let start = OptionFuture::from(on_cpu.then(|| runners.get(self.cpu_placement(config))));
        // A worker that fails to start fails again, with its reason, when it is needed.
        futures::join!(self.bind(config), start).0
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

    fn cpu_placement(&self, config: &Config) -> Placement {
        let environment = &self.base.environment;
        let engine = if config.runtime == Runtime::Rust { EngineKind::Rten } else { EngineKind::Onnxruntime };
        let threads = if environment.isolated { config.thread_count(environment.cores) } else { 1 };
        Placement { engine, webgpu: false, threads }
    }

    /// Builds, loads, runs once and checks the whole model, or a `module` that the builder has cut. It goes to WebGPU
    /// where `config` asks for that, and to the CPU where WebGPU fails, with the reason in the trial's report.
    pub async fn prepare(&self, config: &Config, module: Option<&str>, runners: &Runners) -> Result<Trial, Failure> {
        let (gpu_engine, name) = match config.runtime {
            Runtime::Rust => (EngineKind::Wonnx, "wonnx"),
            Runtime::Onnxruntime => (EngineKind::Onnxruntime, "ONNX Runtime on WebGPU"),
        };
        let fallback = match (config.device, self.unsuitable_adapter(config)) {
            (Device::Cpu, _) => return self.prepare_on_cpu(config, module, runners, None).await,
            (Device::Auto, Some(reason)) => {
                let mut trial = self.prepare_on_cpu(config, module, runners, None).await?;
                trial
                    .report
                    .warnings
                    .push(Warning::new("auto-cpu", format!("The device \"auto\" chose the CPU, since {reason}.")));
                return Ok(trial);
            }
            (Device::Webgpu, Some(reason)) => format!("WebGPU is not available: {reason}."),
            (_, None) => {
                let placement = Placement { engine: gpu_engine, webgpu: true, threads: 1 };
                match self.prepare_at(config, module, runners, placement).await {
                    Ok(trial) if trial.report.check.status != CheckStatus::Failed => return Ok(trial),
                    Ok(trial) => {
                        runners.retire(placement);
                        format!(
                            "{name} failed the output check. {}",
                            trial.release().await.check.reason.unwrap_or_default()
                        )
                    }
                    Err(failure) if failure.kind == FailureKind::Refused => return Err(failure),
                    Err(failure) => failure.message,
                }
            }
        };
        self.prepare_on_cpu(config, module, runners, Some(fallback)).await
    }

    /// `fallback` says why it is not on WebGPU.
    pub async fn prepare_on_cpu(
        &self,
        config: &Config,
        module: Option<&str>,
        runners: &Runners,
        fallback: Option<String>,
    ) -> Result<Trial, Failure> {
        fallback.iter().for_each(|reason| self.workbench.note(&format!("Falling back to the CPU. {reason}")));
        let mut trial = self.prepare_at(config, module, runners, self.cpu_placement(config)).await?;
        trial.report.fallback = fallback;
        Ok(trial)
    }

    /// Exactly where `whole` runs, with no fallback: a part's time on another engine would not add up to it.
    pub async fn prepare_like(
        &self,
        whole: &Report,
        config: &Config,
        module: Option<&str>,
        runners: &Runners,
    ) -> Result<Trial, Failure> {
        match whole.device {
            Device::Webgpu => {
                self.prepare_at(config, module, runners, Placement { engine: whole.engine, webgpu: true, threads: 1 })
                    .await
            }
            _ => self.prepare_on_cpu(config, module, runners, None).await,
        }
    }

    async fn prepare_at(
        &self,
        config: &Config,
        module: Option<&str>,
        runners: &Runners,
        placement: Placement,
    ) -> Result<Trial, Failure> {
        let Placement { engine, webgpu, .. } = placement;
        let step = |doing: String| {
            if module.is_none() {
                self.workbench.step(&doing)
            }
        };
        let device = if webgpu { Device::Webgpu } else { Device::Cpu };
        let mut report = Report { engine, device, config: config.clone(), ..self.base.clone() };
        step(format!("Building for {engine}"));
        let target = Target { module: module.map(String::from), export: config.export.clone(), engine };
        let build = self.build(target, CacheMode::of(config), &mut report).await?;
        if engine == EngineKind::Onnxruntime && webgpu && report.build.stored == Storage::Fp16 {
            if !self.adapter.as_ref().is_ok_and(|adapter| adapter.shader_f16) {
                return Err(Failure::engine(
                    "ONNX Runtime needs shader-f16 for an fp16 model, and this adapter lacks it.",
                ));
            }
            (report.build.computed, report.build.arithmetic) =
                (Arithmetic::Fp16, precision::describe(Storage::Fp16, Arithmetic::Fp16));
        }

        step(format!("Loading on {engine}"));
        let load = async {
            let (runner, files) = futures::try_join!(
                runners.get(placement),
                self.builder.call::<()>(BuilderRequest::EngineFiles(build), &[])
            )?;
            link::quiet().await;
            let options = LoadOptions { engine, webgpu, optimize: config.export.optimize };
            let (Loaded { slot, load_ms }, _) = runner.call(RunnerRequest::Load(options), &files.1).await?;
            report.phases_ms.load = load_ms;
            let mut trial = Trial::new(self.builder.clone(), build, runner, slot, report);
            trial.first_run().await?;
            Ok(trial)
        };
        let loaded: Result<Trial, Failure> = load.await;
        let mut trial = match loaded {
            Ok(trial) => trial,
            Err(failure) => {
                if webgpu || failure.kind == FailureKind::Crashed {
                    runners.retire(placement);
                }
                _ = self.builder.ask::<bool>(BuilderRequest::Release(build), &[]).await;
                return Err(Failure { message: format!("{engine} failed: {failure}"), ..failure });
            }
        };
        step("Checking the outputs".into());
        trial.check().await?;
        Ok(trial)
    }

    /// Reuses or makes the artifact, notes how in `report`, and returns the build's id.
    async fn build(&self, target: Target, mode: CacheMode, report: &mut Report) -> Result<usize, Failure> {
        let start = port::now();
        let key: String = self.builder.ask(BuilderRequest::Key(target.clone()), &[]).await?;
        let store = if mode == CacheMode::Ignore { None } else { Some(Store::open().await) };
        let cached = match &store {
            Some(Ok(store)) if mode == CacheMode::Reuse => store.get(&key).await,
            _ => None,
        };
        let label = target.label();
        let request = BuilderRequest::Build { target, to_store: matches!(store, Some(Ok(_))) };
        let (built, artifact): (Built, _) = self.builder.call(request, &Vec::from_iter(cached.map(Into::into))).await?;
        report.phases_ms.build = port::now() - start;
        let stored = match (store, artifact.first()) {
            (Some(Ok(store)), Some(artifact)) => {
                store.put(&key, &report.model.name, &label, artifact.unchecked_ref()).await
            }
            (Some(Err(reason)), _) => Err(reason),
            _ => Ok(()),
        };
        if let Err(reason) = stored {
            let message = format!(
                "The build was not cached, since {reason}. The figures are not affected; the Cache tab can make room."
            );
            report.warnings.push(Warning::new("not-cached", message));
        }
        (report.cache, report.build) = (CacheUse { state: mode.state(built.reused), key }, built.record);
        Ok(built.id)
    }
}
