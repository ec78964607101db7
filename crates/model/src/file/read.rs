//! From a file's bytes to a [`Model`].

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use contract::reports::Dim;
use prost::Message;
use tensor::{DType, Tensor};

use super::proto::{self, attribute_kind};
use super::tensors::{self, DataFiles};
use super::{ReadError, functions, invalid, kind, limits, scan, structure};
use crate::graph::{Attr, Graph, Model, Node, ValueInfo};
use crate::provenance;

/// Reads a model that has no external data.
pub fn read(bytes: Bytes) -> Result<Model, ReadError> {
    Parsed::new(bytes)?.into_model(&DataFiles::new())
}

/// A decoded file that may still be waiting for its external data.
pub struct Parsed {
    header: proto::Model,
    graph: proto::Graph,
}

impl Parsed {
    pub fn new(bytes: Bytes) -> Result<Self, ReadError> {
        limits::check_file_bytes(bytes.len() as u64)?;
        Self::decode(bytes.clone()).map_err(|error| match error {
            // A model starts with its IR version.
            ReadError::Invalid(_) if bytes.first() != Some(&0x08) => {
                kind::other_kind(&bytes).unwrap_or(ReadError::UnknownKind)
            }
            error => kind::other_kind(&bytes).unwrap_or(error),
        })
    }

    fn decode(bytes: Bytes) -> Result<Self, ReadError> {
        scan::scan(&bytes)?;
        let mut header = proto::Model::decode(bytes).map_err(invalid)?;
        let mut graph = header.graph.take().ok_or_else(|| invalid("it has no graph, so it may have been cut off"))?;
        if header.opset_import.is_empty() && header.ir_version >= 3 {
            return Err(invalid("it names no opset, so its end may have been cut off"));
        }
        functions::inline(&mut graph, &header.functions)?;
        Ok(Self { header, graph })
    }

    /// The external files that the model names, relative to its own folder.
    pub fn data_locations(&self) -> Result<BTreeSet<String>, ReadError> {
        self.all_tensors().into_iter().filter_map(|tensor| tensors::location(tensor).transpose()).collect()
    }

    fn all_tensors(&self) -> Vec<&proto::Tensor> {
        let mut tensors = Vec::new();
        let mut graphs = vec![&self.graph];
        while let Some(graph) = graphs.pop() {
            let attributes = || graph.node.iter().flat_map(|node| &node.attribute);
            graphs.extend(attributes().filter_map(|attribute| attribute.g.as_deref()));
            tensors.extend(graph.initializer.iter().chain(attributes().filter_map(|attribute| attribute.t.as_deref())));
        }
        tensors
    }

    /// How long each external file must be, by the offsets and lengths that the tensors state.
    fn data_sizes(&self) -> HashMap<String, u64> {
        let mut sizes = HashMap::new();
        for tensor in self.all_tensors() {
            if let Ok(Some(location)) = tensors::location(tensor) {
                let size = sizes.entry(location).or_default();
                *size = tensors::stated_end(tensor).max(*size);
            }
        }
        sizes
    }

    pub fn into_model(self, files: &DataFiles) -> Result<Model, ReadError> {
        let sizes = self.data_sizes();
        let Self { header, graph } = self;
        let mut graph = convert_graph(graph, files).map_err(|mut error| {
            if let ReadError::DataTooShort { location, needs, .. } = &mut error {
                *needs = sizes.get(location).copied().unwrap_or_default().max(*needs);
            }
            error
        })?;
        structure::normalise(&mut graph)?;
        provenance::mark_as_source(&mut graph);
        // The model's own imports come last, and so win over those of its functions.
        let imports = header.functions.iter().flat_map(|f| &f.opset_import).chain(&header.opset_import);
        Ok(Model {
            ir_version: header.ir_version,
            opsets: imports.map(|opset| (standard_as_empty(&opset.domain).into(), opset.version)).collect(),
            producer: header.producer_name,
            producer_version: header.producer_version,
            metadata: pairs(header.metadata_props),
            graph,
        })
    }
}

fn standard_as_empty(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

fn pairs(entries: Vec<proto::Entry>) -> Vec<(String, String)> {
    entries.into_iter().map(|entry| (entry.key, entry.value)).collect()
}

fn convert_graph(source: proto::Graph, files: &DataFiles) -> Result<Graph, ReadError> {
    let mut graph = Graph { name: source.name, ..Graph::default() };
    for weight in source.initializer {
        let tensor = tensors::decode(&weight, files)?;
        graph.weights.insert(weight.name, tensor);
    }
    for sparse in &source.sparse_initializer {
        graph.weights.extend([tensors::decode_sparse(sparse, files)?]);
    }
    for input in source.input.into_iter().filter(|input| !graph.weights.contains_key(&input.name)) {
        graph.inputs.push(convert_value(input)?);
    }
    graph.outputs = source.output.into_iter().map(convert_value).collect::<Result<_, _>>()?;
    // No engine needs these, so one that cannot be read is left out.
    graph.inner_values = source.value_info.into_iter().filter_map(|value| convert_value(value).ok()).collect();
    for node in source.node {
        let node = convert_node(node, files)?;
        match constant_value(&node) {
            Some(value) => _ = graph.weights.insert(node.output(0).into(), value),
            None => graph.nodes.push(node),
        }
    }
    Ok(graph)
}

fn constant_value(node: &Node) -> Option<Tensor> {
    match node.attrs.values().next().filter(|_| node.op == "Constant")? {
        Attr::Tensor(tensor) => Some(tensor.clone()),
        Attr::Float(value) => Some(Tensor::f32s(&[], vec![*value])),
        Attr::Int(value) => Some(Tensor::i64s(&[], vec![*value])),
        Attr::Floats(values) => Some(Tensor::f32s(&[values.len()], values.clone())),
        Attr::Ints(values) => Some(Tensor::i64s(&[values.len()], values.clone())),
        _ => None,
    }
}

fn convert_value(value: proto::ValueInfo) -> Result<ValueInfo, ReadError> {
    if value.name.is_empty() {
        return Err(invalid("an input or output has no name"));
    }
    let declared = proto::Type::decode(value.encoded_type.clone().unwrap_or_default()).map_err(invalid)?;
    let Some(tensor) = declared.tensor else {
        return Ok(ValueInfo { name: value.name, other_type: value.encoded_type, ..ValueInfo::default() });
    };
    let dim = |dim: proto::Dimension| match (dim.value, dim.param) {
        (Some(size @ 0..), _) => Dim::Fixed(usize::try_from(size).unwrap_or(usize::MAX)),
        (_, Some(name)) if !matches!(name.trim(), "" | "?" | "-1" | "None") => Dim::Named(name),
        _ => Dim::Unknown,
    };
    let shape: Option<Vec<Dim>> = tensor.shape.map(|shape| shape.dim.into_iter().map(dim).collect());
    limits::check_rank(shape.as_ref().map_or(0, Vec::len))?;
    Ok(ValueInfo { name: value.name, dtype: DType::from_code(tensor.elem_type.into()), shape, other_type: None })
}

fn convert_node(source: proto::Node, files: &DataFiles) -> Result<Node, ReadError> {
    let op = match standard_as_empty(&source.domain) {
        "" => source.op_type,
        domain => format!("{domain}.{}", source.op_type),
    };
    let metadata = pairs(source.metadata_props);
    let mut node =
        Node { name: source.name, op, inputs: source.input, outputs: source.output, metadata, ..Node::default() };
    for mut attribute in source.attribute {
        let name = std::mem::take(&mut attribute.name);
        if let Some(value) = convert_attribute(attribute, files)? {
            node.attrs.insert(name, value);
        }
    }
    Ok(node)
}

/// `None` for the kinds that only operators which no engine here runs have.
fn convert_attribute(source: proto::Attribute, files: &DataFiles) -> Result<Option<Attr>, ReadError> {
    let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
    // Old files leave the kind out, and proto3 writers leave out a zero value.
    let is = |kind: i32, present: bool| source.kind == kind || (source.kind == 0 && present);
    Ok(Some(if let Some(tensor) = &source.t {
        Attr::Tensor(tensors::decode(tensor, files)?)
    } else if let Some(sparse) = &source.sparse_tensor {
        Attr::Tensor(tensors::decode_sparse(sparse, files)?.1)
    } else if let Some(graph) = source.g {
        Attr::Graph(convert_graph(*graph, files)?)
    } else if is(attribute_kind::FLOAT, source.f.is_some()) {
        Attr::Float(source.f.unwrap_or_default())
    } else if is(attribute_kind::INT, source.i.is_some()) {
        Attr::Int(source.i.unwrap_or_default())
    } else if is(attribute_kind::STRING, source.s.is_some()) {
        Attr::Text(text(&source.s.unwrap_or_default()))
    } else if is(attribute_kind::FLOATS, !source.floats.is_empty()) {
        Attr::Floats(source.floats)
    } else if is(attribute_kind::INTS, !source.ints.is_empty()) {
        Attr::Ints(source.ints)
    } else if is(attribute_kind::STRINGS, !source.strings.is_empty()) {
        Attr::Texts(source.strings.iter().map(text).collect())
    } else {
        return Ok(None);
    }))
}
