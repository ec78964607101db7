//! Every setting of a run. It lives in the page's query, so that a link reproduces the run.

use std::collections::BTreeMap;

use runner::Optimizer;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::{
    BuildOptions, ExampleSettings, Limits, Optimize, Ort, OrtTarget, Precision, Scope, WorkloadSettings, has_scope,
};

/// The timed runs of one inference, unless `iterations` is set.
pub const USUAL_ITERATIONS: usize = 20;
/// The fewest runs before the first sample, unless `warmup` is set.
pub const FEWEST_WARM_UPS: usize = 3;
/// A visitor's connection in Mbit/s, unless `network` is set.
pub const USUAL_NETWORK: f64 = 20.0;

macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($variants:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
        pub enum $name { #[default] $($variants)* }
    };
}

choices!(Device {
    Auto,
    Cpu,
    #[strum(to_string = "webgpu", serialize = "gpu", serialize = "cuda")]
    Webgpu,
    /// WebGPU, with the nodes that it cannot run on the CPU.
    Split
});
choices!(
    /// `Stock` is rten alone. `Tuned` has our own kernels between its graphs.
    Kernels { Tuned, Stock }
);
choices!(Runtime { Rust, Onnxruntime });
choices!(
    /// When ONNX Runtime joins rten as a reference. `Auto` asks it about rten's own results after the timing,
    /// `Onnxruntime` asks it first, and `Rten` asks it only where rten leaves a doubt.
    Reference { Auto, Onnxruntime, Rten }
);
choices!(
    /// How much of its own optimizer an engine is asked to use.
    EngineOptimize { All, None, Basic, Extended, Match }
);
choices!(
    /// As the result of detection, `Auto` means none of the others.
    Modality { Auto, Text, Vision, Audio }
);
choices!(
    /// What of a decoder is timed: the whole prompt, or one new token after a filled cache.
    Phase { Prefill, Decode }
);

choices!(
    /// What a model's answers are, and so how two of them are compared.
    Task {
        Auto, Embedding, Classification, MultiLabel, Ranking, Regression, Tokens, Entities, Transcript, Detection,
        Segmentation, Tensor
    }
);
choices!(
    /// How the vectors of a text's tokens become one embedding.
    Pooling { Auto, Mean, Cls, Last, Max }
);
choices!(
    /// `Timed` judges the inputs of the timed run alone, which takes no further run.
    JudgeOn { Examples, Timed }
);
choices!(
    /// `Keep` keeps an image's proportions, for a model that takes any size.
    ImageFit { Auto, Crop, Letterbox, Stretch, Keep }
);
choices!(
    /// What one timed run is. In a job that has been resolved, `Auto` is one inference.
    Workload { Auto, Inference, Generate, Stream, Pipeline }
);
choices!(
    /// `Auto` is the head that a checkpoint's `architectures` names.
    HeadChoice { Auto, None }
);
choices!(ImageChannels { Auto, Rgb, Bgr });

impl Device {
    pub fn uses_gpu(self) -> bool {
        matches!(self, Self::Webgpu | Self::Split)
    }
}

impl HeadChoice {
    pub fn is_auto(&self) -> bool {
        *self == Self::Auto
    }
}

impl EngineOptimize {
    /// What a stored config that does not say was run with.
    fn unsaid() -> Self {
        Self::Match
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Warmup {
    /// Until the browser's compiler has settled.
    #[default]
    Auto,
    #[serde(untagged)]
    Runs(usize),
}

impl Warmup {
    pub(super) fn of(runs: Option<usize>) -> Self {
        runs.map_or(Self::Auto, Self::Runs)
    }

    pub fn runs(self) -> Option<usize> {
        if let Self::Runs(runs) = self { Some(runs) } else { None }
    }
}

/// The values that the user gave an input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Values {
    /// Repeated until the tensor is full.
    List(Vec<f64>),
    /// Uniform, with both ends included.
    Range(f64, f64),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InputSettings {
    pub modality: Modality,
    pub batch: Option<usize>,
    pub phase: Phase,
    /// Tokens already in the cache at a decode step.
    pub context: Option<usize>,
    /// Sizes of free axes, by the axis's name.
    pub dims: BTreeMap<String, usize>,
    /// Whole shapes, by the input's name.
    pub shapes: BTreeMap<String, Vec<usize>>,
    pub values: BTreeMap<String, Values>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    /// A Hub id or a URL.
    pub model: Option<String>,
    pub file: Option<String>,
    pub revision: Option<String>,
    pub hub: Option<String>,
    #[serde(skip_serializing_if = "HeadChoice::is_auto")]
    pub head: HeadChoice,
    pub device: Device,
    pub runtime: Runtime,
    #[serde(skip_serializing_if = "Ort::is_auto")]
    pub ort: Ort,
    pub reference: Reference,
    #[serde(default = "EngineOptimize::unsaid")]
    pub engine_optimize: EngineOptimize,
    pub kernels: Kernels,
    #[serde(flatten)]
    pub export: BuildOptions,
    #[serde(flatten)]
    pub inputs: InputSettings,
    #[serde(flatten)]
    pub examples: ExampleSettings,
    #[serde(flatten)]
    pub work: WorkloadSettings,
    #[serde(skip_serializing_if = "Limits::is_empty")]
    pub limits: Limits,
    /// Whether the build is also loaded and checked on each `ort`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub works_on: bool,
    /// A gate: where the build must be right.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub must_work_on: Vec<OrtTarget>,
    /// In Mbit/s. `None` for the usual.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<f64>,
    pub warmup: Warmup,
    /// `None` is `auto`.
    pub iterations: Option<usize>,
    /// Seconds for which to time at least, though that takes more than `iterations`.
    pub duration: Option<f64>,
    /// Seconds for which to go on past `iterations` until the mean is stable.
    pub until_stable: Option<usize>,
    /// `None` is `auto`.
    pub threads: Option<usize>,
    /// Whether it only builds and checks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub untimed: bool,
    pub module: Option<String>,
    /// Whether each operator is timed too.
    pub operators: bool,
    /// The user's correction of a simulated model's architecture.
    pub simulate: Option<String>,
    /// Whether a report may hold what was generated from the user's examples.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub report_text: bool,
    pub rebuild: bool,
    pub ignore_cache: bool,
    pub run: bool,
}

/// Named export configs: label, level and type.
pub const PRESETS: [(&str, Optimize, Precision); 5] = [
    ("As exported", Optimize::None, Precision::Source),
    ("Default", Optimize::O1, Precision::Source),
    ("Fused", Optimize::O2, Precision::Source),
    ("Half size", Optimize::O2, Precision::Fp16),
    ("Quarter size", Optimize::O2, Precision::Int8),
];

impl Config {
    /// The settings that carry over to the next visit: none that belong to one model or one run.
    pub fn remembered(&self) -> Self {
        self.without(|name| {
            !has_scope(name, Scope::Remembered)
                || (name == "dtype" && self.export.dtype.row().needs_examples)
                || (name == "ort" && self.ort == Ort::Own)
        })
    }

    /// The build of ONNX Runtime that it runs on, or falls back to.
    pub fn ort_in_use(&self) -> Ort {
        if self.runtime == Runtime::Onnxruntime { self.ort } else { Ort::Auto }
    }

    /// What `simulate` says of the architecture, unless it leaves that to the guess.
    pub fn correction(&self) -> Option<&str> {
        self.simulate.as_deref().filter(|text| !text.eq_ignore_ascii_case("auto"))
    }

    /// The settings in use that only a benchmark heeds.
    pub fn for_benchmarks_alone(&self) -> Vec<String> {
        self.scoped(|scope| (scope == Scope::BenchmarkOnly).then_some(())).into_iter().map(|(name, ())| name).collect()
    }

    /// What `engine_optimize` asks for, at this config's `optimize`.
    pub fn optimizer(&self) -> Optimizer {
        use EngineOptimize::{All, Basic, Extended, Match};
        match (self.engine_optimize, self.export.optimize) {
            _ if !self.ort_in_use().takes_session_options() => Optimizer::All,
            (EngineOptimize::None, _) | (All | Match, Optimize::None) => Optimizer::Off,
            (Basic, _) | (Match, Optimize::O1) => Optimizer::Basic,
            (Extended, _) | (Match, Optimize::O2) => Optimizer::Extended,
            (All | Match, _) => Optimizer::All,
        }
    }

    /// The threads for a CPU engine on a page that may use them.
    pub fn thread_count(&self, logical_cores: usize) -> usize {
        // Past four, logical cores are usually hyperthreads or efficiency cores, which slow a matrix product down.
        self.threads.unwrap_or(if logical_cores <= 4 { logical_cores.max(1) } else { (logical_cores / 2).clamp(4, 8) })
    }
}
