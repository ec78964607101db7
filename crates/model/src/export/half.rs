//! Half precision: into fp16 or bf16, and back to fp32. A model's inputs and outputs always keep their types.

pub mod emulation;
pub mod magnitudes;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::convert::Infallible;

use tensor::{DType, Tensor};

use super::tidy;
use crate::graph::{Attr, Graph, Node, ValueInfo};
use crate::rewrite::{Index, Names, Outcome, rewrite};
use crate::statics::{Statics, among};

/// The operators that are worth casting their inputs for.
const HEAVY: &str = "Conv ConvTranspose Gemm MatMul";
/// The operators that stay in fp16 when their inputs are. Those that sum, square, exponentiate or normalise are not
/// here, since they overflow.
const FOLLOWING: &str = "Abs Add AveragePool Clip Concat DepthToSpace Div Erf Expand Flatten Gather Gelu HardSigmoid \
    HardSwish Identity LeakyRelu MaxPool Mul Neg Pad Relu Reshape Shape Sigmoid Slice Split Squeeze Sub Tanh Tile \
    Transpose Unsqueeze Where";
/// The operators whose vectors are learnt, and so bear rounding. Others hold scales, bounds and frequencies.
const TAKE_LEARNT_VECTORS: &str = "Add Conv ConvTranspose Gemm LayerNormalization MatMul Mul PRelu";

/// Whether a node, and so the weights that it reads, may change.
type Converts<'a> = &'a dyn Fn(&Node) -> bool;

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

fn cast(from: &str, to: &str, dtype: DType) -> Node {
    Node::new("Cast", &[from], &[to]).with("to", dtype)
}

/// `weight` in a half type, unless it would overflow or vanish there. Nothing is ever clamped.
fn narrowed(weight: &Tensor, dtype: DType) -> Option<Tensor> {
    let largest = weight.max_abs();
    let rounded = Tensor::scalar(dtype, largest).item()?;
    ((rounded - largest).abs() <= largest / 128.0).then(|| weight.cast(dtype))
}

fn is_matrix(weight: &Tensor) -> bool {
    weight.dtype == DType::F32 && weight.shape.iter().filter(|&&size| size > 1).count() > 1
}

/// The fp32 values that carry the model's signal, as opposed to positions, masks, sizes and scales.
fn activations(graph: &Graph, statics: &Statics) -> HashSet<String> {
    let inputs = graph.all_graphs().into_iter().flat_map(|graph| &graph.inputs).map(|input| input.name.clone());
    let mut found: HashSet<String> = inputs.filter(|name| statics.dtype(name) == DType::F32).collect();
    for node in graph.all_nodes().filter(|node| node.op != "DynamicQuantizeLinear") {
        let carries = |name: &&str| found.contains(*name) || statics.weight(name).is_some_and(is_matrix);
        if node.op == "DequantizeLinear" || node.subgraphs().next().is_some() || node.reads().iter().any(carries) {
            found.extend(node.outputs.iter().filter(|name| statics.dtype(name) == DType::F32).cloned());
        }
    }
    found
}

/// Puts the learnt fp32 weights behind a `Cast` from `dtype`. Returns the stored name of each, and how many did not fit.
fn store(graph: &mut Graph, dtype: DType, converts: Converts) -> (HashMap<String, String>, usize) {
    let signal = activations(graph, &Statics::of(graph));
    let index = Index::of(graph);
    let is_learnt = |name: &str, weight: &Tensor| {
        index.readers(name).iter().all(|reader| match is_matrix(weight) {
            _ if !converts(reader) => false,
            true => !reader.operator().needs_exact_matrices(),
            false => among(&reader.op, TAKE_LEARNT_VECTORS) && reader.inputs.iter().any(|i| signal.contains(i)),
        })
    };
    let weights = graph.all_weights().into_iter().filter(|(_, w)| w.dtype == DType::F32 && w.len() > 1);
    let learnt: HashSet<String> = weights.filter(|(name, w)| is_learnt(name, w)).map(|(name, _)| name.into()).collect();
    let mut names = Names::of(graph);
    let mut stored = HashMap::new();
    graph.for_each_graph(&mut |graph| {
        let mut casts = Vec::new();
        for (name, weight) in std::mem::take(&mut graph.weights) {
            let Some(narrow) = learnt.contains(&name).then(|| narrowed(&weight, dtype)).flatten() else {
                graph.weights.insert(name, weight);
                continue;
            };
            let narrow_name = names.fresh(&name);
            casts.push(cast(&narrow_name, &name, DType::F32));
            graph.weights.insert(narrow_name.clone(), narrow);
            stored.insert(name, narrow_name);
        }
        graph.nodes.splice(0..0, casts);
    });
    let misfits = learnt.len() - stored.len();
    (stored, misfits)
}

fn outcome(rewrites: usize, misfits: usize) -> Outcome {
    Outcome { rewrites, note: (misfits > 0).then(|| format!("{misfits} of the weights do not fit, and stay fp32.")) }
}

pub fn store_as(graph: &mut Graph, dtype: DType, converts: Converts) -> Outcome {
    let (stored, misfits) = store(graph, dtype, converts);
    outcome(stored.len(), misfits)
}

/// Each value keeps its name in fp32, and gains a copy in fp16 where a node makes or reads one. A node that
/// would read or make one of the `large` values stays in fp32, though its weights are stored in fp16.
pub fn to_fp16(graph: &mut Graph, converts: Converts, large: &BTreeSet<String>) -> Outcome {
    let statics = Statics::of(graph);
    let signal = activations(graph, &statics);
    let sources: HashSet<String> = graph.all_nodes().flat_map(|node| node.outputs.clone()).collect();
    let (mut in_fp16, misfits) = store(graph, DType::F16, converts);
    let stored = in_fp16.len();
    let mut added = in_fp16.keys().cloned().collect::<HashSet<_>>();
    let mut converted = 0;
    let mut spared = 0;
    let Ok(_) = rewrite(graph, |node, emit| {
        let is_float = |name: &&String| statics.dtype(name) == DType::F32;
        let floats = || node.inputs.iter().filter(is_float);
        let small = |name: &str| statics.weight(name).and_then(|weight| narrowed(weight, DType::F16));
        let is_weight = |name: &String| statics.weight(name).is_some();
        let ready = |name: &String| in_fp16.contains_key(name) || small(name).is_some();
        let goes_half = match node.op.as_str() {
            _ if !sources.contains(node.output(0)) || !converts(node) => false,
            op if among(op, HEAVY) => {
                floats().any(|name| signal.contains(name)) && floats().all(|name| !is_weight(name) || ready(name))
            }
            "Mul" if node.input(0) == node.input(1) => false,
            "Div" if !node.inputs.last().is_some_and(is_weight) => false,
            op => among(op, FOLLOWING) && floats().any(|name| in_fp16.contains_key(name)) && floats().all(ready),
        };
        let would_overflow = floats().chain(&node.outputs).any(|name| large.contains(name));
        spared += usize::from(goes_half && would_overflow);
        if goes_half && !would_overflow {
            let mut half = node.clone();
            for input in half.inputs.iter_mut().filter(|name| statics.dtype(name) == DType::F32) {
                *input = match (in_fp16.get(input), statics.weight(input)) {
                    (Some(copy), _) => copy.clone(),
                    (None, Some(weight)) => emit.constant(weight.cast(DType::F16)),
                    (None, None) => emit.cast(input, DType::F16),
                };
            }
            let mut back = Vec::new();
            for output in half.outputs.iter_mut().filter(|name| statics.dtype(name) == DType::F32) {
                let wide = std::mem::replace(output, emit.fresh());
                back.push(cast(output, &wide, DType::F32));
                in_fp16.insert(wide, output.clone());
            }
            let at = emit.nodes.len();
            std::iter::once(half).chain(back).for_each(|node| _ = emit.node(node));
            // The name stays with the node that does the work.
            if at + 1 < emit.nodes.len() && emit.nodes[at + 1].name == node.name {
                emit.nodes[at + 1].name = std::mem::replace(&mut emit.nodes[at].name, node.name.clone());
            }
            added.extend(emit.nodes.iter().filter(|n| n.op == "Cast").map(|n| n.output(0).to_string()));
            converted += 1;
        }
        Ok::<_, Infallible>(())
    });
    let is_added = |node: &Node| node.op == "Cast" && added.contains(node.output(0));
    tidy::merge_nodes(graph, is_added);
    tidy::drop_unread(graph, is_added);
    let Outcome { rewrites, note } = outcome(converted.max(stored), misfits);
    let of_spared =
        (spared > 0).then(|| format!("{spared} of the nodes stay fp32, since their values could overflow fp16."));
    Outcome { rewrites, note: note.into_iter().chain(of_spared).reduce(|first, second| format!("{first} {second}")) }
}

/// Makes everything half-precision inside the model fp32, and returns how many weights and nodes that changed.
pub fn widen(graph: &mut Graph) -> usize {
    let mut names = Names::of(graph);
    let mut widened = 0;
    let inputs = graph.inputs.clone();
    let outputs = graph.outputs.clone();
    graph.for_each_graph(&mut |graph| {
        let ports = graph.inputs.iter_mut().chain(&mut graph.outputs);
        ports.filter(|port| is_half(port.dtype)).for_each(|port| port.dtype = DType::F32);
        let wide = |own: &ValueInfo| ValueInfo {
            dtype: if is_half(own.dtype) { DType::F32 } else { own.dtype },
            ..own.clone()
        };
        graph.inner_values = graph.inner_values.iter().map(wide).collect();
        let mut tensors: Vec<&mut Tensor> = graph.weights.values_mut().collect();
        for (name, attribute) in graph.nodes.iter_mut().flat_map(|node| &mut node.attrs) {
            match attribute {
                Attr::Tensor(tensor) => tensors.push(tensor),
                Attr::Int(code) if among(name, "to dtype output_dtype") && is_half(DType::from_code(*code)) => {
                    *code = DType::F32.code();
                    widened += 1;
                }
                _ => {}
            }
        }
        for tensor in tensors.into_iter().filter(|tensor| is_half(tensor.dtype)) {
            *tensor = tensor.cast(DType::F32);
            widened += 1;
        }
    });
    let halves = inputs.iter().chain(&outputs).filter(|port| is_half(port.dtype));
    let inner: HashMap<&str, String> = halves.map(|port| (port.name.as_str(), names.fresh(&port.name))).collect();
    graph.rename(&|name| inner.get(name).cloned());
    let casts_in = inputs.iter().filter_map(|port| Some(cast(&port.name, inner.get(&*port.name)?, DType::F32)));
    graph.nodes.splice(0..0, casts_in);
    let computed = outputs.iter().filter(|output| inputs.iter().all(|input| input.name != output.name));
    graph.nodes.extend(computed.filter_map(|port| Some(cast(inner.get(&*port.name)?, &port.name, port.dtype))));
    widened += inner.len();
    graph.inputs = inputs.clone();
    graph.outputs = outputs.clone();
    widened
}
