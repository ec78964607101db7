//! The precision that a model stores its weights in, and that an engine computes it in.

use contract::precision::{Arithmetic, Storage};
use tensor::DType;

use crate::graph::Model;
use crate::operators::Quantisation::{self, *};

/// The `accuracy_level` at which a product with packed weights may round its activations to int8.
const INT8_ACCURACY: i64 = 4;

/// What most bytes of the weights are stored as. `Int8` stands for any quantised type.
pub fn stored(model: &Model) -> Storage {
    let kind = |dtype: DType| match dtype {
        DType::F32 | DType::F64 => Some(Storage::Fp32),
        DType::F16 => Some(Storage::Fp16),
        DType::BF16 => Some(Storage::Bf16),
        _ => (dtype != DType::Bool && (1..=8).contains(&dtype.bits())).then_some(Storage::Int8),
    };
    let weights = model.graph.all_weights();
    let bytes = |storage: &Storage| -> usize {
        weights.values().filter(|weight| kind(weight.dtype) == Some(*storage)).map(|weight| weight.data.len()).sum()
    };
    // The last of equals wins, so a model with no weights is fp32.
    [Storage::Int8, Storage::Bf16, Storage::Fp16, Storage::Fp32].into_iter().max_by_key(bytes).unwrap_or_default()
}

/// The coarsest arithmetic that the operators ask for. What half types are computed in is up to the engine.
pub fn computed(model: &Model) -> Arithmetic {
    let on_codes = quantisations(model).any(|kind| matches!(kind, Integer | QuantisesDynamically));
    if on_codes { Arithmetic::Int8 } else { Arithmetic::Fp32 }
}

/// Whether a last-bit difference in an activation can become a whole step.
pub fn rounds_activations(model: &Model) -> bool {
    quantisations(model).any(|kind| matches!(kind, Integer | Quantises | QuantisesDynamically))
        || model.graph.all_nodes().any(|node| node.int("accuracy_level") == Some(INT8_ACCURACY))
}

/// Whether any node reads codes. A model that only rounds its result has nothing quantised in it.
pub(crate) fn is_quantised(model: &Model) -> bool {
    quantisations(model).any(|kind| matches!(kind, Integer | Dequantises | PackedWeights))
}

fn quantisations(model: &Model) -> impl Iterator<Item = Quantisation> {
    model.graph.all_nodes().filter_map(|node| node.operator().quantisation)
}
