//! The IR version to write. A runtime refuses a newer one than it knows, so it is the lowest that the content needs.

use tensor::DType::{self, *};

use crate::graph::{Attr, Graph, Model, ValueInfo};
use crate::types::Container;

/// From this version on, a weight need not be an input as well.
const OLDEST: i64 = 4;
const NODE_METADATA: i64 = 10;
const OPTIONAL_VALUES: i64 = 8;

pub fn lowest(model: &Model) -> i64 {
    let opsets = model.opsets.iter().map(|(domain, &version)| of_opset(domain, version));
    let graphs = model.graph.all_graphs().into_iter().map(of_graph);
    // An older runtime skips metadata, so it does not lift a model over its own version.
    let has_metadata = model.graph.all_nodes().any(|node| !node.metadata.is_empty());
    opsets.chain(graphs).chain(has_metadata.then_some(NODE_METADATA.min(model.ir_version))).fold(OLDEST, i64::max)
}

/// The version that a domain's opset came with.
pub fn of_opset(domain: &str, version: i64) -> i64 {
    match (domain, version) {
        ("", ..=9) => OLDEST,
        ("", 10) => 5,
        ("", 11) | ("ai.onnx.ml", 2) => 6,
        ("", 12..=14) | ("ai.onnx.training" | "ai.onnx.preview.training", _) => 7,
        ("", 15..=18) | ("ai.onnx.ml", 3) => 8,
        ("", 19 | 20) | ("ai.onnx.ml", 4) => 9,
        ("", 21 | 22) | ("ai.onnx.ml", 5..) => 10,
        ("", 23) => 11,
        ("", 24) => 12,
        ("", 25..=27) => 13,
        ("", 28..) => 14,
        _ => OLDEST,
    }
}

/// An operator of another domain can hold a type that is newer than the standard opset.
fn of_graph(graph: &Graph) -> i64 {
    let attributes = graph.nodes.iter().flat_map(|node| node.attrs.values());
    let held = attributes.filter_map(|attr| if let Attr::Tensor(tensor) = attr { Some(tensor) } else { None });
    let tensors = graph.weights.values().chain(held).map(|tensor| of_type(tensor.dtype));
    tensors.chain(graph.inputs.iter().chain(&graph.outputs).map(of_port)).fold(OLDEST, i64::max)
}

fn of_port(port: &ValueInfo) -> i64 {
    if Container::of_port(port) == Some(Container::Optional) { OPTIONAL_VALUES } else { of_type(port.dtype) }
}

fn of_type(dtype: DType) -> i64 {
    match dtype {
        F8E4M3FN | F8E4M3FNUZ | F8E5M2 | F8E5M2FNUZ => 9,
        U4 | I4 => 10,
        F4E2M1 => 11,
        F8E8M0 => 12,
        U2 | I2 => 13,
        _ => OLDEST,
    }
}
