//! The record of one run. Its JSON is a stored format: add fields with defaults, and never rename or remove one.

use std::collections::BTreeMap;

use runner::Optimizer;
use serde::{Deserialize, Serialize};
use stats::Latency;

use crate::format;
use crate::reports::cache::CacheUse;
use crate::reports::simulate::Simulation;
use crate::reports::{
    Axis, Check, Converted, Data, Divergence, Download, FirstAnswer, Gate, Generation, InputPlan, ModelSummary,
    ModuleResult, ModuleTree, NodePlacement, Notice, OperatorProfile, OperatorTime, OrtIdentity, Part, PassRecord,
    Quality, Sound, Split, StepProfile, Stream, WarningKind, WorksOn,
};
use crate::settings::{
    Arithmetic, Config, Device, EngineKind, Kernels, Ort, Precision, Storage, arithmetic_label, short_version,
};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub schema: u32,
    pub simulated: bool,
    /// What the user called this run.
    pub name: Option<String>,
    /// ISO 8601, in UTC.
    pub created: String,
    pub engine: EngineKind,
    /// Where it really ran: never `auto`.
    pub device: Device,
    /// Why it did not run on the device or the runtime that was asked for.
    pub fallback: Option<String>,
    /// How much of its own optimizer the engine used, if it has one.
    pub engine_optimize: Option<Optimizer>,
    /// Those that really ran, on the Rust CPU engine: `stock` where no layer suits one of ours.
    pub kernels: Option<Kernels>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Box<Split>>,
    pub threads: usize,
    pub samples_ms: Vec<f64>,
    /// Above 1 when one inference is too short for the clock, and each sample is the mean of that many.
    pub runs_per_sample: usize,
    /// The runs before the first sample. `None` where that was not counted.
    pub warmups: Option<usize>,
    pub latency_ms: Latency,
    /// Of a simulated profile.
    pub latency_range_ms: Option<(f64, f64)>,
    pub throughput: Throughput,
    /// Of the source, with its external data.
    pub file_bytes: u64,
    pub memory: Memory,
    pub check: Check,
    /// `None` for a simulation, and where the source's answers could not be had.
    pub quality: Option<Quality>,
    pub gates: Vec<Gate>,
    /// `None` where that was not noted: see [`Report::timed_on`].
    pub timed_on: Option<Data>,
    pub cache: CacheUse,
    pub modules: Vec<ModuleResult>,
    /// Empty unless modules were profiled.
    pub module_tree: ModuleTree,
    /// In the order that they ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<OperatorTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_profile: Option<OperatorProfile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<NodePlacement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub divergence: Option<Box<Divergence>>,
    /// On WebGPU, an empty submit and read-back.
    pub gpu_floor_ms: Option<f64>,
    /// How many of those a run waits for.
    pub gpu_read_backs: Option<usize>,
    /// What this engine on this device costs a page to download, gzipped.
    pub engine_download_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_answer_ms: Option<FirstAnswer>,
    /// What the download in that is computed from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_download: Option<Download>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub works_on: Vec<WorksOn>,
    pub simulation: Option<Simulation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<Generation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<Stream>,
    /// Where several files ran as one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// Where the modules or the operators of more than one inference were timed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepProfile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sound: Option<Sound>,
    /// The mean time of a run ÷ the length of its `sound`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_time_factor: Option<f64>,
    pub model: ModelIdentity,
    pub config: Config,
    pub inputs: InputPlan,
    pub work: Work,
    pub build: BuildRecord,
    pub phases_ms: Phases,
    pub environment: Environment,
    pub warnings: Vec<Notice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Throughput {
    pub value: f64,
    pub unit: String,
    pub items_per_run: u64,
    pub runs_per_second: f64,
}

impl Throughput {
    pub fn new(inputs: &InputPlan, mean_ms: f64) -> Self {
        let runs_per_second = if mean_ms > 0.0 { 1000.0 / mean_ms } else { 0.0 };
        let items_per_run = inputs.items_per_run;
        let unit = inputs.unit.clone();
        Self { value: items_per_run as f64 * runs_per_second, unit, items_per_run, runs_per_second }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// 1.5 × the source's size.
    pub estimated_bytes: u64,
    /// `wasm_bytes + gpu_bytes`; `None` when nothing was measured.
    pub measured_bytes: Option<u64>,
    pub wasm_bytes: u64,
    pub gpu_bytes: u64,
}

impl Memory {
    pub fn estimated(file_bytes: u64) -> Self {
        Self { estimated_bytes: file_bytes + file_bytes / 2, ..Self::default() }
    }

    pub fn measured(file_bytes: u64, wasm_bytes: u64, gpu_bytes: u64) -> Self {
        Self { measured_bytes: Some(wasm_bytes + gpu_bytes), wasm_bytes, gpu_bytes, ..Self::estimated(file_bytes) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelIdentity {
    pub name: String,
    /// BLAKE3, over the model and its external data.
    pub hash: String,
    pub hub: Option<HubIdentity>,
    /// Of a checkpoint.
    pub converted: Option<Converted>,
    pub summary: ModelSummary,
}

impl ModelIdentity {
    /// What a checkpoint was rounded to as it was read. It then has no source to agree with.
    pub fn rounded_to(&self) -> Option<Precision> {
        self.converted.as_ref()?.rounded_to
    }

    /// The start of its hash, which tells two files of one name apart. A simulated model has none.
    pub fn short_hash(&self) -> &str {
        self.hash.get(..8).unwrap_or_default()
    }

    /// Such as "model.onnx (1a2b3c4d)".
    pub fn label(&self) -> String {
        match self.short_hash() {
            "" => self.name.clone(),
            hash => format!("{} ({hash})", self.name),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HubIdentity {
    pub id: String,
    pub commit: Option<String>,
    pub file: Option<String>,
    /// The repo's pipeline tag.
    pub task: Option<String>,
    /// As in its config.json, where the Hub says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_type: Option<String>,
}

impl HubIdentity {
    /// Where a repo's model usually is.
    pub const USUAL_PATHS: [&str; 2] = ["onnx/model.onnx", "model.onnx"];

    /// The id, with the file unless that is the usual one.
    pub fn name(&self) -> String {
        match self.file.as_deref().filter(|file| !Self::USUAL_PATHS.contains(file)) {
            Some(file) => format!("{}/{file}", self.id),
            None => self.id.clone(),
        }
    }
}

/// The source's arithmetic at the bound shapes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// `None` without a trace, or when a loop or an operator of unknown cost hides some of them.
    pub flops: Option<u64>,
    pub flops_by_operator: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildRecord {
    /// Of the built, standard file.
    pub file_bytes: u64,
    /// Over 6 MB it is from samples of the file.
    pub gzip_bytes: Option<u64>,
    pub opset: i64,
    /// For a quantised model, that of its quantised weights, however many others it has.
    pub stored: Storage,
    /// Of most of the weights that are not quantised.
    pub floats: Storage,
    pub computed: Arithmetic,
    /// `stored` and `computed` in words.
    pub arithmetic: String,
    pub passes: Vec<PassRecord>,
    /// The builder's wasm memory when the build ended, the source and its trace included.
    pub builder_bytes: u64,
}

impl BuildRecord {
    /// For a run whose engine has fused its layers with the rounding around them.
    pub fn compute_on_codes(&mut self, model: &ModelSummary) {
        let has = |ops: &[&str]| model.operators.iter().any(|count| ops.contains(&count.op.as_str()));
        self.computed = Arithmetic::Int8;
        self.arithmetic = match (has(&["Conv"]), has(&["MatMul", "Gemm"])) {
            (true, true) => "int8 convolutions and matrix products, the rest in fp32".into(),
            (true, false) => "int8 convolutions, the rest in fp32".into(),
            _ => arithmetic_label(self.stored, self.computed, Arithmetic::Fp32),
        };
    }

    /// For a run whose floats are computed in fp16.
    pub fn compute_in_fp16(&mut self) {
        if self.computed == Arithmetic::Fp32 {
            self.computed = Arithmetic::Fp16;
        }
        self.arithmetic = arithmetic_label(self.stored, self.computed, Arithmetic::Fp16);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Phases {
    /// `None` for a local file.
    pub download: Option<f64>,
    /// Reading, hashing and parsing the source.
    pub read: f64,
    /// Binding the inputs and tracing the source.
    pub trace: f64,
    /// Building, or on a hit reading and verifying the artifact.
    pub build: f64,
    /// Starting the engine's worker and its library, with their download if the browser lacks them.
    pub start: f64,
    /// The engine's own loading of the built model.
    pub load: f64,
    pub first_run: f64,
    pub check: f64,
    /// Running the source and the build on the examples, with the loading of the source.
    pub judge: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Adapter {
    pub name: String,
    pub software: bool,
    pub shader_f16: bool,
}

impl std::fmt::Display for Adapter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.name, if self.software { " (software)" } else { "" })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub browser: String,
    pub adapter: Option<Adapter>,
    pub cores: usize,
    pub isolated: bool,
    pub simd: bool,
    /// Whether the timed engine used fused multiply-add, which makes rten much faster.
    pub relaxed_simd: bool,
    pub clock_step_ms: f64,
    pub versions: BTreeMap<String, String>,
    /// Where ONNX Runtime was the engine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ort: Option<OrtIdentity>,
}

impl Environment {
    pub fn has_shader_f16(&self) -> bool {
        self.adapter.as_ref().is_some_and(|adapter| adapter.shader_f16)
    }

    pub fn is_same_machine(&self, other: &Self) -> bool {
        let same_adapter = self.adapter.as_ref().zip(other.adapter.as_ref()).is_none_or(|(a, b)| a == b);
        self.browser == other.browser && self.cores == other.cores && same_adapter
    }
}

impl Report {
    /// `None` where it was only built and checked.
    pub fn mean_ms(&self) -> Option<f64> {
        (!self.config.untimed).then_some(self.latency_ms.mean)
    }

    /// With all that follows from them.
    pub fn with_samples(self, samples_ms: Vec<f64>) -> Self {
        let latency_ms = Latency::of(&samples_ms);
        let throughput = Throughput::new(&self.inputs, latency_ms.mean);
        let sound = self.sound.filter(|_| !samples_ms.is_empty());
        let real_time_factor = sound.map(|sound| latency_ms.mean / 1000.0 / sound.seconds);
        Self { samples_ms, latency_ms, throughput, real_time_factor, ..self }
    }

    pub fn warning(&self, kind: WarningKind) -> Option<&Notice> {
        self.warnings.iter().find(|warning| warning.is(kind))
    }

    /// What timing them added to each operator, where that distorts their shares. On WebGPU the CPU and the GPU overlap,
    /// so there the sum does not tell.
    pub fn overhead_ms(&self) -> Option<f64> {
        const DISTORTING: f64 = 1.25;
        let OperatorProfile { sum_ms, whole_ms, .. } =
            self.operator_profile.as_ref().filter(|_| self.device == Device::Cpu)?;
        let kernels: usize = self.operators.iter().map(OperatorTime::kernels).sum();
        (*sum_ms > DISTORTING * whole_ms).then(|| (sum_ms - whole_ms) / kernels as f64)
    }

    /// Whether its build rounds or approximates, its check failed, or it holds a NaN or an overflow.
    pub fn may_have_an_error(&self) -> bool {
        const ROUNDING: f64 = 1e-5;
        let Check { build_error, nan_count, .. } = &self.check;
        let differs =
            build_error.as_ref().is_some_and(|error| error.relative_error > ROUNDING || error.mismatch.is_some());
        let is_out_of_range = *nan_count > 0 || self.warning(WarningKind::Fp16Overflow).is_some();
        differs || is_out_of_range || self.check.failure().is_some() || self.config.export.precision().narrows()
    }

    pub fn timed_on(&self) -> Data {
        self.timed_on.unwrap_or(if self.inputs.has_brought() { Data::Tensors } else { Data::Synthetic })
    }

    /// Follows "timed on".
    pub fn timed_on_words(&self) -> &str {
        self.generation.as_ref().map_or(self.timed_on().as_timed(), |generation| &generation.prompted_by)
    }

    /// The build that it ran on, or `auto` on another engine.
    pub fn ort(&self) -> Ort {
        self.environment.ort.as_ref().map(|ort| ort.name).unwrap_or_default()
    }

    /// Such as "rten on the CPU, 2 threads".
    pub fn where_it_ran(&self) -> String {
        let engine = match self.environment.ort.as_ref().filter(|ort| !ort.name.is_auto()) {
            Some(OrtIdentity { name, version, .. }) => format!("{} {} ({name})", self.engine, short_version(version)),
            None => self.engine.to_string(),
        };
        let threads = self.threads;
        let ours = if self.kernels == Some(Kernels::Tuned) { ", tuned kernels" } else { "" };
        if !self.device.uses_gpu() {
            return format!("{engine} on the CPU, {threads} thread{}{ours}", if threads == 1 { "" } else { "s" });
        }
        let named = |adapter: &Adapter| {
            format!(", {}{}", if adapter.software { "software adapter " } else { "" }, adapter.name)
        };
        let rest = self.split.as_ref().map(|split| format!(", and {} on the CPU", split.division.cpu_engine));
        format!(
            "{engine} on WebGPU{}{ours}{}",
            self.environment.adapter.as_ref().map(named).unwrap_or_default(),
            rest.unwrap_or_default()
        )
    }

    /// Such as "O1", with the engine's optimizer where that is not the usual one.
    pub fn optimized_as(&self) -> String {
        let level = self.config.export.optimize;
        let usual = Config { engine_optimize: Default::default(), ..self.config.clone() }.optimizer();
        match self.engine_optimize.filter(|&own| own != usual) {
            Some(own) => format!("{level}, engine's optimizer {own}"),
            None => level.to_string(),
        }
    }

    /// What a fallback led to, such as "Ran on the CPU".
    pub fn fallen_back_to(&self) -> &'static str {
        if self.engine.row().runtime == self.config.runtime { "Ran on the CPU." } else { "Ran on ONNX Runtime." }
    }

    /// How much work one run is.
    pub fn shapes(&self) -> String {
        match (&self.generation, &self.stream) {
            (Some(made), _) => format!("{} after {}", format::counted(made.token_count(), "token"), made.prompt_tokens),
            (_, Some(stream)) => {
                format!("{} chunks of {}", format::count(stream.chunks as u64), format::duration(stream.chunk_ms))
            }
            _ if self.parts.is_empty() => self.axes(),
            _ => Vec::from_iter(
                self.parts.iter().map(|part| format!("{} × {} ({})", part.calls, part.name, part.shapes)),
            )
            .join(" + "),
        }
    }

    fn axes(&self) -> String {
        let describe =
            |axis: &Axis| format!("{} {}{}", axis.name, axis.size, if axis.guessed { " (guessed)" } else { "" });
        Some(format::first_few(self.inputs.axes.iter().map(describe), 12).join(", "))
            .filter(|axes| !axes.is_empty())
            .unwrap_or_else(|| self.inputs.inputs.first().map(|input| format::shape(&input.shape)).unwrap_or_default())
    }
}
