//! Why a job, or a part of one, ended. Each has a cause, and the advice that fits that cause.

use std::fmt::{self, Display};

use call::Crash;
use runner::EngineError;
use serde::{Deserialize, Serialize};

use crate::engines::EngineKind;
use crate::summary::Obstacle;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    /// A file or a setting is at fault, whatever the engine. The text is that of the concern's own error type, which
    /// gives its own advice.
    Refused(String),
    /// The engine lacks an operator, or a form of one.
    Unsupported(EngineKind, Obstacle),
    /// The engine has the operator, which failed on these inputs.
    FailsOnInputs(EngineKind, Obstacle),
    /// One of its values would not fit in memory.
    TooLarge(EngineKind, Obstacle),
    NeedsTrace(Traced, NoTrace),
    NoShaderF16(EngineKind),
    Engine(EngineKind, EngineError),
    EngineCrashed(EngineKind, Crash),
    BuilderCrashed(Crash),
    /// An exception escaped the page's own code.
    PageCrashed(String),
    /// The name of the file or the model that the failure is about.
    About(String, Box<Failure>),
}

/// What cannot be had without a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Traced {
    Engine(EngineKind),
    FixedAxes,
    Modules,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum NoTrace {
    #[error("rten cannot run {0}")]
    Unsupported(Obstacle),
    #[error("rten cannot run {0}")]
    FailsOnInputs(Obstacle),
    #[error("rten cannot run {0}")]
    TooLarge(Obstacle),
    #[error("the worker that ran it on rten {0}")]
    Crashed(Crash),
}

const SMALLER: &str = "Lower the batch or the axes, or use a smaller build.";
const OTHER_INPUTS: &str = "Check the sizes and values under Inputs.";
const MORE_OPERATORS: &str = "Try ONNX Runtime, which has more operators.";
const RELOAD: &str = "Reload the page: past runs and the cache are kept.";
const NETWORK: &str = "Check the connection, and reload the page.";

/// Whether the operator is of a domain that ONNX Runtime does not have either.
fn is_custom(obstacle: &Obstacle) -> bool {
    obstacle.op.contains('.')
        && !["ai.onnx.ml.", "com.microsoft.", "com.ms."].iter().any(|domain| obstacle.op.starts_with(domain))
}

impl NoTrace {
    /// The failure of an engine that cannot do without the trace.
    pub fn stops(self, engine: EngineKind) -> Failure {
        match self {
            why if !engine.row().is_reference => Failure::NeedsTrace(Traced::Engine(engine), why),
            Self::Unsupported(obstacle) => Failure::Unsupported(engine, obstacle),
            Self::FailsOnInputs(obstacle) => Failure::FailsOnInputs(engine, obstacle),
            Self::TooLarge(obstacle) => Failure::TooLarge(engine, obstacle),
            why @ Self::Crashed(_) => Failure::NeedsTrace(Traced::Engine(engine), why),
        }
    }
}

impl Failure {
    /// `error` says the cause and the next step itself.
    pub fn refused(error: impl std::error::Error) -> Self {
        Self::Refused(error.to_string())
    }

    pub fn about(self, name: &str) -> Self {
        Self::About(name.into(), self.into())
    }

    /// What went wrong, as a sentence. It is all that is said where the job has found its own way on.
    pub fn cause(&self) -> String {
        let cause = match self {
            Self::Refused(text) => return text.clone(),
            Self::About(name, failure) => return format!("{name}: {}", failure.cause()),
            Self::Unsupported(engine, obstacle)
            | Self::FailsOnInputs(engine, obstacle)
            | Self::TooLarge(engine, obstacle) => {
                format!("{engine} cannot run {obstacle}")
            }
            Self::NeedsTrace(Traced::Engine(engine), why) => format!("{engine} needs a trace of the model, but {why}"),
            Self::NeedsTrace(Traced::FixedAxes, why) => {
                format!("Fixing the axes needs a trace of the model, but {why}")
            }
            Self::NeedsTrace(Traced::Modules, why) => format!("Modules need a trace of the model, but {why}"),
            Self::NoShaderF16(engine) => {
                format!("{engine} needs shader-f16 for an fp16 model, and this adapter lacks it")
            }
            Self::Engine(engine, error) => format!("{engine} failed: {error}"),
            Self::EngineCrashed(engine, crash) => format!("The worker of {engine} {crash}"),
            Self::BuilderCrashed(crash) => format!("The worker that reads and builds models {crash}"),
            Self::PageCrashed(error) => format!("The page itself failed ({error})"),
        };
        format!("{}.", cause.trim_end().trim_end_matches('.'))
    }

    pub fn advice(&self) -> Option<&'static str> {
        let of_crash = |crash: &Crash, trapped: &'static str| match crash {
            Crash::OutOfMemory => SMALLER,
            Crash::NotLoaded(_) => NETWORK,
            Crash::OtherVersion => RELOAD,
            Crash::Trapped(_) => trapped,
        };
        Some(match self {
            Self::Refused(_) => return None,
            Self::About(_, failure) => return failure.advice(),
            Self::FailsOnInputs(..)
            | Self::NeedsTrace(_, NoTrace::FailsOnInputs(_))
            | Self::Engine(_, EngineError::Run(_)) => OTHER_INPUTS,
            Self::TooLarge(..) | Self::NeedsTrace(_, NoTrace::TooLarge(_) | NoTrace::Crashed(Crash::OutOfMemory)) => {
                SMALLER
            }
            Self::Unsupported(_, obstacle) | Self::NeedsTrace(_, NoTrace::Unsupported(obstacle))
                if is_custom(obstacle) =>
            {
                "That is a custom operator, which no runtime here has. Export the model with standard ones in its place."
            }
            Self::Unsupported(..) => MORE_OPERATORS,
            Self::NeedsTrace(Traced::Engine(_), _) => "Try ONNX Runtime, which needs no trace.",
            Self::NeedsTrace(Traced::FixedAxes, _) => "Leave the axes free.",
            Self::NeedsTrace(Traced::Modules, _) => "Time the whole model instead.",
            Self::NoShaderF16(_) => "Use fp32, or the CPU.",
            Self::Engine(_, EngineError::Start(_)) => NETWORK,
            Self::Engine(_, EngineError::Load(_)) => "Try optimize none, another opset, or the other runtime.",
            Self::Engine(_, EngineError::NotATensor(_)) => "Export the model with tensors of numbers at its edges.",
            Self::Engine(..) => "Try optimize none, or the other runtime.",
            Self::EngineCrashed(_, crash) => of_crash(crash, "Try optimize none, other sizes, or the other runtime."),
            Self::BuilderCrashed(crash) => of_crash(crash, "Try optimize none, or another precision."),
            Self::PageCrashed(_) => RELOAD,
        })
    }

    /// Whether an engine of another runtime might do what this one did not. It is so when the advice names one.
    pub fn is_the_engines(&self) -> bool {
        self.advice().is_some_and(|advice| advice.contains("ONNX Runtime") || advice.contains("other runtime"))
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause())?;
        self.advice().map_or(Ok(()), |advice| write!(f, " {advice}"))
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_fits_the_cause() {
        let obstacle = || Obstacle { op: "Add".into(), node: "n".into(), reason: "no.".into() };
        let (rten, wonnx) = (EngineKind::Rten, EngineKind::Wonnx);
        let cases = [
            (
                Failure::Unsupported(rten, obstacle()),
                "rten cannot run Add (node \"n\"): no. Try ONNX Runtime, which has more operators.",
            ),
            (
                Failure::FailsOnInputs(rten, obstacle()),
                "rten cannot run Add (node \"n\"): no. Check the sizes and values under Inputs.",
            ),
            (
                Failure::EngineCrashed(wonnx, Crash::NotLoaded("404".into())),
                "The worker of wonnx could not be loaded (404). Check the connection, and reload the page.",
            ),
            (
                Failure::BuilderCrashed(Crash::OtherVersion).about("a.onnx"),
                "a.onnx: The worker that reads and builds models is of another version than the page. Reload the page: past runs and the cache are kept.",
            ),
        ];
        for (failure, message) in cases {
            assert_eq!(failure.to_string(), message);
        }
        let custom = Failure::Unsupported(rten, Obstacle { op: "com.example.Sparkle".into(), ..obstacle() });
        assert!(!custom.is_the_engines() && !Failure::FailsOnInputs(rten, obstacle()).is_the_engines());
        let too_large = Failure::NeedsTrace(Traced::Engine(rten), NoTrace::Crashed(Crash::OutOfMemory));
        assert_eq!((too_large.advice(), too_large.is_the_engines()), (Some(SMALLER), false));
    }
}
