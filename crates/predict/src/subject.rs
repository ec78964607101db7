//! A model that is being simulated, and the report that its stand-ins add up to.

use contract::reports::cache::CacheUse;
use contract::reports::simulate::{Guess, Simulation, StandIn};
use contract::reports::{
    BuildRecord, Check, Hint, HubIdentity, InputPlan, Memory, ModelIdentity, Report, Throughput, Warning, WarningKind,
    Work,
};
use contract::settings::{Config, Modality, Optimize, Precision, Warmup, names_layers};
use data::inputs::{self, InputError};
use stats::Latency;

use crate::plan::Piece;
use crate::scale::predict;
use crate::workload::{ports, summary};

/// A GPU's time follows the amount of work less closely than a CPU's.
const GPU_UNCERTAINTY: f64 = 1.5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    pub name: String,
    pub hub: Option<HubIdentity>,
    /// Why it was not measured, and how it could be.
    pub reason: String,
    pub guess: Guess,
    pub hints: Vec<Hint>,
}

impl Subject {
    pub fn inputs(&self, config: &Config) -> Result<InputPlan, InputError> {
        inputs::synthetic(&ports(&self.guess.architecture, &self.hints), &config.inputs)
    }

    /// A stand-in has fixed shapes, is never cached, and takes its precision from the name of the file it stands for.
    pub fn stand_in_config(&self, config: &Config, stand_in: &StandIn) -> Config {
        let mut config = Config { inputs: Default::default(), module: None, ignore_cache: true, ..config.clone() };
        config = config.without(|name| names_layers(name) || name == "rounding");
        // A stand-in has no examples to be calibrated on.
        config.export.dtype = config.export.dtype.uncalibrated();
        if config.export.dtype == Precision::Source && config.export.optimize != Optimize::O4 {
            config.export.dtype = match self.file_bits() {
                16 => Precision::Fp16,
                8 => Precision::Int8,
                4 => Precision::Q4,
                _ => Precision::Source,
            };
        }
        if config.export.dtype.is_quantised() && !stand_in.has_matrix() {
            config.export.dtype = Precision::Source;
        }
        config
    }

    fn file_bits(&self) -> u64 {
        // A model's own URL names its file too.
        let by_name = || hub::variant_of(&HubIdentity { file: Some(self.name.clone()), ..HubIdentity::default() });
        self.hub.as_ref().map_or_else(by_name, hub::variant_of).map_or(32, |variant| variant.bits)
    }

    /// `ran` is a stand-in's report, for where and how they all ran. `None` if a piece has no run.
    pub fn report(&self, config: &Config, ran: Report, timed: &[(Piece, Vec<f64>)], floor_ms: f64) -> Option<Report> {
        let model = &self.guess.architecture;
        let inputs = self.inputs(config).ok()?;
        let uncertainty = self.guess.uncertainty * if ran.device.uses_gpu() { GPU_UNCERTAINTY } else { 1.0 };
        let prediction = predict(timed, floor_ms, uncertainty)?;
        let flops: f64 = timed.iter().map(|(piece, _)| piece.times * piece.stand_in.flops()).sum();
        let file_bytes = model.parameters().saturating_mul(self.file_bits()) / 8;
        let reason = self.reason.clone();
        let guess = Guess { uncertainty, ..self.guess.clone() };
        let BuildRecord { opset, stored, floats, computed, arithmetic, .. } = ran.build;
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
            cache: CacheUse { key: String::new(), ..ran.cache },
            model: ModelIdentity {
                converted: None,
                name: self.name.clone(),
                hash: String::new(),
                hub: self.hub.clone(),
                summary: summary(model),
            },
            config: config.clone(),
            inputs,
            work: Work { flops: (!model.family.is_other()).then_some(flops as u64), ..Work::default() },
            build: BuildRecord { opset, stored, floats, computed, arithmetic, ..BuildRecord::default() },
            simulation: Some(Simulation { reason, guess, parts: prediction.parts, elapsed_ms: 0.0 }),
            ..Report::default()
        };
        let of_the_machine =
            [WarningKind::AutoCpu, WarningKind::OneThread, WarningKind::SoftwareAdapter, WarningKind::HiddenTab];
        report
            .warnings
            .extend(ran.warnings.into_iter().filter(|warning| of_the_machine.iter().any(|&kind| warning.is(kind))));
        report.warnings.extend(self.left_out(config).map(Into::into));
        Some(report)
    }

    /// The settings that a simulation cannot honour.
    fn left_out(&self, config: &Config) -> Option<Warning> {
        let usual = Config::default();
        let modality = config.inputs.modality;
        let settings = [
            ("module", config.module.is_some()),
            ("operators", config.operators),
            ("warmup", config.warmup != Warmup::Auto),
            ("iterations", config.iterations.is_some() || config.until_stable.is_some()),
            ("workload", config.work != usual.work),
            ("duration", config.duration.is_some()),
            ("input values", !config.inputs.values.is_empty()),
            ("modality", modality != Modality::Auto && Some(modality) != self.guess.architecture.family.modality()),
            ("keep", config.export.keep.is_some()),
            ("block sizes", !config.export.block_sizes.is_empty()),
            ("calibration, for which int8 stands in", config.export.dtype.row().needs_examples),
            ("weights of under 4 bits", self.file_bits() < 4),
        ];
        let names: Vec<&str> = settings.iter().filter(|(_, set)| *set).map(|&(name, _)| name).collect();
        (!names.is_empty()).then_some(Warning::NotSimulated(names))
    }
}
