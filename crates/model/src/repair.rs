//! Writes out the optional attributes that engines refuse to go without. The meaning stays as it is.

use std::collections::HashMap;

use crate::graph::{Attr, Model, Node};

/// Returns how many nodes gained an attribute.
pub fn fill_default_attributes(model: &mut Model) -> usize {
    let weights = model.graph.all_weights().into_iter();
    let shapes: HashMap<String, Vec<usize>> = weights.map(|(name, w)| (name.into(), w.shape.clone())).collect();
    let mut repaired = 0;
    model.graph.for_each_graph(&mut |graph| {
        for node in &mut graph.nodes {
            let before = node.attrs.len();
            for (name, value) in defaults(node, &shapes) {
                node.attrs.entry(name.into()).or_insert(value);
            }
            repaired += usize::from(node.attrs.len() > before);
        }
    });
    repaired
}

fn defaults(node: &Node, weight_shapes: &HashMap<String, Vec<usize>>) -> Vec<(&'static str, Attr)> {
    let weight = |index: usize| weight_shapes.get(node.input(index));
    match node.op.as_str() {
        "Conv" | "ConvInteger" | "ConvTranspose" | "MaxPool" | "AveragePool" => {
            let of_weight = || Some(weight(1)?.get(2..)?.iter().map(|&size| size as i64).collect());
            let Some(kernel): Option<Vec<i64>> = node.ints("kernel_shape").map(Vec::from).or_else(of_weight) else {
                return Vec::new();
            };
            vec![("strides", vec![1; kernel.len()].into()), ("kernel_shape", kernel.into())]
        }
        "RNN" | "GRU" | "LSTM" => weight(2)
            .and_then(|shape| shape.last())
            .map(|&size| ("hidden_size", (size as i64).into()))
            .into_iter()
            .collect(),
        "com.microsoft.SkipLayerNormalization" | "com.microsoft.SkipSimplifiedLayerNormalization" => {
            vec![("epsilon", 1e-12.into())]
        }
        _ => Vec::new(),
    }
}
