//! Why a node cannot be lowered for wonnx.

use crate::lower::window::WindowError;
use crate::operators::composite::ExpandError;
use crate::trace::TraceError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("wonnx has no form of this operator")]
    NoOperator,
    #[error("wonnx has no form of {0}")]
    NoForm(String),
    #[error("wonnx has no quantised arithmetic")]
    Quantised,
    #[error("wonnx has no random numbers")]
    Random,
    #[error("it is in training mode, and wonnx has no random numbers")]
    Training,
    #[error("its branch depends on the values of the inputs, and wonnx runs a fixed graph")]
    BranchVaries,
    #[error("the size of its output depends on the values of the inputs, and wonnx needs it fixed")]
    SizeVaries,
    #[error("\"{0}\" is computed from the inputs, and wonnx needs it fixed")]
    InputVaries(String),
    #[error("it makes whole numbers over 2^24, which wonnx cannot hold exactly")]
    Inexact,
    /// A valid form that wonnx's shaders get wrong, or cannot index.
    #[error("{0}")]
    BeyondShaders(&'static str),
    #[error("it needs a tensor of {elements} elements, and wonnx's {shader} writes {limit}")]
    TooManyElements { elements: u64, shader: String, limit: u64 },
    #[error("it sums along {size} elements, and the limit on wonnx is {limit}")]
    LongSum { size: usize, limit: usize },
    #[error("once lowered it is deeper than wonnx can load, and has no place at which it can be cut")]
    TooDeep,
    #[error("it reads \"{0}\", whose size varies or whose type wonnx cannot hold")]
    CannotCross(String),
    #[error("a generation on wonnx gives only the logits and the cache, and the model has this output too")]
    OtherOutput,
    #[error("the model does more with this cache than append to it, so it cannot stay on the GPU")]
    NotAppended,
    #[error(
        "they change when the cache has {0} slots of which some are masked, as it must on wonnx. The model may have a \
         sliding window that is shorter, or count its positions by the cache's length"
    )]
    SeesFreeSlots(usize),
    #[error("no output depends on an input, so wonnx has nothing to run")]
    NothingToRun,
    #[error("its input {0} is missing")]
    MissingInput(usize),
    #[error("its input {0} is not a matrix")]
    NotAMatrix(usize),
    #[error("axis {0} is outside its input")]
    NoSuchAxis(i64),
    /// It is not as the standard says.
    #[error("{0}")]
    Malformed(&'static str),
    #[error("it did not run in the trace")]
    NotTraced,
    /// The reason of a node that stands in for part of it, and that the user does not know.
    #[error("{0}")]
    Part(String),
    #[error(transparent)]
    Expand(#[from] ExpandError),
    #[error(transparent)]
    Window(#[from] WindowError),
}

impl From<TraceError> for Refusal {
    fn from(error: TraceError) -> Self {
        Self::Part(error.obstacle.reason)
    }
}
