//! From a config to a trial. A model that does not run rightly where it was sent goes from WebGPU to the CPU, from an
//! engine's optimizer to none, and in a plain benchmark from the Rust engines to ONNX Runtime. The report gives the reason.

use contract::protocol::Failure;
use contract::reports::{Adapter, Warning};
use contract::settings::{Config, Device, EngineKind, Lowering, Workload};
use runner::Optimizer;
use runner::calls::MemoryUsage;

use super::Trial;
use crate::host::{Lab, Placement, Runners, ort_build};
use crate::parts::{LoadRequest, Loading, ModelSet, Part, RunPurpose};
use crate::workload;

pub(crate) struct TrialLoader<'a> {
    pub(super) models: &'a mut ModelSet,
    pub(super) runners: &'a Runners,
    pub(super) purpose: RunPurpose,
    /// For the next trial, and begun before its inputs were made.
    pub(super) preloaded: Option<Loading>,
}

/// Why a trial cannot be used, as a sentence.
fn fault(trial: &Result<Trial, Failure>) -> Option<String> {
    match trial {
        Ok(trial) => Some(format!("{} failed the output check. {}", trial.engine(), trial.check.failure()?)),
        Err(failure) => Some(failure.cause()),
    }
}

fn may_split(config: &Config) -> bool {
    let is_asked_for = config.device == Device::Split;
    let splits_itself = EngineKind::of(config.runtime, Device::Split).row().leaves_nodes_on_cpu;
    !is_asked_for && !splits_itself && config.work.workload != Workload::Generate
}

/// Why WebGPU is not to be tried.
pub(super) fn webgpu_obstacle(lab: &Lab, config: &Config, adapter: &Result<Adapter, String>) -> Option<String> {
    let lacking = ort_build(&*lab.host, config.ort_in_use()).ok().filter(|build| !build.has_webgpu());
    lacking.map(|build| format!("{build} has no WebGPU")).or_else(|| match adapter {
        Ok(adapter) if adapter.software && config.device == Device::Auto => {
            Some("this browser has only a software adapter".into())
        }
        Ok(_) => None,
        Err(reason) => Some(reason.clone()),
    })
}

impl<'a> TrialLoader<'a> {
    pub fn new(models: &'a mut ModelSet, runners: &'a Runners, purpose: RunPurpose) -> Self {
        Self { models, runners, purpose, preloaded: None }
    }

    pub fn models(&mut self) -> &mut ModelSet {
        self.models
    }

    /// As [`TrialLoader::load`], but on ONNX Runtime where the runtime that `config` asks for fails or is wrong.
    pub async fn load_on_any_runtime(&mut self, config: &Config) -> Result<Trial, Failure> {
        let first = self.load(config).await;
        let other = Config { runtime: EngineKind::unlowered().row().runtime, ..config.clone() };
        let may_help = other.runtime != config.runtime && first.as_ref().err().is_none_or(Failure::is_the_engines);
        let Some(reason) = fault(&first).filter(|_| may_help) else { return first };
        self.models.lab.note(format!("Falling back to ONNX Runtime. {reason}"));
        self.runners.retire(self.placement(config, Device::Cpu));
        match (first, self.load(&other).await) {
            (Ok(wrong), second) if fault(&second).is_some() => Ok(wrong),
            (_, Ok(trial)) => {
                let of_device = trial.fallback.as_ref().map(|reason| format!(" {reason}")).unwrap_or_default();
                Ok(Trial { fallback: Some(reason + &of_device), config: config.clone(), ..trial })
            }
            (Err(first), Err(second)) => Err(Failure::OnBoth(first.into(), second.into())),
            (wrong, Err(_)) => wrong,
        }
    }

    /// It goes to WebGPU where `config` asks for that, and to the CPU where WebGPU fails.
    pub async fn load(&mut self, config: &Config) -> Result<Trial, Failure> {
        let unsuitable = webgpu_obstacle(&self.models.lab, config, &self.models.subject().adapter);
        let fallback = match (config.device, unsuitable) {
            (Device::Cpu, _) => return self.load_on_cpu(config).await,
            (Device::Auto, Some(reason)) => {
                let mut trial = self.load_on_cpu(config).await?;
                trial.warnings.push(Warning::AutoCpu(reason));
                return Ok(trial);
            }
            (Device::Webgpu | Device::Split, Some(reason)) => format!("WebGPU is not available: {reason}."),
            (_, None) => {
                let trial = self.load_at(self.placement(config, Device::Webgpu), config).await;
                match fault(&trial) {
                    Some(reason) if matches!(trial, Err(Failure::Unsupported(..))) && may_split(config) => {
                        format!("{reason} With the device split, only what WebGPU cannot run goes to the CPU.")
                    }
                    Some(reason) if !matches!(trial, Err(Failure::Refused(..))) => reason,
                    _ => return trial,
                }
            }
        };
        self.fall_back(config, fallback).await
    }

    /// `reason` says why it is not on WebGPU.
    pub async fn fall_back(&mut self, config: &Config, reason: String) -> Result<Trial, Failure> {
        self.models.lab.note(format!("Falling back to the CPU. {reason}"));
        self.runners.retire_gpu();
        Ok(Trial { fallback: Some(reason), ..self.load_on_cpu(config).await? })
    }

    /// An engine's optimizer can break a valid graph, so what fails with it is tried without.
    async fn load_on_cpu(&mut self, config: &Config) -> Result<Trial, Failure> {
        let placement = self.placement(config, Device::Cpu);
        let first = self.load_at(placement, config).await;
        let was_optimised = placement.engine.row().has_optimizer && config.optimizer() != Optimizer::Off;
        let may_help = was_optimised
            && placement.ort.takes_session_options()
            && first.as_ref().err().is_none_or(Failure::may_be_the_optimizers);
        let Some(reason) = fault(&first).filter(|_| may_help) else { return first };
        self.models.lab.note(format!("Trying again with the engine's optimizer off. {reason}"));
        self.runners.retire(placement);
        let plain = placement.without_optimizer();
        match self.load_at(plain, config).await {
            Ok(mut trial) if trial.check.failure().is_none() => {
                trial.warnings.push(Warning::OptimizerOff { engine: placement.engine, reason });
                Ok(trial)
            }
            _ => {
                self.runners.retire(plain);
                first
            }
        }
    }

    /// There or not at all. Each part is checked on one inference, and then the whole on its first run.
    async fn load_at(&mut self, placement: Placement, config: &Config) -> Result<Trial, Failure> {
        let bound = self.models.bind(config).await?;
        let workload = Box::pin(workload::plan(self.models, &bound, config, self.purpose)).await?;
        let decoding = match placement.engine.row().lowering {
            Lowering::Gpu => workload.at_fixed_shapes(&bound, placement).await?,
            Lowering::Cpu | Lowering::None => None,
        };
        let mut parts = Vec::new();
        let mut peak_bytes = 0;
        for (own, (spec, session)) in bound.iter().zip(&mut self.models.parts) {
            let request = LoadRequest::new(placement, &own.config, self.purpose, self.runners);
            let request = LoadRequest { decoding: decoding.as_ref(), ..request };
            let loaded = Part::load(session, request, self.preloaded.take()).await;
            let mut part =
                loaded.map_err(|failure| if parts.is_empty() { failure } else { failure.about(&spec.path) })?;
            part.spec = spec.clone();
            if bound.len() > 1 {
                let memory = part.runner.ask(MemoryUsage).await?;
                let before = std::mem::replace(&mut peak_bytes, memory.wasm_bytes + memory.gpu_bytes);
                part.memory_bytes = peak_bytes.saturating_sub(before);
            }
            parts.push(part);
        }
        Trial::start(config, parts, workload).await
    }

    fn placement(&self, config: &Config, device: Device) -> Placement {
        Placement::new(config, device, &self.models.subject().model.environment)
    }
}
