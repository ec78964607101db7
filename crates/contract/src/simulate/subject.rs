//! A model that is being simulated, and the report that its stand-ins add up to.

use super::guess::Guess;
use super::plan::Piece;
use super::predict::{Simulation, predict};
use super::stand_in::StandIn;
use crate::check::Check;
use crate::config::{Config, Device, Modality};
use crate::inputs::{self, InputPlan};
use crate::precision::Precision;
use crate::report::{BuildRecord, HubIdentity, Memory, ModelIdentity, Report, Throughput, Work};
use crate::spec::Optimize;
use crate::stats::Latency;
use crate::warnings::{self, Warning};

/// A GPU's time follows the amount of work less closely than a CPU's.
const GPU_UNCERTAINTY: f64 = 1.5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    pub name: String,
    pub hub: Option<HubIdentity>,
    /// Why it was not measured, and how it could be.
    pub reason: String,
    pub guess: Guess,
}

impl Subject {
    pub fn inputs(&self, config: &Config) -> Result<InputPlan, String> {
        inputs::plan(&self.guess.architecture.summary().inputs, &config.inputs, &Default::default(), None)
    }

    /// A stand-in has fixed shapes, is never cached, and takes its precision from the name of the file it stands for.
    pub fn stand_in_config(&self, config: &Config, stand_in: &StandIn) -> Config {
        let mut config = Config { inputs: Default::default(), module: None, ignore_cache: true, ..config.clone() };
        if config.export.dtype == Precision::Source && config.export.optimize != Optimize::O4 {
            config.export.dtype = match self.file_bits() {
                16 => Precision::Fp16,
                8 => Precision::Int8,
                _ => Precision::Source,
            };
        }
        if config.export.dtype == Precision::Int8 && !stand_in.has_matrix() {
            config.export.dtype = Precision::Source;
        }
        config
    }

    fn file_bits(&self) -> u64 {
        self.hub.as_ref().and_then(HubIdentity::variant).map_or(32, |variant| variant.bits)
    }

    /// `ran` is a stand-in's report, for where and how they all ran. `None` if a piece has no run.
    pub fn report(&self, config: &Config, ran: Report, timed: &[(Piece, Vec<f64>)], floor_ms: f64) -> Option<Report> {
        let (model, inputs) = (&self.guess.architecture, self.inputs(config).ok()?);
        let uncertainty = self.guess.uncertainty * if ran.device == Device::Webgpu { GPU_UNCERTAINTY } else { 1.0 };
        let prediction = predict(timed, floor_ms, uncertainty)?;
        let flops: f64 = timed.iter().map(|(piece, _)| piece.times * piece.stand_in.flops()).sum();
        let file_bytes = model.parameters().saturating_mul(self.file_bits()) / 8;
        let (reason, guess) = (self.reason.clone(), Guess { uncertainty, ..self.guess.clone() });
        let BuildRecord { opset, stored, computed, arithmetic, .. } = ran.build;
        let mut report = Report {
            schema: ran.schema,
            simulated: true,
            created: ran.created,
            engine: ran.engine,
            device: ran.device,
            fallback: ran.fallback,
            threads: ran.threads,
            environment: ran.environment,
            latency_ms: Latency { mean: prediction.latency_ms, ..Latency::default() },
            latency_range_ms: Some(prediction.range_ms.into()),
            throughput: Throughput::new(&inputs, prediction.latency_ms),
            file_bytes,
            memory: Memory::estimated(file_bytes),
            check: Check { reason: Some("A simulated profile has no outputs to check.".into()), ..Check::default() },
            cache: crate::cache::CacheUse { key: String::new(), ..ran.cache },
            model: ModelIdentity {
                name: self.name.clone(),
                hash: String::new(),
                hub: self.hub.clone(),
                summary: model.summary(),
            },
            config: config.clone(),
            inputs,
            work: Work { flops: (!model.family.is_other()).then_some(flops as u64), ..Work::default() },
            build: BuildRecord { opset, stored, computed, arithmetic, ..BuildRecord::default() },
            simulation: Some(Simulation { reason, guess, parts: prediction.parts, elapsed_ms: 0.0 }),
            ..Report::default()
        };
        report.warnings = warnings::of_run(&Report { config: Config::default(), ..report.clone() });
        report
            .warnings
            .extend(ran.warnings.into_iter().filter(|warning| ["auto-cpu", "one-thread"].contains(&&*warning.kind)));
        report.warnings.extend(self.left_out(config));
        Some(report)
    }

    /// The settings that a simulation cannot honour.
    fn left_out(&self, config: &Config) -> Option<Warning> {
        let (usual, modality) = (Config::default(), config.inputs.modality);
        let settings = [
            ("module", config.module.is_some()),
            ("warmup", config.warmup != usual.warmup),
            ("iterations", config.iterations != usual.iterations || config.until_stable.is_some()),
            ("input values", !config.inputs.values.is_empty()),
            ("modality", modality != Modality::Auto && Some(modality) != self.guess.architecture.family.modality()),
            ("weights of under 8 bits", self.file_bits() < 8),
        ];
        let names: Vec<&str> = settings.iter().filter(|(_, set)| *set).map(|&(name, _)| name).collect();
        let message =
            format!("A simulation does not take account of: {}. Measure the real model for that.", names.join(", "));
        (!names.is_empty()).then(|| Warning::new("not-simulated", message))
    }
}
