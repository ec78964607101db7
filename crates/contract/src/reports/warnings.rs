//! Reasons to doubt a figure, each with a likely cause and a next step.

use serde::{Deserialize, Serialize};
use stats::STABLE_WITHIN;
use strum::{EnumDiscriminants, IntoStaticStr, VariantArray};

use crate::format::{counted, duration, number, percent};
use crate::reports::{NodePlacement, Obstacle};
use crate::settings::{EngineKind, EngineOptimize, Precision};

/// The name of a variant, in kebab case, is the `kind` that scripts may depend on.
#[derive(Clone, Debug, PartialEq, thiserror::Error, EnumDiscriminants)]
#[strum_discriminants(name(WarningKind), derive(IntoStaticStr, VariantArray), strum(serialize_all = "kebab-case"))]
pub enum Warning {
    #[error(
        "Latency drifted from {} to {} during the run, from heat, power saving or other work. Run again with \"until \
         stable\", and compare configs only by a sweep.",
        duration(*.early_ms), duration(*.late_ms)
    )]
    Drift { early_ms: f64, late_ms: f64 },
    #[error(
        "{count} of {samples} samples are far from the rest, likely from other work on this machine. They count in \
         the mean: trust p50, or close other programs."
    )]
    Outliers { count: usize, samples: usize },
    #[error(
        "The first timed run took {}, against a median of {}: the engine was still warming up. Raise the warm-ups.",
        duration(*.first_ms), duration(*.median_ms)
    )]
    ShortWarmup { first_ms: f64, median_ms: f64 },
    #[error(
        "This was timed within {} of {engine}'s first run, while the browser may still be compiling it. That can \
         make every sample several times too slow. Set the warm-ups to auto.",
        duration(*.within_ms)
    )]
    ColdEngine { engine: EngineKind, within_ms: f64 },
    #[error(
        "The time budget ended before the mean was stable to {}. Close other programs, or raise the budget.",
        percent(STABLE_WITHIN)
    )]
    NotStable,
    #[error(
        "One run is shorter than {} steps of the clock ({} each), so each sample is the mean of {runs} runs, and p95 \
         understates the slowest. Raise the batch to time single runs.",
        runner::timing::STEPS_PER_SAMPLE, duration(*.step_ms)
    )]
    CoarseClock { step_ms: f64, runs: usize },
    #[error("The tab was hidden during the run, and browsers slow hidden tabs. Keep it in front and run again.")]
    HiddenTab,
    #[error(
        "WebGPU ran on a software adapter ({0}), so these times say nothing about a GPU. Use a browser with hardware \
         WebGPU, or the CPU."
    )]
    SoftwareAdapter(String),
    #[error("The device \"auto\" chose the CPU, since {0}.")]
    AutoCpu(String),
    #[error(transparent)]
    OneThread(OneThread),
    #[error(
        "The model fails at the default sizes, in {} (node \"{}\"), so it ran with {changes}. Set other sizes under Inputs.",
        .obstacle.op, .obstacle.node
    )]
    SizeFound { obstacle: Obstacle, changes: String },
    #[error(
        "Nothing in the model or beside it gives these sizes, so they are guesses: {}. The time holds for them alone. \
         Set yours under Inputs, or add the model's config files.",
        .0.join(", ")
    )]
    GuessedSizes(Vec<String>),
    #[error("{path} was not used. {reason} Check the sizes under Inputs, and the preprocessing of any examples.")]
    UnreadConfig { path: String, reason: String },
    #[error(
        "The values of {} decide how much work this model does, so the time holds for these values only. Set \
         realistic ones under Inputs, or bring an .npz.",
        .0.join(", ")
    )]
    ValuesDecideWork(Vec<String>),
    #[error("The outputs hold {0} NaN. Give the inputs a range that suits the model, or bring an .npz.")]
    Nan(usize),
    #[error(
        "{count} fp16 value(s) would overflow 65,504 on an engine that computes in fp16; \"{value}\" reaches {}. Set \
         dtype=fp16 on the fp32 source, which keeps such values in fp32, or ship bf16.",
        number(*.largest)
    )]
    Fp16Overflow { count: usize, value: String, largest: f64 },
    #[error(
        "This build's outputs are off from the source's by {} of their largest value. The check only says that the \
         engine ran the build rightly: bring examples to see whether its answers change, or use a more precise build.",
        number(*.0)
    )]
    LargeBuildError(f64),
    #[error(
        "This build agrees with its source at {} ({measure}), on {judged_on}. Look at the worst examples, or use a more \
         precise build.{}",
        crate::reports::format_agreement(*.agreement),
        if *.may_calibrate { " rounding=calibrated often gets nearer at the same size." } else { "" }
    )]
    LowAgreement { agreement: f64, measure: String, judged_on: String, may_calibrate: bool },
    #[error("The examples were not judged, so the agreement is on the timed inputs alone. {0}")]
    NotJudged(String),
    #[error(
        "This build changes the model's numbers, and was judged on synthetic inputs alone. Bring examples and search \
         again before you ship it."
    )]
    SyntheticOnly,
    #[error("The layers could not be measured, so no mixed build was tried. {0}")]
    NotRanked(String),
    #[error("These parts get no examples to be calibrated on, so they were built as int8: {}.", .0.join(", "))]
    NotCalibrated(Vec<String>),
    #[error("The workload could not be profiled in full, and its other figures stand. {0}")]
    StepFailed(String),
    #[error("The time to the first answer could not be measured. {0}")]
    NoFirstAnswer(String),
    #[error(
        "On WebGPU this build of ONNX Runtime ignores the mask of GroupQueryAttention, so a batch with padding gets wrong \
         answers. Run one text at a time, or use the CPU."
    )]
    IgnoredMask,
    #[error("engine-optimize had no effect, since Transformers.js 2 always uses all of the optimizer.")]
    FixedOptimizer,
    #[error("keep had no effect, since dtype={0} converts nothing to a smaller type.")]
    IdleKeep(crate::settings::Precision),
    #[error("These settings had no effect, since dtype={} stores no weights in that way: {}.", .1, .0.join(", "))]
    IdleRounding(Vec<&'static str>, Precision),
    #[error("These settings had no effect, since there are no examples of their kind: {}.", .0.join(", "))]
    IdleSettings(Vec<String>),
    #[error("These settings had no effect, since they are for another workload: {}.", .0.join(", "))]
    IdleWork(Vec<String>),
    #[error(
        "{missed} of {chunks} chunks took longer than the {} of sound that they hold. Give your page a buffer of a few \
         chunks, or use a faster build.",
        duration(*.chunk_ms)
    )]
    MissedDeadlines { missed: usize, chunks: usize, chunk_ms: f64 },
    #[error(
        "The input \"{input}\" is the same made-up value at every chunk, though the output \"{output}\" has its shape. If it \
         is a state, set state.{input} to that output. If not, set it to none."
    )]
    UnpairedInput { input: String, output: String },
    #[error(
        "This checkpoint is too large for fp32, so each tensor was rounded to {0} as it was read. There is no source to \
         run beside it, and no agreement was measured. The output check shows only that the engine computes this build rightly."
    )]
    NoSource(Precision),
    #[error(
        "This checkpoint has no tokenizer.json, which text examples and Transformers.js need. To write it, run \
         AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER) in Python."
    )]
    NoTokenizer,
    #[error(
        "This decoder has no key-value cache, so each step runs all the tokens again. Export it with past, for far more speed."
    )]
    NoCache,
    /// Their names are the user's, and stay out of the report.
    #[error("The .npz has {} that no input of the model takes.", counted(*.0, "array"))]
    UnusedArrays(usize),
    #[error("The server gave no usable answer, so this is {0}. Load it again later for the newest.")]
    Offline(String),
    #[error(
        "The download of \"{0}\" could not be verified, since the Hub listed no size or hash for it. It did open as a model."
    )]
    Unverified(String),
    #[error(
        "The build was not cached, since {0}. The figures are not affected{advice}.",
        advice = if .0.is_lack_of_room() { "; the Cache tab can make room" } else { "" }
    )]
    NotCached(crate::reports::cache::StoreError),
    #[error(
        "An empty submit and read-back takes {} in this browser, and every sample includes {}. Raise the batch to see \
         the GPU's own speed.",
        duration(*.floor_ms),
        if *.read_backs > 1 { format!("{read_backs} of them, since each output is waited for in turn") } else { "one".into() }
    )]
    GpuFloor { floor_ms: f64, read_backs: usize },
    #[error(
        "engine-optimize={asked} has no effect on {engine}, {}. It has on ONNX Runtime.",
        if .engine.row().has_optimizer { "whose optimizer is either off or whole" } else { "which has no optimizer" }
    )]
    NoSuchLevel { engine: EngineKind, asked: EngineOptimize },
    #[error("kernels=stock has no effect on {0}. It has on the Rust engines.")]
    IdleKernels(EngineKind),
    #[error(
        "{engine} was given the {stored} weights as fp32, so the answers are this build's, but the time and the memory are \
         those of fp32. They stay packed only with kernels=tuned, in products, convolutions and tables."
    )]
    Widened { engine: EngineKind, stored: crate::settings::Storage },
    #[error("{count} of {modules} modules have no time. The first is {path}: {problem}")]
    ModulesFailed { count: usize, modules: usize, path: String, problem: String },
    #[error("The operators could not be timed, and the other figures stand. {0}")]
    OperatorsFailed(String),
    #[error(
        "Timing the operators added about {} to each, which is much beside their work in this model. So the quick ones are \
         overstated, and the shares of the slow ones understated. Go by the slow ones' times, or raise the batch.",
        duration(*.each_ms)
    )]
    ProfilerOverhead { each_ms: f64 },
    #[error("Where the error starts could not be found, and the other figures stand. {0}")]
    NotLocated(String),
    #[error(
        "{0} Each copy back waits for the GPU. Time the operators to see which nodes these are, and what that costs."
    )]
    WorkOnCpu(NodePlacement),
    #[error("Some nodes may have run on the CPU, and they could not be counted. {0}")]
    NotPlaced(String),
    #[error(
        "The worker that traces the model on rten {0}. The run went on without rten, so the build's constants are not \
         folded."
    )]
    NoTrace(call::Crash),
    #[error(
        "{engine} ran with its optimizer off, since it went wrong with it on. {reason} Its times may be slower for that, \
         and your own page must turn it off too."
    )]
    OptimizerOff { engine: EngineKind, reason: String },
    #[error("{0} This run agrees with the other, so it stands. Do not ship this build on the one that differs.")]
    ReferencesDisagree(String),
    #[error("ONNX Runtime could not be the reference ({0}), so the check is against rten alone.")]
    NoSecondReference(String),
    #[error(
        "These outputs are sequences or maps, which are computed and timed, but cannot be read, checked or saved: {}. \
         Export them as tensors to have that (in scikit-learn, with zipmap=False).",
        .0.join(", ")
    )]
    UnreadOutputs(Vec<String>),
    #[error(
        "There is no room for rten to pack these weights, which slows its matrix products. A smaller build has room."
    )]
    NotPacked,
    #[error("A simulation does not take account of: {}. Measure the real model for that.", .0.join(", "))]
    NotSimulated(Vec<&'static str>),
    #[error("Interleaved runs do not take account of: {}. A benchmark does.", .0.join(", "))]
    NotInterleaved(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum OneThread {
    #[error(
        "This page is not cross-origin isolated, so the CPU engine ran on one thread. Serve it with the COOP and COEP \
         headers for more."
    )]
    NotIsolated,
    #[error(
        "The threaded engine did not start, so this ran on one thread. Reload the page; if it happens again, this \
         copy of the site lacks that engine."
    )]
    NoThreadedEngine,
}

/// A warning as an outcome stores it. One from another version of the page keeps its words, and may be of any kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    kind: String,
    message: String,
}

impl From<Warning> for Notice {
    fn from(warning: Warning) -> Self {
        Self { kind: <&str>::from(WarningKind::from(&warning)).into(), message: warning.to_string() }
    }
}

impl Notice {
    pub fn kind(&self) -> &str {
        &self.kind
    }

    pub fn is(&self, kind: WarningKind) -> bool {
        self.kind == <&str>::from(kind)
    }

    /// The same, as one part's.
    pub fn about(self, part: &str) -> Self {
        Self { message: format!("{part}: {}", self.message), ..self }
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_has_the_name_that_the_manual_gives_it() {
        for kind in WarningKind::VARIANTS.iter().map(<&str>::from) {
            assert!(include_str!("../../../../docs/measuring.md").contains(&format!("`{kind}`")), "{kind}");
        }
    }
}
