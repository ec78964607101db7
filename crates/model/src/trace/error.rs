//! Why rten cannot run a node, and whether other inputs could help.

use contract::reports::Obstacle;
use tensor::DType;

use crate::file::limits::OverLimit;
use crate::graph::Node;
use crate::lower::window::WindowError;
use crate::operators::composite::ExpandError;
use crate::operators::familiar::Unfamiliar;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{obstacle}")]
pub struct TraceError {
    pub obstacle: Obstacle,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// rten lacks the operator, a type, an attribute or a rank. Another engine may run it.
    Unsupported,
    /// The node fails at these sizes and values, as it probably would on any engine.
    FailsOnInputs,
    /// A value would not fit in memory, or an expansion would pass its limit. Smaller inputs may run.
    TooLarge,
}

impl From<TraceError> for Obstacle {
    fn from(error: TraceError) -> Self {
        error.obstacle
    }
}

/// What is wrong, before it is placed at a node.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// In rten's own words.
    #[error("{0}")]
    Lacks(String),
    /// In rten's own words.
    #[error("{0}")]
    Fails(String),
    #[error("rten does not compute on {0}")]
    UnheldType(DType),
    #[error("it computes on whole numbers up to {0:.0}, and rten holds them in 32 bits")]
    WideIntegers(f64),
    #[error("rten has no kernel for {0}")]
    LacksForm(&'static str),
    #[error(transparent)]
    Unfamiliar(#[from] Unfamiliar),
    #[error("rten keeps other boxes than the standard says")]
    OtherBoxes,
    #[error("rten runs this form at one size only, and the values of the inputs set its size")]
    SizeVaries,
    #[error("its output is {0}")]
    TooLarge(#[from] OverLimit),
    #[error("the model crashed rten before")]
    Spared,
    #[error("it was given no value")]
    NotFed,
    #[error("an input has no value")]
    MissingInput,
    #[error("a tensor's data does not fill its shape")]
    ShortData,
    #[error("it is not a tensor")]
    NotATensor,
    #[error("it makes a sequence")]
    MakesSequence,
    #[error("its condition is not one value")]
    BadCondition,
    #[error("a branch is missing, or does not give its outputs")]
    BadBranch,
    #[error(transparent)]
    Expand(#[from] ExpandError),
    #[error(transparent)]
    Window(#[from] WindowError),
}

impl Fault {
    pub fn of_load(error: rten::LoadError) -> Self {
        Self::Lacks(without_node(&error.to_string()).into())
    }

    /// rten has one kind for every failure of an operator, so only its words tell them apart.
    pub fn of_run(error: rten::RunError) -> Self {
        let message = error.to_string();
        let reason = without_node(&message);
        let wrong_rank = reason.contains(" dims") && (reason.contains("must have") || reason.contains("expected"));
        let wrong_type = reason.contains("expected tensor with type");
        let lacks = reason.starts_with("unsupported") || wrong_rank || wrong_type;
        if lacks || error.kind() != rten::RunErrorKind::OperatorError {
            Self::Lacks(reason.into())
        } else {
            Self::Fails(reason.into())
        }
    }

    pub fn at(self, node: &Node) -> TraceError {
        self.at_port(&node.op, node.label())
    }

    /// `kind` stands where an operator would: `Input` or `Output`.
    pub fn at_port(self, kind: &str, name: &str) -> TraceError {
        TraceError {
            obstacle: Obstacle { op: kind.into(), node: name.into(), reason: self.to_string() },
            cause: self.cause(),
        }
    }

    fn cause(&self) -> Cause {
        use ExpandError::{AxisTooLong, Misfit, TooLarge, TooManySteps};
        match self {
            Self::TooLarge(_) | Self::Expand(TooLarge(_) | TooManySteps { .. } | AxisTooLong(_)) => Cause::TooLarge,
            Self::Fails(_)
            | Self::NotFed
            | Self::ShortData
            | Self::BadCondition
            | Self::Expand(Misfit(_))
            | Self::Window(WindowError::OutOfReach) => Cause::FailsOnInputs,
            _ => Cause::Unsupported,
        }
    }
}

/// rten's message without its opening, which names the node as an [`Obstacle`] already does.
fn without_node(message: &str) -> &str {
    let reason = ["\" failed: ", "operator error: "].iter().find_map(|opening| message.split_once(opening));
    reason.map_or(message, |(_, reason)| reason)
}
