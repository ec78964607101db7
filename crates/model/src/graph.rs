//! The graph that passes read and rewrite.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use contract::reports::{Dim, GraphSize, Obstacle};
use tensor::{DType, Tensor, Tensors};

use crate::provenance::{NodeId, Provenance};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub ir_version: i64,
    pub producer: String,
    pub producer_version: String,
    /// Versions by domain. The standard domain is `""`.
    pub opsets: BTreeMap<String, i64>,
    pub metadata: Vec<(String, String)>,
    pub graph: Graph,
}

/// Nodes are in topological order, and a subgraph may read the values of the graphs around it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub name: String,
    pub nodes: Vec<Node>,
    /// Initializers, and what the file held in `Constant` nodes.
    pub weights: Tensors,
    /// What must be fed: never a weight.
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
    /// What the file declared of the other values. Some may have gone since.
    pub inner_values: Arc<[ValueInfo]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ValueInfo {
    pub name: String,
    pub dtype: DType,
    pub shape: Option<Vec<Dim>>,
    /// The encoded type of a sequence, map or optional, kept only to be written back.
    pub other_type: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    /// `Conv`, or outside the standard domain `com.microsoft.Gelu`.
    pub op: String,
    /// An empty name is an optional input or output that was left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attrs: BTreeMap<String, Attr>,
    pub metadata: Vec<(String, String)>,
    /// Takes no part in equality.
    pub provenance: Provenance,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Attr {
    Float(f32),
    Int(i64),
    Text(String),
    Tensor(Tensor),
    Graph(Graph),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Texts(Vec<String>),
}

macro_rules! attr_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Attr {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
attr_from!(f32 => Float, i64 => Int, &str => Text, Tensor => Tensor, Graph => Graph, Vec<f32> => Floats, Vec<i64> => Ints);

impl From<DType> for Attr {
    fn from(dtype: DType) -> Self {
        Self::Int(dtype.code())
    }
}

impl Model {
    /// A model in the standard domain alone.
    pub fn new(graph: Graph, opset: i64) -> Self {
        Self { ir_version: 8, opsets: [(String::new(), opset)].into(), graph, ..Self::default() }
    }

    /// The version of the standard domain.
    pub fn opset(&self) -> i64 {
        self.opsets.get("").copied().unwrap_or(1)
    }
}

impl ValueInfo {
    pub fn fixed(name: &str, dtype: DType, shape: &[usize]) -> Self {
        let shape = Some(shape.iter().copied().map(Dim::Fixed).collect());
        Self { name: name.into(), dtype, shape, other_type: None }
    }

    /// One that declares no type at all is taken for a tensor.
    pub fn is_tensor(&self) -> bool {
        self.other_type.as_ref().is_none_or(Bytes::is_empty)
    }
}

impl Node {
    pub fn new(op: &str, inputs: &[&str], outputs: &[&str]) -> Self {
        let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        Self { op: op.into(), inputs: owned(inputs), outputs: owned(outputs), ..Self::default() }
    }

    pub fn with(mut self, name: &str, value: impl Into<Attr>) -> Self {
        self.attrs.insert(name.into(), value.into());
        self
    }

    pub fn id(&self) -> NodeId {
        self.provenance.id()
    }

    /// The name of an input; empty when it was left out.
    pub fn input(&self, index: usize) -> &str {
        self.inputs.get(index).map_or("", String::as_str)
    }

    pub fn output(&self, index: usize) -> &str {
        self.outputs.get(index).map_or("", String::as_str)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Attr::Int(value) = self.attrs.get(name)? { Some(*value) } else { None }
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        if let Attr::Float(value) = self.attrs.get(name)? { Some(*value) } else { None }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Attr::Text(value) = self.attrs.get(name)? { Some(value) } else { None }
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Attr::Ints(value) = self.attrs.get(name)? { Some(value) } else { None }
    }

    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        if let Attr::Tensor(value) = self.attrs.get(name)? { Some(value) } else { None }
    }

    pub fn graph(&self, name: &str) -> Option<&Graph> {
        if let Attr::Graph(value) = self.attrs.get(name)? { Some(value) } else { None }
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attrs.values().filter_map(|attr| if let Attr::Graph(graph) = attr { Some(graph) } else { None })
    }

    pub fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Graph> {
        self.attrs.values_mut().filter_map(|attr| if let Attr::Graph(graph) = attr { Some(graph) } else { None })
    }

    /// Every value that the node reads: its inputs, and what its subgraphs take from outside.
    pub fn reads(&self) -> Vec<&str> {
        let inputs = self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty());
        inputs.chain(self.subgraphs().flat_map(Graph::captures)).collect()
    }

    /// What to call the node in a message, since names are optional.
    pub fn label(&self) -> &str {
        if self.name.is_empty() { self.output(0) } else { &self.name }
    }

    pub fn obstacle(&self, reason: impl ToString) -> Obstacle {
        Obstacle { op: self.op.clone(), node: self.label().into(), reason: reason.to_string() }
    }
}

impl Graph {
    /// This graph and every graph inside it, outermost first.
    pub fn all_graphs(&self) -> Vec<&Graph> {
        let inner = self.nodes.iter().flat_map(Node::subgraphs).flat_map(Graph::all_graphs);
        std::iter::once(self).chain(inner).collect()
    }

    pub fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.all_graphs().into_iter().flat_map(|graph| &graph.nodes)
    }

    /// Every node, with those of its subgraphs before it, as they end when it runs.
    pub fn nodes_as_run(&self) -> Vec<&Node> {
        let with_inner = |node| Node::subgraphs(node).flat_map(Self::nodes_as_run).chain([node]);
        self.nodes.iter().flat_map(with_inner).collect()
    }

    /// The weights of every graph, by name. Reading makes value names unique across graphs.
    pub fn all_weights(&self) -> HashMap<&str, &Tensor> {
        self.all_graphs().into_iter().flat_map(|graph| &graph.weights).map(|(name, w)| (name.as_str(), w)).collect()
    }

    /// Visits every graph, innermost first.
    pub fn for_each_graph(&mut self, visit: &mut impl FnMut(&mut Graph)) {
        for graph in self.nodes.iter_mut().flat_map(Node::subgraphs_mut) {
            graph.for_each_graph(visit);
        }
        visit(self);
    }

    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().map(|input| input.name.as_str())
    }

    /// The values that this graph itself defines.
    pub fn defines(&self) -> impl Iterator<Item = &str> {
        let given = self.inputs.iter().map(|input| &input.name).chain(self.weights.keys());
        given.chain(self.nodes.iter().flat_map(|node| &node.outputs)).map(String::as_str).filter(|n| !n.is_empty())
    }

    /// The values that this graph reads from the graphs around it.
    pub fn captures(&self) -> Vec<&str> {
        let mut seen: HashSet<&str> = self.defines().collect();
        let outputs = self.outputs.iter().map(|output| output.name.as_str());
        self.nodes.iter().flat_map(Node::reads).chain(outputs).filter(|name| seen.insert(name)).collect()
    }

    pub fn size(&self) -> GraphSize {
        let bytes = self.all_weights().values().map(|weight| weight.data.len() as u64).sum();
        GraphSize { nodes: self.all_nodes().count(), bytes }
    }

    /// Renames values wherever they are defined or read, in subgraphs too.
    pub fn rename(&mut self, new_name: &impl Fn(&str) -> Option<String>) {
        self.for_each_graph(&mut |graph| {
            let ports = graph.inputs.iter_mut().chain(&mut graph.outputs).map(|port| &mut port.name);
            let edges = graph.nodes.iter_mut().flat_map(|node| node.inputs.iter_mut().chain(&mut node.outputs));
            for name in ports.chain(edges).filter(|name| !name.is_empty()) {
                if let Some(new) = new_name(name) {
                    *name = new;
                }
            }
            if graph.inner_values.iter().any(|value| new_name(&value.name).is_some()) {
                let renamed = |own: &ValueInfo| ValueInfo {
                    name: new_name(&own.name).unwrap_or(own.name.clone()),
                    ..own.clone()
                };
                graph.inner_values = graph.inner_values.iter().map(renamed).collect();
            }
            let weights = std::mem::take(&mut graph.weights).into_iter();
            graph.weights = weights.map(|(name, weight)| (new_name(&name).unwrap_or(name), weight)).collect();
        });
    }

    /// Drops the nodes and weights that no output needs, and returns how many nodes went.
    pub fn remove_dead(&mut self) -> usize {
        let mut removed = 0;
        self.for_each_graph(&mut |graph| {
            let mut live: HashSet<String> = graph.outputs.iter().map(|output| output.name.clone()).collect();
            let before = graph.nodes.len();
            graph.nodes.reverse();
            graph.nodes.retain(|node| {
                let needed = node.outputs.iter().any(|output| live.contains(output));
                if needed {
                    live.extend(node.reads().into_iter().map(String::from));
                }
                needed
            });
            graph.nodes.reverse();
            graph.weights.retain(|name, _| live.contains(name));
            removed += before - graph.nodes.len();
        });
        removed
    }
}

/// `axis` counted from the front, if it is inside `rank`.
pub fn resolve_axis(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&axis| axis < rank)
}

/// Sizes as ONNX writes them.
pub(crate) fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}
