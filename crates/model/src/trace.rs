//! Runs a model on rten one node at a time, with the optimizer off, and notes what every value is.
//!
//! One run gives each tensor's shape, the values that depend on no input's values, real activations for modules, and
//! the reference outputs. A value is dropped after its last reader, so memory stays near that of an inference.
//! A node that rten cannot run goes to a fallback engine, if there is one.

mod dependence;
mod error;
mod fallback;
mod kernel;
mod loops;
mod narrowing;
mod order;
mod size_guard;
mod supply;

use std::collections::{HashMap, HashSet};

use futures::FutureExt;
use tensor::{DType, Tensor, Tensors};

use crate::graph::{Graph, Model, Node};
use crate::{lower, types};
pub use dependence::Sources;
pub(crate) use dependence::is_random;
pub(crate) use error::Fault;
pub use error::{Cause, TraceError};
pub use fallback::FallbackEngine;
pub(crate) use kernel::{Kernel, Value};
pub use narrowing::Narrowing;
pub use supply::WeightSupplier;

/// By the names of the values.
pub type Facts = HashMap<String, Fact>;

/// Why a rewrite fails on a value that has no [`Fact`].
pub(crate) const NO_SHAPE: &str =
    "it needs the shape of its input, which is not known inside a loop or a branch that is not taken";

/// A computed constant over this size is a weight in another form, and not a shape or a setting.
const SMALL_CONSTANT_BYTES: usize = 64 * 1024;

/// What the trace saw of one value.
#[derive(Clone, Debug, Default)]
pub struct Fact {
    /// As the graph declares it, not as rten holds it.
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// The value, when it follows from the weights, the bound shapes and the fixed inputs alone.
    /// A computed one is in the type that rten holds it in, so a half float is not yet rounded.
    pub constant: Option<Tensor>,
    /// Whether there is such a value, which was [too large to hold](TraceOptions::drops_large_constants).
    pub is_dropped: bool,
    /// The largest finite magnitude of a computed value or an input.
    pub max_abs: f64,
    pub value_from: Sources,
    /// Where this is not empty, `shape` holds only for the traced inputs' values.
    pub shape_from: Sources,
}

impl Fact {
    pub fn is_constant(&self) -> bool {
        self.constant.is_some() || self.is_dropped
    }
}

#[derive(Clone, Copy, Default)]
pub struct TraceOptions<'a> {
    /// Inputs whose values count as constants.
    pub fixed: &'a [String],
    /// Inner values to return in [`Trace::kept`].
    pub keep: &'a [String],
    /// Held to the end, a quantised model's unpacked weights would take four times its size.
    pub drops_large_constants: bool,
    pub fallback: Option<&'a dyn FallbackEngine>,
    /// Gives every node to the fallback engine.
    pub skips_rten: bool,
    /// Is shown each value that depends on an input's.
    pub observe: Option<Observer<'a>>,
    /// Runs each loop a second time, node by node, so that its inner values are observed too.
    pub enters_loops: bool,
    pub supplier: Option<&'a dyn WeightSupplier>,
}

pub type Observer<'a> = &'a dyn Fn(&str, &Tensor);

#[derive(Debug)]
pub struct Trace {
    /// What ran: the given model at opset 13 or later. The given model's values keep their names.
    pub model: Model,
    /// Nodes in a loop, or in a branch that was not taken, have none.
    pub facts: Facts,
    /// Those that are tensors, under the model's names and types.
    pub outputs: Tensors,
    pub kept: Tensors,
    /// The first thing that rten could not do. With one, `outputs` are no single engine's.
    pub beyond_rten: Option<TraceError>,
    /// The first value that may need more than the type that rten held it in.
    pub narrowing: Option<Narrowing>,
    /// The condition of each `If` that ran, by the name of its input.
    conditions: HashMap<String, bool>,
}

/// [`trace_async`], for `options` with no fallback engine.
pub fn trace(model: &Model, feeds: &Tensors, options: &TraceOptions) -> Result<Trace, TraceError> {
    trace_async(model, feeds, options).now_or_never().expect("only a second engine is waited for")
}

/// `feeds` holds every input, in its declared type.
pub async fn trace_async(model: &Model, feeds: &Tensors, options: &TraceOptions<'_>) -> Result<Trace, TraceError> {
    let model = lower::modernise(model).map_err(|obstacle| TraceError { obstacle, cause: Cause::Unsupported })?;
    let mut tracer = Tracer {
        model: &model,
        options,
        kernel: Kernel::new(&model),
        keep: options.keep.iter().map(String::as_str).collect(),
        values: HashMap::new(),
        facts: HashMap::new(),
        kept: Tensors::new(),
        conditions: HashMap::new(),
        beyond_rten: None,
        narrowing: None,
    };
    for (index, input) in model.graph.inputs.iter().enumerate() {
        let feed = feeds.get(&input.name).ok_or_else(|| Fault::NotFed.at_port("Input", &input.name))?;
        let value_from = if options.fixed.contains(&input.name) { Sources::NONE } else { Sources::input(index) };
        tracer.record(
            &input.name,
            Value::Tensor(feed.clone()),
            Fact { dtype: input.dtype, value_from, ..Fact::default() },
        );
    }
    tracer.run_graph(&model.graph).await?;
    if let Some(output) = model.graph.outputs.iter().find(|output| !output.is_tensor()) {
        let error = Fault::NotATensor.at_port("Output", &output.name);
        options.fallback.ok_or_else(|| error.clone())?;
        tracer.beyond_rten.get_or_insert(error);
    }
    let Tracer { values, facts, kept, conditions, beyond_rten, narrowing, .. } = tracer;
    let output = |name: &String, declared: DType| match values.get(name) {
        Some(Value::Tensor(tensor)) => {
            let dtype = if declared == DType::Unknown { facts[name].dtype } else { declared };
            Ok((name.clone(), tensor.cast(dtype)))
        }
        _ => Err(Fault::NotATensor.at_port("Output", name)),
    };
    let tensors = model.graph.outputs.iter().filter(|output| output.is_tensor());
    let outputs: Tensors = tensors.map(|o| output(&o.name, o.dtype)).collect::<Result<_, _>>()?;
    let narrowing = narrowing.or_else(|| outputs.keys().find_map(|name| narrowing::at_output(name, &facts[name])));
    Ok(Trace { model, facts, outputs, kept, beyond_rten, narrowing, conditions })
}

fn branch(node: &Node, condition: bool) -> Option<&Graph> {
    node.graph(if condition { "then_branch" } else { "else_branch" })
}

impl Trace {
    /// The branch that an `If` took.
    pub fn taken<'a>(&self, node: &'a Node) -> Option<&'a Graph> {
        branch(node, *self.conditions.get(node.input(0)).filter(|_| node.op == "If")?)
    }

    /// The nodes of `graph` that ran, in order, with each `If` replaced by the nodes of the branch it took.
    pub fn executed<'a>(&self, graph: &'a Graph) -> Vec<&'a Node> {
        let expand = |node: &'a Node| self.taken(node).map_or_else(|| vec![node], |inner| self.executed(inner));
        graph.nodes.iter().flat_map(expand).collect()
    }

    /// Puts the nodes of the branch that it took in the place of each `If` of `graph`.
    pub fn inline_branches(&self, graph: &mut Graph) {
        self.inline_branches_of(graph, &|_| true);
    }

    pub fn inline_branches_of(&self, graph: &mut Graph, is_chosen: &dyn Fn(&Node) -> bool) {
        for node in std::mem::take(&mut graph.nodes) {
            let Some(mut branch) = self.taken(&node).filter(|_| is_chosen(&node)).cloned() else {
                graph.nodes.push(node);
                continue;
            };
            self.inline_branches_of(&mut branch, is_chosen);
            graph.nodes.extend(branch.nodes);
            graph.weights.extend(branch.weights);
            for (outer, inner) in node.outputs.iter().zip(&branch.outputs) {
                let provenance = node.provenance.derived();
                graph.nodes.push(Node { provenance, ..Node::new("Identity", &[&inner.name], &[outer]) });
            }
        }
    }

    /// The inputs whose values, and not only shapes, decide the size of some tensor or the branch of some `If`.
    pub fn inputs_that_decide_work(&self) -> Vec<String> {
        let deciding = self.facts.values().fold(Sources::NONE, |all, fact| all | fact.shape_from);
        let inputs = self.model.graph.inputs.iter().enumerate();
        inputs.filter(|&(index, _)| deciding.has_input(index)).map(|(_, input)| input.name.clone()).collect()
    }

    pub fn has_every_constant(&self) -> bool {
        !self.facts.values().any(|fact| fact.is_dropped)
    }

    /// The first random node that ran.
    pub fn random_node(&self) -> Option<&Node> {
        let ran = self.executed(&self.model.graph).into_iter();
        ran.flat_map(|node| std::iter::once(node).chain(node.subgraphs().flat_map(Graph::all_nodes)))
            .find(|node| is_random(node, &self.facts))
    }
}

struct Tracer<'a> {
    model: &'a Model,
    options: &'a TraceOptions<'a>,
    kernel: Kernel,
    keep: HashSet<&'a str>,
    values: HashMap<String, Value>,
    facts: Facts,
    kept: Tensors,
    conditions: HashMap<String, bool>,
    beyond_rten: Option<TraceError>,
    narrowing: Option<Narrowing>,
}

impl Tracer<'_> {
    async fn run_graph(&mut self, graph: &Graph) -> Result<(), TraceError> {
        for (name, weight) in &graph.weights {
            let dtype = weight.dtype;
            let shape = weight.shape.clone();
            let constant = Some(weight.clone());
            self.facts.insert(name.clone(), Fact { dtype, shape, constant, ..Fact::default() });
            self.values.insert(name.clone(), Value::Tensor(weight.clone()));
        }
        let mut last_use: HashMap<&str, usize> = HashMap::new();
        let nodes = order::unpacking_last(graph, &|name| self.facts.get(name).is_some_and(Fact::is_constant));
        for (at, node) in nodes.iter().enumerate() {
            last_use.extend(node.outputs.iter().map(|name| (name.as_str(), at)));
            node.reads().into_iter().for_each(|name| _ = last_use.entry(name).and_modify(|last| *last = at));
        }
        graph.outputs.iter().for_each(|output| _ = last_use.remove(output.name.as_str()));
        for (at, node) in nodes.into_iter().enumerate() {
            match (node.op.as_str(), self.supplier_for(node)) {
                ("If", _) => Box::pin(self.run_branch(node)).await?,
                (_, Some(supplier)) => Box::pin(self.run_supplied(node, supplier)).await?,
                _ => self.run_node(node).await?,
            }
            if self.options.enters_loops && matches!(node.op.as_str(), "Loop" | "Scan") {
                Box::pin(self.replay(node)).await?;
            }
            for name in node.reads().into_iter().chain(node.outputs.iter().map(String::as_str)) {
                if last_use.get(name) == Some(&at) {
                    self.values.remove(name);
                }
            }
        }
        Ok(())
    }

    async fn run_branch(&mut self, node: &Node) -> Result<(), TraceError> {
        let malformed = || Fault::BadBranch.at(node);
        let condition = self.values.get(node.input(0)).and_then(Value::tensor).and_then(Tensor::item);
        let condition = condition.ok_or_else(|| Fault::BadCondition.at(node))? != 0.0;
        let taken = branch(node, condition).filter(|g| g.outputs.len() == node.outputs.len()).ok_or_else(malformed)?;
        self.conditions.insert(node.input(0).into(), condition);
        self.run_graph(taken).await?;
        let decided_by = self.facts[node.input(0)].value_from;
        for (outer, inner) in node.outputs.iter().zip(&taken.outputs) {
            let value = self.values.get(&inner.name).cloned().ok_or_else(malformed)?;
            let Fact { dtype, value_from, shape_from, .. } = self.facts[&inner.name];
            let value_from = value_from | decided_by;
            let shape_from = shape_from | decided_by;
            self.record(outer, value, Fact { dtype, value_from, shape_from, ..Fact::default() });
        }
        Ok(())
    }

    async fn run_node(&mut self, node: &Node) -> Result<(), TraceError> {
        let value_of = |name: &str| self.values.get(name);
        let on_rten = match self.options.skips_rten {
            true => Err(Fault::Spared.at(node)),
            false => self.kernel.run(node, &value_of, &self.facts),
        };
        let is_from_rten = on_rten.is_ok();
        let values = match (on_rten, self.options.fallback) {
            (Ok(values), _) => values,
            (Err(error), Some(fallback)) if error.cause != Cause::TooLarge => {
                let values = match self.only_packs_results(node) {
                    true => Vec::new(),
                    false => fallback::run(fallback, self.model, node, &value_of, &self.facts, &error).await?,
                };
                self.beyond_rten.get_or_insert(error);
                values
            }
            (Err(error), _) => return Err(error),
        };
        let (value_from, shape_from) = dependence::of_outputs(node, &self.facts);
        let named = node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty());
        for ((index, name), value) in named.zip(values) {
            let type_of = |name: &str| self.facts.get(name).map_or(DType::Unknown, |fact| fact.dtype);
            let exact = value.tensor().filter(|_| !is_from_rten).map(|tensor| tensor.dtype);
            let dtype = exact.unwrap_or_else(|| types::output_type(node, index, &type_of));
            self.record(name, value, Fact { dtype, value_from, shape_from, ..Fact::default() });
        }
        if self.narrowing.is_none() {
            self.narrowing = narrowing::at(node, &self.facts, &|name| self.values.get(name)?.tensor());
        }
        Ok(())
    }

    /// Whether `node` makes nothing but sequences or maps for the model's outputs, which no engine would hand over.
    fn only_packs_results(&self, node: &Node) -> bool {
        let graph = &self.model.graph;
        let is_such = |name: &String| graph.outputs.iter().any(|output| output.name == *name && !output.is_tensor());
        node.outputs.iter().all(is_such)
            && !graph.all_nodes().any(|other| other.inputs.iter().any(|name| node.outputs.contains(name)))
    }

    fn record(&mut self, name: &str, value: Value, mut fact: Fact) {
        if let Value::Tensor(tensor) = &value {
            if fact.dtype.on_cpu() != tensor.dtype.on_cpu() {
                fact.dtype = tensor.dtype;
            }
            // A tensor that is always empty has no values to depend on anything.
            if tensor.is_empty() && fact.shape_from == Sources::NONE {
                fact.value_from = Sources::NONE;
            }
            fact.shape.clone_from(&tensor.shape);
            fact.max_abs = tensor.max_abs();
            if fact.value_from == Sources::NONE {
                fact.is_dropped = self.options.drops_large_constants && tensor.data.len() > SMALL_CONSTANT_BYTES;
                fact.constant = (!fact.is_dropped).then(|| tensor.clone());
            } else if let Some(observe) = self.options.observe {
                observe(name, tensor);
            }
            if self.keep.contains(name) {
                self.kept.insert(name.into(), tensor.cast(fact.dtype));
            }
        }
        self.facts.insert(name.into(), fact);
        self.values.insert(name.into(), value);
    }
}
