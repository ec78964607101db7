//! The next step that fits each failure's cause.

use call::Crash;
use runner::EngineError;

use super::{Failure, NoTrace, Traced};
use crate::reports::{Obstacle, Remedy};
use crate::settings::EngineKind;

/// Whether the operator is of a domain that ONNX Runtime does not have either.
fn is_custom(obstacle: &Obstacle) -> bool {
    obstacle.op.contains('.')
        && !["ai.onnx.ml.", "com.microsoft.", "com.ms."].iter().any(|domain| obstacle.op.starts_with(domain))
}

impl Failure {
    pub fn remedy(&self) -> Option<Remedy> {
        let of_crash = |crash: &Crash, trapped: Remedy| match crash {
            Crash::OutOfMemory => Remedy::Smaller,
            Crash::NotLoaded(_) => Remedy::Network,
            Crash::OtherVersion => Remedy::Reload,
            Crash::Trapped(_) => trapped,
        };
        Some(match self {
            Self::Refused(_, remedy) => return *remedy,
            Self::About(_, failure) => return failure.remedy(),
            Self::OnBoth(_, second) => match second.remedy()? {
                Remedy::OtherBuildOrRuntime => Remedy::OtherBuild,
                advice => advice,
            },
            Self::Unoptimized(failure) => match failure.remedy()? {
                Remedy::OtherBuildOrRuntime => Remedy::OtherRuntime,
                _ => Remedy::OtherOpsetOrPrecision,
            },
            Self::Untraced(failure) => match (&**failure, failure.remedy()?) {
                (Self::Engine(_, EngineError::Run(_)), _) => Remedy::OtherInputs,
                (_, Remedy::OtherBuildOrRuntime) => Remedy::OtherBuild,
                (_, advice) => advice,
            },
            Self::FailsOnInputs(..) | Self::NeedsTrace(_, NoTrace::FailsOnInputs(_)) => Remedy::OtherInputs,
            Self::TooLarge(..) | Self::NeedsTrace(_, NoTrace::TooLarge(_) | NoTrace::Crashed(Crash::OutOfMemory)) => {
                Remedy::Smaller
            }
            Self::Unsupported(_, obstacle) | Self::NeedsTrace(_, NoTrace::Unsupported(obstacle))
                if is_custom(obstacle) =>
            {
                Remedy::StandardOperators
            }
            Self::NoRoom { fits_as_external: true, .. } => Remedy::ExternalData,
            Self::NoRoom { .. } => Remedy::FewerWeights,
            Self::Unsupported(engine, _) if *engine == EngineKind::unlowered() => Remedy::OlderOpset,
            Self::Unsupported(..) => Remedy::MoreOperators,
            Self::NeedsTrace(Traced::Engine(_), _) => Remedy::NoTraceNeeded,
            Self::NeedsTrace(Traced::FixedAxes, _) => Remedy::FreeAxes,
            Self::NeedsTrace(Traced::Modules | Traced::InnerValues, _) => Remedy::WholeModel,
            Self::NoLoops(..) => Remedy::OtherBuildOrRuntime,
            Self::NoShaderF16(_) => Remedy::NoFp16,
            Self::Engine(_, EngineError::Start(_)) => Remedy::Network,
            Self::Engine(_, EngineError::NotATensor(_)) => Remedy::PlainTensors,
            // The trace has run on these very inputs, so they are not at fault.
            Self::Engine(..) => Remedy::OtherBuildOrRuntime,
            Self::EngineCrashed(_, crash) => of_crash(crash, Remedy::OtherBuildOrRuntime),
            Self::BuilderCrashed(crash) => of_crash(crash, Remedy::OtherBuild),
            Self::EvaluatorCrashed(Crash::OutOfMemory | Crash::Trapped(_)) => Remedy::OtherExamples,
            Self::EvaluatorCrashed(crash) => of_crash(crash, Remedy::OtherExamples),
            Self::DiagramCrashed(crash) => of_crash(crash, Remedy::Reload),
            Self::ConverterCrashed(crash) => of_crash(crash, Remedy::ExportToOnnx),
            Self::PageCrashed(_) => Remedy::Reload,
        })
    }

    /// Whether a file or a setting is at fault, and neither the engine nor the browser.
    pub fn is_the_users(&self) -> bool {
        match self {
            Self::Refused(..) => true,
            Self::About(_, failure) | Self::OnBoth(_, failure) => failure.is_the_users(),
            _ => matches!(self.remedy(), Some(Remedy::OtherInputs | Remedy::OtherExamples)),
        }
    }

    /// Whether the page could not fetch or keep a worker of its own, which says nothing of the model.
    pub fn is_the_pages(&self) -> bool {
        matches!(self, Self::BuilderCrashed(_)) || matches!(self.remedy(), Some(Remedy::Network | Remedy::Reload))
    }

    /// Whether it ends one example, and leaves the workers fit for the next.
    pub fn is_the_examples(&self) -> bool {
        matches!(self, Self::Refused(..) | Self::Engine(_, EngineError::Run(_)))
    }

    /// Whether an engine of another runtime might do what this one did not.
    pub fn is_the_engines(&self) -> bool {
        match self {
            Self::About(_, failure) | Self::Unoptimized(failure) => failure.is_the_engines(),
            Self::NoRoom { .. } | Self::EngineCrashed(_, Crash::OutOfMemory) => true,
            Self::NeedsTrace(Traced::Engine(_), NoTrace::Crashed(_)) => true,
            _ => matches!(
                self.remedy(),
                Some(Remedy::MoreOperators | Remedy::NoTraceNeeded | Remedy::OtherBuildOrRuntime)
            ),
        }
    }

    /// Whether the engine might do without its optimizer what it did not do with it.
    pub fn may_be_the_optimizers(&self) -> bool {
        match self {
            Self::Untraced(failure) => failure.may_be_the_optimizers(),
            Self::Engine(_, error) => {
                matches!(error, EngineError::Load(_) | EngineError::Run(_) | EngineError::NoOutput(_))
            }
            failure => matches!(failure, Self::EngineCrashed(_, Crash::Trapped(_))),
        }
    }
}
