//! `Attention` and `RotaryEmbedding`, which newer exporters write as single nodes.

use tensor::{DType, Tensor};

use super::{ExpandError, concat, name_output, reshape, shape_of, split, with_ints, with_scalar};
use crate::graph::Node;
use crate::rewrite::Emit;
use crate::trace::Facts;

pub(super) fn swap_middle_axes(emit: &mut Emit, x: &str) -> String {
    emit.node(Node::new("Transpose", &[x], &[]).with("perm", vec![0, 2, 1, 3]))
}

/// `x` and its shape as batch, head, position and feature. With three axes, it holds `heads` side by side.
pub(super) fn by_head(
    emit: &mut Emit,
    x: &str,
    heads: Option<i64>,
    facts: &Facts,
) -> Result<(String, [usize; 4]), ExpandError> {
    match (shape_of(x, facts)?, heads.and_then(|heads| usize::try_from(heads).ok())) {
        (&[batch, heads, length, width], _) => Ok((x.into(), [batch, heads, length, width])),
        (&[batch, length, width], Some(heads @ 1..)) => {
            let apart = reshape(emit, x, &[batch, length, heads, width / heads]);
            Ok((swap_middle_axes(emit, &apart), [batch, heads, length, width / heads]))
        }
        _ => Err(ExpandError::Malformed("it does not say how many heads it has")),
    }
}

/// Undoes [`by_head`] for a result of `shape`, to match the node's first input.
pub(super) fn like_input(
    node: &Node,
    emit: &mut Emit,
    x: &str,
    shape: [usize; 4],
    facts: &Facts,
) -> Result<String, ExpandError> {
    let x = reshape(emit, x, &shape);
    if shape_of(node.input(0), facts)?.len() == 4 {
        return Ok(x);
    }
    let together = swap_middle_axes(emit, &x);
    Ok(reshape(emit, &together, &[shape[0], shape[2], shape[1] * shape[3]]))
}

/// Of one attention. The heads that share a key are rows of one matrix.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub batch: usize,
    pub heads: usize,
    pub groups: usize,
    /// How many queries and keys there are.
    pub length: usize,
    pub total: usize,
    pub depth: usize,
}

impl Sizes {
    fn by_group(self, emit: &mut Emit, x: &str, width: usize) -> String {
        reshape(emit, x, &[self.batch, self.groups, self.heads / self.groups.max(1) * self.length, width])
    }

    /// By batch, head, query and key, with the node's scale and cap.
    pub fn scores(self, node: &Node, emit: &mut Emit, query: &str, key: &str) -> String {
        let scale = node.float("scale").filter(|&scale| scale != 0.0).unwrap_or((self.depth as f32).sqrt().recip());
        let query = with_scalar(emit, "Mul", query, scale);
        let query = self.by_group(emit, &query, self.depth);
        let key = emit.node(Node::new("Transpose", &[key], &[]).with("perm", vec![0, 1, 3, 2]));
        let scores = emit.op("MatMul", &[&query, &key]);
        let scores = reshape(emit, &scores, &[self.batch, self.heads, self.length, self.total]);
        let Some(cap) = node.float("softcap").filter(|&cap| cap > 0.0) else { return scores };
        let scaled = with_scalar(emit, "Div", &scores, cap);
        let bounded = emit.op("Tanh", &[&scaled]);
        with_scalar(emit, "Mul", &bounded, cap)
    }

    pub fn mix(self, emit: &mut Emit, weights: &str, value: &str) -> String {
        let weights = self.by_group(emit, weights, self.total);
        emit.op("MatMul", &[&weights, value])
    }
}

pub fn attention(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<String, ExpandError> {
    if !node.input(6).is_empty() || !node.output(3).is_empty() {
        return Err(ExpandError::Unsupported("taking lengths without padding, or giving its scores,".into()));
    }
    let (query, [batch, heads, length, depth]) = by_head(emit, node.input(0), node.int("q_num_heads"), facts)?;
    let (mut key, [_, groups, new, _]) = by_head(emit, node.input(1), node.int("kv_num_heads"), facts)?;
    let (mut value, [.., width]) = by_head(emit, node.input(2), node.int("kv_num_heads"), facts)?;
    let past = facts.get(node.input(4)).and_then(|fact| fact.shape.get(2).copied());
    if past.is_some() {
        key = concat(emit, 2, vec![node.input(4), &key]);
        value = concat(emit, 2, vec![node.input(5), &value]);
    }
    name_output(node, emit, 1, &key);
    name_output(node, emit, 2, &value);
    let past = past.unwrap_or(0);
    let total = past + new;
    let sizes = Sizes { batch, heads, groups, length, total, depth };
    let mut scores = sizes.scores(node, emit, &query, &key);
    if let Some(mask) = facts.get(node.input(3)) {
        let mut bias = node.input(3).to_string();
        if mask.dtype == DType::Bool {
            let [seen, hidden] = [0.0, f64::NEG_INFINITY].map(|bias| emit.scalar(DType::F32, bias));
            bias = emit.op("Where", &[&bias, &seen, &hidden]);
        }
        scores = emit.op("Add", &[&scores, &bias]);
    }
    if node.int("is_causal") == Some(1) {
        let bias = |index: usize| if index % total > index / total + past { f32::NEG_INFINITY } else { 0.0 };
        let bias = emit.constant(Tensor::f32s(&[length, total], (0..length * total).map(bias).collect()));
        scores = emit.op("Add", &[&scores, &bias]);
    }
    let mut weights = emit.op("Softmax", &[&scores]);
    // A position that may see nothing gives zeros.
    if !node.input(3).is_empty() {
        let blind = emit.op("IsNaN", &[&weights]);
        let zero = emit.scalar(DType::F32, 0.0);
        weights = emit.op("Where", &[&blind, &zero, &weights]);
    }
    let mixed = sizes.mix(emit, &weights, &value);
    like_input(node, emit, &mixed, [batch, heads, length, width], facts)
}

/// In the form that O2 writes, which is the standard's with other names.
pub fn multi_head_attention(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<String, ExpandError> {
    let is_given = |at: usize| !node.input(at).is_empty();
    let is_plain = (0..node.inputs.len().max(3)).all(|at| at == 5 || is_given(at) == (at < 3))
        && node.outputs.len() == 1
        && node.attrs.keys().all(|name| name == "num_heads" || name == "scale")
        && (0..3).all(|at| shape_of(node.input(at), facts).is_ok_and(|shape| shape.len() == 3));
    let heads = node.int("num_heads").filter(|_| is_plain).ok_or(ExpandError::Unsupported("this form of it".into()))?;
    let inputs = [0, 1, 2, 5].map(|at| node.input(at).to_string()).into();
    attention(&Node { inputs, ..node.clone() }.with("q_num_heads", heads).with("kv_num_heads", heads), emit, facts)
}

pub fn rotary_embedding(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<String, ExpandError> {
    let [cos, sin, positions] =
        if node.op == "RotaryEmbedding" { [1, 2, 3] } else { [2, 3, 1] }.map(|at| node.input(at));
    let rotation = Rotation::new([cos, sin], positions, node.int("interleaved"), facts)?;
    let implied = shape_of(node.input(0), facts)?.last().map(|width| (width / (2 * rotation.pairs)) as i64);
    let heads = node.int("num_heads").filter(|&heads| heads > 0).or(implied);
    let (x, shape @ [_, _, length, _]) = by_head(emit, node.input(0), heads, facts)?;
    if facts.get(positions).is_some_and(|fact| fact.shape.len() < 2 && length > 1) {
        return Err(ExpandError::Unsupported("a position that is an offset".into()));
    }
    let turned = rotation.apply(emit, x, shape)?;
    like_input(node, emit, &turned, shape, facts)
}

pub(super) struct Rotation<'a> {
    /// The cosines and the sines.
    tables: [&'a str; 2],
    /// With none, the tables have a row for each token.
    positions: &'a str,
    pairs: usize,
    is_interleaved: bool,
}

impl<'a> Rotation<'a> {
    pub fn new(
        tables: [&'a str; 2],
        positions: &'a str,
        interleaved: Option<i64>,
        facts: &Facts,
    ) -> Result<Self, ExpandError> {
        let pairs = shape_of(tables[0], facts)?.last().copied().filter(|&pairs| pairs > 0);
        let pairs = pairs.ok_or(ExpandError::Misfit("its cache is empty"))?;
        Ok(Self { tables, positions, pairs, is_interleaved: interleaved == Some(1) })
    }

    pub fn apply(
        &self,
        emit: &mut Emit,
        x: String,
        [batch, heads, length, width]: [usize; 4],
    ) -> Result<String, ExpandError> {
        let Self { tables, positions, pairs, is_interleaved } = *self;
        let still = width.checked_sub(2 * pairs).ok_or(ExpandError::Misfit("its cache is wider than a head"))?;
        let parts = if still > 0 { split(emit, &x, 3, &[2 * pairs, still]) } else { vec![x] };
        let (axis, paired, angles) =
            if is_interleaved { (4, [pairs, 2], [pairs, 1]) } else { (3, [2, pairs], [1, pairs]) };
        let [cos, sin] = tables.map(|cache| {
            let rows = if positions.is_empty() { cache.into() } else { emit.op("Gather", &[cache, positions]) };
            with_ints(emit, "Reshape", &rows, &[-1, 1, length as i64, angles[0] as i64, angles[1] as i64])
        });
        let paired = reshape(emit, &parts[0], &[batch, heads, length, paired[0], paired[1]]);
        let halves = split(emit, &paired, axis, &[1, 1]);
        let [real, imaginary] = [("Sub", [&cos, &sin]), ("Add", [&sin, &cos])].map(|(op, factors)| {
            let terms = [0, 1].map(|half| emit.op("Mul", &[&halves[half], factors[half]]));
            emit.op(op, &[&terms[0], &terms[1]])
        });
        let turned = concat(emit, axis, vec![&real, &imaginary]);
        let turned = reshape(emit, &turned, &[batch, heads, length, 2 * pairs]);
        Ok(concat(emit, 3, [&turned].into_iter().chain(&parts[1..]).map(String::as_str).collect()))
    }
}
