//! Constant folding. Only what follows from the weights is folded, and from the shapes where those are fixed.

use std::collections::{HashMap, HashSet};

use contract::reports::Dim;
use tensor::{DType, Tensor};

use super::tidy;
use crate::graph::{Graph, Model, Node};
use crate::rewrite::{Names, Outcome};
use crate::statics::{among, shape_range};
use crate::trace::{Kernel, Sources, Trace};
use crate::types;

/// One folded node may add this much to the file, and all of them together [`TOTAL_GROWTH_BYTES`].
const NODE_GROWTH_BYTES: usize = 1 << 18;
const TOTAL_GROWTH_BYTES: usize = 1 << 22;

/// rten reads a node by its meaning in this opset, so one from an older model is converted first.
const KERNEL_OPSET: i64 = 13;

pub type Shapes = HashMap<String, Vec<usize>>;

/// The operators that leave the elements as they are.
const RESHAPING: &str = "Flatten Reshape Squeeze Unsqueeze";
/// The operators whose integer results can outgrow their inputs.
const GROWING: &str = "Add CumSum MatMul Mul Pow ReduceL1 ReduceProd ReduceSum ReduceSumSquare Sub Sum";

pub fn fold_constants(model: &mut Model, shapes: &Shapes) -> Outcome {
    let mut folder = Folder {
        opset: model.opset(),
        shapes,
        outputs: tidy::output_names(&model.graph),
        names: Names::of(&model.graph),
        kernel: Kernel::new(&Model::new(Graph::default(), model.opset().max(KERNEL_OPSET))),
        constants: HashMap::new(),
        readers: HashMap::new(),
        grown: 0,
        folded: 0,
        too_large: 0,
    };
    let outputs = folder.outputs.iter();
    for name in model.graph.all_nodes().flat_map(|node| &node.inputs).chain(outputs) {
        *folder.readers.entry(name.clone()).or_default() += 1;
    }
    folder.fold_graph(&mut model.graph);
    let note = format!("Left {} of the constant nodes, whose results would make the file larger.", folder.too_large);
    Outcome { rewrites: folder.folded, note: (folder.too_large > 0).then_some(note) }
}

/// The shapes that never change: of the inputs that have no free axis, and those that `trace` saw.
pub fn fixed_shapes(graph: &Graph, trace: Option<&Trace>) -> Shapes {
    let size = |dim: &Dim| if let Dim::Fixed(size @ 1..) = dim { Some(*size) } else { None };
    let declared = graph
        .inputs
        .iter()
        .filter_map(|input| Some((input.name.clone(), input.shape.as_ref()?.iter().map(size).collect::<Option<_>>()?)));
    let traced = graph.all_graphs().into_iter().flat_map(Graph::defines).filter_map(|name| {
        let fact = trace?.facts.get(name).filter(|fact| fact.shape_from == Sources::NONE)?;
        Some((name.into(), fact.shape.clone()))
    });
    declared.chain(traced).collect()
}

struct Folder<'a> {
    opset: i64,
    kernel: Kernel,
    shapes: &'a Shapes,
    outputs: HashSet<String>,
    names: Names,
    /// A constant is let go with its last reader, so that a chain of folds holds one copy of a weight.
    constants: HashMap<String, Tensor>,
    readers: HashMap<String, usize>,
    grown: usize,
    folded: usize,
    too_large: usize,
}

impl Folder<'_> {
    fn fold_graph(&mut self, graph: &mut Graph) {
        let mut owned: Vec<String> = graph.weights.keys().cloned().collect();
        self.constants.extend(std::mem::take(&mut graph.weights));
        let mut pending: Vec<Node> = std::mem::take(&mut graph.nodes).into_iter().rev().collect();
        while let Some(mut node) = pending.pop() {
            if let Some(branch) = self.certain_branch(&node) {
                for (inner, outer) in branch.outputs.iter().zip(&node.outputs) {
                    pending.push(identity_for(&node, &inner.name, outer));
                }
                pending.extend(branch.nodes.iter().rev().cloned());
                owned.extend(branch.weights.keys().cloned());
                self.constants.extend(branch.weights.clone());
                self.folded += 1;
            } else if let Some(values) = self.values_of(&node) {
                node.inputs.iter().for_each(|input| self.release(input));
                for (output, value) in node.outputs.iter().filter(|name| !name.is_empty()).zip(values) {
                    let mut name = output.clone();
                    // Not every engine takes a weight as an output.
                    if self.outputs.contains(output) {
                        name = self.names.fresh(output);
                        graph.nodes.push(identity_for(&node, &name, output));
                    }
                    self.constants.insert(name.clone(), value);
                    owned.push(name);
                }
                self.folded += 1;
            } else {
                node.subgraphs_mut().for_each(|inner| self.fold_graph(inner));
                graph.nodes.push(node);
            }
        }
        graph.weights = owned.iter().filter_map(|name| self.constants.remove_entry(name)).collect();
    }

    fn release(&mut self, name: &str) {
        match self.readers.get_mut(name) {
            Some(1) => _ = self.constants.remove(name),
            Some(readers) => *readers -= 1,
            None => {}
        }
    }

    fn certain_branch<'a>(&self, node: &'a Node) -> Option<&'a Graph> {
        let condition = self.constants.get(node.input(0)).filter(|_| node.op == "If")?.item()?;
        let branch = node.graph(if condition == 0.0 { "else_branch" } else { "then_branch" })?;
        (branch.outputs.len() == node.outputs.len()).then_some(branch)
    }

    fn values_of(&mut self, node: &Node) -> Option<Vec<Tensor>> {
        if among(&node.op, "Shape Size") {
            let shape = self.constants.get(node.input(0)).map(|w| &w.shape).or(self.shapes.get(node.input(0)))?;
            let sizes: Vec<i64> = shape[shape_range(node, shape.len())].iter().map(|&size| size as i64).collect();
            let count = Tensor::i64s(&[], vec![i64::try_from(tensor::element_count(shape)).ok()?]);
            return Some(vec![if node.op == "Size" { count } else { Tensor::i64s(&[sizes.len()], sizes) }]);
        }
        let constant = |name: &String| if name.is_empty() { Some(None) } else { self.constants.get(name).map(Some) };
        let inputs: Vec<Option<&Tensor>> = node.inputs.iter().map(constant).collect::<Option<_>>()?;
        let first = (*inputs.first()?)?;
        if node.op == "Identity" {
            return (!self.outputs.contains(node.output(0))).then(|| vec![first.clone()]);
        }
        if node.is_random() || node.subgraphs().next().is_some() || node.op.contains('.') || unpacks(node, first) {
            return None;
        }
        let bytes = |last_read: bool| -> usize {
            let given = node.inputs.iter().zip(&inputs).filter_map(|(name, tensor)| Some((name, (*tensor)?)));
            given
                .filter(|(name, _)| (self.readers.get(*name) == Some(&1)) == last_read)
                .map(|(_, t)| t.data.len())
                .sum()
        };
        let freed = bytes(true);
        let allowed = NODE_GROWTH_BYTES.min(TOTAL_GROWTH_BYTES - self.grown);
        // Judged ahead where it can be, so that nothing large is made only to be thrown away.
        let least = match node.op.as_str() {
            "Gather" | "Slice" => 0.0,
            "ConstantOfShape" | "Expand" => (*inputs.last()?)?.to_f64s().into_iter().product(),
            _ => bytes(false) as f64,
        };
        let values = if least > (freed + allowed) as f64 { None } else { Some(self.evaluate(node, &inputs)?) };
        let growth = |values: &[Tensor]| values.iter().map(|v| v.data.len()).sum::<usize>().saturating_sub(freed);
        let values = values.filter(|values| growth(values) <= allowed);
        self.grown += values.as_deref().map_or(0, growth);
        self.too_large += usize::from(values.is_none());
        values
    }

    /// rten computes in 32 bits, so it is asked only where that loses nothing.
    fn evaluate(&self, node: &Node, inputs: &[Option<&Tensor>]) -> Option<Vec<Tensor>> {
        let first = (*inputs.first()?)?;
        let declared = |index: usize| {
            types::output_type(node, index, &|name| self.constants.get(name).map_or(DType::Unknown, |t| t.dtype))
        };
        if node.op == "Cast" {
            return cast(first, declared(0)).map(|value| vec![value]);
        }
        if among(&node.op, RESHAPING) {
            return Some(vec![first.reshaped(&self.run(node, inputs)?.first()?.shape)]);
        }
        // The bounds of a slice mean the same when they saturate.
        let exact = inputs.iter().take(if node.op == "Slice" { 1 } else { usize::MAX }).flatten().copied();
        if !exact.chain(node.tensor("value")).all(fits_32_bits) {
            return None;
        }
        if first.dtype.is_integer() && among(&node.op, GROWING) {
            let operands = if node.op.starts_with("Reduce") || node.op == "CumSum" { 1 } else { inputs.len() };
            let widen = |(at, t): (usize, &Option<&Tensor>)| {
                t.map(|t| if at < operands { t.cast(DType::F32) } else { t.clone() })
            };
            let floats: Vec<Option<Tensor>> = inputs.iter().enumerate().map(widen).collect();
            let rough = self.run(node, &floats.iter().map(Option::as_ref).collect::<Vec<_>>())?;
            if !rough.first()?.to_f64s().iter().all(|value| value.abs() < f64::from(1 << 30)) {
                return None;
            }
        }
        let named = (0..node.outputs.len()).filter(|&index| !node.output(index).is_empty());
        let typed = named.zip(self.run(node, inputs)?).map(|(index, value)| {
            (declared(index).on_cpu() == value.dtype && value.dtype.is_numeric()).then(|| value.cast(declared(index)))
        });
        typed.collect()
    }

    fn run(&self, node: &Node, inputs: &[Option<&Tensor>]) -> Option<Vec<Tensor>> {
        if self.opset >= KERNEL_OPSET {
            return self.kernel.evaluate(node, inputs).ok();
        }
        let given =
            node.inputs.iter().zip(inputs).filter_map(|(name, tensor)| Some((name.clone(), (*tensor)?.clone())));
        let graph = Graph { nodes: vec![node.clone()], weights: given.collect(), ..Graph::default() };
        let mut alone = Model::new(graph, self.opset);
        super::opset::convert(&mut alone, KERNEL_OPSET).ok()?;
        let [node] = alone.graph.nodes.as_slice() else { return None };
        let inputs: Vec<_> = node.inputs.iter().map(|name| alone.graph.weights.get(name)).collect();
        self.kernel.evaluate(node, &inputs).ok()
    }
}

/// What is left to make an output of a node that has gone.
fn identity_for(gone: &Node, value: &str, output: &str) -> Node {
    Node { provenance: gone.provenance.derived(), ..Node::new("Identity", &[value], &[output]) }
}

/// Whether the node widens a weight that was stored small on purpose.
fn unpacks(node: &Node, input: &Tensor) -> bool {
    let widens = || node.int("to").map(DType::from_code).is_some_and(|to| to.bits() > input.dtype.bits());
    node.op == "DequantizeLinear"
        || (node.op == "Cast" && input.dtype != DType::Bool && input.dtype.bits() <= 16 && input.len() > 1 && widens())
}

fn fits_32_bits(tensor: &Tensor) -> bool {
    match tensor.dtype {
        DType::I64 | DType::U64 | DType::U32 => tensor.max_abs() <= f64::from(i32::MAX),
        other => other != DType::F64,
    }
}

/// `None` for a value outside an integer type's range, which engines wrap and [`Tensor::cast`] saturates.
fn cast(value: &Tensor, to: DType) -> Option<Tensor> {
    let result = (value.dtype.is_numeric() && to.is_numeric()).then(|| value.cast(to))?;
    let in_range = || value.to_f64s().iter().map(|v| v.trunc()).eq(result.to_f64s());
    (!to.is_integer() || in_range()).then_some(result)
}
