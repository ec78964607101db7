//! Where a model goes when it does not run rightly where it was sent: from WebGPU to the CPU, from an engine's optimizer
//! to none, and in a plain benchmark from the Rust engines to ONNX Runtime. The report gives the reason.

use contract::protocol::Failure;
use contract::reports::{Adapter, Environment, Warning};
use contract::settings::{Config, Device, EngineKind};
use runner::Optimizer;

use crate::runners::{Placement, Runners};
use crate::session::Session;
use crate::trial::Trial;

/// Why a trial cannot be used, as a sentence.
fn fault(trial: &Result<Trial, Failure>) -> Option<String> {
    match trial {
        Ok(Trial { report, .. }) => {
            Some(format!("{} failed the output check. {}", report.engine, report.check.failure()?))
        }
        Err(failure) => Some(failure.cause()),
    }
}

fn may_split(config: &Config) -> bool {
    config.device != Device::Split && !EngineKind::of(config.runtime, Device::Split).row().leaves_nodes_on_cpu
}

/// The CPU's placement, if that is where `config` will go without trying WebGPU.
pub(crate) fn certain_placement(
    config: &Config,
    adapter: &Result<Adapter, String>,
    environment: &Environment,
) -> Option<Placement> {
    let on_cpu = config.device == Device::Cpu || unsuitable_adapter(config, adapter).is_some();
    on_cpu.then(|| Placement::new(config, Device::Cpu, environment))
}

fn unsuitable_adapter<'a>(config: &Config, adapter: &'a Result<Adapter, String>) -> Option<&'a str> {
    match adapter {
        Ok(adapter) if adapter.software && config.device == Device::Auto => {
            Some("this browser has only a software adapter")
        }
        Ok(_) => None,
        Err(reason) => Some(reason),
    }
}

impl Session {
    /// As [`Session::prepare`], but on ONNX Runtime where the runtime that `config` asks for fails or is wrong.
    pub async fn prepare_on_any_runtime(&mut self, config: &Config, runners: &Runners) -> Result<Trial, Failure> {
        let first = self.prepare(config, runners).await;
        let other = Config { runtime: EngineKind::unlowered().row().runtime, ..config.clone() };
        let may_help = other.runtime != config.runtime && first.as_ref().err().is_none_or(Failure::is_the_engines);
        let Some(reason) = fault(&first).filter(|_| may_help) else { return first };
        self.lab.note(format!("Falling back to ONNX Runtime. {reason}"));
        runners.retire(Placement::new(config, Device::Cpu, &self.base.environment));
        match (first, self.prepare(&other, runners).await) {
            (Ok(wrong), second) if fault(&second).is_some() => Ok(wrong),
            (_, Ok(mut trial)) => {
                let of_device = trial.report.fallback.take().map(|reason| format!(" {reason}")).unwrap_or_default();
                trial.report.fallback = Some(reason + &of_device);
                trial.report.config = config.clone();
                Ok(trial)
            }
            (Err(first), Err(second)) => Err(Failure::OnBoth(first.into(), second.into())),
            (wrong, Err(_)) => wrong,
        }
    }

    /// Builds, loads, runs once and checks the whole model. It goes to WebGPU where `config` asks for that, and to the
    /// CPU where WebGPU fails.
    pub async fn prepare(&mut self, config: &Config, runners: &Runners) -> Result<Trial, Failure> {
        let fallback = match (config.device, unsuitable_adapter(config, &self.adapter).map(String::from)) {
            (Device::Cpu, _) => return self.prepare_on_cpu(config, runners).await,
            (Device::Auto, Some(reason)) => {
                let mut trial = self.prepare_on_cpu(config, runners).await?;
                trial.report.warnings.push(Warning::AutoCpu(reason).into());
                return Ok(trial);
            }
            (Device::Webgpu | Device::Split, Some(reason)) => format!("WebGPU is not available: {reason}."),
            (_, None) => {
                let placement = Placement::new(config, Device::Webgpu, &self.base.environment);
                let trial = self.prepare_at(placement, config, None, runners).await;
                match fault(&trial) {
                    Some(reason) if matches!(trial, Err(Failure::Unsupported(..))) && may_split(config) => {
                        format!("{reason} With device=split, only what WebGPU cannot run goes to the CPU.")
                    }
                    Some(reason) if !matches!(trial, Err(Failure::Refused(_))) => reason,
                    _ => return trial,
                }
            }
        };
        self.fall_back(config, runners, fallback).await
    }

    /// `reason` says why it is not on WebGPU.
    pub async fn fall_back(&mut self, config: &Config, runners: &Runners, reason: String) -> Result<Trial, Failure> {
        self.lab.note(format!("Falling back to the CPU. {reason}"));
        runners.retire_gpu();
        let mut trial = self.prepare_on_cpu(config, runners).await?;
        trial.report.fallback = Some(reason);
        Ok(trial)
    }

    /// An engine's optimizer can break a valid graph, so what fails with it is tried without.
    async fn prepare_on_cpu(&mut self, config: &Config, runners: &Runners) -> Result<Trial, Failure> {
        let placement = Placement::new(config, Device::Cpu, &self.base.environment);
        let first = self.prepare_at(placement, config, None, runners).await;
        let was_optimised = placement.engine.row().has_optimizer && config.optimizer() != Optimizer::Off;
        let may_help = was_optimised && first.as_ref().err().is_none_or(Failure::may_be_the_optimizers);
        let Some(reason) = fault(&first).filter(|_| may_help) else { return first };
        self.lab.note(format!("Trying again with the engine's optimizer off. {reason}"));
        runners.retire(placement);
        let plain = placement.without_optimizer();
        match self.prepare_at(plain, config, None, runners).await {
            Ok(mut trial) if trial.report.check.failure().is_none() => {
                trial.report.warnings.push(Warning::OptimizerOff { engine: placement.engine, reason }.into());
                Ok(trial)
            }
            _ => {
                runners.retire(plain);
                first
            }
        }
    }
}
