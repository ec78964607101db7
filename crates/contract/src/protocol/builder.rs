//! What the builder's worker is asked. Parts are noted in brackets.

use call::Crash;
use serde::{Deserialize, Serialize};

use crate::protocol::clues::TaskClues;
use crate::protocol::{Failure, Footprint};
use crate::reports::hints::Hint;
use crate::reports::simulate::StandIn;
use crate::reports::{
    Baseline, BuildRecord, Check, Difference, Divergence, Division, InputPlan, Layer, ModelSummary, ModuleTree, Notice,
    OperatorTime, Port, Quality, Shapes, Work,
};
use crate::settings::{BuildOptions, EngineKind, InputSettings, Kernels, Lowering, Reference};

/// The role of that worker.
pub const BUILDER_ROLE: &str = "builder";

call::calls! {
    enum BuilderRequest, trait BuilderCalls, error Failure;
    sha256(Sha256) -> String;
    parse(Parse) -> Vec<String>;
    open(Open) -> Opened;
    open_stand_in(OpenStandIn) -> Opened;
    inspect_npz(InspectNpz) -> NpzContents;
    unpack(Unpack) -> ();
    bind(Bind) -> Bound;
    cut(Cut) -> ();
    set_calibration_data(SetCalibrationData) -> ();
    probe(Probe) -> Vec<Layer>;
    probe_feeds(ProbeFeeds) -> ();
    score_probe(ScoreProbe) -> ProbeScore;
    key(Key) -> String;
    build(Build) -> Built;
    rebind(Rebind) -> Built;
    take(Take) -> ();
    gzip(Gzip) -> u64;
    pack(Pack) -> ();
    translate(Translate) -> ();
    run_reference(RunReference) -> ();
    check_outputs(CheckOutputs) -> Checked;
    against_source(AgainstSource) -> Option<(Difference, Quality)>;
    compare_tensors(CompareTensors) -> Checked;
    archive(Archive) -> ();
    outline(WriteOutline) -> ();
    name_nodes(NameNodes) -> Built;
    attribute(Attribute) -> Vec<OperatorTime>;
    tap(Tap) -> Built;
    diverge(Diverge) -> Divergence;
    release(Release) -> ();
}

/// \[a file\] → its SHA-256 in hex.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sha256;

/// \[a model\] → the locations of its external data, relative to its folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parse;

/// \[a file for each of those locations\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Open;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenStandIn(pub StandIn);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub hash: String,
    pub file_bytes: u64,
    pub summary: ModelSummary,
    pub tree: ModuleTree,
    pub footprint: Footprint,
    pub metadata: Vec<(String, String)>,
}

/// \[an `.npz` for these inputs\]. It needs no open model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectNpz(pub Vec<Port>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NpzContents {
    pub shapes: Shapes,
    /// The arrays that are no input.
    pub unused: Vec<String>,
}

/// \[`.npz`, `.npy` or `.pb` files, which have these paths\] → \[their tensors\]. It needs no open model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unpack(pub Vec<String>);

/// \[the user's arrays, if any\]. Earlier builds keep the inputs that they were made with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bind {
    pub settings: InputSettings,
    /// From the config files beside the model.
    #[serde(default)]
    pub hints: Vec<Hint>,
    /// Whether the arrays are in `tensor::wire`'s form, and no `.npz`.
    #[serde(default)]
    pub is_unpacked: bool,
    /// How the last builder ended when it ran this model on rten. This one then runs nothing on rten.
    pub trace_crash: Option<Crash>,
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

/// Traces the activations at these modules' edges.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cut(pub Vec<String>);

/// \[every input, for each example that builds are to be calibrated on, and their layers measured on\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetCalibrationData;

/// → its layers, and \[that build for ONNX Runtime, with a switch for each layer after one for all else\].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub export: BuildOptions,
    pub clues: TaskClues,
}

/// → \[the inputs of the last [`Probe`]\]. What is switched on is quantised.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProbeFeeds {
    pub example: usize,
    pub switches: Vec<bool>,
}

/// \[what it gave for that example\]. The first time, every switch was off.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScoreProbe(pub usize);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProbeScore {
    /// How much agreed in the task's terms, out of how much.
    pub agreed: f64,
    pub of: f64,
    /// What was lost in concordance, which shows what is too little to change an answer.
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
    /// Of the CPU engine.
    pub kernels: Kernels,
    /// Whether what wonnx cannot run may go to the CPU.
    pub may_split: bool,
}

impl Target {
    /// For the Cache tab.
    pub fn label(&self) -> String {
        let BuildOptions { optimize, dtype, opset, fix_axes, ref keep, .. } = self.export;
        let dtype =
            keep.as_deref().map_or(dtype.to_string(), |keep| format!("{dtype}, {}", crate::reports::keep_label(keep)));
        let what = self.module.as_ref().map_or("Build".into(), |path| format!("Module {path}"));
        let opset = opset.map(|opset| format!(", opset {opset}")).unwrap_or_default();
        let is_stock = self.kernels == Kernels::Stock && self.engine.row().lowering == Lowering::Cpu;
        let marks = [(fix_axes, ", fixed axes"), (is_stock, ", stock kernels"), (self.may_split, ", split")];
        let marks: String =
            marks.into_iter().filter_map(|(applies, name_nodes)| applies.then_some(name_nodes)).collect();
        format!("{what} for {}: {optimize}, {dtype}{opset}{marks}", self.engine)
    }
}

/// → the cache key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key(pub Target);

/// \[the cached artifact, if any\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub target: Target,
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
}

/// Gives a build that was made before the [`Bind`] its inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rebind(pub usize);

/// → \[that file of that build\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Take(pub usize, pub BuildFile);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BuildFile {
    /// As the engine loads it.
    EngineModel,
    /// The external data of that.
    EngineData,
    /// A random model with fixed draws, as the engine loads it.
    SeededModel,
    /// As the engine is fed them.
    EngineFeeds,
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

/// → the size of that build's standard file, gzipped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gzip(pub usize);

/// \[files\] → \[a zip that holds them at these paths\]. It needs no open model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pack(pub Vec<String>);

/// \[tensors\] → \[the same for the other side\], for that build.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Translate {
    Feeds(usize),
    Outputs(usize),
}

/// Runs that build's first reference, which a [`CheckOutputs`] then need not wait for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunReference(pub usize);

/// \[what an engine gave for that build, and the first time what it gave for its twin, if it has one\]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckOutputs {
    pub build: usize,
    /// Whether the engine ran on the CPU with its optimizer off, as a reference does.
    pub is_plain: bool,
    pub reference: Reference,
    /// Given where the agreement on these inputs is wanted too.
    pub clues: Option<TaskClues>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub check: Check,
    pub quality: Option<Quality>,
    pub warnings: Vec<Notice>,
    /// The length of the output that is a sound, if one is.
    pub sound_samples: Option<usize>,
}

/// \[the tensors that are right, and then others\]. It needs no open model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompareTensors {
    pub tolerance: f64,
}

/// \[tensors\] → \[an `.npz`\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Archive;

/// \[the outputs.npz of another model\] → how far they are from the bound source's, if that can be known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgainstSource(pub TaskClues);

/// → \[the source's [`crate::protocol::diagram::Outline`] as JSON\], with shapes after a [`Bind`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteOutline;

/// → that build again, with names by which an engine's kernels lead back to the source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NameNodes(pub usize);

/// \[what a runner recorded of a build from [`NameNodes`]\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attribute {
    pub build: usize,
    pub clock_step_ms: f64,
    /// Whether fp16 values were held in fp16.
    pub keeps_fp16: bool,
}

/// → that build again, with its inner values as outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tap {
    pub build: usize,
    pub against: Baseline,
    /// The engine that its check was against.
    pub reference: Option<EngineKind>,
}

/// \[what an engine gave for a build from [`Tap`]\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diverge {
    pub build: usize,
    pub limit: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release(pub usize);
