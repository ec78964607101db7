//! The export config: what turns the source into the standard file that the user can download.

mod formulas;
pub mod opset;
mod statics;
pub mod tidy;

use measure::spec::{Export, Precision};
use measure::summary::Obstacle;
use tensor::DType;

use crate::graph::Model;
use crate::rewrite::PassLog;
use crate::trace::Trace;

/// The largest finite fp16 value.
const FP16_MAX: f64 = 65504.0;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ExportError {
    #[error("The model cannot be written in opset {target}. {obstacle}. Choose another opset, or keep the source's.")]
    Opset { target: i64, obstacle: Obstacle },
}

/// `model` is repaired. `trace` is of the same model with no input fixed, and is given exactly when `export.fix_axes`.
pub fn apply(model: &mut Model, export: &Export, _trace: Option<&Trace>, log: &mut PassLog) -> Result<(), ExportError> {
    if let Some(target) = export.opset {
        log.run("Convert the opset", model, |model| opset::convert(model, target))
            .map_err(|obstacle| ExportError::Opset { target, obstacle })?;
    }
    Ok(())
}

/// The fp16 values that were seen beyond fp16's range, with their magnitudes, largest first.
pub fn fp16_overflows(built: &Trace) -> Vec<(String, f64)> {
    let beyond = built.facts.iter().filter(|(_, fact)| fact.dtype == DType::F16 && fact.max_abs > FP16_MAX);
    let mut found: Vec<_> = beyond.map(|(name, fact)| (name.clone(), fact.max_abs)).collect();
    found.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    found
}

/// What most bytes of the weights are stored as. `Int8` stands for any quantised type.
pub fn stored_precision(model: &Model) -> Precision {
    let kind = |dtype: DType| match dtype {
        DType::F32 | DType::F64 => Some(Precision::Fp32),
        DType::F16 => Some(Precision::Fp16),
        DType::BF16 => Some(Precision::Bf16),
        _ => (dtype != DType::Bool && (1..=8).contains(&dtype.bits())).then_some(Precision::Int8),
    };
    let weights = model.graph.all_weights();
    let bytes = |precision: &Precision| -> usize {
        weights.values().filter(|weight| kind(weight.dtype) == Some(*precision)).map(|weight| weight.data.len()).sum()
    };
    // The last of equals wins, so a model with no weights is fp32.
    [Precision::Int8, Precision::Bf16, Precision::Fp16, Precision::Fp32]
        .into_iter()
        .max_by_key(bytes)
        .unwrap_or_default()
}
