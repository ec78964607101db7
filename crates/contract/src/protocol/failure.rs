//! Why a job, or a part of one, ended. Each has a cause, and the advice that fits that cause.

mod remedies;

use std::fmt::{self, Display};

use call::Crash;
use runner::EngineError;
use serde::{Deserialize, Serialize};

use crate::format;
use crate::protocol::ROOM_BYTES;
use crate::reports::{NoMatch, Obstacle, OutcomeError, Remedy};
use crate::settings::{BuildOptions, ConfigError, EngineKind, Optimize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    /// A file or a setting is at fault, whatever the engine. The text is that of a [`UserError`].
    Refused(String, Option<Remedy>),
    /// The engine lacks an operator, or a form of one.
    Unsupported(EngineKind, Obstacle),
    /// The engine has the operator, which failed on these inputs.
    FailsOnInputs(EngineKind, Obstacle),
    /// One of its values would not fit in memory.
    TooLarge(EngineKind, Obstacle),
    /// Its weights would not, in the form that the engine holds them in.
    NoRoom {
        engine: EngineKind,
        bytes: u64,
        fits_as_external: bool,
    },
    NeedsTrace(Traced, NoTrace),
    NoShaderF16(EngineKind),
    /// The text says what of the workload is beyond it.
    NoLoops(EngineKind, String),
    Engine(EngineKind, EngineError),
    EngineCrashed(EngineKind, Crash),
    BuilderCrashed(Crash),
    EvaluatorCrashed(Crash),
    DiagramCrashed(Crash),
    ConverterCrashed(Crash),
    /// An exception escaped the page's own code.
    PageCrashed(String),
    /// On inputs that rten could not trace the model on. So they may be at fault, and no other runtime is left.
    Untraced(Box<Failure>),
    /// Of a build with `optimize=none`, so that trying that is no advice.
    Unoptimized(Box<Failure>),
    /// What stopped the runtime that was asked for, and then the one that the job fell back to.
    OnBoth(Box<Failure>, Box<Failure>),
    /// The name of the file or the model that the failure is about.
    About(String, Box<Failure>),
}

/// An error that a user reads. Its text gives the cause, and any next step that is the same in the page and the command.
pub trait UserError: std::error::Error {
    /// The next step, where those two word it differently.
    fn remedy(&self) -> Option<Remedy> {
        None
    }
}

impl UserError for ConfigError {}
impl UserError for NoMatch {}
impl UserError for OutcomeError {}

impl<E: UserError> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::refused(error)
    }
}

/// What cannot be had without a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Traced {
    Engine(EngineKind),
    FixedAxes,
    Modules,
    InnerValues,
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

impl NoTrace {
    pub fn obstacle(&self) -> Option<&Obstacle> {
        match self {
            Self::Unsupported(obstacle) | Self::FailsOnInputs(obstacle) | Self::TooLarge(obstacle) => Some(obstacle),
            Self::Crashed(_) => None,
        }
    }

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
    pub fn refused(error: impl UserError) -> Self {
        Self::Refused(error.to_string(), error.remedy())
    }

    pub fn about(self, name: &str) -> Self {
        Self::About(name.into(), self.into())
    }

    /// The engine's own words, where it refused to load or to run a model.
    pub fn engine_message(&self) -> Option<&str> {
        match self {
            Self::Engine(_, EngineError::Load(message) | EngineError::Run(message)) => Some(message),
            Self::Untraced(failure) | Self::About(_, failure) => failure.engine_message(),
            _ => None,
        }
    }

    /// With advice that a user of that build has not followed already.
    pub fn advised_for(self, export: &BuildOptions) -> Self {
        let is_followed = matches!(self.remedy(), Some(Remedy::OtherBuild | Remedy::OtherBuildOrRuntime));
        if is_followed && export.optimize == Optimize::None { Self::Unoptimized(self.into()) } else { self }
    }

    /// Without the names of the files that it is about.
    pub fn unnamed(self) -> Self {
        if let Self::About(_, failure) = self { failure.unnamed() } else { self }
    }

    /// As an outcome may store it: with the names of models' files, and without those of examples.
    pub fn shareable(self) -> Self {
        match self {
            Self::About(name, failure) if name.to_lowercase().ends_with(".onnx") => failure.shareable().about(&name),
            Self::About(_, failure) => failure.shareable(),
            Self::Unoptimized(failure) => Self::Unoptimized(failure.shareable().into()),
            failure => failure,
        }
    }

    /// What went wrong, as a sentence. It is all that is said where the job has found its own way on.
    pub fn cause(&self) -> String {
        let cause = match self {
            Self::Refused(text, _) => return text.clone(),
            Self::Untraced(failure) | Self::Unoptimized(failure) => return failure.cause(),
            Self::OnBoth(first, second) => return format!("{} {}", first.cause(), second.cause()),
            Self::About(name, failure) => return format!("{name}: {}", failure.cause()),
            Self::Unsupported(engine, obstacle)
            | Self::FailsOnInputs(engine, obstacle)
            | Self::TooLarge(engine, obstacle) => {
                format!("{engine} cannot run {obstacle}")
            }
            Self::NoRoom { engine, bytes, .. } => format!(
                "{engine} would need about {} for this build's weights, and WebAssembly has room for {}",
                format::bytes(*bytes),
                format::bytes(ROOM_BYTES)
            ),
            Self::NeedsTrace(Traced::Engine(engine), why) => format!("{engine} needs a trace of the model, but {why}"),
            Self::NeedsTrace(Traced::FixedAxes, why) => {
                format!("Fixing the axes needs a trace of the model, but {why}")
            }
            Self::NeedsTrace(Traced::Modules, why) => format!("Modules need a trace of the model, but {why}"),
            Self::NeedsTrace(Traced::InnerValues, why) => format!("That needs a trace of the model, but {why}"),
            Self::NoShaderF16(engine) => {
                format!("{engine} needs shader-f16 for an fp16 model, and this adapter lacks it")
            }
            Self::NoLoops(engine, what) => format!("{engine} cannot run {what}"),
            Self::Engine(engine, error) => format!("{engine} failed: {error}"),
            Self::EngineCrashed(engine, crash) => format!("The worker of {engine} {crash}"),
            Self::BuilderCrashed(crash) => format!("The worker that reads and builds models {crash}"),
            Self::EvaluatorCrashed(crash) => format!("The worker that reads examples {crash}"),
            Self::DiagramCrashed(crash) => format!("The worker that lays the graph out {crash}"),
            Self::ConverterCrashed(crash) => format!("The worker that converts checkpoints {crash}"),
            Self::PageCrashed(error) => format!("The page itself failed ({error})"),
        };
        format!("{}.", cause.trim_end().trim_end_matches('.'))
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause())?;
        self.remedy().map_or(Ok(()), |advice| write!(f, " {advice}"))
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_fits_the_cause() {
        let obstacle = || Obstacle { op: "Add".into(), node: "n".into(), reason: "no.".into() };
        let rten = EngineKind::Rten;
        let wonnx = EngineKind::Wonnx;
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
        assert_eq!((too_large.remedy(), too_large.is_the_engines()), (Some(Remedy::Smaller), true));
    }
}
