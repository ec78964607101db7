//! The vocabulary that passes share: looking around a node, replacing it, and recording what changed.

use std::collections::{HashMap, HashSet};

use contract::reports::PassRecord;
use tensor::{DType, Tensor, Tensors};

use crate::graph::{Graph, Model, Node};
use crate::provenance;

/// Hands out names of values and nodes that are unique in a whole model.
pub struct Names {
    taken: HashSet<String>,
    issued: usize,
}

impl Names {
    pub fn of(graph: &Graph) -> Self {
        let of_nodes = graph.all_nodes().map(|node| node.name.as_str());
        Self::avoiding(graph.all_graphs().into_iter().flat_map(Graph::defines).chain(of_nodes))
    }

    pub fn avoiding<'a>(taken: impl IntoIterator<Item = &'a str>) -> Self {
        Self { taken: taken.into_iter().map(String::from).collect(), issued: 0 }
    }

    /// What a fresh name was made from.
    pub fn stem(name: &str) -> Option<&str> {
        Some(name.rsplit_once("__")?.0)
    }

    pub fn fresh(&mut self, stem: &str) -> String {
        loop {
            self.issued += 1;
            let name = format!("{stem}__{}", self.issued);
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

/// Collects what replaces one node. The new nodes keep its name as their stem, its metadata and its origins.
/// The first that is a clone of it, however changed, keeps its id too.
pub struct Emit<'a> {
    source: &'a Node,
    names: &'a mut Names,
    id_is_kept: bool,
    pub nodes: Vec<Node>,
    pub weights: Tensors,
}

impl<'a> Emit<'a> {
    pub fn new(source: &'a Node, names: &'a mut Names) -> Self {
        Self { source, names, id_is_kept: false, nodes: Vec::new(), weights: Tensors::new() }
    }

    pub fn fresh(&mut self) -> String {
        self.names.fresh(self.source.output(0))
    }

    /// Adds `node`, with a fresh output if it names none, and returns its first output.
    pub fn node(&mut self, mut node: Node) -> String {
        if node.outputs.is_empty() {
            node.outputs.push(self.fresh());
        }
        node.name = if node.output(0) == self.source.output(0) || self.source.name.is_empty() {
            self.source.name.clone()
        } else {
            self.names.fresh(&self.source.name)
        };
        node.metadata.clone_from(&self.source.metadata);
        if node.id() != self.source.id() || std::mem::replace(&mut self.id_is_kept, true) {
            node.provenance = self.source.provenance.derived();
        }
        let output = node.output(0).into();
        self.nodes.push(node);
        output
    }

    pub fn op(&mut self, op: &str, inputs: &[&str]) -> String {
        self.node(Node::new(op, inputs, &[]))
    }

    pub fn cast(&mut self, value: &str, to: DType) -> String {
        self.node(Node::new("Cast", &[value], &[]).with("to", to))
    }

    /// Adds the node that produces the replaced node's outputs.
    pub fn finish(&mut self, node: Node) {
        self.node(Node { outputs: self.source.outputs.clone(), ..node });
    }

    /// Ends a fusion. What was emitted also comes from every node between the values it reads and the replaced node.
    pub fn absorb_bypassed(&mut self, index: &Index) {
        let mut reached: HashSet<&str> = self.nodes.iter().flat_map(|node| &node.inputs).map(String::as_str).collect();
        let mut fused = Vec::new();
        let mut pending = vec![self.source];
        while let Some(node) = pending.pop() {
            let bypassed = node.inputs.iter().filter(|input| reached.insert(input));
            for maker in bypassed.filter_map(|input| index.producer(input)) {
                fused.push(&maker.provenance);
                pending.push(maker);
            }
        }
        self.nodes.iter_mut().for_each(|node| node.provenance.absorb(fused.iter().copied()));
    }

    pub fn constant(&mut self, tensor: Tensor) -> String {
        let name = self.fresh();
        self.weights.insert(name.clone(), tensor);
        name
    }

    pub fn ints(&mut self, values: &[i64]) -> String {
        self.constant(Tensor::i64s(&[values.len()], values.to_vec()))
    }

    pub fn scalar(&mut self, dtype: DType, value: f64) -> String {
        self.constant(Tensor::scalar(dtype, value))
    }
}

/// Offers each node, subgraphs included, to `rule`, and returns how many it replaced. A rule that emits nothing
/// leaves its node alone; one that emits a weight under the node's output name makes it a constant.
pub fn rewrite<E>(graph: &mut Graph, mut rule: impl FnMut(&Node, &mut Emit) -> Result<(), E>) -> Result<usize, E> {
    rewrite_with(graph, &mut Names::of(graph), &mut rule)
}

fn rewrite_with<E>(
    graph: &mut Graph,
    names: &mut Names,
    rule: &mut impl FnMut(&Node, &mut Emit) -> Result<(), E>,
) -> Result<usize, E> {
    let mut replaced = 0;
    for mut node in std::mem::take(&mut graph.nodes) {
        for inner in node.subgraphs_mut() {
            replaced += rewrite_with(inner, names, rule)?;
        }
        let mut emit = Emit::new(&node, names);
        rule(&node, &mut emit)?;
        let Emit { nodes, weights, .. } = emit;
        if nodes.is_empty() && !weights.contains_key(node.output(0)) {
            graph.nodes.push(node);
        } else {
            replaced += 1;
            graph.nodes.extend(nodes);
            graph.weights.extend(weights);
        }
    }
    Ok(replaced)
}

/// Who makes and who reads each value, across all graphs. Take it from a clone of the graph being rewritten.
pub struct Index<'a> {
    producers: HashMap<&'a str, &'a Node>,
    readers: HashMap<&'a str, Vec<&'a Node>>,
    weights: HashMap<&'a str, &'a Tensor>,
    outputs: HashSet<&'a str>,
}

impl<'a> Index<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let outputs = graph.all_graphs().into_iter().flat_map(|g| &g.outputs).map(|o| o.name.as_str()).collect();
        let mut index =
            Self { producers: HashMap::new(), readers: HashMap::new(), weights: graph.all_weights(), outputs };
        for node in graph.all_nodes() {
            index.producers.extend(node.outputs.iter().filter(|n| !n.is_empty()).map(|n| (n.as_str(), node)));
            for input in node.inputs.iter().filter(|name| !name.is_empty()) {
                index.readers.entry(input).or_default().push(node);
            }
        }
        index
    }

    pub fn producer(&self, value: &str) -> Option<&'a Node> {
        self.producers.get(value).copied()
    }

    /// The node that makes `value`, if it is an `op`.
    pub fn made_by(&self, value: &str, op: &str) -> Option<&'a Node> {
        self.producer(value).filter(|node| node.op == op)
    }

    /// A node is listed once for each of its inputs that is `value`.
    pub fn readers(&self, value: &str) -> &[&'a Node] {
        self.readers.get(value).map_or(&[], Vec::as_slice)
    }

    pub fn weight(&self, value: &str) -> Option<&'a Tensor> {
        self.weights.get(value).copied()
    }

    /// Whether `value` is an output of any graph.
    pub fn is_output(&self, value: &str) -> bool {
        self.outputs.contains(value)
    }
}

/// What a pass reports of itself.
#[derive(Debug, Default)]
pub struct Outcome {
    pub rewrites: usize,
    /// Why it declined, or what else the user should know.
    pub note: Option<String>,
}

impl From<usize> for Outcome {
    fn from(rewrites: usize) -> Self {
        Self { rewrites, note: None }
    }
}

/// The passes of one build, in order.
#[derive(Debug, Default)]
pub struct PassLog(pub Vec<PassRecord>);

impl PassLog {
    /// Runs `pass`, and records the model's size on either side of it. A node that it inserted with no origins gets
    /// those of the nodes that it serves.
    pub fn run<T: Into<Outcome>, E>(
        &mut self,
        name: &str,
        model: &mut Model,
        pass: impl FnOnce(&mut Model) -> Result<T, E>,
    ) -> Result<(), E> {
        let before = model.graph.size();
        let Outcome { rewrites, note } = pass(model)?.into();
        provenance::attribute_inserted(&mut model.graph);
        self.0.push(PassRecord { name: name.into(), rewrites, before, after: model.graph.size(), note });
        Ok(())
    }
}
