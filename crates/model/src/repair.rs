//! Writes out the optional attributes that engines refuse to go without. The meaning stays as it is.

use crate::graph::{Attr, Model, Node};
use crate::statics::Statics;

/// Returns how many nodes gained an attribute.
pub fn fill_default_attributes(model: &mut Model) -> usize {
    let statics = Statics::of(&model.graph);
    let mut repaired = 0;
    model.graph.for_each_graph(&mut |graph| {
        for node in &mut graph.nodes {
            let before = node.attrs.len();
            for (name, value) in defaults(node, &statics) {
                node.attrs.entry(name.into()).or_insert(value);
            }
            repaired += usize::from(node.attrs.len() > before);
        }
    });
    repaired
}

fn defaults(node: &Node, statics: &Statics) -> Vec<(&'static str, Attr)> {
    // A weight keeps its sizes behind a `DequantizeLinear` or a `Cast`.
    let size = |index: usize, axis: i64| statics.size(node.input(index), axis).map(|size| size as i64);
    match node.op.as_str() {
        "Conv" | "ConvInteger" | "ConvTranspose" | "MaxPool" | "AveragePool" => {
            let of_weight = || (2..statics.rank(node.input(1))? as i64).map(|axis| size(1, axis)).collect();
            let Some(kernel): Option<Vec<i64>> = node.ints("kernel_shape").map(Vec::from).or_else(of_weight) else {
                return Vec::new();
            };
            vec![("strides", vec![1; kernel.len()].into()), ("kernel_shape", kernel.into())]
        }
        "RNN" | "GRU" | "LSTM" => Vec::from_iter(size(2, -1).map(|size| ("hidden_size", size.into()))),
        "com.microsoft.SkipLayerNormalization" | "com.microsoft.SkipSimplifiedLayerNormalization" => {
            vec![("epsilon", 1e-12.into())]
        }
        _ => Vec::new(),
    }
}
