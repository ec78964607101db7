//! Operators written in simpler standard ones, for an engine that lacks them or gets them wrong.

pub mod attention;
pub mod grouped;
pub mod projected;
pub mod recurrent;
pub mod resize;

use tensor::{DType, Tensor};

use super::Expansion;
use crate::file::limits::OverLimit;
use crate::graph::{Node, signed};
use crate::rewrite::Emit;
use crate::trace::{Facts, NO_SHAPE};

/// Why a node cannot be written in simpler operators.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ExpandError {
    #[error("it has no simpler form")]
    NoForm,
    #[error("{NO_SHAPE}")]
    NoShape,
    #[error("{0} is not supported")]
    Unsupported(String),
    /// It is wrong at any size.
    #[error("{0}")]
    Malformed(&'static str),
    /// It does not fit the sizes of its inputs.
    #[error("{0}")]
    Misfit(&'static str),
    #[error("it makes a tensor that is {0}")]
    TooLarge(#[from] OverLimit),
    #[error("it must be unrolled, and has {steps} steps where the limit is {limit}")]
    TooManySteps { steps: usize, limit: usize },
    #[error("it resizes an axis of over {0} elements, which is the limit for this form")]
    AxisTooLong(usize),
}

pub fn expand(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<(), ExpandError> {
    let first = match node.operator().expansion {
        Some(Expansion::OnEngine(composite) | Expansion::AtShapes(composite)) => Some(composite(node, emit, facts)?),
        Some(Expansion::Formula(formula)) => formula(node, DType::F32, emit).map(|last| emit.node(last)),
        Some(Expansion::Static(_)) | None => None,
    };
    name_output(node, emit, 0, &first.ok_or(ExpandError::NoForm)?);
    Ok(())
}

fn name_output(node: &Node, emit: &mut Emit, index: usize, value: &str) {
    if !node.output(index).is_empty() {
        emit.node(Node::new("Identity", &[value], &[node.output(index)]));
    }
}

fn shape_of<'a>(name: &str, facts: &'a Facts) -> Result<&'a [usize], ExpandError> {
    facts.get(name).map(|fact| fact.shape.as_slice()).ok_or(ExpandError::NoShape)
}

fn with_scalar(emit: &mut Emit, op: &str, x: &str, scalar: f32) -> String {
    let scalar = emit.scalar(DType::F32, scalar.into());
    emit.op(op, &[x, &scalar])
}

fn with_ints(emit: &mut Emit, op: &str, x: &str, ints: &[i64]) -> String {
    let ints = emit.ints(ints);
    emit.op(op, &[x, &ints])
}

fn reshape(emit: &mut Emit, x: &str, shape: &[usize]) -> String {
    with_ints(emit, "Reshape", x, &signed(shape))
}

fn split(emit: &mut Emit, x: &str, axis: i64, sizes: &[usize]) -> Vec<String> {
    let (outputs, sizes): (Vec<String>, _) = (sizes.iter().map(|_| emit.fresh()).collect(), emit.ints(&signed(sizes)));
    emit.node(Node { outputs: outputs.clone(), ..Node::new("Split", &[x, &sizes], &[]).with("axis", axis) });
    outputs
}

fn concat(emit: &mut Emit, axis: i64, parts: Vec<&str>) -> String {
    emit.node(Node::new("Concat", &parts, &[]).with("axis", axis))
}

fn reshape_like(emit: &mut Emit, x: &str, like: &str) -> String {
    let shape = emit.op("Shape", &[like]);
    emit.op("Reshape", &[x, &shape])
}

pub fn selu(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    let elu =
        emit.node(Node::new("Elu", &[node.input(0)], &[]).with("alpha", node.float("alpha").unwrap_or(1.673_263_2)));
    Ok(with_scalar(emit, "Mul", &elu, node.float("gamma").unwrap_or(1.050_701)))
}

/// `value` where `measure` is over `threshold`, and otherwise zero.
fn where_over(emit: &mut Emit, measure: &str, threshold: f32, value: &str) -> String {
    let over = with_scalar(emit, "Greater", measure, threshold);
    let zero = emit.scalar(DType::F32, 0.0);
    emit.op("Where", &[&over, value, &zero])
}

pub fn thresholded_relu(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    Ok(where_over(emit, node.input(0), node.float("alpha").unwrap_or(1.0), node.input(0)))
}

pub fn shrink(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    let size = emit.op("Abs", &[node.input(0)]);
    let sign = emit.op("Sign", &[node.input(0)]);
    let bias = with_scalar(emit, "Mul", &sign, node.float("bias").unwrap_or(0.0));
    let shrunk = emit.op("Sub", &[node.input(0), &bias]);
    Ok(where_over(emit, &size, node.float("lambd").unwrap_or(0.5), &shrunk))
}

pub fn hardmax(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    let axis = node.int("axis").unwrap_or(-1);
    let best = emit.node(Node::new("ArgMax", &[node.input(0)], &[]).with("axis", axis).with("keepdims", 0));
    let shape = emit.op("Shape", &[node.input(0)]);
    let index = emit.scalar(DType::I64, axis as f64);
    let depth = emit.op("Gather", &[&shape, &index]);
    let values = emit.constant(Tensor::f32s(&[2], vec![0.0, 1.0]));
    Ok(emit.node(Node::new("OneHot", &[&best, &depth, &values], &[]).with("axis", axis)))
}

pub fn space_to_depth(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<String, ExpandError> {
    let &[batch, channels, height, width] = shape_of(node.input(0), facts)? else {
        return Err(ExpandError::Malformed("its input does not have four axes"));
    };
    let block = node.int("blocksize").and_then(|block| usize::try_from(block).ok());
    let block = block
        .filter(|block| (1..=height.min(width)).contains(block))
        .ok_or(ExpandError::Misfit("its blocksize does not fit"))?;
    let blocks = reshape(emit, node.input(0), &[batch, channels, height / block, block, width / block, block]);
    let order = if node.text("mode") == Some("CRD") { vec![0, 1, 3, 5, 2, 4] } else { vec![0, 3, 5, 1, 2, 4] };
    let moved = emit.node(Node::new("Transpose", &[&blocks], &[]).with("perm", order));
    Ok(reshape(emit, &moved, &[batch, channels * block * block, height / block, width / block]))
}

pub fn group_norm(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    let groups = node
        .int("num_groups")
        .and_then(|groups| u16::try_from(groups).ok())
        .ok_or(ExpandError::Malformed("its num_groups is wrong"))?;
    let [ones, zeros] = [1.0, 0.0].map(|v| emit.constant(Tensor::f32s(&[groups.into()], vec![v; groups.into()])));
    let grouped = with_ints(emit, "Reshape", node.input(0), &[0, groups.into(), -1]);
    let epsilon = node.float("epsilon").unwrap_or(1e-5);
    let unit = emit.node(Node::new("InstanceNormalization", &[&grouped, &ones, &zeros], &[]).with("epsilon", epsilon));
    // The scale has an element for each group before opset 21, and for each channel from then on.
    let batch = emit.ints(&[0]);
    let rows = emit.op("Shape", &[node.input(1)]);
    let rest = emit.ints(&[-1]);
    let shape = concat(emit, 0, vec![&batch, &rows, &rest]);
    let unit = emit.op("Reshape", &[&unit, &shape]);
    let [scale, bias] = [1, 2].map(|index| with_ints(emit, "Reshape", node.input(index), &[-1, 1]));
    let scaled = emit.op("Mul", &[&unit, &scale]);
    let shifted = emit.op("Add", &[&scaled, &bias]);
    Ok(reshape_like(emit, &shifted, node.input(0)))
}

pub fn local_response_norm(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    let x = node.input(0);
    let size = node.int("size").filter(|&size| size > 0).ok_or(ExpandError::Malformed("it has no size"))?;
    let squares = emit.op("Mul", &[x, x]);
    let rows = with_ints(emit, "Reshape", &squares, &[0, 0, -1]);
    let image = with_ints(emit, "Unsqueeze", &rows, &[1]);
    let pool = Node::new("AveragePool", &[&image], &[]).with("kernel_shape", vec![size, 1]).with("strides", vec![1, 1]);
    let mean = emit.node(pool.with("pads", vec![(size - 1) / 2, 0, size / 2, 0]).with("count_include_pad", 1));
    let mean = reshape_like(emit, &mean, x);
    let scaled = with_scalar(emit, "Mul", &mean, node.float("alpha").unwrap_or(1e-4));
    let base = with_scalar(emit, "Add", &scaled, node.float("bias").unwrap_or(1.0));
    let divisor = with_scalar(emit, "Pow", &base, node.float("beta").unwrap_or(0.75));
    Ok(emit.op("Div", &[x, &divisor]))
}

pub fn mean_variance_norm(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    let axes = node.ints("axes").unwrap_or(&[0, 2, 3]);
    let mean_of = |emit: &mut Emit, x: &str| emit.node(Node::new("ReduceMean", &[x], &[]).with("axes", axes.to_vec()));
    let mean = mean_of(emit, node.input(0));
    let centred = emit.op("Sub", &[node.input(0), &mean]);
    let squares = emit.op("Mul", &[&centred, &centred]);
    let variance = mean_of(emit, &squares);
    let deviation = emit.op("Sqrt", &[&variance]);
    let divisor = with_scalar(emit, "Add", &deviation, node.float("epsilon").unwrap_or(1e-9));
    Ok(emit.op("Div", &[&centred, &divisor]))
}

pub fn fused_matmul(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    let is_set = |name: &str| node.int(name).is_some_and(|flag| flag != 0);
    if is_set("transBatchA") || is_set("transBatchB") {
        return Err(ExpandError::Unsupported("transposing its batch axes".into()));
    }
    let [a, b] = [(0, "transA"), (1, "transB")].map(|(index, flag)| match node.input(index) {
        x if is_set(flag) => emit.node(Node::new("Einsum", &[x], &[]).with("equation", "...ij->...ji")),
        x => x.into(),
    });
    let product = emit.op("MatMul", &[&a, &b]);
    Ok(with_scalar(emit, "Mul", &product, node.float("alpha").unwrap_or(1.0)))
}

pub fn skip_norm(node: &Node, emit: &mut Emit, _: &Facts) -> Result<String, ExpandError> {
    let simplified = node.op.contains("Simplified");
    let (op, beta, bias) = match simplified {
        true => ("SimplifiedLayerNormalization", "", node.input(3)),
        false => ("LayerNormalization", node.input(3), node.input(4)),
    };
    let mut sum = emit.op("Add", &[node.input(0), node.input(1)]);
    if !bias.is_empty() {
        sum = emit.op("Add", &[&sum, bias]);
    }
    name_output(node, emit, 3, &sum);
    let inputs: Vec<&str> = [&sum, node.input(2), beta].into_iter().filter(|name| !name.is_empty()).collect();
    Ok(emit.node(Node::new(op, &inputs, &[]).with("epsilon", node.float("epsilon").unwrap_or(1e-12))))
}
