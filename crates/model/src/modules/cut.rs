//! Cuts a module out as a standalone model.

use std::collections::HashMap;
use std::ops::Range;

use contract::protocol::UserError;
use contract::reports::{Dim, FLOOR, NOTHING_TO_TIME};
use indexmap::IndexSet;
use tensor::{DType, Tensor, Tensors};

use super::assign::Assignment;
use super::flat::{Flat, Step, is_constant};
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::provenance;
use crate::trace::{Sources, Trace};

/// A module as a model of its own, and the activations that reached it.
pub struct Cut {
    pub model: Model,
    pub feeds: Tensors,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CutError {
    #[error("The model has no module {0}. Choose one from the Modules tab.")]
    NoSuchModule(String),
    #[error("{NOTHING_TO_TIME}")]
    NothingToTime,
    #[error("{0} crosses its boundary and is not a tensor. Profile the module around it instead.")]
    NotATensor(String),
    #[error("The inputs' values choose the branch of its If node {0}. Profile the modules inside it instead.")]
    SpansAChoice(String),
}

impl UserError for CutError {}

/// Knows which nodes each module holds. Make one, and cut many modules with it.
pub struct Cutter<'a> {
    model: &'a Model,
    trace: &'a Trace,
    flat: Flat<'a>,
    /// By path, the indices of a module and of those inside it.
    spans: HashMap<String, Range<usize>>,
    /// The steps that ran in each leaf.
    steps: Vec<Vec<usize>>,
    /// The first and the last module that works on each value.
    users: HashMap<&'a str, [usize; 2]>,
}

/// What a cut is made of.
struct Outline<'a, 'b> {
    steps: Vec<&'b Step<'a>>,
    /// Constants among these become weights, and the rest inputs.
    needs: IndexSet<&'a str>,
    outputs: Vec<&'a str>,
}

/// Stands for the user of a model's results, who is inside no module.
const OUTSIDE: usize = usize::MAX;

impl<'a> Cutter<'a> {
    pub fn new(model: &'a Model, trace: &'a Trace) -> Self {
        let flat = Flat::of(&model.graph, Some(trace));
        let Assignment { tree, owners } = Assignment::of(&flat);
        let mut ends = vec![0; tree.modules.len()];
        (0..ends.len()).for_each(|index| tree.lineage(index).for_each(|holder| ends[holder] = index + 1));
        let mut steps = vec![Vec::new(); ends.len()];
        let mut users: HashMap<_, _> = flat.results().map(|name| (name, [OUTSIDE; 2])).collect();
        for (at, is_working) in flat.working(trace).into_iter().enumerate().filter(|&(at, _)| flat.steps[at].runs) {
            let owner = owners[at];
            steps[owner].push(at);
            for name in flat.reads(flat.steps[at].node).filter(|_| is_working) {
                let [first, last] = users.entry(name).or_insert([owner; 2]);
                *first = owner.min(*first);
                *last = owner.max(*last);
            }
        }
        let spans = tree.modules.into_iter().enumerate().map(|(at, module)| (module.path, at..ends[at])).collect();
        Self { model, trace, flat, spans, steps, users }
    }

    /// The values that a trace must keep for `paths` to be cut.
    pub fn boundary(&self, paths: &[String]) -> Vec<String> {
        let needs = paths.iter().filter_map(|path| self.outline(path).ok()).flat_map(|outline| outline.needs);
        let distinct: IndexSet<_> = needs.filter(|name| self.constant(name).is_none()).collect();
        distinct.into_iter().map(String::from).collect()
    }

    /// `kept` is from a trace that kept the module's boundary.
    pub fn cut(&self, path: &str, kept: &Tensors) -> Result<Cut, CutError> {
        if path == FLOOR {
            return Ok(floor());
        }
        let Outline { steps, needs, outputs } = self.outline(path)?;
        let nodes = steps.iter().map(|step| step.node.clone()).collect();
        let mut graph = Graph { name: path.into(), nodes, ..Graph::default() };
        graph.rename(&|name| Some(self.flat.resolve(name).into()));
        let mut feeds = Tensors::new();
        for name in needs {
            let value = self.constant(name).or_else(|| kept.get(name).cloned());
            let value = value.ok_or_else(|| CutError::NotATensor(name.into()))?;
            if is_constant(self.trace, name) {
                graph.weights.insert(name.into(), value);
            } else {
                graph.inputs.push(ValueInfo::fixed(name, value.dtype, &value.shape));
                feeds.insert(name.into(), value);
            }
        }
        graph.outputs = outputs.into_iter().map(|name| self.port(name)).collect::<Result<_, _>>()?;
        let Model { ir_version, opsets, .. } = self.model;
        let model = Model { ir_version: *ir_version, opsets: opsets.clone(), graph, ..Model::default() };
        Ok(Cut { model, feeds })
    }

    /// One that the trace still holds.
    fn constant(&self, name: &str) -> Option<Tensor> {
        let fact = self.trace.facts.get(name)?;
        Some(fact.constant.as_ref()?.cast(fact.dtype))
    }

    fn port(&self, name: &str) -> Result<ValueInfo, CutError> {
        let fact = self.trace.facts.get(name).ok_or_else(|| CutError::NotATensor(name.into()))?;
        let mut port = ValueInfo::fixed(name, fact.dtype, &fact.shape);
        if fact.shape_from != Sources::NONE {
            port.shape = Some(vec![Dim::Unknown; fact.shape.len()]);
        }
        Ok(port)
    }

    fn outline(&self, path: &str) -> Result<Outline<'a, '_>, CutError> {
        let span = self.spans.get(path).ok_or_else(|| CutError::NoSuchModule(path.into()))?;
        let mut inside = self.steps[span.clone()].concat();
        inside.sort_unstable();
        let inside: Vec<&Step> = inside.into_iter().map(|at| &self.flat.steps[at]).collect();

        let is_used_outside = |name| self.users.get(name).is_some_and(|ends| ends.iter().any(|at| !span.contains(at)));
        let mut outputs = Vec::new();
        for node in inside.iter().map(|step| step.node) {
            for name in node.outputs.iter().map(String::as_str) {
                if is_used_outside(name) && !is_constant(self.trace, name) {
                    outputs.push(if makes_sequence(node) { Err(CutError::NotATensor(name.into())) } else { Ok(name) }?);
                }
            }
        }
        if outputs.is_empty() {
            return Err(CutError::NothingToTime);
        }

        // Its own arithmetic on weights stays, so that the build folds as much of it as in the whole model.
        let mut needs: IndexSet<&str> = outputs.iter().copied().collect();
        let mut steps = Vec::new();
        for step in inside.into_iter().rev().filter(|step| !self.only_reads_shapes(step.node)) {
            if step.node.outputs.iter().filter(|name| needs.swap_remove(name.as_str())).count() > 0 {
                needs.extend(self.flat.reads(step.node));
                steps.push(step);
            }
        }
        steps.reverse();
        needs.sort_unstable();

        let chooser = |step: &&Step| step.place.chosen_by.map(std::ptr::from_ref);
        let spans_a_choice = steps.windows(2).any(|pair| chooser(&pair[0]) != chooser(&pair[1]));
        match steps.iter().find_map(|step| step.place.chosen_by).filter(|_| spans_a_choice) {
            Some(node) => Err(CutError::SpansAChoice(node.label().into())),
            None => Ok(Outline { steps, needs, outputs }),
        }
    }

    /// Such a node becomes a weight, or the cut would be fed a tensor only to learn its shape.
    fn only_reads_shapes(&self, node: &'a Node) -> bool {
        let is_constant = |name: &str| name.is_empty() || is_constant(self.trace, name);
        node.outputs.iter().all(|name| is_constant(name)) && !self.flat.reads(node).all(is_constant)
    }
}

/// One operation on four numbers.
fn floor() -> Cut {
    let port = |name| vec![ValueInfo::fixed(name, DType::F32, &[4])];
    let nodes = vec![Node::new("Relu", &["x"], &["y"])];
    let mut graph = Graph { nodes, inputs: port("x"), outputs: port("y"), ..Graph::default() };
    provenance::mark_as_source(&mut graph);
    let feeds = [("x".into(), Tensor::f32s(&[4], vec![1.0, -2.0, 3.0, -4.0]))].into();
    Cut { model: Model::new(graph, 17), feeds }
}

fn makes_sequence(node: &Node) -> bool {
    let makers = ["SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SplitToSequence"];
    makers.contains(&node.op.as_str())
}
