//! The next step that fits each failure's cause.

use call::Crash;
use runner::EngineError;
use strum::Display;

use super::{Failure, NoTrace, Traced};
use crate::reports::Obstacle;
use crate::settings::EngineKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Advice {
    #[strum(to_string = "Lower the batch or the axes, or use a smaller build.")]
    Smaller,
    #[strum(
        to_string = "The inputs' sizes make no difference. Use a build whose weights stay in 8 or 4 bits, or one part of the model."
    )]
    FewerWeights,
    #[strum(to_string = "Save the model with external data, which ONNX Runtime holds once and not twice.")]
    ExternalData,
    #[strum(to_string = "Export the model at an older opset.")]
    OlderOpset,
    #[strum(to_string = "Check the sizes and values under Inputs.")]
    OtherInputs,
    #[strum(to_string = "Try ONNX Runtime, which has more operators.")]
    MoreOperators,
    #[strum(to_string = "Try ONNX Runtime, which needs no trace.")]
    NoTraceNeeded,
    #[strum(to_string = "Try optimize none, or the other runtime.")]
    OtherBuildOrRuntime,
    #[strum(to_string = "Try optimize none, another opset or another precision.")]
    OtherBuild,
    #[strum(
        to_string = "That is a custom operator, which no runtime here has. Export the model with standard ones in its place."
    )]
    StandardOperators,
    #[strum(to_string = "Export the model with plain tensors at its edges.")]
    PlainTensors,
    #[strum(to_string = "Leave the axes free.")]
    FreeAxes,
    #[strum(to_string = "Time the whole model instead.")]
    WholeModel,
    #[strum(to_string = "Use fp32, or the CPU.")]
    NoFp16,
    #[strum(to_string = "Reload the page: past runs and the cache are kept.")]
    Reload,
    #[strum(to_string = "Check the connection, and reload the page.")]
    Network,
    #[strum(to_string = "Try smaller examples, or bring their tensors as .npz files.")]
    OtherExamples,
}

/// Whether the operator is of a domain that ONNX Runtime does not have either.
fn is_custom(obstacle: &Obstacle) -> bool {
    obstacle.op.contains('.')
        && !["ai.onnx.ml.", "com.microsoft.", "com.ms."].iter().any(|domain| obstacle.op.starts_with(domain))
}

impl Failure {
    pub fn advice(&self) -> Option<Advice> {
        let of_crash = |crash: &Crash, trapped: Advice| match crash {
            Crash::OutOfMemory => Advice::Smaller,
            Crash::NotLoaded(_) => Advice::Network,
            Crash::OtherVersion => Advice::Reload,
            Crash::Trapped(_) => trapped,
        };
        Some(match self {
            Self::Refused(_) => return None,
            Self::About(_, failure) => return failure.advice(),
            Self::OnBoth(_, second) => match second.advice()? {
                Advice::OtherBuildOrRuntime => Advice::OtherBuild,
                advice => advice,
            },
            Self::Untraced(failure) => match (&**failure, failure.advice()?) {
                (Self::Engine(_, EngineError::Run(_)), _) => Advice::OtherInputs,
                (_, Advice::OtherBuildOrRuntime) => Advice::OtherBuild,
                (_, advice) => advice,
            },
            Self::FailsOnInputs(..) | Self::NeedsTrace(_, NoTrace::FailsOnInputs(_)) => Advice::OtherInputs,
            Self::TooLarge(..) | Self::NeedsTrace(_, NoTrace::TooLarge(_) | NoTrace::Crashed(Crash::OutOfMemory)) => {
                Advice::Smaller
            }
            Self::Unsupported(_, obstacle) | Self::NeedsTrace(_, NoTrace::Unsupported(obstacle))
                if is_custom(obstacle) =>
            {
                Advice::StandardOperators
            }
            Self::NoRoom { fits_as_external: true, .. } => Advice::ExternalData,
            Self::NoRoom { .. } => Advice::FewerWeights,
            Self::Unsupported(engine, _) if *engine == EngineKind::unlowered() => Advice::OlderOpset,
            Self::Unsupported(..) => Advice::MoreOperators,
            Self::NeedsTrace(Traced::Engine(_), _) => Advice::NoTraceNeeded,
            Self::NeedsTrace(Traced::FixedAxes, _) => Advice::FreeAxes,
            Self::NeedsTrace(Traced::Modules | Traced::InnerValues, _) => Advice::WholeModel,
            Self::NoLoops(_) => Advice::OtherBuildOrRuntime,
            Self::NoShaderF16(_) => Advice::NoFp16,
            Self::Engine(_, EngineError::Start(_)) => Advice::Network,
            Self::Engine(_, EngineError::NotATensor(_)) => Advice::PlainTensors,
            // The trace has run on these very inputs, so they are not at fault.
            Self::Engine(..) => Advice::OtherBuildOrRuntime,
            Self::EngineCrashed(_, crash) => of_crash(crash, Advice::OtherBuildOrRuntime),
            Self::BuilderCrashed(crash) => of_crash(crash, Advice::OtherBuild),
            Self::EvaluatorCrashed(Crash::OutOfMemory | Crash::Trapped(_)) => Advice::OtherExamples,
            Self::EvaluatorCrashed(crash) => of_crash(crash, Advice::OtherExamples),
            Self::DiagramCrashed(crash) => of_crash(crash, Advice::Reload),
            Self::PageCrashed(_) => Advice::Reload,
        })
    }

    /// Whether an engine of another runtime might do what this one did not.
    pub fn is_the_engines(&self) -> bool {
        match self {
            Self::About(_, failure) => failure.is_the_engines(),
            Self::NoRoom { .. } | Self::EngineCrashed(_, Crash::OutOfMemory) => true,
            Self::NeedsTrace(Traced::Engine(_), NoTrace::Crashed(_)) => true,
            _ => matches!(
                self.advice(),
                Some(Advice::MoreOperators | Advice::NoTraceNeeded | Advice::OtherBuildOrRuntime)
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
