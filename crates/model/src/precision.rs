//! The precision that a model stores its weights in, and that an engine computes it in.

use std::collections::HashSet;

use contract::settings::{Arithmetic, Storage};
use tensor::DType;

use crate::graph::{Model, Node};
use crate::operators::Cost;
use crate::operators::Quantisation::{self, *};
use crate::rewrite::Index;
use crate::statics::among;
use crate::types;

/// The `accuracy_level` at which a product with packed weights may round its activations to int8.
const INT8_ACCURACY: i64 = 4;

/// What the file is known by: the coarsest type of its quantised weights, if it has any. A table of embeddings in a finer
/// one can outweigh them all.
pub fn stored(model: &Model) -> Storage {
    let packed_in_nibbles =
        |node: &&Node| node.operator().quantisation == Some(PackedWeights) && node.int("bits").unwrap_or(4) <= 4;
    let nibbles: HashSet<&str> = model.graph.all_nodes().filter(packed_in_nibbles).flat_map(Node::reads).collect();
    let kind = |name: &str, dtype: DType| match dtype.bits() {
        _ if dtype == DType::Bool => None,
        1..=8 if dtype.bits() <= 4 || nibbles.contains(name) => Some(Storage::Int4),
        1..=8 => Some(Storage::Int8),
        _ => None,
    };
    let in_nibbles = commonest(model, |name, dtype| kind(name, dtype).filter(|&kind| kind == Storage::Int4));
    in_nibbles.or_else(|| commonest(model, kind)).filter(|_| is_quantised(model)).unwrap_or_else(|| floats(model))
}

/// What most bytes of the float weights are stored as. With none, it is fp32.
pub fn floats(model: &Model) -> Storage {
    let index = Index::of(&model.graph);
    let products = model.graph.all_nodes().filter(|node| node.operator().quantisation == Some(PackedWeights));
    // These are in fp16 only to save room.
    let scales: HashSet<&str> =
        products.filter_map(|node| Some(index.made_by(node.input(2), "Cast")?.input(0))).collect();
    let kind = |name: &str, dtype: DType| match dtype {
        _ if scales.contains(name) => None,
        DType::F32 | DType::F64 => Some(Storage::Fp32),
        DType::F16 => Some(Storage::Fp16),
        DType::BF16 => Some(Storage::Bf16),
        _ => None,
    };
    commonest(model, kind).unwrap_or_default()
}

fn commonest(model: &Model, kind: impl Fn(&str, DType) -> Option<Storage>) -> Option<Storage> {
    let weights = model.graph.all_weights();
    let bytes = |storage: Storage| -> usize {
        weights
            .iter()
            .filter(|(name, weight)| kind(name, weight.dtype) == Some(storage))
            .map(|(_, weight)| weight.data.len())
            .sum()
    };
    // The last of equals wins.
    let all = [Storage::Int4, Storage::Int8, Storage::Bf16, Storage::Fp16, Storage::Fp32]
        .map(|storage| (storage, bytes(storage)));
    all.into_iter().filter(|&(_, bytes)| bytes > 0).max_by_key(|&(_, bytes)| bytes).map(|(storage, _)| storage)
}

/// The coarsest arithmetic that the operators ask for. What half types are computed in is up to the engine.
pub fn computed(model: &Model) -> Arithmetic {
    let on_codes = quantisations(model).any(|kind| matches!(kind, Integer | QuantisesDynamically));
    if on_codes { Arithmetic::Int8 } else { Arithmetic::Fp32 }
}

/// Whether a layer has codes on both sides, so that an engine may fuse the three and compute on them.
pub fn is_fusable(model: &Model) -> bool {
    let index = Index::of(&model.graph);
    let reads_codes = |node: &Node| (0..2).all(|at| index.made_by(node.input(at), "DequantizeLinear").is_some());
    model.graph.all_nodes().any(|node| among(&node.op, "Conv Gemm MatMul") && reads_codes(node))
}

/// Whether the graph asks for arithmetic in fp16. Its weights do not tell: they may be 4-bit, or be widened first.
pub fn computes_in_fp16(model: &Model) -> bool {
    let types = types::infer(&model.graph);
    let computes = |node: &&Node| node.operator().cost != Cost::MovesData && !node.op.starts_with("Cast");
    let mut results = model.graph.all_nodes().filter(computes).flat_map(|node| &node.outputs);
    results.any(|result| types.get(result) == Some(&DType::F16))
}

/// Whether a last-bit difference in an activation can become a whole step.
pub fn rounds_activations(model: &Model) -> bool {
    quantisations(model).any(|kind| matches!(kind, Integer | Quantises | QuantisesDynamically))
        || model.graph.all_nodes().any(|node| node.int("accuracy_level") == Some(INT8_ACCURACY))
}

/// Whether any node reads codes. A model that only rounds its result has nothing quantised in it.
pub(crate) fn is_quantised(model: &Model) -> bool {
    quantisations(model).any(|kind| matches!(kind, Integer | Dequantises | PackedWeights)) || {
        let index = Index::of(&model.graph);
        model.graph.all_weights().into_keys().any(|weight| is_scaled_up(weight, &index, "Gather Transpose"))
    }
}

/// Whether `value` is codes that a `Cast` and a `Mul` make floats of, perhaps after one of the operators in `steps`.
pub(crate) fn is_scaled_up(value: &str, index: &Index, steps: &str) -> bool {
    let is_read_by = |value: &str, op: &str, then: &dyn Fn(&str) -> bool| {
        index.readers(value).iter().any(|reader| among(&reader.op, op) && then(reader.output(0)))
    };
    let is_widened = |codes: &str| is_read_by(codes, "Cast", &|floats| is_read_by(floats, "Mul", &|_| true));
    index.weight(value).is_some_and(|codes| codes.dtype == DType::I8 && codes.shape.len() > 1)
        && (is_widened(value) || is_read_by(value, steps, &is_widened))
}

fn quantisations(model: &Model) -> impl Iterator<Item = Quantisation> {
    model.graph.all_nodes().filter_map(|node| node.operator().quantisation)
}
