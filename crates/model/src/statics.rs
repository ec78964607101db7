//! What holds for every binding of a model's free axes: weights, element types, ranks, and the odd size.

use std::collections::HashMap;

use contract::reports::Dim;
use tensor::{DType, Tensor};

use crate::file::limits;
use crate::graph::{Graph, Node, resolve_axis};
use crate::types;

/// A size for each axis, where it is known.
type Shape = Vec<Option<usize>>;

#[derive(Default)]
pub struct Statics {
    weights: HashMap<String, Tensor>,
    types: HashMap<String, DType>,
    shapes: HashMap<String, Shape>,
}

/// Whether `op` is one of the space-separated `ops`.
pub fn among(op: &str, ops: &str) -> bool {
    ops.split_ascii_whitespace().any(|listed| listed == op)
}

/// Operators whose first output has the shape of their first input.
pub(crate) const SAME_SHAPE: &str = "Abs BatchNormalization Cast CastLike Ceil Celu Clip Cos CumSum DequantizeLinear Dropout \
    DynamicQuantizeLinear Elu Erf Exp Floor Gelu GroupNormalization HardSigmoid HardSwish Hardmax Identity \
    InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log LogSoftmax Mish Neg Not PRelu \
    QuantizeLinear RMSNormalization Reciprocal Relu Round ScatterElements ScatterND Selu Sigmoid Sign Sin Softmax \
    Softplus Softsign Sqrt Tanh Trilu com.microsoft.RotaryEmbedding";
const SAME_RANK: &str = "AveragePool Conv ConvInteger ConvTranspose DepthToSpace GatherElements Gemm GlobalAveragePool \
    GlobalMaxPool MaxPool Pad Resize SpaceToDepth Split Tile TopK Upsample com.microsoft.MatMulNBits com.microsoft.GroupQueryAttention \
    com.microsoft.MultiHeadAttention";
pub(crate) const BROADCASTING: &str =
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor";
/// Standard operators whose output type [`types::output_type`] only guesses.
const UNTYPED: &str = "BlackmanWindow HammingWindow HannWindow ImageDecoder MelWeightMatrix OptionalHasElement \
    RegexFullMatch SequenceMap StringSplit TfIdfVectorizer";
const TYPED_FOREIGN: &str = "com.microsoft.MatMulNBits com.microsoft.Gelu com.microsoft.FastGelu \
    com.microsoft.BiasGelu com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization \
    com.microsoft.GroupQueryAttention com.microsoft.MultiHeadAttention com.microsoft.RotaryEmbedding \
    com.microsoft.Attention com.microsoft.QAttention";

impl Statics {
    pub fn of(graph: &Graph) -> Self {
        let mut statics = Self::default();
        for input in &graph.inputs {
            let size = |dim: &Dim| if let Dim::Fixed(size) = dim { Some(*size) } else { None };
            statics
                .shapes
                .extend(input.shape.as_ref().map(|dims| (input.name.clone(), dims.iter().map(size).collect())));
        }
        statics.learn(graph);
        statics
    }

    pub fn weight(&self, value: &str) -> Option<&Tensor> {
        self.weights.get(value)
    }

    /// `Unknown` after an operator that is not known here.
    pub fn dtype(&self, value: &str) -> DType {
        self.types.get(value).copied().unwrap_or_default()
    }

    pub fn rank(&self, value: &str) -> Option<usize> {
        self.shapes.get(value).map(Vec::len)
    }

    pub fn size(&self, value: &str, axis: i64) -> Option<usize> {
        let shape = self.shapes.get(value)?;
        shape[resolve_axis(axis, shape.len())?]
    }

    /// `axis` of `value` counted from the back, so that the last is −1.
    pub fn axis_from_back(&self, value: &str, axis: i64) -> Option<i64> {
        if axis < 0 { Some(axis) } else { Some(axis - self.rank(value)? as i64) }
    }

    /// A list that is an attribute in older opsets and a constant input in newer ones. Empty when left out.
    pub fn list(&self, node: &Node, attribute: &str, input: usize) -> Option<Vec<i64>> {
        match (node.ints(attribute), node.input(input)) {
            (Some(values), _) => Some(values.to_vec()),
            (None, "") => Some(Vec::new()),
            (None, name) => self.weight(name).map(Tensor::to_i64s),
        }
    }

    fn learn(&mut self, graph: &Graph) {
        self.types.extend(graph.inputs.iter().map(|input| (input.name.clone(), input.dtype)));
        for (name, weight) in &graph.weights {
            self.types.insert(name.clone(), weight.dtype);
            self.shapes.insert(name.clone(), weight.shape.iter().copied().map(Some).collect());
            self.weights.insert(name.clone(), weight.clone());
        }
        for node in &graph.nodes {
            node.subgraphs().for_each(|inner| self.learn(inner));
            let typed = if node.op.contains('.') { among(&node.op, TYPED_FOREIGN) } else { !among(&node.op, UNTYPED) };
            let shape = self.output_shape(node).filter(|shape| shape.len() as u64 <= limits::RANK);
            for (index, output) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                if typed {
                    self.types.insert(output.clone(), types::output_type(node, index, &|name| self.dtype(name)));
                }
                if node.op == "DynamicQuantizeLinear" && index > 0 {
                    self.shapes.insert(output.clone(), Vec::new());
                } else if index == 0 || node.op == "Split" {
                    self.shapes.extend(shape.clone().map(|shape| (output.clone(), shape)));
                }
            }
        }
    }

    /// Sizes are followed as far as shape vectors need: their length is the rank of what they shape.
    fn output_shape(&self, node: &Node) -> Option<Shape> {
        let shape = |index: usize| self.shapes.get(node.input(index));
        let rank = |index: usize| self.rank(node.input(index));
        let length = |index: usize| self.size(node.input(index), 0).filter(|&n| n as u64 <= limits::RANK);
        let of_rank = |rank: usize| vec![None; rank];
        Some(match node.op.as_str() {
            "Shape" => {
                let length = |rank: usize| shape_range(node, rank).len();
                vec![rank(0).map(length)]
            }
            "Size" => Vec::new(),
            "Range" => of_rank(1),
            "Flatten" | "NonZero" => of_rank(2),
            "Transpose" => match node.ints("perm") {
                Some(perm) => perm.iter().map(|&axis| self.size(node.input(0), axis)).collect(),
                None => shape(0)?.iter().rev().copied().collect(),
            },
            "ConstantOfShape" | "Reshape" => {
                let sizes = usize::from(node.op == "Reshape");
                match self.weight(node.input(sizes)) {
                    Some(sizes) => {
                        sizes.to_i64s().into_iter().map(|n| usize::try_from(n).ok().filter(|&n| n > 0)).collect()
                    }
                    None => of_rank(length(sizes)?),
                }
            }
            "Expand" => of_rank(rank(0)?.max(length(1)?)),
            "Gather" => {
                let mut data = shape(0)?.clone();
                let axis = resolve_axis(node.int("axis").unwrap_or(0), data.len())?;
                data.splice(axis..=axis, shape(1)?.iter().copied());
                data
            }
            "Unsqueeze" => match (shape(0)?, self.list(node, "axes", 1)?.len()) {
                (scalar, added) if scalar.is_empty() => vec![Some(1); added],
                (data, added) => of_rank(data.len() + added),
            },
            "Squeeze" => of_rank(rank(0)?.checked_sub(self.list(node, "axes", 1).filter(|a| !a.is_empty())?.len())?),
            "Concat" => match (0..node.inputs.len()).find_map(rank)? {
                1 => vec![(0..node.inputs.len()).map(length).sum()],
                rank => of_rank(rank),
            },
            "Slice" if rank(0)? == 1 => vec![self.sliced_length(node)],
            "Slice" => of_rank(rank(0)?),
            "MatMul" | "MatMulInteger" => match (rank(0)?, rank(1)?) {
                (left @ 2.., right @ 2..) => {
                    [of_rank(left.max(right) - 1), vec![self.size(node.input(1), -1)]].concat()
                }
                _ => return None,
            },
            op if op.starts_with("Reduce") && node.int("keepdims") != Some(0) => {
                let axes = self.list(node, "axes", 1).filter(|axes| !axes.is_empty());
                let rank = rank(0)?;
                let is_kept = |at: usize| {
                    axes.as_ref().is_some_and(|axes| axes.iter().all(|&axis| resolve_axis(axis, rank) != Some(at)))
                };
                shape(0)?.iter().enumerate().map(|(at, size)| size.filter(|_| is_kept(at))).collect()
            }
            "If" => {
                let ranks = Vec::from_iter(node.subgraphs().map(|branch| self.rank(&branch.outputs.first()?.name)));
                of_rank((*ranks.first()?).filter(|_| ranks.first() == ranks.last())?)
            }
            op if op.starts_with("Reduce") => {
                of_rank(rank(0)?.checked_sub(self.list(node, "axes", 1).filter(|axes| !axes.is_empty())?.len())?)
            }
            op if among(op, BROADCASTING) => {
                (0..node.inputs.len()).try_fold(Vec::new(), |so_far, index| Some(broadcast(&so_far, shape(index)?)))?
            }
            op if among(op, SAME_SHAPE) => shape(0)?.clone(),
            op if among(op, SAME_RANK) => of_rank(rank(0).or(node.ints("kernel_shape").map(|k| k.len() + 2))?),
            _ => return None,
        })
    }

    fn sliced_length(&self, node: &Node) -> Option<usize> {
        let length = self.size(node.input(0), 0)?;
        let bound = |name: &str, input: usize| Some(clamp_index(*self.list(node, name, input)?.first()?, length));
        let unit_step = self.list(node, "steps", 4)?.iter().all(|&step| step == 1);
        unit_step.then_some(bound("ends", 2)?.saturating_sub(bound("starts", 1)?))
    }
}

/// The axes that a `Shape` node reports.
pub fn shape_range(node: &Node, rank: usize) -> std::ops::Range<usize> {
    let start = clamp_index(node.int("start").unwrap_or(0), rank);
    start..clamp_index(node.int("end").unwrap_or(i64::MAX), rank).max(start)
}

fn clamp_index(index: i64, length: usize) -> usize {
    let length = i64::try_from(length).unwrap_or(i64::MAX);
    (if index < 0 { index + length } else { index }).clamp(0, length) as usize
}

fn broadcast(a: &Shape, b: &Shape) -> Shape {
    let from_back = |shape: &Shape, back: usize| shape.iter().nth_back(back).copied().unwrap_or(Some(1));
    let size = |back: usize| match (from_back(a, back), from_back(b, back)) {
        (Some(1), size) | (size, Some(1)) => size,
        (a, b) => a.or(b),
    };
    (0..a.len().max(b.len())).rev().map(size).collect()
}
