//! What the builder's worker is asked. Parts are noted in brackets.

use call::Crash;
use runner::decoder::Decoding;
use runner::workload::Stage;
use serde::{Deserialize, Serialize};

use crate::protocol::clues::TaskClues;
use crate::protocol::{Failure, Footprint};
use crate::reports::simulate::StandIn;
use crate::reports::{
    Baseline, BuildRecord, Check, Difference, Divergence, Division, Hint, InputPlan, Layer, ModelSummary, ModuleTree,
    Notice, OperatorTime, Port, Quality, Shapes, Work,
};
use crate::settings::{BuildOptions, EngineKind, InputSettings, Kernels, Lowering, Reference};

/// The role of that worker.
pub const BUILDER_ROLE: &str = "builder";

call::calls! {
    enum BuilderRequest, trait BuilderCalls, error Failure;

    /// \[a file\] → its SHA-256 in hex.
    fn sha256(Sha256) -> String;

    /// \[a model\] → the locations of its external data, relative to its folder.
    fn parse(Parse) -> Vec<String>;

    /// \[a file for each of those locations\]
    fn open(Open) -> Opened;

    fn open_stand_in(OpenStandIn(StandIn)) -> Opened;

    /// \[an `.npz` for these inputs\]. It needs no open model.
    fn inspect_npz(InspectNpz(Vec<Port>)) -> NpzContents;

    /// \[`.npz`, `.npy` or `.pb` files, which have these paths\] → \[their tensors\]. It needs no open model.
    fn unpack(Unpack(Vec<String>)) -> ();

    /// \[the user's arrays, if any\]. Earlier builds keep the inputs that they were made with.
    fn bind(Bind {
        settings: InputSettings,
        /// From the config files beside the model.
        #[serde(default)]
        hints: Vec<Hint>,
        /// Whether the arrays are in `tensor::wire`'s form, and no `.npz`.
        #[serde(default)]
        is_unpacked: bool,
        /// How the last builder ended when it ran this model on rten. This one then runs nothing on rten.
        trace_crash: Option<Crash>,
    }) -> Bound;

    /// Traces the activations at these modules' edges.
    fn cut(Cut(Vec<String>)) -> ();

    /// \[every input, for each example that builds are to be calibrated on, and their layers measured on\]
    fn set_calibration_data(SetCalibrationData) -> ();

    /// \[every input, for each example that rounding is calibrated on\]. A language model is given texts instead.
    fn set_rounding_data(SetRoundingData(Option<Texts>)) -> ();

    /// Does the next piece of that build's calibrated rounding. → `None` once all is done.
    fn round(Round(BuildOptions)) -> Option<RoundingProgress>;

    /// → its layers, and \[that build for ONNX Runtime, with a switch for each layer after one for all else\].
    fn probe(Probe {
        export: BuildOptions,
        clues: TaskClues,
        /// Whether its examples are those that its rounding was calibrated on.
        is_on_rounding_data: bool,
    }) -> Probed;

    /// \[an encoder's outputs, to take the place of the example's own\] → \[the inputs of the last [`Probe`]\]. What is switched on is quantised.
    fn probe_feeds(ProbeFeeds { example: usize, switches: Vec<bool> }) -> ();

    /// \[what it gave for that example\]. The first time, every switch was off.
    fn score_probe(ScoreProbe(usize)) -> ProbeScore;

    /// → \[for that CPU engine, a model that gives the magnitudes of the values which this build would hold in fp16\]
    fn watch_magnitudes(WatchMagnitudes { export: BuildOptions, engine: EngineKind }) -> ();

    /// \[what that model gave\] → the values that are too large for fp16.
    fn large_values(LargeValues) -> Vec<String>;

    /// → the cache key.
    fn key(Key(Target)) -> String;

    /// \[the cached artifact, if any\]
    fn build(Build { target: Target }) -> Built;

    /// Gives a build that was made before the [`Bind`] its inputs.
    fn rebind(Rebind(usize)) -> Built;

    /// → that build's standard file, byte for byte, as a build for ONNX Runtime.
    fn as_downloaded(AsDownloaded(usize)) -> Built;

    /// → \[that file of that build\]
    fn take(Take(usize, BuildFile)) -> ();

    /// → the size of that build's standard file, gzipped.
    fn gzip(Gzip(usize)) -> u64;

    /// \[files\] → their sizes together, each gzipped. It needs no open model.
    fn gzip_files(GzipFiles) -> u64;

    /// \[files\] → \[a zip that holds them at these paths\]. It needs no open model.
    fn pack(Pack(Vec<String>)) -> ();

    /// \[tensors\] → \[the same for the other side\], for that build.
    fn translate(Translate {
        build: usize,
        /// Whether they are the model's inputs, and else its engine's outputs.
        are_inputs: bool,
        /// Whether they are for, or from, its [`BuildFile::Fp16Emulation`].
        #[serde(default)]
        is_emulated: bool,
    }) -> ();

    /// Runs that build's first reference, which a [`CheckOutputs`] then need not wait for.
    fn run_reference(RunReference(usize)) -> ();

    /// \[what an engine gave for that build, and the first time what it gave with fixed draws, if it is random\]. With
    /// neither, the last ones are checked again.
    #[derive(Default)]
    #[serde(default)]
    fn check_outputs(CheckOutputs {
        build: usize,
        /// Whether the engine ran on the CPU with its optimizer off, as a reference does.
        is_plain: bool,
        reference: Reference,
        /// Given where the agreement on these inputs is wanted too.
        clues: Option<TaskClues>,
    }) -> Checked;

    /// \[the outputs.npz of another model\] → how far they are from the bound source's, if that can be known.
    fn against_source(AgainstSource(TaskClues)) -> Option<(Difference, Quality)>;

    /// \[the tensors that are right, and then others\]. It needs no open model.
    fn compare_tensors(CompareTensors { tolerance: f64 }) -> Check;

    /// \[tensors\] → \[an `.npz`\]
    fn archive(Archive) -> ();

    /// → \[the source's [`crate::protocol::diagram::Outline`] as JSON\], with shapes after a [`Bind`].
    fn outline(WriteOutline) -> ();

    /// → that build again, with names by which an engine's kernels lead back to the source.
    fn name_nodes(NameNodes(usize)) -> Built;

    /// \[what a runner recorded of a build from [`NameNodes`]\]
    fn attribute(Attribute {
        build: usize,
        clock_step_ms: f64,
        /// Whether fp16 values were held in fp16.
        keeps_fp16: bool,
    }) -> Vec<OperatorTime>;

    /// → that build again, with its inner values as outputs.
    fn tap(Tap {
        build: usize,
        against: Baseline,
        /// The engine that its check was against.
        reference: Option<EngineKind>,
    }) -> Built;

    /// \[what an engine gave for a build from [`Tap`]\]
    fn diverge(Diverge { build: usize, limit: f64 }) -> Divergence;

    fn release(Release(usize)) -> ();
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub hash: String,
    pub file_bytes: u64,
    pub summary: ModelSummary,
    pub tree: ModuleTree,
    pub footprint: Footprint,
    pub metadata: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NpzContents {
    pub shapes: Shapes,
    /// The arrays that are no input.
    pub unused: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    pub plan: InputPlan,
    pub is_traced: bool,
    pub work: Work,
    /// With FLOPs, where the model could be traced.
    pub tree: ModuleTree,
    pub warnings: Vec<Notice>,
}

/// What a language model is calibrated on. It continues each text by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Texts {
    pub decoder: Stage,
    /// None is empty.
    pub starts: Vec<Vec<i64>>,
    /// That any text may have.
    pub most_tokens: usize,
}

/// The numbers are how many are done, and of how many.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RoundingProgress {
    Tokens(usize, usize),
    Activations,
    Layers(usize, usize),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Probed {
    pub layers: Vec<Layer>,
    pub examples: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProbeScore {
    /// These two are over this example and those before it.
    pub agreement: Option<f64>,
    pub kl_divergence: Option<f64>,
    /// What this one lost in concordance, which shows what is too little to change an answer.
    pub error: f64,
}

/// What to build from the open model. Before a [`Bind`], only what does not depend on the inputs can be built.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    /// A path that was given to [`Cut`]; `None` for the whole model.
    pub module: Option<String>,
    pub export: BuildOptions,
    pub engine: EngineKind,
    pub kernels: Kernels,
    /// Whether the adapter has `shader-f16`.
    pub has_shader_f16: bool,
    /// Where wonnx is to run a generation.
    pub decoding: Option<Decoding>,
    /// Whether what wonnx cannot run may go to the CPU.
    pub may_split: bool,
    /// Those that were too large for fp16 on an example.
    pub large_values: Vec<String>,
    /// Whether ONNX Runtime has refused a shape that the file declares.
    pub doubts_shapes: bool,
}

impl Target {
    /// For the Cache tab.
    pub fn label(&self) -> String {
        let BuildOptions { optimize, dtype, opset, fix_axes, ref keep, .. } = self.export;
        let dtype =
            keep.as_deref().map_or(dtype.to_string(), |keep| format!("{dtype}, {}", crate::reports::keep_label(keep)));
        let what = self.module.as_ref().map_or("Build".into(), |path| format!("Module {path}"));
        let opset = opset.map(|opset| format!(", opset {opset}")).unwrap_or_default();
        let is_stock = self.kernels == Kernels::Stock && self.engine.row().lowering != Lowering::None;
        let is_calibrated = self.export.has_calibrated_rounding();
        let marks = [
            (is_calibrated, ", calibrated rounding"),
            (fix_axes, ", fixed axes"),
            (is_stock, ", stock kernels"),
            (self.may_split, ", split"),
        ];
        let marks: String =
            marks.into_iter().filter_map(|(applies, name_nodes)| applies.then_some(name_nodes)).collect();
        format!("{what} for {}: {optimize}, {dtype}{opset}{marks}", self.engine)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Built {
    pub id: usize,
    /// Whether the cached artifact was sound, so that nothing was built.
    pub reused: bool,
    pub record: BuildRecord,
    pub footprint: Footprint,
    /// Whether it has a [`BuildFile::EngineData`].
    pub has_data: bool,
    /// Whether it is checked through its [`BuildFile::SeededModel`].
    pub is_random: bool,
    /// Whether its graph asks for arithmetic in fp16.
    pub computes_in_fp16: bool,
    /// Whether it has layers between codes, which some engines then compute on.
    pub is_fusable: bool,
    /// Whether it has a `GroupQueryAttention` with a mask.
    pub has_masked_groups: bool,
    pub layout: Layout,
    /// Whether it runs at the bound sizes only.
    pub is_bound: bool,
    /// Whether its engine's inputs and outputs are others than the model's, and need a [`Translate`].
    pub is_wired: bool,
}

/// How a build is divided between executors.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// How many times a run on a GPU waits for outputs.
    pub read_backs: usize,
    /// Whether our own kernels run some of it.
    pub is_tuned: bool,
    pub division: Option<Division>,
    /// Whether our kernels compute on the codes of a layer between `DequantizeLinear`s.
    pub fuses_codes: bool,
    /// Whether our shaders compute it in fp16.
    pub is_in_fp16: bool,
    /// Whether its quantised weights reach the GPU as floats.
    pub widens_codes: bool,
    /// Of a decoder whose cache has a fixed size: its slots, and its bytes.
    pub fixed_cache: Option<(usize, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BuildFile {
    /// As the engine loads it.
    EngineModel,
    /// The external data of that.
    EngineData,
    /// A random model with fixed draws, as the engine loads it.
    SeededModel,
    /// For that CPU engine, a copy in fp32 that rounds each value as fp16 does.
    Fp16Emulation(EngineKind),
    /// As the engine is fed them.
    EngineFeeds,
    /// As the standard file is.
    Feeds,
    /// Of a build from [`NameNodes`], what a runner is to watch.
    Steps,
    /// For the cache.
    Artifact,
    /// The standard file.
    Model,
    /// The same, for another engine to load.
    Standard,
    /// As an `.npz`.
    Inputs,
    /// As an `.npz`, as they were last judged.
    Outputs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub check: Check,
    pub quality: Option<Quality>,
    pub warnings: Vec<Notice>,
    /// The length of the output that is a sound, if one is.
    pub sound_samples: Option<usize>,
    /// Whether rten has only been held to itself so far.
    pub awaits_second_reference: bool,
    /// Whether the build's artifact has gained this verdict, and so should be stored again.
    pub is_newly_kept: bool,
}
