//! What each engine implements.
// Engines live on one thread, so their futures need not be `Send`.
#![allow(async_fn_in_trait)]

use call::Bytes;
use serde::{Deserialize, Serialize};
use tensor::Tensor;

use crate::calls::Start;
use crate::chain::Lap;
use crate::profile::{Kernel, Step};

/// What a model that is given to an engine calls the file of its external data.
pub const DATA_LOCATION: &str = "model.onnx.data";

/// A file on its way to an engine. One whose library has a memory of its own takes it without a copy into this one.
pub trait EngineFile {
    fn join(chunks: &[Bytes]) -> Self;
    fn into_bytes(self) -> Bytes;
}

impl EngineFile for Bytes {
    fn join(chunks: &[Bytes]) -> Self {
        chunks.concat().into()
    }

    fn into_bytes(self) -> Bytes {
        self
    }
}

/// An engine's library in one worker.
pub trait Backend {
    type Engine: Engine;
    type File: EngineFile;

    /// Does all that needs no model.
    async fn start(&mut self, options: &Start) -> Result<(), EngineError>;
    /// `data` is the model's external data. Only an engine that takes any is given it.
    async fn load(
        &mut self,
        model: Self::File,
        data: Option<Self::File>,
        options: &LoadOptions,
    ) -> Result<Self::Engine, EngineError>;
    fn memory(&self) -> Memory;

    /// The name of the wasm file that its library has fetched.
    fn library_file(&self) -> Option<String> {
        None
    }
}

/// A loaded model. It holds its inputs and its last outputs in its own form, so that a timed run converts nothing.
pub trait Engine {
    /// The input keeps this value until it is given another.
    fn feed(&mut self, input: &str, tensor: &Tensor) -> Result<(), EngineError>;

    /// Chooses the outputs of the runs that follow; `None` for all that are tensors.
    fn fetch(&mut self, outputs: Option<&[String]>) -> Result<(), EngineError>;

    /// One inference. It succeeds only once the device has finished with no error, and the outputs that are not
    /// [resident](LoadOptions::resident) are in this thread's memory.
    async fn run(&mut self) -> Result<(), EngineError>;

    /// Moves an output of the last run to an input, wherever the engine holds it. A run that makes that output again may use
    /// the input up.
    fn carry(&mut self, output: &str, input: &str) -> Result<(), EngineError>;

    /// The names of the last run's outputs.
    fn outputs(&self) -> Vec<String>;

    /// An output of the last run, in the type that the engine holds it in.
    async fn read(&self, output: &str) -> Result<Tensor, EngineError>;

    /// Of that output, with no copy of it if the engine can help that.
    async fn shape(&self, output: &str) -> Result<Vec<usize>, EngineError> {
        Ok(self.read(output).await?.shape)
    }

    /// From here on, each run notes the time of each kernel. It was [loaded for that](LoadOptions::is_profiled).
    fn start_profile(&mut self, steps: &[Step]) -> Result<(), EngineError>;

    /// What those runs noted, in the order that the kernels run. It can be asked once.
    async fn end_profile(&mut self) -> Result<Vec<Kernel>, EngineError>;

    /// Of the runs since it was last asked, if it can divide them between devices.
    fn take_lap(&mut self) -> Lap {
        Lap::default()
    }
}

/// How much of its own optimizer an engine uses. One that has no levels takes any but `Off` for all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Optimizer {
    #[serde(rename = "none")]
    Off,
    Basic,
    Extended,
    #[default]
    All,
}

impl std::fmt::Display for Optimizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadOptions {
    pub webgpu: bool,
    pub optimizer: Optimizer,
    /// Whether to go without a second, faster copy of the weights, for which there is no room.
    pub saves_memory: bool,
    /// Outputs that are to be carried to inputs, and so stay on the GPU where the engine can leave them there.
    pub resident: Vec<String>,
    /// Whether its kernels are to be timed, which slows it.
    pub is_profiled: bool,
    /// The outputs that are sequences or maps, for an engine that cannot tell.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_outputs: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    pub wasm_bytes: u64,
    pub gpu_bytes: u64,
}

/// The texts of `Start`, `Load` and `Run` are the engine's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum EngineError {
    #[error("{0}")]
    Start(String),
    #[error("{0}")]
    Load(String),
    #[error("{0}")]
    Run(String),
    #[error("it cannot hand over \"{0}\", which is not a tensor of a type that it knows")]
    NotATensor(String),
    #[error("the model has no input \"{0}\"")]
    NoInput(String),
    #[error("there is no output \"{0}\"")]
    NoOutput(String),
    #[error("a request came without its model or its tensors")]
    BadRequest,
}

impl EngineError {
    /// Whether ONNX Runtime found a declared shape that it does not infer. In Python that is only a warning.
    pub fn is_about_declared_shapes(&self) -> bool {
        matches!(self, Self::Load(message) if message.contains("ShapeInferenceError"))
    }
}
