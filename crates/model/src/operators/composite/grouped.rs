//! ONNX Runtime's `GroupQueryAttention`. Its past may have free slots at the end, which `seqlens_k` tells. Here the new
//! tokens follow all the slots, and the free ones are masked, so that no size depends on an input.

use tensor::{DType, Tensor};

use super::attention::{Rotation, Sizes, like_input, swap_middle_axes};
use super::{ExpandError, concat, name_output, reshape, shape_of, split, with_ints, with_scalar};
use crate::graph::{Node, signed};
use crate::rewrite::Emit;
use crate::statics::among;
use crate::trace::Facts;

const ATTRIBUTES: &str = "do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale softcap";

pub fn attention(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<String, ExpandError> {
    let unsupported = |what: &str| Err(ExpandError::Unsupported(what.into()));
    let is_plain = |name: &String| among(name, ATTRIBUTES) || node.int(name).is_some_and(|value| value <= 0);
    if !node.attrs.keys().all(is_plain) || node.inputs.iter().skip(11).any(|name| !name.is_empty()) {
        return unsupported("this form of it");
    }
    let (mut sizes, [mut query, mut key, value]) = by_head(node, emit, facts)?;
    let slots = facts.get(node.input(3)).and_then(|past| past.shape.get(2).copied()).unwrap_or(0);
    sizes.total += slots;
    let Sizes { batch, heads, groups, length, total, depth } = sizes;
    let constant = |at: usize| facts.get(node.input(at)).and_then(|fact| fact.constant.as_ref());
    if constant(6).and_then(Tensor::item).is_some_and(|stated| stated != total as f64) {
        return unsupported("a past that is shared with the present");
    }
    let is_full =
        slots == 0 || constant(5).is_some_and(|lasts| lasts.to_i64s().iter().all(|&last| last + 1 == total as i64));
    if !is_full && !node.input(10).is_empty() {
        return unsupported("a bias beside lengths that are computed");
    }
    let places = Places::new(emit, (!is_full).then(|| node.input(5)), slots, sizes);

    if node.int("do_rotary") == Some(1) {
        let own = reshape(emit, &places.queries, &[batch, length]);
        let own = emit.cast(&own, DType::I64);
        let positions = if node.input(9).is_empty() { &own } else { node.input(9) };
        let rotation = Rotation::new([node.input(7), node.input(8)], positions, node.int("rotary_interleaved"), facts)?;
        query = rotation.apply(emit, query, [batch, heads, length, depth])?;
        key = rotation.apply(emit, key, [batch, groups, length, depth])?;
    }
    let [key, value] = [(1, key), (2, value)].map(|(at, new)| {
        let joined = if slots == 0 { new } else { concat(emit, 2, vec![node.input(at + 2), &new]) };
        let present = if is_full { joined.clone() } else { places.without_gap(emit, &joined) };
        name_output(node, emit, at, &present);
        joined
    });
    let mut scores = sizes.scores(node, emit, &query, &key);
    if !node.input(10).is_empty() {
        scores = emit.op("Add", &[&scores, node.input(10)]);
    }
    let mask = places.mask(emit, node.int("local_window_size").filter(|&size| size > 0));
    let scores = emit.op("Add", &[&scores, &mask]);
    let weights = emit.op("Softmax", &[&scores]);
    let mixed = sizes.mix(emit, &weights, &value);
    like_input(node, emit, &mixed, [batch, heads, length, depth], facts)
}

/// The new queries, keys and values, which may come as one input.
fn by_head(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<(Sizes, [String; 3]), ExpandError> {
    let count = |name: &str| node.int(name).and_then(|count| usize::try_from(count).ok()).filter(|&count| count > 0);
    let (&[batch, length, width], Some(heads), Some(groups)) =
        (shape_of(node.input(0), facts)?, count("num_heads"), count("kv_num_heads"))
    else {
        return Err(ExpandError::Malformed("it does not say how many heads it has"));
    };
    let counts = [heads, groups, groups];
    let is_packed = node.input(1).is_empty();
    let depth = width / if is_packed { heads + 2 * groups } else { heads };
    let flat = match is_packed {
        true => split(emit, node.input(0), 2, &counts.map(|count| count * depth)),
        false => node.inputs.clone(),
    };
    let parts = [0, 1, 2].map(|at| {
        let apart = reshape(emit, flat.get(at).map_or("", String::as_str), &[batch, length, counts[at], depth]);
        swap_middle_axes(emit, &apart)
    });
    Ok((Sizes { batch, heads, groups, length, total: length, depth }, parts))
}

/// Where each token stands in its text, as floats whose axes are the batch, a head, the query and the key.
struct Places {
    /// How many slots are filled.
    past: String,
    queries: String,
    slots: usize,
    sizes: Sizes,
}

fn table(emit: &mut Emit, shape: &[usize], element: impl Fn(usize) -> usize) -> String {
    emit.constant(Tensor::f32s(shape, (0..shape.iter().product()).map(|at| element(at) as f32).collect()))
}

/// 1 where `a` is less than `b`, and else 0.
fn less(emit: &mut Emit, a: &str, b: &str) -> String {
    let is_less = emit.op("Less", &[a, b]);
    emit.cast(&is_less, DType::F32)
}

impl Places {
    /// `lasts` holds each text's last position, unless all the `slots` are filled.
    fn new(emit: &mut Emit, lasts: Option<&str>, slots: usize, sizes: Sizes) -> Self {
        let past = match lasts {
            Some(lasts) => {
                let lasts = emit.cast(lasts, DType::F32);
                let past = with_scalar(emit, "Add", &lasts, 1.0 - sizes.length as f32);
                let past = emit.op("Relu", &[&past]);
                reshape(emit, &past, &[sizes.batch, 1, 1, 1])
            }
            None => table(emit, &[sizes.batch, 1, 1, 1], |_| slots),
        };
        let offsets = table(emit, &[sizes.length, 1], |at| at);
        Self { queries: emit.op("Add", &[&past, &offsets]), past, slots, sizes }
    }

    /// What is added to the scores.
    fn mask(&self, emit: &mut Emit, window: Option<i64>) -> String {
        let Self { past, queries, slots, sizes: Sizes { total, .. } } = self;
        let is_new = table(emit, &[*total], |at| usize::from(at >= *slots));
        let offsets = table(emit, &[*total], |at| if at < *slots { at } else { at - slots });
        let starts = emit.op("Mul", &[past, &is_new]);
        let keys = emit.op("Add", &[&starts, &offsets]);
        // An old key must lie before the first new one, and a new key must not lie after its query.
        let limits =
            table(emit, &[self.sizes.length, *total], |at| usize::from(at % total >= *slots) * (at / total + 1));
        let limits = emit.op("Add", &[past, &limits]);
        let mut is_seen = less(emit, &keys, &limits);
        if let Some(window) = window {
            let oldest = with_scalar(emit, "Sub", queries, window as f32);
            let is_near = less(emit, &oldest, &keys);
            is_seen = emit.op("Mul", &[&is_seen, &is_near]);
        }
        let hidden = with_scalar(emit, "Sub", &is_seen, 1.0);
        with_scalar(emit, "Mul", &hidden, f32::MAX)
    }

    /// With the new tokens straight after the filled slots, and zeros after those.
    fn without_gap(&self, emit: &mut Emit, joined: &str) -> String {
        let Sizes { batch, groups, length, total, depth, .. } = self.sizes;
        let places = table(emit, &[total, 1], |at| at);
        let last_old = with_scalar(emit, "Sub", &self.past, 1.0);
        let is_new = less(emit, &last_old, &places);
        let gap = with_scalar(emit, "Sub", &self.past, self.slots as f32);
        let skipped = emit.op("Mul", &[&is_new, &gap]);
        let sources = emit.op("Sub", &[&places, &skipped]);
        let sources = with_scalar(emit, "Min", &sources, (total - 1) as f32);
        let sources = emit.cast(&sources, DType::I64);
        let sources = with_ints(emit, "Expand", &sources, &signed(&[batch, groups, total, depth]));
        let moved = emit.node(Node::new("GatherElements", &[joined, &sources], &[]).with("axis", 2));
        let end = with_scalar(emit, "Add", &self.past, length as f32);
        let is_filled = less(emit, &places, &end);
        emit.op("Mul", &[&moved, &is_filled])
    }
}
