//! What the page asks of its workers. Bytes travel beside a message as numbered parts, noted here in brackets.

use serde::{Deserialize, Serialize};

use crate::config::InputSettings;
use crate::inputs::InputPlan;
use crate::modules::ModuleTree;
use crate::report::{BuildRecord, Work};
use crate::simulate::StandIn;
use crate::spec::{EngineKind, Export};
use crate::summary::ModelSummary;
use crate::warnings::Warning;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// The file or a setting is at fault, whatever the engine.
    Refused,
    /// This engine cannot run the model, though another may.
    Engine,
    /// The worker is gone.
    Crashed,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn refused(message: impl ToString) -> Self {
        Self::new(FailureKind::Refused, message)
    }

    pub fn engine(message: impl ToString) -> Self {
        Self::new(FailureKind::Engine, message)
    }
}

/// What to build from the open, bound model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// A path that was given to [`BuilderRequest::Cut`]; `None` for the whole model.
    pub module: Option<String>,
    pub export: Export,
    pub engine: EngineKind,
}

impl Target {
    /// For the Cache tab.
    pub fn label(&self) -> String {
        let Export { optimize, dtype, opset, fix_axes } = self.export;
        let what = self.module.as_ref().map_or("Build".into(), |path| format!("Module {path}"));
        let opset = opset.map(|opset| format!(", opset {opset}")).unwrap_or_default();
        format!("{what} for {}: {optimize}, {dtype}{opset}{}", self.engine, if fix_axes { ", fixed axes" } else { "" })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum BuilderRequest {
    /// \[file\] → its SHA-256 in hex.
    Sha256,
    /// \[model\] → the locations of its external data.
    Parse,
    /// \[a file for each location\] → [`Opened`].
    Open,
    /// → [`Opened`].
    OpenStandIn(StandIn),
    /// \[an `.npz`, if any\] → [`Bound`]. Earlier builds keep the inputs that they were made with.
    Bind(InputSettings),
    /// Traces the activations at these modules' edges.
    Cut(Vec<String>),
    /// → the cache key.
    Key(Target),
    /// \[the cached artifact, if any\] → [`Built`] \[the artifact, if it is new and `to_store`\].
    Build {
        target: Target,
        to_store: bool,
    },
    /// → \[the engine's model, its feeds\].
    EngineFiles(usize),
    /// \[the engine's outputs\] → [`Checked`].
    Check(usize),
    /// → \[inputs.npz, outputs.npz as last checked, the standard model\].
    Downloads(usize),
    Release(usize),
    /// \[the outputs.npz of another model\] → how far they are from the bound source's, if that can be known.
    FromSource,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub hash: String,
    pub file_bytes: u64,
    pub summary: ModelSummary,
    pub tree: ModuleTree,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    pub plan: InputPlan,
    pub work: Work,
    /// With FLOPs, where the model could be traced.
    pub tree: ModuleTree,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Built {
    pub id: usize,
    /// Whether the cached artifact was sound, so that nothing was built.
    pub reused: bool,
    pub record: BuildRecord,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub check: crate::check::Check,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LoadOptions {
    pub engine: EngineKind,
    pub webgpu: bool,
    pub optimize: crate::spec::Optimize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RunnerRequest {
    /// → [`Started`].
    Start {
        threads: usize,
    },
    /// \[model, feeds\] → [`Loaded`].
    Load(LoadOptions),
    /// → the samples.
    Time {
        slot: usize,
        samples: usize,
        runs_per_sample: usize,
    },
    /// → \[the outputs of the slot's last run\].
    Outputs(usize),
    /// → `(wasm bytes, GPU bytes)`.
    Memory,
    Unload(usize),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Started {
    pub clock_step_ms: f64,
    pub relaxed_simd: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Loaded {
    pub slot: usize,
    pub load_ms: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Builder(BuilderRequest),
    Runner(RunnerRequest),
}
