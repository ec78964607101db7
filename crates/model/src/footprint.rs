//! How much of a model's weights an engine would hold in a wider form.

use contract::protocol::Footprint;
use tensor::{DType, element_count};

use crate::graph::Model;
use crate::operators::{Learned, Quantisation};
use crate::precision::is_scaled_up;
use crate::rewrite::Index;

pub fn of(model: &Model) -> Footprint {
    let index = Index::of(&model.graph);
    let mut footprint = Footprint::default();
    for (name, weight) in model.graph.all_weights() {
        let bytes = weight.data.len() as u64;
        let mut readers = index.readers(name).iter();
        let is_unpacked = readers.any(|node| node.operator().quantisation == Some(Quantisation::Dequantises));
        match weight.dtype {
            DType::F32 => footprint.fp32_bytes += bytes,
            DType::F16 | DType::BF16 => footprint.half_bytes += bytes,
            _ => footprint.other_bytes += bytes,
        }
        if is_scaled_up(name, &index, "Transpose") {
            footprint.folded_bytes += 4 * bytes;
        }
        if index
            .readers(name)
            .iter()
            .any(|node| node.operator().learned == Learned::PackedMatrix && node.input(1) == name)
        {
            footprint.packed_bytes += bytes;
        }
        if is_unpacked && !weight.dtype.is_float() {
            footprint.unpacked_bytes += DType::F32.bytes_for(element_count(&weight.shape));
        }
    }
    footprint
}
