//! Why a build of ONNX Runtime Web does not take a file, in plain words, with the setting that fixes that.

use contract::protocol::{Failure, UserError};
use contract::reports::ModelSummary;
use contract::settings::{BuildOptions, Config, Device, OrtBuild, Precision, Setting, Storage};

use crate::host::{Lab, ort_build};

const NO_4_BITS: &str = "It has no 4-bit product (MatMulNBits).";
const FEWER_TYPES: &str = "It is built without float64, bf16, 16-bit integers and strings.";

#[derive(Debug, PartialEq)]
pub(crate) struct OrtRefusal {
    pub cause: String,
    pub fix: Option<Setting>,
}

#[derive(Debug, thiserror::Error)]
#[error("{build} cannot run this build. {} {}", refusal.cause, refusal.advice())]
struct Unsuited {
    build: OrtBuild,
    refusal: OrtRefusal,
}

impl UserError for Unsuited {}

fn set(name: &str, value: impl ToString) -> Option<Setting> {
    Some((name.into(), value.to_string()))
}

/// What lies between `start` and `end` in `message`.
fn between<'a>(message: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(message.split_once(start)?.1.split(end).next()?.trim())
}

impl OrtRefusal {
    fn new(cause: impl Into<String>, fix: Option<Setting>) -> Self {
        Self { cause: cause.into(), fix }
    }

    fn advice(&self) -> String {
        match self.fix.as_ref().filter(|(name, _)| name != "ort") {
            Some((name, value)) => format!("Set {name} to {value}."),
            None => "Export the model without that, or choose another ort.".into(),
        }
    }

    /// Those that follow from the settings alone.
    fn foreseen(build: &OrtBuild, export: &BuildOptions) -> Option<Self> {
        let precision = export.precision();
        let newest = build.newest_opset();
        if export.opset.is_some_and(|opset| opset > newest) {
            return Some(Self::new(format!("It loads opsets up to {newest}."), set("opset", newest)));
        }
        (!build.takes(precision)).then(|| match precision.row().storage {
            Some(Storage::Int4) => Self::new(NO_4_BITS, set("dtype", Precision::Int8)),
            Some(Storage::Fp16) => Self::new("It fails on most models in fp16.", set("dtype", Precision::Int8Weights)),
            _ => Self::new(FEWER_TYPES, set("dtype", Precision::Fp16)),
        })
    }

    /// `None` where `failure` is none that is known. The file was built from `source` with `export`.
    pub fn of(
        failure: &Failure,
        (build, device): (&OrtBuild, Device),
        export: &BuildOptions,
        source: &ModelSummary,
    ) -> Option<Self> {
        let message = match failure {
            Failure::NoShaderF16(_) => {
                return Some(Self::new(
                    "This adapter lacks shader-f16, which an fp16 model needs.",
                    set("device", "cpu"),
                ));
            }
            Failure::Unsupported(_, obstacle) => {
                return Some(Self::new(format!("It loads opsets up to {}. {obstacle}.", build.newest_opset()), None));
            }
            failure => failure.engine_message()?,
        };
        let has = |words: &str| message.contains(words);
        let build_for_it = set("ort", build.ort);
        // A build that is made for it leaves out the operators that our passes add.
        let unless_in_source = |op: &str| {
            let is_in_source = source.operators.iter().any(|count| count.op.rsplit('.').next() == Some(op));
            build_for_it.clone().filter(|_| !is_in_source)
        };
        let foreseen = Self::foreseen(build, export);
        let unknown = between(message, "No Op registered for ", " ")
            .or_else(|| between(message, "Fatal error: ", "(")?.rsplit(':').next());
        Some(if has("Unsupported model IR version") || has("official released onnx opset") {
            let newest = build.newest_opset();
            let cause = format!("The file is too new for it. It loads opsets up to {newest}, and the IR of their day.");
            Self::new(
                cause,
                export.opset.filter(|&opset| opset > newest).map_or(build_for_it, |_| set("opset", newest)),
            )
        } else if unknown == Some("MatMulNBits") {
            foreseen.unwrap_or(Self::new(NO_4_BITS, None))
        } else if let Some(op) = unknown {
            Self::new(format!("It has no operator {op}."), unless_in_source(op))
        } else if let Some(op) = between(message, "Could not find an implementation for ", "(") {
            let node = between(message, "with name '", "'").filter(|node| !node.is_empty());
            let node = node.map(|node| format!(" (node \"{node}\")")).unwrap_or_default();
            let fewer = if build.is_reduced(device) { FEWER_TYPES } else { "" };
            let cause = format!("It has no {op} for these types{node}. {fewer}");
            let is_bf16 = export.precision() == Precision::Bf16;
            Self::new(cause.trim_end(), set("dtype", Precision::Fp16).filter(|_| is_bf16))
        } else if let Some(attribute) = between(message, "Unrecognized attribute: ", " ") {
            let op = between(message, "for operator ", "\n")?;
            Self::new(format!("Its {op} has no attribute \"{attribute}\"."), unless_in_source(op))
        } else if has("has input size") && has("not in range") {
            let op = between(message, "::", ":").or_else(|| between(message, "OpType: ", "\n"))?;
            Self::new(format!("Its {op} takes fewer inputs than the file gives it."), unless_in_source(op))
        } else if has("ShapeInferenceError") {
            let detail = between(message, "ShapeInferenceError]", "\n").unwrap_or(message);
            Self::new(format!("The file declares a shape that it finds wrong ({detail})."), build_for_it)
        } else if has("Unsupported tensor type: float16") {
            Self::new("It cannot take or give a tensor in fp16.", set("dtype", Precision::Fp32))
        } else {
            return foreseen;
        })
    }
}

/// `config`'s build as the builder is to make it for its `ort`, or the refusal of one that cannot load there.
pub(crate) fn export_for_ort(lab: &Lab, config: &Config) -> Result<BuildOptions, Failure> {
    let build = ort_build(&*lab.host, config.ort_in_use())?;
    match OrtRefusal::foreseen(&build, &config.export).filter(|_| !build.ort.is_auto()) {
        Some(refusal) => Err(Unsuited { build, refusal }.into()),
        None => Ok(BuildOptions { ort_limits: build.limits(config.device), ..config.export.clone() }),
    }
}

/// A failure that has ended a run of `config`, as its user should read it.
pub(crate) fn worded(failure: Failure, lab: &Lab, config: &Config, source: &ModelSummary) -> Failure {
    let unsuited = || {
        let build = ort_build(&*lab.host, config.ort_in_use()).ok().filter(|build| !build.ort.is_auto())?;
        let refusal = OrtRefusal::of(&failure, (&build, Device::Cpu), &config.export, source)?;
        Some(Unsuited { build, refusal }.into())
    };
    unsuited().unwrap_or_else(|| failure.advised_for(&config.export))
}

#[cfg(test)]
mod tests {
    use contract::reports::OperatorCount;
    use contract::settings::{EngineKind, Ort};
    use runner::EngineError;

    use super::*;

    #[test]
    fn an_operator_is_fixed_by_a_build_for_that_ort_only_if_our_passes_added_it() {
        let build = Ort::Transformers2.served().unwrap();
        let operators = vec![OperatorCount { op: "com.microsoft.Own".into(), ..OperatorCount::default() }];
        let source = ModelSummary { operators, ..ModelSummary::default() };
        let read = |message: &str| {
            let failure = Failure::Engine(EngineKind::Onnxruntime, EngineError::Load(message.into()));
            let refusal = OrtRefusal::of(&failure, (&build, Device::Cpu), &BuildOptions::default(), &source)?;
            Some(format!("{} {}", refusal.cause, refusal.fix.unwrap_or_default().1))
        };
        let cases = [
            ("Fatal error: com.microsoft:Own(-1) is not a registered function/op", "It has no operator Own. "),
            ("No Op registered for Added with domain_version of 1", "It has no operator Added. transformers-2"),
            (
                "Unrecognized attribute: scale for operator Added",
                "Its Added has no attribute \"scale\". transformers-2",
            ),
            (
                "Could not find an implementation for Cast(13) node with name 'a'",
                "It has no Cast for these types (node \"a\"). ",
            ),
        ];
        assert_eq!(cases.map(|(message, _)| read(message).unwrap()), cases.map(|(_, words)| words));
        assert_eq!(read("something else"), None);
    }
}
