//! Takes a traced graph node by node, and gives each to its rule.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use contract::reports::Obstacle;
use runner::wiring::LARGEST_EXACT;
use tensor::{DType, Tensor, Tensors};

use super::program::{self, Program, Value};
use super::refusal::Refusal;
use super::site::{Rule, Site};
use super::{convolution, elementwise, matrix, movement, quantised, reduce};
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::operators::composite;
use crate::rewrite::{Emit, Names};
use crate::statics::among;
use crate::trace::{Facts, Sources, Trace, TraceOptions, is_random, trace};

/// The operators between codes and the weights that they stand for, which a shader does as it reads them.
const DEQUANTISING: &str = "Cast DequantizeLinear Flatten Identity Mul Reshape Squeeze Sub Transpose Unsqueeze";

fn rule(op: &str) -> Option<Rule> {
    let rules = [elementwise::rule, movement::rule, reduce::rule, matrix::rule, convolution::rule, quantised::rule];
    rules.iter().find_map(|rule| rule(op))
}

/// Why wonnx can run no node of this kind.
pub fn refusal(node: &Node) -> Option<Refusal> {
    let operator = node.operator();
    match node.op.as_str() {
        op if rule(op).is_some() || operator.expansion.is_some() => None,
        _ if operator.quantisation.is_some() => Some(Refusal::Quantised),
        _ if node.is_random() => Some(Refusal::Random),
        "If" => Some(Refusal::BranchVaries),
        _ => Some(Refusal::NoOperator),
    }
}

pub struct Walk<'a> {
    program: &'a Program,
    trace: &'a Trace,
    pub values: RefCell<HashMap<String, Value>>,
    /// The node that makes each constant which is not a weight.
    folded: HashMap<&'a str, &'a Node>,
    /// Not inside one node's expansion, whose inner values may need fp32.
    keeps_fp16: bool,
}

impl<'a> Walk<'a> {
    /// `values` are those of some of the graph's inputs.
    pub fn new(program: &'a Program, trace: &'a Trace, values: HashMap<String, Value>) -> Self {
        let made = trace.executed(&trace.model.graph).into_iter().map(|node| (node.output(0), node));
        let folded = made.filter(|(name, _)| trace.facts.get(*name).is_some_and(|fact| fact.constant.is_some()));
        Self { program, trace, values: RefCell::new(values), folded: folded.collect(), keeps_fp16: program.keeps_fp16 }
    }

    pub fn constant(&self, name: &str) -> Option<&'a Tensor> {
        self.trace.facts.get(name)?.constant.as_ref()
    }

    pub fn value_of(&self, name: &str) -> Option<Value> {
        if let Some(known) = self.values.borrow().get(name) {
            return Some(known.clone());
        }
        let constant = self.constant(name)?;
        let value = self.still_packed(name).unwrap_or_else(|| self.widened(name, constant).cast(DType::F32).into());
        self.values.borrow_mut().insert(name.into(), value.clone());
        Some(value)
    }

    /// The nodes that make that constant from a matrix of codes, last first, if it is so made.
    fn made_from_codes(&self, name: &str) -> Option<Vec<&'a Node>> {
        let maker = |name: &str| self.folded.get(name).copied();
        let makers = Vec::from_iter(std::iter::successors(maker(name), |node| maker(node.input(0))));
        let codes = self.constant(makers.last().map_or(name, |first| first.input(0)))?;
        let are_matrices = codes.shape.len() > 1 && self.constant(name)?.shape.len() > 1;
        (are_matrices && matches!(codes.dtype, DType::I8 | DType::U8)).then_some(makers)
    }

    /// That constant as steps which start from its codes.
    fn still_packed(&self, name: &str) -> Option<Value> {
        let makers = self.made_from_codes(name).filter(|_| self.program.is_tuned)?;
        let Some(last) = makers.first() else {
            return self.constant(name).map(|codes| self.program.unpack(codes, 8, &codes.shape));
        };
        makers.iter().all(|node| among(&node.op, DEQUANTISING)).then_some(())?;
        self.lower_node(last, &HashSet::from([name])).ok()?;
        self.values.borrow().get(name).cloned()
    }

    fn widened<'t>(&self, name: &str, constant: &'t Tensor) -> &'t Tensor {
        if self.made_from_codes(name).is_some() {
            self.program.note_widened(constant.len());
        }
        constant
    }

    pub fn lower_graph(&self, graph: &Graph) -> Result<(), Obstacle> {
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

    pub fn lower_node(&self, node: &Node, needed: &HashSet<&str>) -> Result<(), Refusal> {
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
            return self.lower_composite(node, needed);
        };
        for (output_index, name) in wanted() {
            if output_index > 0 && node.op != "Split" {
                return Err(Refusal::NoForm(format!("its output \"{name}\"")));
            }
            let output = facts.get(name).ok_or(Refusal::NotTraced)?;
            let site = Site { node, facts, value_of: &|name| self.value_of(name), output_index, output };
            let first = self.program.steps().len();
            let mut value = rule(self.program, &site)?;
            if self.keeps_fp16 && output.dtype == DType::F16 {
                value = self.program.in_fp16(value, first, node.op.starts_with("Cast"));
            }
            self.program.check()?;
            if value.len() != output.shape.iter().product::<usize>() {
                return Err(Refusal::NoForm("it at these shapes".into()));
            }
            self.values.borrow_mut().insert(name.clone(), value.view(&output.shape));
        }
        Ok(())
    }

    /// Writes the node in simpler operators, and traces those on zeros to learn their shapes.
    fn lower_composite(&self, node: &Node, needed: &HashSet<&str>) -> Result<(), Refusal> {
        let facts: &Facts = &self.trace.facts;
        let mut names = Names::avoiding(node.inputs.iter().chain(&node.outputs).map(String::as_str));
        let mut emit = Emit::new(node, &mut names);
        composite::expand(node, &mut emit, facts)?;
        let mut graph = Graph { nodes: emit.nodes, weights: emit.weights, ..Graph::default() };
        let mut zeros = Tensors::new();
        let mut values = HashMap::new();
        for (name, fact) in node.inputs.iter().filter_map(|name| Some((name, facts.get(name)?))) {
            if let Some(constant) = &fact.constant {
                graph.weights.insert(name.clone(), self.widened(name, constant).clone());
            } else if let Some(value) = self.value_of(name).filter(|_| !zeros.contains_key(name)) {
                graph.inputs.push(ValueInfo::fixed(name, fact.dtype, &fact.shape));
                zeros.insert(name.clone(), Tensor::from_f64s(fact.dtype, &fact.shape, vec![0.0; value.len()]));
                values.insert(name.clone(), value);
            }
        }
        let outputs = || node.outputs.iter().filter(|name| needed.contains(name.as_str()));
        graph.outputs = outputs().map(|name| ValueInfo { name: name.clone(), ..ValueInfo::default() }).collect();
        let model = Model::new(graph, self.trace.model.opset().max(program::OPSET));
        let traced = trace(&model, &zeros, &TraceOptions::default())?;
        let inner = Walk { keeps_fp16: false, ..Walk::new(self.program, &traced, values) };
        inner.lower_graph(&traced.model.graph).map_err(|obstacle| Refusal::Part(obstacle.reason))?;
        self.adopt(outputs(), &traced.model.graph, &inner);
        for name in
            outputs().filter(|name| self.keeps_fp16 && facts.get(*name).is_some_and(|own| own.dtype == DType::F16))
        {
            let rounded = self.value_of(name).map(|value| self.program.in_fp16(value, usize::MAX, true));
            self.values.borrow_mut().extend(rounded.map(|value| (name.clone(), value)));
        }
        Ok(())
    }
}

/// The values that must be computed on the way to the outputs of `graph`.
pub fn needed_values<'a>(graph: &'a Graph, is_constant: &dyn Fn(&str) -> bool) -> HashSet<&'a str> {
    let outputs = graph.outputs.iter().map(|output| output.name.as_str());
    let mut needed: HashSet<&str> = outputs.filter(|name| !is_constant(name)).collect();
    for node in graph.nodes.iter().rev() {
        if node.outputs.iter().any(|name| needed.contains(name.as_str())) {
            needed.extend(node.reads().into_iter().filter(|name| !is_constant(name)));
        }
    }
    needed
}
