//! Builds a graph a module at a time. Nodes get the names that PyTorch's exporter would give them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use contract::reports::{Dim, Head};
use model::graph::{Graph, Model, Node, ValueInfo};
use tensor::{DType, Tensor};

use crate::Result;
use crate::recipe::{Form, Recipe};
use crate::weights::Weights;

/// The first that has `LayerNormalization`.
const OPSET: i64 = 17;

/// The name of a value in the graph.
pub type Value = String;

/// A graph whose learnt weights are not yet read.
#[derive(Default)]
pub struct Draft {
    /// Of its file, without the ending.
    pub name: &'static str,
    pub graph: Graph,
    pub recipes: Vec<(Value, Recipe)>,
    constants: HashMap<Tensor, Value>,
    /// How many nodes have had each name.
    counts: HashMap<String, usize>,
    /// The value that each output is.
    outputs: HashMap<Value, String>,
}

pub struct Net {
    pub weights: Weights,
    pub head: Head,
    prefix: &'static str,
    /// The last is the one being built.
    drafts: RefCell<Vec<Draft>>,
}

/// A place in PyTorch's tree of modules. It names the nodes that it adds, and the tensors that it takes.
#[derive(Clone)]
pub struct Module<'a> {
    pub net: &'a Net,
    path: String,
}

/// An axis of an input or an output: a number, or the name of a free one.
pub type Axis<'a> = &'a dyn Display;

fn port(name: &str, dtype: DType, axes: &[Axis]) -> ValueInfo {
    let dim = |axis: &Axis| axis.to_string().parse().map_or(Dim::Named(axis.to_string()), Dim::Fixed);
    ValueInfo { name: name.into(), dtype, shape: Some(axes.iter().map(dim).collect()), other_type: None }
}

impl Net {
    pub fn new(weights: Weights, head: Head, prefix: &'static str) -> Self {
        Self { weights, head, prefix, drafts: RefCell::default() }
    }

    /// Starts the graph of another file, and returns its outermost module.
    pub fn start(&self, file: &'static str) -> Module<'_> {
        self.drafts.borrow_mut().push(Draft { name: file, ..Draft::default() });
        self.root()
    }

    pub fn root(&self) -> Module<'_> {
        Module { net: self, path: String::new() }
    }

    /// The module that holds all but the head.
    pub fn base(&self) -> Module<'_> {
        if self.head == Head::None { self.root() } else { self.root().at(self.prefix) }
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Draft) -> T) -> T {
        edit(self.drafts.borrow_mut().last_mut().expect("a graph was started"))
    }

    pub fn input(&self, name: &str, dtype: DType, axes: &[Axis]) -> Value {
        self.edit(|draft| draft.graph.inputs.push(port(name, dtype, axes)));
        name.into()
    }

    pub fn output(&self, name: &str, value: &str, axes: &[Axis]) {
        self.edit(|draft| {
            draft.graph.outputs.push(port(name, DType::F32, axes));
            draft.outputs.insert(value.into(), name.into());
        });
    }

    /// The width of that output, if the graph has it with three axes, and takes that input.
    pub fn width_of(&self, output: &str, given: &str) -> Option<usize> {
        self.edit(|draft| match draft.graph.outputs.iter().find(|own| own.name == output)?.shape.as_deref()? {
            [_, _, Dim::Fixed(width)] => draft.graph.input_names().any(|name| name == given).then_some(*width),
            _ => None,
        })
    }

    /// The nodes that `build` adds, as a branch of an `If`.
    pub fn branch<const N: usize>(&self, build: impl FnOnce() -> Result<[Value; N]>) -> Result<Graph> {
        let first = self.edit(|draft| draft.graph.nodes.len());
        let outputs = build()?.map(|name| ValueInfo { name, dtype: DType::F32, ..ValueInfo::default() }).into();
        Ok(Graph { nodes: self.edit(|draft| draft.graph.nodes.split_off(first)), outputs, ..Graph::default() })
    }

    pub fn constant(&self, tensor: Tensor) -> Value {
        self.edit(|draft| {
            let name = format!("constant_{}", draft.constants.len());
            let name = draft.constants.entry(tensor.clone()).or_insert(name);
            draft.graph.weights.insert(name.clone(), tensor);
            name.clone()
        })
    }

    pub fn float(&self, value: f64) -> Value {
        self.constant(Tensor::scalar(DType::F32, value))
    }

    pub fn int(&self, value: i64) -> Value {
        self.constant(Tensor::i64s(&[], vec![value]))
    }

    pub fn ints(&self, values: &[i64]) -> Value {
        self.constant(Tensor::i64s(&[values.len()], values.to_vec()))
    }

    pub fn attach(&self, name: String, recipe: Recipe) -> Value {
        self.edit(|draft| draft.recipes.push((name.clone(), recipe)));
        name
    }

    /// The weight that is made so, if there is one yet.
    pub fn attached(&self, recipe: &Recipe) -> Option<Value> {
        self.edit(|draft| draft.recipes.iter().find(|(_, own)| own == recipe).map(|(name, _)| name.clone()))
    }

    pub fn finish(self) -> Vec<Draft> {
        let mut drafts = self.drafts.into_inner();
        for Draft { name, graph, recipes, outputs, .. } in &mut drafts {
            graph.name = name.to_string();
            graph.rename(&|value| outputs.get(value).cloned());
            graph.outputs.sort_by_key(|output| output.name.starts_with("present."));
            graph.remove_dead();
            let read: HashSet<&str> = graph.nodes.iter().flat_map(Node::reads).collect();
            recipes.retain(|(name, _)| read.contains(name.as_str()));
        }
        drafts
    }
}

pub fn model_of(graph: Graph) -> Model {
    Model { producer: "ONNX Workbench".into(), ..Model::new(graph, OPSET) }
}

impl Module<'_> {
    /// `name` may have dots.
    pub fn at(&self, name: impl Display) -> Self {
        Self { net: self.net, path: self.name_of(&name.to_string()) }
    }

    pub fn name_of(&self, own: &str) -> String {
        [self.path.as_str(), own].join(".").trim_matches('.').into()
    }

    /// Such as `/encoder/layer.0/attention`. An index stays with its list.
    fn scope(&self) -> String {
        let step = |name: &str| format!("{}{name}", if name.parse::<usize>().is_ok() { "." } else { "/" });
        self.path.split('.').filter(|name| !name.is_empty()).map(step).collect()
    }

    pub fn add<const N: usize>(&self, node: Node) -> [Value; N] {
        let plain = format!("{}/{}", self.scope(), node.op);
        self.net.edit(|draft| {
            let count = draft.counts.entry(plain.clone()).or_default();
            let name = if *count == 0 { plain } else { format!("{plain}_{count}") };
            *count += 1;
            let outputs: [Value; N] = std::array::from_fn(|at| format!("{name}_output_{at}"));
            draft.graph.nodes.push(Node { name, outputs: outputs.to_vec(), ..node });
            outputs
        })
    }

    pub fn node(&self, node: Node) -> Value {
        let [output] = self.add(node);
        output
    }

    pub fn op(&self, op: &str, inputs: &[&str]) -> Value {
        self.node(Node::new(op, inputs, &[]))
    }

    /// Its own tensor of that name, as a weight of the graph.
    pub fn weight(&self, name: &str, shape: &[usize]) -> Result<Value> {
        self.weight_as(name, shape, Form::AsStored)
    }

    pub fn weight_as(&self, name: &str, shape: &[usize], form: Form) -> Result<Value> {
        let name = self.name_of(name);
        let recipe = self.net.weights.take(&name, shape, true)?;
        Ok(self.net.attach(name, Recipe { form, ..recipe }))
    }
}
