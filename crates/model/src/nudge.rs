//! Changes floats in their last bits, as another engine's rounding would, to learn how much a model makes of that.

use tensor::{DType, Tensor, Tensors};

use crate::graph::Model;

/// Shorter weights are settings, such as a scale of sizes. Longer ones would take much memory to copy.
const LENGTHS: std::ops::RangeInclusive<usize> = 16..=1 << 16;

pub fn weights(model: &Model) -> Model {
    let mut model = model.clone();
    model
        .graph
        .for_each_graph(&mut |graph| graph.weights.values_mut().filter(|w| LENGTHS.contains(&w.len())).for_each(nudge));
    model
}

pub fn inputs(feeds: &Tensors) -> Tensors {
    let mut feeds = feeds.clone();
    feeds.values_mut().for_each(nudge);
    feeds
}

/// A round number, such as 2 or 0.5, is exact on every engine, and stays.
fn nudge(tensor: &mut Tensor) {
    let nudged = |value: f32| if value.to_bits() & 0xfff == 0 { value } else { f32::from_bits(value.to_bits() ^ 4) };
    if tensor.dtype == DType::F32 {
        *tensor = Tensor::f32s(&tensor.shape, tensor.to_f32s().into_iter().map(nudged).collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_bits_of_inexact_numbers_change() {
        let values = vec![0.1, 0.0, 2.5, f32::INFINITY];
        let nudged = inputs(&[("x".into(), Tensor::f32s(&[4], values.clone()))].into())["x"].to_f32s();
        assert!(nudged[0] != values[0] && (nudged[0] / values[0] - 1.0).abs() < 1e-6);
        assert_eq!(nudged[1..], values[1..]);
    }
}
