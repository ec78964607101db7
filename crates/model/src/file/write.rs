//! From a [`Model`] to a standard ONNX file.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use contract::reports::Dim;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use tensor::{DType, Tensor};

use super::proto::{self, attribute_kind};
use crate::graph::{Attr, Graph, Model, Node, ValueInfo};

/// A weight of this size is a chunk of its own, and not copied.
const SHARED_BYTES: usize = 4096;

pub fn encode(model: &Model) -> Vec<u8> {
    encode_chunks(model, &[]).concat()
}

/// The file as pieces to be joined in order. The large ones are the model's own weights.
/// `inner_values` declares the types and shapes of inner values, for an engine that uses them.
pub fn encode_chunks(model: &Model, inner_values: &[ValueInfo]) -> Vec<Bytes> {
    let mut small = model.graph.clone();
    small.weights.retain(|_, weight| !is_shared(weight));
    let mut graph = graph_proto(&small, &mut tensor_proto);
    declare(&mut graph, inner_values.iter().collect());
    let mut chunks = vec![Bytes::from(graph.encode_to_vec())];
    for (name, weight) in model.graph.weights.iter().filter(|(_, weight)| is_shared(weight)) {
        let mut fields = proto::Tensor { raw_data: None, ..tensor_proto(name, weight) }.encode_to_vec();
        fields.extend(field_start(9, weight.data.len()));
        chunks.push([field_start(5, fields.len() + weight.data.len()), fields].concat().into());
        chunks.push(weight.data.clone());
    }
    with_header(model, chunks)
}

/// The file, and the external data that it keeps its large weights in, each as pieces to be joined.
pub fn encode_with_data(model: &Model, inner_values: &[ValueInfo], location: &str) -> (Vec<Bytes>, Vec<Bytes>) {
    let mut data = Vec::new();
    let mut end = 0_u64;
    let mut graph = graph_proto(&model.graph, &mut |name, weight| {
        // ONNX Runtime Web finds no external data for a subgraph.
        if !is_shared(weight) || !model.graph.weights.contains_key(name) {
            return tensor_proto(name, weight);
        }
        let offset = end;
        data.push(weight.data.clone());
        end += weight.data.len() as u64;
        external_proto(name, weight, location, offset)
    });
    declare(&mut graph, inner_values.iter().collect());
    (with_header(model, vec![graph.encode_to_vec().into()]), data)
}

/// The file alone, where the weights that have `offsets` are written to `location` already, and lack their elements.
pub fn encode_without_data(model: &Model, offsets: &HashMap<String, u64>, location: &str) -> Vec<Bytes> {
    let graph = graph_proto(&model.graph, &mut |name, weight| {
        offsets
            .get(name)
            .map_or_else(|| tensor_proto(name, weight), |&offset| external_proto(name, weight, location, offset))
    });
    with_header(model, vec![graph.encode_to_vec().into()])
}

fn external_proto(name: &str, weight: &Tensor, location: &str, offset: u64) -> proto::Tensor {
    let length = weight.dtype.bytes_for(tensor::element_count(&weight.shape));
    let place = [("location", location.into()), ("offset", offset.to_string()), ("length", length.to_string())];
    let external_data = entries(&place.map(|(key, value)| (key.into(), value)));
    proto::Tensor { raw_data: None, external_data, data_location: proto::EXTERNAL, ..tensor_proto(name, weight) }
}

/// Puts each value in the subgraph that makes it, or else in `graph`.
fn declare(graph: &mut proto::Graph, mut values: Vec<&ValueInfo>) {
    declare_in_subgraphs(graph, &mut values);
    graph.value_info = values.into_iter().map(value_proto).collect();
}

fn declare_in_subgraphs(graph: &mut proto::Graph, values: &mut Vec<&ValueInfo>) {
    for inner in graph.node.iter_mut().flat_map(|node| &mut node.attribute).filter_map(|own| own.g.as_deref_mut()) {
        declare_in_subgraphs(inner, values);
        let made: HashSet<&String> = inner.node.iter().flat_map(|node| &node.output).collect();
        inner.value_info = values.extract_if(.., |value| made.contains(&value.name)).map(value_proto).collect();
    }
}

fn is_shared(weight: &Tensor) -> bool {
    weight.data.len() >= SHARED_BYTES && weight.dtype != DType::String
}

/// `chunks` are the graph's.
fn with_header(model: &Model, mut chunks: Vec<Bytes>) -> Vec<Bytes> {
    let header = proto::Model {
        ir_version: super::ir::lowest(model),
        producer_name: model.producer.clone(),
        producer_version: model.producer_version.clone(),
        opset_import: model.opsets.iter().map(|(d, &version)| proto::Opset { domain: d.clone(), version }).collect(),
        metadata_props: entries(&model.metadata),
        ..Default::default()
    };
    let graph_start = field_start(7, chunks.iter().map(Bytes::len).sum());
    chunks.insert(0, [header.encode_to_vec(), graph_start].concat().into());
    chunks
}

fn field_start(field: u32, length: usize) -> Vec<u8> {
    let mut start = Vec::new();
    encode_key(field, WireType::LengthDelimited, &mut start);
    encode_varint(length as u64, &mut start);
    start
}

fn entries(pairs: &[(String, String)]) -> Vec<proto::Entry> {
    pairs.iter().cloned().map(|(key, value)| proto::Entry { key, value }).collect()
}

type WeightWriter<'a> = dyn FnMut(&str, &Tensor) -> proto::Tensor + 'a;

fn graph_proto(graph: &Graph, weight_proto: &mut WeightWriter) -> proto::Graph {
    proto::Graph {
        node: graph.nodes.iter().map(|node| node_proto(node, weight_proto)).collect(),
        name: if graph.name.is_empty() { "graph".into() } else { graph.name.clone() },
        initializer: graph.weights.iter().map(|(name, weight)| weight_proto(name, weight)).collect(),
        input: graph.inputs.iter().map(value_proto).collect(),
        output: graph.outputs.iter().map(value_proto).collect(),
        ..Default::default()
    }
}

fn tensor_proto(name: &str, tensor: &Tensor) -> proto::Tensor {
    let elements = match tensor.dtype {
        DType::String => proto::Tensor { string_data: tensor.to_strings(), ..Default::default() },
        _ => proto::Tensor { raw_data: Some(tensor.data.clone()), ..Default::default() },
    };
    let dims = tensor.shape.iter().map(|&size| size as i64).collect();
    proto::Tensor { name: name.into(), dims, data_type: tensor.dtype as i32, ..elements }
}

fn value_proto(value: &ValueInfo) -> proto::ValueInfo {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => proto::Dimension { value: Some(*size as i64), param: None },
        Dim::Named(name) => proto::Dimension { value: None, param: Some(name.clone()) },
        Dim::Unknown => proto::Dimension::default(),
    };
    let encoded_type = if value.dtype == DType::Unknown {
        value.other_type.clone()
    } else {
        let shape = value.shape.as_ref().map(|dims| proto::Shape { dim: dims.iter().map(dim).collect() });
        let tensor = Some(proto::TensorType { elem_type: value.dtype as i32, shape });
        Some(proto::Type { tensor }.encode_to_vec().into())
    };
    proto::ValueInfo { name: value.name.clone(), encoded_type }
}

fn node_proto(node: &Node, weight_proto: &mut WeightWriter) -> proto::Node {
    let (domain, op_type) = node.op.rsplit_once('.').unwrap_or(("", &node.op));
    proto::Node {
        input: node.inputs.clone(),
        output: node.outputs.clone(),
        name: node.name.clone(),
        op_type: op_type.into(),
        domain: domain.into(),
        attribute: node.attrs.iter().map(|(name, value)| attribute_proto(name, value, weight_proto)).collect(),
        metadata_props: entries(&node.metadata),
        ..Default::default()
    }
}

fn attribute_proto(name: &str, value: &Attr, weight_proto: &mut WeightWriter) -> proto::Attribute {
    use attribute_kind::*;
    use proto::Attribute;
    let of = |kind: i32| Attribute { name: name.into(), kind, ..Default::default() };
    match value {
        Attr::Float(value) => Attribute { f: Some(*value), ..of(FLOAT) },
        Attr::Int(value) => Attribute { i: Some(*value), ..of(INT) },
        Attr::Text(value) => Attribute { s: Some(value.clone().into()), ..of(STRING) },
        Attr::Tensor(value) => Attribute { t: Some(tensor_proto("", value).into()), ..of(TENSOR) },
        Attr::Graph(value) => Attribute { g: Some(graph_proto(value, weight_proto).into()), ..of(GRAPH) },
        Attr::Floats(values) => Attribute { floats: values.clone(), ..of(FLOATS) },
        Attr::Ints(values) => Attribute { ints: values.clone(), ..of(INTS) },
        Attr::Texts(values) => Attribute { strings: values.iter().cloned().map(Bytes::from).collect(), ..of(STRINGS) },
    }
}
