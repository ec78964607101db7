//! The table of parameters. A link, the page's form, the command's flags and help, and the reference all come from it.

use strum::Display;

use super::syntax::*;
use super::{Job, JobKind, Modality, Setting, Warmup, Workload, query};

pub struct Parameter {
    /// That of a family ends in `.NAME`, for a name of the user's.
    pub name: &'static str,
    pub group: Group,
    pub help: &'static str,
    pub scopes: &'static [Scope],
    /// What it takes, in words.
    pub values: fn() -> String,
    pub(super) entries: fn(&Job) -> Vec<Setting>,
    pub(super) assign: fn(&mut Job, &str, &str) -> Result<(), String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Group {
    Model,
    Engine,
    Build,
    Inputs,
    Examples,
    Workloads,
    Timing,
    Jobs,
    Gates,
}

/// Where a parameter applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// It carries over to the next visit.
    Remembered,
    /// It means something for one model only, so the next starts without it.
    OfModel,
    /// The cells of a comparison or a sweep may differ by it.
    Varied,
    /// It shapes the built file. Each part of a workload may have its own.
    OfBuild,
    /// It shapes the inputs. Each part has its own, and a search cannot vary it.
    OfInputs,
    /// Interleaved runs leave it out, with a warning.
    BenchmarkOnly,
    /// Any other job refuses it.
    ForJobs(&'static [JobKind]),
    ForWorkloads(&'static [Workload]),
    ForExamples(&'static [Modality]),
}

use Scope::*;

const FOR_BEST: Scope = ForJobs(&[JobKind::Best]);
const FOR_GATES: Scope = ForJobs(&[JobKind::Benchmark, JobKind::Compare, JobKind::Best]);
const FOR_GENERATION: Scope = ForWorkloads(&[Workload::Generate]);
const FOR_STREAM: Scope = ForWorkloads(&[Workload::Stream]);
const FOR_TEXT: Scope = ForExamples(&[Modality::Text]);
const FOR_IMAGES: Scope = ForExamples(&[Modality::Vision]);
const ABOVE_ZERO: f64 = f64::MIN_POSITIVE;

macro_rules! table {
    ($($group:ident { $($name:literal $(.$field:ident)* = $syntax:expr, $scopes:expr, $help:literal;)* })*) => {
        &[$($(Parameter {
            name: $name,
            group: Group::$group,
            help: $help,
            scopes: &$scopes,
            values: || field(&Job::default()$(.$field)*, $syntax).values,
            entries: |job| (field(&(*job)$(.$field)*, $syntax).entries)(&(*job)$(.$field)*),
            assign: |job, name, text| (field(&(*job)$(.$field)*, $syntax).assign)(&mut (*job)$(.$field)*, name, text),
        },)*)*]
    };
}

/// The field's type chooses that of its syntax.
fn field<T>(_: &T, syntax: impl Into<Field<T>>) -> Field<T> {
    syntax.into()
}

/// Each row has a name, its field of [`Job`], its syntax, its scopes and its help. The default is the field's own.
/// A query lists parameters in this order.
pub const PARAMETERS: &[Parameter] = table! {
    Jobs {
        "job" = query::job_name(), [], "What to find out. generate and stream are benchmarks of those workloads";
        "against" .against = query::changes(), [ForJobs(&[JobKind::Compare])], "B's changes to A. Empty is A again";
        "error-limit" .error_limit = number("a number from 0 up, such as 0.01", 0.0..=f64::MAX, "").or(""), [FOR_BEST],
            "The largest error allowed, as a share of an output's largest value. Where it applies unasked, 0.01";
        "goal" .goal = choice(), [FOR_BEST], "Whether the fastest build wins, the smallest, or the one that answers soonest on a first visit";
        "max-mb" .max_mb = number("a number of megabytes, such as 25", ABOVE_ZERO..=f64::MAX, "mb").or(""),
            [FOR_BEST, OfModel], "The largest file allowed, in millions of bytes";
        "vary.NAME" .vary = query::varied(), [ForJobs(&[JobKind::Sweep, JobKind::Best])],
            "The values to try for that parameter. An empty file is the loaded one";
    }
    Gates {
        "min-agreement" .config.limits.min_agreement = share("0.99").or(""), [FOR_GATES],
            "The least agreement with the source. In a search it is 0.99 unless set";
        "min-worst" .config.limits.min_worst = share("0.9").or(""), [FOR_GATES], "The least agreement of any one example";
        "max-lost" .config.limits.max_lost = loss().or(""), [FOR_GATES, OfModel],
            "The share of the source's boxes or entities that may be lost";
        "max-kl" .config.limits.max_kl = number("a number from 0 up, such as 0.05", 0.0..=f64::MAX, "").or(""), [FOR_GATES, OfModel],
            "The largest mean KL divergence of the classes' or the tokens' probabilities, in nats";
        "max-accuracy-drop" .config.limits.max_accuracy_drop = loss().or(""), [FOR_GATES, OfModel],
            "The largest loss in accuracy, or rise in word error rate, by the examples' labels";
        "must-work-on" .config.must_work_on = ort_targets(), [FOR_GATES],
            "The builds of ONNX Runtime Web on which the outputs must be right: on each device, or on the one that is named";
    }
    Model {
        "model" .config.model = text("a Hub id or a URL").or(""), [OfModel],
            "The model to open. The command also takes a file or a folder, and sets any others against the first";
        "file" .config.file = text("a path").or(""), [OfModel, Varied], "Which model of the repo or the folder. model.safetensors is converted";
        "revision" .config.revision = text("a branch, tag or commit").or(""), [OfModel], "Of the repo, main unless set";
        "hub" .config.hub = text("a URL").or(""), [], "The Hub's address, like HF_ENDPOINT";
        "head" .config.head = choice(), [OfModel], "For a checkpoint. auto is the head that its config names, and none leaves that out";
    }
    Engine {
        "device" .config.device = choice(), [Remembered, Varied],
            "auto is WebGPU on a hardware adapter, and else the CPU. gpu and cuda mean webgpu. split gives the CPU what WebGPU cannot run";
        "runtime" .config = query::runtime(), [Remembered, Varied], "rust is wonnx on WebGPU and rten on the CPU";
        "ort" .config = query::ort(), [Remembered, Varied],
            "The build of ONNX Runtime Web that you ship. Any but auto implies runtime=onnxruntime. The command also takes the folder of your own copy, which is then called own";
        "works-on" .config.works_on = switch(), [], "Also loads the build on each ort, on the CPU and on WebGPU, and checks its outputs";
        "reference" .config.reference = choice(), [Remembered],
            "auto checks rten's outputs against ONNX Runtime after the timing. onnxruntime checks any engine's, before it. rten asks ONNX Runtime only in doubt";
        "engine-optimize" .config.engine_optimize = choice(), [Remembered, Varied], "The level of the engine's own optimizer";
        "kernels" .config.kernels = choice(), [Remembered, Varied], "tuned adds our own kernels to rten and wonnx. stock is the engine alone";
    }
    Build {
        "dtype" .config.export.dtype = choice(), [Remembered, Varied, OfBuild], "The precision of the build";
        "optimize" .config.export.optimize = choice(), [Remembered, Varied, OfBuild], "How far the graph is simplified and fused";
        // A model's own opset is accepted whatever it is, so only the build can refuse a number.
        "opset" .config.export.opset = number("a whole number from 11 to 23", 1..=99, "").or("source"),
            [Remembered, Varied, OfBuild], "The version of ONNX's operators that the build uses";
        "fix-axes" .config.export.fix_axes = switch(), [Remembered, Varied, OfBuild], "Fixes the built file's axes at the timed sizes";
        "keep" .config.export.keep = layers(), [OfModel, Varied, OfBuild], "What dtype leaves out";
        "keep-as" .config.export.keep_as = choice(), [OfModel, Varied, OfBuild], "The precision of what is kept";
        "rounding" .config.export.rounding = choice(), [OfModel, Varied, OfBuild],
            "calibrated chooses the codes that change each layer's outputs the least, on your examples or on text. It takes longer";
        "block-16" .config.export.block_sizes.of_16 = layers(), [OfModel, Varied, OfBuild], "What q4 stores in blocks of 16 weights";
        "block-32" .config.export.block_sizes.of_32 = layers(), [OfModel, Varied, OfBuild], "The same, of 32";
        "block-64" .config.export.block_sizes.of_64 = layers(), [OfModel, Varied, OfBuild], "The same, of 64";
        "block-128" .config.export.block_sizes.of_128 = layers(), [OfModel, Varied, OfBuild], "The same, of 128";
        "accuracy-level" .config.export.accuracy_level = number("4", 4..=4, "").or(""), [OfModel, Varied, OfBuild],
            "Lets an engine round the activations of q4's products to int8, which is faster on some";
    }
    Inputs {
        "modality" .config.inputs.modality = choice(), [OfModel, OfInputs], "What kind of data the model takes";
        "batch" .config.inputs.batch = whole(1..=1_000_000).or(""), [OfModel, Varied, OfInputs], "The batch size, 1 unless set";
        "phase" .config.inputs.phase = choice(), [OfModel, Varied, OfInputs], "Which inference of a decoder is timed";
        "context" .config.inputs.context = whole(1..=1_000_000).or(""), [OfModel, Varied, OfInputs],
            "The tokens in the cache at a decode step, 128 unless set";
    }
    Timing {
        "warmup" .config.warmup = whole(0..=10_000).or("auto").convert(Warmup::of, Warmup::runs), [Remembered],
            "The runs before the first sample. auto is at least 3, and waits until they are steady";
        "iterations" .config.iterations = whole(1..=1_000_000).or("auto"), [Remembered],
            "The timed runs. auto is 20 for an inference, and 3 to 20 for a longer workload";
        "duration" .config.duration = number("a number of seconds above 0 and up to 3600", ABOVE_ZERO..=3600.0, "s").or("off"),
            [Remembered, BenchmarkOnly], "Goes on timing for at least so long";
        "until-stable" .config.until_stable = whole(1..=3600).or("off"), [Remembered, BenchmarkOnly],
            "Goes on until the mean is stable, for at most so many seconds";
        "threads" .config.threads = whole(1..=64).or("auto"), [Remembered, Varied],
            "auto is every core up to 4, and past that half of them, from 4 to 8";
        "network" .config.network = number("a number of Mbit/s, such as 20", 0.001..=1e6, "mbit/s").or(""), [Remembered],
            "A visitor's connection, for the time to the first answer. It is 20 unless set";
        "module" .config.module = text("a path, a glob or a class, or several with commas").or(""), [OfModel, BenchmarkOnly],
            "Also times these modules. ** is all of them";
        "operators" .config.operators = switch(), [BenchmarkOnly], "Also times each operator, and finds where an error starts";
        "untimed" .config.untimed = switch(), [BenchmarkOnly], "Only builds and checks, as the command's convert does";
    }
    Model {
        "simulate" .config.simulate = text("auto, or a family and a size as in decoder,135M,12x768").or(""), [OfModel],
            "The architecture of a model that cannot be fetched. The command simulates only if this is set";
    }
    Build {
        "rebuild" .config.rebuild = switch(), [], "Builds again, and overwrites that entry of the cache";
        "ignore-cache" .config.ignore_cache = switch(), [], "Neither reads nor writes the cache";
    }
    Jobs {
        "run" .config.run = switch(), [], "Starts the job as soon as the page has a model";
    }
    Examples {
        "task" .config.examples.task = choice(), [OfModel], "How two answers are compared";
        "outputs" .config.examples.outputs = text("names, with commas").or(""), [OfModel], "The outputs to judge. All but a key-value cache, unless set";
        "pooling" .config.examples.pooling = choice(), [OfModel], "How tokens become an embedding. auto follows 1_Pooling/config.json";
        "judge" .config.examples.judge = choice(), [OfModel], "timed measures the agreement on the timed inputs alone";
        "report-text" .config.report_text = switch(), [OfModel],
            "Puts what was generated from your examples in the report, and your worst examples in a Markdown file";
        "text-column" .config.examples.text_column = text("a name, or a number from 1").or(""), [OfModel, FOR_TEXT], "The column of a table that holds the text";
        "pair-column" .config.examples.pair_column = text("a name, or a number from 1").or(""), [OfModel, FOR_TEXT], "The column of a pair's second text";
        "label-column" .config.examples.label_column = text("a name, or a number from 1").or(""),
            [OfModel, ForExamples(&[Modality::Text, Modality::Vision, Modality::Audio])], "The column of the labels";
        "image-size" .config.examples.image_size = image_size().or(""), [OfModel, FOR_IMAGES], "The size that images are brought to";
        "image-fit" .config.examples.image_fit = choice(), [OfModel, FOR_IMAGES], "How they get there. keep keeps their proportions";
        "image-channels" .config.examples.image_channels = choice(), [OfModel, FOR_IMAGES], "The order of the colours";
        "image-scale" .config.examples.image_scale = scale().or(""), [OfModel, FOR_IMAGES], "A pixel becomes (value × scale − mean) ÷ std";
        "image-mean" .config.examples.image_mean = per_channel("one number, or three like 0.5,0.5,0.5", f64::MIN).or(""),
            [OfModel, FOR_IMAGES], "That mean";
        "image-std" .config.examples.image_std = per_channel("one number above 0, or three like 0.5,0.5,0.5", ABOVE_ZERO).or(""),
            [OfModel, FOR_IMAGES], "That std";
        "sample-rate" .config.examples.sample_rate = whole(8000..=96_000).or(""), [OfModel, ForExamples(&[Modality::Audio])],
            "The rate in Hz that sounds are resampled to, or are made at";
    }
    Inputs {
        "dim.NAME" .config.inputs.dims = whole(AXIS_SIZES).by_name(), [OfModel, Varied, OfInputs], "The size of that free axis";
        "shape.NAME" .config.inputs.shapes = shape().by_name(), [OfModel, Varied, OfInputs], "The shape of that input";
        "value.NAME" .config.inputs.values = input_values().by_name(), [OfModel, Varied, OfInputs], "The values of that input";
    }
    Workloads {
        "workload" .config.work.workload = choice(), [OfModel], "What one timed run is, where the job does not say";
        "prompt" .config.work.prompt = text("text").or(""), [OfModel, FOR_GENERATION], "What to generate from";
        "raw-prompt" .config.work.raw_prompt = switch(), [OfModel, FOR_GENERATION], "Leaves out the chat template";
        "max-new-tokens" .config.work.max_new_tokens = whole(1..=32_768).or(""), [OfModel, FOR_GENERATION],
            "The most tokens to generate, 32 unless set";
        "language" .config.work.language = text("a code such as fr").or("auto"), [OfModel, FOR_GENERATION],
            "Whisper's language. auto is that of its config, or else the one that it detects";
        "overlap" .config.work.overlap = whole(0..=1_000_000).or(""), [OfModel, FOR_STREAM], "The samples that a chunk repeats from the last";
        "chunk-ms" .config.work.chunk_ms = whole(1..=60_000).or(""), [OfModel, FOR_STREAM], "A chunk's length, where the input is not samples";
        "state.NAME" .config.work.states = text("an output, or none").by_name(), [OfModel, FOR_STREAM], "What feeds that input at the next chunk";
        "part.NAME" .config.work.parts = query::of_parts(), [OfModel, Varied, ForWorkloads(&[Workload::Generate, Workload::Pipeline])],
            "A part's own file, calls, build or inputs, as in part.rec.calls or part.encoder.dtype";
    }
};

impl Parameter {
    /// With the user's name that follows a family's.
    pub fn find(name: &str) -> Option<(&'static Self, &str)> {
        let (start, rest) = name.split_once('.').map_or((name, None), |(family, rest)| (family, Some(rest)));
        let is_it = |row: &&Self| if rest.is_some() { row.family() == Some(start) } else { row.name == name };
        Some((PARAMETERS.iter().find(is_it)?, rest.unwrap_or_default()))
    }

    /// Such as `dim`.
    pub fn family(&self) -> Option<&'static str> {
        self.name.strip_suffix(".NAME")
    }

    pub fn is_switch(&self) -> bool {
        (self.values)() == SWITCH
    }

    /// Empty where it is unset.
    pub fn default_value(&self) -> String {
        Job::default().get(self.name)
    }
}

/// Whether `name` is a parameter that has this scope.
pub fn has_scope(name: &str, scope: Scope) -> bool {
    Parameter::find(name).is_some_and(|(row, _)| row.scopes.contains(&scope))
}

/// Whether the parameter, or the one that it varies, means something for one model only.
pub fn belongs_to_a_model(name: &str) -> bool {
    has_scope(name.strip_prefix("vary.").unwrap_or(name), OfModel)
}

/// Whether the parameter sets the size of an axis.
pub fn is_size(name: &str) -> bool {
    name == "batch" || name == "context" || name.starts_with("dim.")
}

pub fn is_of_examples(name: &str) -> bool {
    Parameter::find(name).is_some_and(|(row, _)| row.group == Group::Examples)
}
