//! Lowering for wonnx, to the few forms that its shaders or ours compute: all `f32`, at the shapes of one trace.

mod arithmetic;
mod assemble;
mod convolution;
mod elementwise;
mod matrix;
mod movement;
mod program;
mod read_back;
mod rearrange;
mod reduce;
mod refusal;
mod sessions;
mod site;
mod split;
mod tuned;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use contract::reports::Obstacle;
use contract::settings::Kernels;
use runner::wiring::{LARGEST_EXACT, Output, Port};
pub use runner::wiring::{Wiring, WiringError};
use tensor::{DType, Tensor, Tensors};

use super::modernise;
use super::segments::{Segment, Segmented};
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::operators::composite;
use crate::rewrite::{Emit, Index, Names, Outcome, PassLog};
use crate::trace::{Facts, Sources, Trace, TraceOptions, is_random, trace};
use crate::varying::Varying;
use program::{Program, Value};
use refusal::Refusal;
use site::{Rule, Site};
pub use split::split;
pub(super) use tuned::with_shaders_in_names;

pub struct Lowered {
    /// One for each of wonnx's sessions.
    pub segmented: Segmented,
    pub wiring: Wiring,
}

/// The one input whose value a build is fixed to.
const BRANCH_INPUT: &str = "use_cache_branch";

fn rule(op: &str) -> Option<Rule> {
    [elementwise::rule, movement::rule, reduce::rule, matrix::rule, convolution::rule].iter().find_map(|rule| rule(op))
}

/// Why wonnx can run no node of this kind.
fn refusal(node: &Node) -> Option<Refusal> {
    let operator = node.operator();
    match node.op.as_str() {
        op if rule(op).is_some() || operator.expansion.is_some() => None,
        _ if operator.quantisation.is_some() => Some(Refusal::Quantised),
        _ if node.is_random() => Some(Refusal::Random),
        "If" => Some(Refusal::BranchVaries),
        _ => Some(Refusal::NoOperator),
    }
}

/// The model that wonnx is given, for the shapes that `trace` ran at.
pub fn lower(trace: &Trace, kernels: Kernels, log: &mut PassLog) -> Result<Lowered, Obstacle> {
    let mut segments = Vec::new();
    let mut wiring = Wiring::default();
    let mut results = Vec::new();
    log.run("Lower for wonnx", &mut trace.model.clone(), |model| {
        let program = Program::new(kernels);
        (wiring, results) = translate(&program, trace, &trace.model.graph)?;
        let sessions = sessions::divide(&program.for_wonnx(&results), &results)?;
        // The log takes the size of all of them together.
        model.graph = Graph::default();
        for (at, Graph { nodes, weights, .. }) in sessions.iter().map(|session| session.model.graph.clone()).enumerate()
        {
            model.graph.nodes.extend(nodes);
            model.graph.weights.extend(weights.into_iter().map(|(name, weight)| (format!("{at}{name}"), weight)));
        }
        let shaders = model.graph.nodes.iter().filter(|node| node.op != "Reshape").count();
        let several = if sessions.len() > 1 { format!(" in {} sessions", sessions.len()) } else { String::new() };
        let note = Some(format!("{shaders} shaders{several}, in f32 at fixed shapes"));
        segments = Vec::from_iter(sessions.into_iter().map(Segment::from));
        Ok::<_, Obstacle>(Outcome { rewrites: trace.executed(&trace.model.graph).len(), note })
    })?;
    wiring.inputs.retain(|port| segments.iter().any(|segment| segment.reads.contains(&port.lowered_name)));
    let inputs = wiring.inputs.iter().map(|port| port.lowered_name.clone()).collect();
    let outputs = results.into_iter().map(assemble::step_name).collect();
    Ok(Lowered { segmented: Segmented { inputs, outputs, segments }, wiring })
}

/// Adds `graph`, which is the traced one or a piece of it, to `program`. Returns its wiring and the steps that are read back.
fn translate(program: &Program, trace: &Trace, graph: &Graph) -> Result<(Wiring, Vec<usize>), Obstacle> {
    let walk = Walk { program, trace, values: RefCell::default() };
    let port = |name: &str, dtype: DType, step: usize| Port {
        name: name.into(),
        dtype,
        shape: trace.facts[name].shape.clone(),
        lowered_name: assemble::step_name(step),
        offset: 0,
    };
    let mut wiring = Wiring::default();
    for input in graph.inputs.iter().filter(|input| trace.facts[&input.name].constant.is_none()) {
        let value = program.input(&trace.facts[&input.name].shape);
        wiring.inputs.extend(value.step().map(|step| port(&input.name, input.dtype, step)));
        walk.values.borrow_mut().insert(input.name.clone(), value);
    }
    let input_steps = program.steps().len();
    walk.lower_graph(graph)?;
    let index = Index::of(graph);
    let mut results = Vec::new();
    for ValueInfo { name, .. } in &graph.outputs {
        let dtype = trace.outputs.get(name).map_or(trace.facts[name].dtype, |traced| traced.dtype);
        let mut value = walk.value_of(name).filter(|value| value.len() > 0);
        // wonnx reads back only what a shader wrote.
        if let Some(input) = value.as_ref().filter(|value| value.step().is_some_and(|step| step < input_steps)) {
            program.attribute_to(index.producer(name));
            value = Some(program.per_channel(&input.view(&[1, 1, 1, input.len()]), &Value::scalar(1.0), None));
        }
        let step = value.as_ref().and_then(Value::step);
        results.extend(value.filter(|_| step.is_some()).map(|value| (value, index.producer(name))));
        let constant = || {
            let known = trace.outputs.get(name).or(walk.constant(name));
            Output::Constant(
                name.clone(),
                known.map_or_else(|| Tensor::zeros(dtype, &trace.facts[name].shape), |known| known.cast(dtype)),
            )
        };
        wiring.outputs.push(step.map_or_else(constant, |step| Output::Computed(port(name, dtype, step))));
    }
    if results.is_empty() {
        let node = graph.outputs.first().map(|output| output.name.clone()).unwrap_or_default();
        return Err(Obstacle { op: "Output".into(), node, reason: Refusal::NothingToRun.to_string() });
    }
    let read_back = read_back::join(program, results, &mut wiring);
    Ok((wiring, read_back))
}

/// Lowers the nodes of one trace in order.
struct Walk<'a> {
    program: &'a Program,
    trace: &'a Trace,
    values: RefCell<HashMap<String, Value>>,
}

impl Walk<'_> {
    fn constant(&self, name: &str) -> Option<&Tensor> {
        self.trace.facts.get(name)?.constant.as_ref()
    }

    fn value_of(&self, name: &str) -> Option<Value> {
        if let Some(known) = self.values.borrow().get(name) {
            return Some(known.clone());
        }
        let value = Value::from(self.constant(name)?.cast(DType::F32));
        self.values.borrow_mut().insert(name.into(), value.clone());
        Some(value)
    }

    fn lower_graph(&self, graph: &Graph) -> Result<(), Obstacle> {
        let needed = needed_values(graph, &|name| self.constant(name).is_some());
        for node in graph.nodes.iter().filter(|node| node.outputs.iter().any(|name| needed.contains(name.as_str()))) {
            if let Some(branch) = self.trace.taken(node).filter(|_| self.constant(node.input(0)).is_some()) {
                self.lower_graph(branch)?;
                self.adopt(node.outputs.iter(), branch, self);
                continue;
            }
            if let Some(reason) = refusal(node) {
                return Err(node.obstacle(reason));
            }
            self.program.begin(node);
            self.lower_node(node, &needed).map_err(|reason| node.obstacle(reason))?;
        }
        Ok(())
    }

    /// Gives `names` the values of the outputs of `graph`, which `inner` lowered.
    fn adopt<'n>(&self, names: impl Iterator<Item = &'n String>, graph: &Graph, inner: &Walk) {
        for (name, output) in names.zip(&graph.outputs) {
            let value = inner.value_of(&output.name);
            self.values.borrow_mut().extend(value.map(|value| (name.clone(), value)));
        }
    }

    fn lower_node(&self, node: &Node, needed: &HashSet<&str>) -> Result<(), Refusal> {
        let facts = &self.trace.facts;
        let wanted = || node.outputs.iter().enumerate().filter(|(_, name)| needed.contains(name.as_str()));
        for output in wanted().filter_map(|(_, name)| facts.get(name)) {
            if output.shape_from != Sources::NONE {
                return Err(Refusal::SizeVaries);
            }
            if output.dtype.is_integer() && output.max_abs > LARGEST_EXACT {
                return Err(Refusal::Inexact);
            }
        }
        if is_random(node, facts) {
            return Err(Refusal::Training);
        }
        let Some(rule) = rule(&node.op).or_else(|| movement::nearest_resize(node)) else {
            return self.lower_composite(node);
        };
        for (output_index, name) in wanted() {
            if output_index > 0 && node.op != "Split" {
                return Err(Refusal::NoForm(format!("its output \"{name}\"")));
            }
            let output = facts.get(name).ok_or(Refusal::NotTraced)?;
            let site = Site { node, facts, value_of: &|name| self.value_of(name), output_index, output };
            let value = rule(self.program, &site)?;
            self.program.check()?;
            if value.len() != output.shape.iter().product::<usize>() {
                return Err(Refusal::NoForm("it at these shapes".into()));
            }
            self.values.borrow_mut().insert(name.clone(), value.view(&output.shape));
        }
        Ok(())
    }

    /// Writes the node in simpler operators, and traces those on zeros to learn their shapes.
    fn lower_composite(&self, node: &Node) -> Result<(), Refusal> {
        let facts: &Facts = &self.trace.facts;
        let mut names = Names::avoiding(node.inputs.iter().chain(&node.outputs).map(String::as_str));
        let mut emit = Emit::new(node, &mut names);
        composite::expand(node, &mut emit, facts)?;
        let mut graph = Graph { nodes: emit.nodes, weights: emit.weights, ..Graph::default() };
        let mut zeros = Tensors::new();
        let mut values = HashMap::new();
        for (name, fact) in node.inputs.iter().filter_map(|name| Some((name, facts.get(name)?))) {
            if let Some(constant) = &fact.constant {
                graph.weights.insert(name.clone(), constant.clone());
            } else if let Some(value) = self.value_of(name).filter(|_| !zeros.contains_key(name)) {
                graph.inputs.push(ValueInfo::fixed(name, fact.dtype, &fact.shape));
                zeros.insert(name.clone(), Tensor::from_f64s(fact.dtype, &fact.shape, vec![0.0; value.len()]));
                values.insert(name.clone(), value);
            }
        }
        let outputs = || node.outputs.iter().filter(|name| !name.is_empty());
        graph.outputs = outputs().map(|name| ValueInfo { name: name.clone(), ..ValueInfo::default() }).collect();
        let model = Model::new(graph, self.trace.model.opset().max(program::OPSET));
        let traced = trace(&model, &zeros, &TraceOptions::default())?;
        let inner = Walk { program: self.program, trace: &traced, values: RefCell::new(values) };
        inner.lower_graph(&traced.model.graph).map_err(|obstacle| Refusal::Part(obstacle.reason))?;
        self.adopt(outputs(), &traced.model.graph, &inner);
        Ok(())
    }
}

/// The values that must be computed on the way to the outputs of `graph`.
fn needed_values<'a>(graph: &'a Graph, is_constant: &dyn Fn(&str) -> bool) -> HashSet<&'a str> {
    let outputs = graph.outputs.iter().map(|output| output.name.as_str());
    let mut needed: HashSet<&str> = outputs.filter(|name| !is_constant(name)).collect();
    for node in graph.nodes.iter().rev() {
        if node.outputs.iter().any(|name| needed.contains(name.as_str())) {
            needed.extend(node.reads().into_iter().filter(|name| !is_constant(name)));
        }
    }
    needed
}

/// The nodes that wonnx cannot run, judged without running anything. `on_rten` are those that rten cannot.
pub fn obstacles(model: &Model, on_rten: &[Obstacle]) -> Vec<Obstacle> {
    let mut found = Vec::new();
    if let Ok(model) = modernise(model) {
        let inputs = model.graph.input_names().filter(|&name| name != BRANCH_INPUT);
        let varying = Varying::of(&model.graph.nodes, inputs, Node::is_random);
        let lowered = varying.nodes.iter().filter(|node| node.op != "If" || varying.contains(node.input(0)));
        found.extend(lowered.filter_map(|node| Some(node.obstacle(refusal(node)?))));
    }
    let untraceable = |obstacle: Obstacle| Obstacle {
        reason: format!("lowering for wonnx starts with a run on rten, where {}", obstacle.reason),
        ..obstacle
    };
    found.extend(on_rten.iter().cloned().map(untraceable));
    found
}
