//! Attention as a converted checkpoint has it, into ONNX Runtime's `GroupQueryAttention` or `MultiHeadAttention`. These
//! leave the projections outside, so they suit quantised weights, rotary positions and a cache.

use std::collections::{HashMap, HashSet};

use tensor::DType;

use super::attention::{BY_HEAD, BY_HEAD_AND_TURNED, HIDDEN, transposed};
use super::{View, either_way, replace_outermost};
use crate::graph::{Model, Node};
use crate::rewrite::Emit;

const TURNED: [i64; 4] = [0, 1, 3, 2];
/// `GroupQueryAttention` takes only heads whose width is a multiple of this.
const WIDTH_STEP: usize = 8;

/// The keys or the values.
struct Side<'a> {
    /// Batch × positions × groups × width.
    new: &'a str,
    /// The node that appends them to a cache.
    appending: Option<&'a Node>,
}

struct Attention<'a> {
    queries: &'a str,
    sides: [Side<'a>; 2],
    mask: Option<&'a str>,
    heads: usize,
    groups: usize,
    width: usize,
    scale: f64,
}

#[derive(Default)]
struct Shared {
    /// For each count of tokens, the two inputs that tell it to the operator.
    lengths: HashMap<String, [String; 2]>,
    /// For each cache that the operator now makes too, its name there.
    caches: HashMap<String, String>,
}

pub fn heads(model: &mut Model) -> usize {
    let mut shared = Shared::default();
    let fused = replace_outermost(model, |view, node, emit| view.fused_heads(&view.heads(node)?, emit, &mut shared));
    let graph = &mut model.graph;
    let read: HashSet<&str> = graph.nodes.iter().flat_map(Node::reads).collect();
    shared.caches.retain(|_, cache| !read.contains(cache.as_str()));
    graph.nodes.retain(|node| !shared.caches.values().any(|cache| cache == node.output(0)));
    graph.rename(&|name| shared.caches.get(name).cloned());
    fused
}

impl<'a> View<'a> {
    /// `node` puts the heads side by side again.
    fn heads(&self, node: &Node) -> Option<Attention<'a>> {
        let mut regroupings = Vec::new();
        let mut before_regrouping = |value: &'a str| match self.regrouping(value) {
            Some((inner, count)) => {
                regroupings.push(count);
                inner
            }
            None => value,
        };
        let mixed = self.index.producer(transposed(node, BY_HEAD)?)?.output(0);
        let mixed = self.index.made_by(before_regrouping(mixed), "MatMul")?;
        let softmax = self
            .index
            .made_by(before_regrouping(mixed.input(0)), "Softmax")
            .filter(|own| own.int("axis") == Some(-1))?;
        let masked = self.index.made_by(softmax.input(0), "Add");
        let product =
            self.index.made_by(before_regrouping(masked.map_or(softmax.input(0), |sum| sum.input(0))), "MatMul")?;
        let scaled = self
            .index
            .made_by(product.input(0), "Mul")
            .and_then(|own| Some((own.input(0), self.scalar(own.input(1))?.item()?)));
        let (queries, scale) = scaled.unwrap_or((product.input(0), 1.0));
        let queries = transposed(self.index.producer(before_regrouping(queries))?, BY_HEAD)?;

        let keys = self.index.producer(product.input(1))?;
        let uncached = transposed(keys, BY_HEAD_AND_TURNED).map(|new| Side { new, appending: None });
        let sides = [uncached.or_else(|| self.side(transposed(keys, TURNED)?))?, self.side(mixed.input(1))?];
        let [heads, width] = self.heads_of(queries)?;
        let [groups, _] = self.heads_of(sides[0].new)?;
        let expected = if groups < heads { vec![heads, groups, heads, groups] } else { Vec::new() };
        let mask = masked.map(|sum| sum.input(1));
        let fits = regroupings == expected
            && heads.is_multiple_of(groups)
            && sides.iter().all(|side| self.heads_of(side.new) == Some([groups, width]))
            && self.flat_form(sides[1].new).is_some()
            && sides[0].appending.is_some() == sides[1].appending.is_some()
            && mask.is_none_or(|mask| self.statics.rank(mask) == Some(4))
            && scale > 0.0;
        fits.then_some(Attention { queries, sides, mask, heads, groups, width, scale })
    }

    /// What `value` is with its heads in other groups, and how many it has.
    fn regrouping(&self, value: &str) -> Option<(&'a str, usize)> {
        let (inner, [0, count, -1, 0]) = self.reshaped(value)? else { return None };
        Some((inner, usize::try_from(count).ok()?))
    }

    fn reshaped(&self, value: &str) -> Option<(&'a str, [i64; 4])> {
        let reshape = self.index.made_by(value, "Reshape").filter(|reshape| reshape.int("allowzero") != Some(1))?;
        Some((reshape.input(0), self.index.weight(reshape.input(1))?.to_i64s().try_into().ok()?))
    }

    /// `value` is batch × groups × positions × width.
    fn side(&self, value: &str) -> Option<Side<'a>> {
        let appending =
            self.index.made_by(value, "Concat").filter(|own| own.int("axis") == Some(2) && own.inputs.len() == 2);
        Some(Side {
            new: transposed(self.index.producer(appending.map_or(value, |own| own.input(1)))?, BY_HEAD)?,
            appending,
        })
    }

    /// The number and the width of its heads, where it is batch × positions × heads × width.
    pub(super) fn heads_of(&self, value: &str) -> Option<[usize; 2]> {
        let has_the_form = self.statics.rank(value) == Some(4) && self.statics.dtype(value) == DType::F32;
        has_the_form.then_some([self.statics.size(value, 2)?, self.statics.size(value, 3)?])
    }

    /// What its heads were split from.
    fn flat_form(&self, value: &str) -> Option<&'a str> {
        let is_flat = |flat: &str| self.statics.rank(flat) == Some(3);
        self.reshaped(value).filter(|(flat, sizes)| sizes[..2] == [0, 0] && is_flat(flat)).map(|(flat, _)| flat)
    }

    pub(super) fn side_by_side(&self, value: &str, emit: &mut Emit) -> String {
        self.flat_form(value).map(String::from).unwrap_or_else(|| {
            let sizes = emit.ints(&[0, 0, -1]);
            emit.op("Reshape", &[value, &sizes])
        })
    }

    /// The number of keys, if `mask` hides each key from the queries before it, and the queries are the last tokens.
    fn causal_length(&self, mask: &str) -> Option<&'a str> {
        let node = self.index.producer(mask)?;
        if node.op == "Add" {
            return either_way(node)
                .find_map(|(own, _)| self.causal_length(self.index.made_by(own, "Where")?.output(0)));
        }
        (node.op == "Where" && self.scalar(node.input(2))?.item()? <= HIDDEN).then_some(())?;
        let is_seen = self.index.made_by(node.input(0), "And").map_or(node.input(0), |both| both.input(0));
        let is_int = |value: &str, expected: f64| self.index.weight(value).and_then(|own| own.item()) == Some(expected);
        let is_after = self.index.made_by(is_seen, "GreaterOrEqual").filter(|own| is_int(own.input(1), 0.0))?;
        let distances = self.index.made_by(is_after.input(0), "Sub")?;
        let column = self
            .index
            .made_by(distances.input(0), "Unsqueeze")
            .filter(|own| self.statics.list(own, "axes", 1) == Some(vec![1]))?;
        let range = |value: &str| self.index.made_by(value, "Range").filter(|range| is_int(range.input(2), 1.0));
        let [queries, keys] = [range(column.input(0))?, range(distances.input(1))?];
        (is_int(keys.input(0), 0.0) && queries.input(1) == keys.input(1)).then(|| keys.input(1))
    }

    fn fused_heads(&self, attention: &Attention, emit: &mut Emit, shared: &mut Shared) -> Option<Node> {
        let Attention { queries, ref sides, mask, heads, groups, width, scale } = *attention;
        let is_plain = groups == heads && sides[0].appending.is_none();
        let total =
            if is_plain { None } else { Some(self.causal_length(mask?).filter(|_| width.is_multiple_of(WIDTH_STEP))?) };
        let inputs = [queries, sides[0].new, sides[1].new].map(|own| self.side_by_side(own, emit));
        let mut fused = Node { inputs: inputs.to_vec(), outputs: vec![emit.fresh()], ..Node::default() };
        if let Some(total) = total {
            let lengths = shared.lengths.entry(total.into()).or_insert_with(|| lengths(total, &inputs[0], emit));
            let [keys, values] = sides.each_ref().map(|side| side.appending.map_or("", |own| own.input(0)));
            fused.inputs.extend([keys, values, &lengths[0], &lengths[1], "", "", "", mask?].map(String::from));
            for side in sides {
                let cache = emit.fresh();
                shared.caches.extend(side.appending.map(|own| (cache.clone(), own.output(0).to_string())));
                fused.outputs.push(cache);
            }
            fused =
                Node { op: "com.microsoft.GroupQueryAttention".into(), ..fused.with("kv_num_heads", groups as i64) };
        } else {
            fused.op = "com.microsoft.MultiHeadAttention".into();
            fused.inputs.extend(
                mask.into_iter().flat_map(|mask| [String::new(), String::new(), for_each_pair(mask, &inputs, emit)]),
            );
        }
        let together = emit.node(fused.with("num_heads", heads as i64).with("scale", scale as f32));
        Some(Node::new("Reshape", &[&together, &emit.ints(&[0, 0, heads as i64, width as i64])], &[]))
    }
}

fn size(x: &str, axis: i64, emit: &mut Emit) -> String {
    let shape = emit.op("Shape", &[x]);
    let axis = emit.ints(&[axis]);
    emit.op("Gather", &[&shape, &axis])
}

/// Each text's last position, and the number of positions. Padding is left to the mask, so that it may be on either side.
fn lengths(total: &str, x: &str, emit: &mut Emit) -> [String; 2] {
    let total = emit.cast(total, DType::I32);
    let one = emit.scalar(DType::I32, 1.0);
    let last = emit.op("Sub", &[&total, &one]);
    let batch = size(x, 0, emit);
    [emit.op("Expand", &[&last, &batch]), total]
}

/// The operator does not broadcast a mask over the queries or the keys.
fn for_each_pair(mask: &str, [queries, keys, _]: &[String; 3], emit: &mut Emit) -> String {
    let sizes = [emit.ints(&[1, 1]), size(queries, 1, emit), size(keys, 1, emit)];
    let shape = emit.node(Node::new("Concat", &[&sizes[0], &sizes[1], &sizes[2]], &[]).with("axis", 0));
    emit.op("Expand", &[mask, &shape])
}
