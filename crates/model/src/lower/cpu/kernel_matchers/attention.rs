//! Finds an attention by its softmax, or as the `GroupQueryAttention` of a converted checkpoint.

use bytes::Bytes;
use kernels::KernelSpec;
use kernels::attention::{Attention, Form, Mask};

use super::Layer;
use super::context::MatchContext;
use super::heads::{Side, transposing};
use super::sizes::Size::{self, Fixed};
use crate::graph::Node;
use crate::statics::among;

/// Unless it `may_append`, the cache is left to rten.
pub fn at<'a>(softmax: &'a Node, context: &MatchContext<'a>, may_append: bool) -> Option<Layer<'a>> {
    let is_of_four = |value: &str| context.sizes.shape(value).is_some_and(|shape| shape.len() == 4);
    (is_of_four(softmax.input(0)) && matches!(softmax.int("axis").unwrap_or(-1), -1 | 3)).then_some(())?;
    let mut nodes = vec![softmax];
    let zeroes_nan = zeroing(softmax, context).map(|own| nodes.extend(own)).is_some();
    let mixing = context
        .next(nodes.last()?)
        .filter(|next| next.op == "MatMul" && next.input(0) == nodes[nodes.len() - 1].output(0))?;
    let (scores, mask) = scores_of(softmax.input(0), context)?;
    let product = context.index.made_by(scores.value, "MatMul")?;
    let [mut queries, mut keys, mut values] = [product.input(0), product.input(1), mixing.input(1)].map(Side::new);
    [&queries, &keys, &values].iter().all(|side| is_of_four(side.value)).then_some(())?;
    let total = *context.sizes.shape(keys.value)?.last()?;
    queries.pass_scales(context);
    keys.pass_scales(context);
    let by_token = transposing(keys.value, [0, 2, 3, 1], context);
    let turning = by_token.or(transposing(keys.value, [0, 1, 3, 2], context))?;
    keys.pass(&[turning], turning.input(0));

    let mut inputs = Vec::new();
    let mut outputs = Vec::new();
    let mut rotates = false;
    if by_token.is_none() {
        keys.pass_repetition(context);
        values.pass_repetition(context);
        let appendings = keys.appending(context).zip(values.appending(context));
        if let Some((of_keys, of_values)) = appendings.filter(|(one, other)| may_append && one.id() != other.id()) {
            for (side, node) in [(&mut keys, of_keys), (&mut values, of_values)] {
                side.pass(&[node], node.input(1));
                inputs.push(node.input(0));
                outputs.push(node.output(0));
            }
        }
        let mut turned = [queries.clone(), keys.clone()];
        let angles = turned[0].pass_rotation(context);
        if let Some(angles) = angles.filter(|&own| turned[1].pass_rotation(context) == Some(own)) {
            [queries, keys] = turned;
            inputs.extend(angles);
            rotates = true;
        }
    }
    let forms = [(&mut queries, false), (&mut keys, by_token.is_some()), (&mut values, false)];
    let forms = forms.map(|(side, is_by_token)| side.pass_split(is_by_token, context));
    let mask = mask.map(|mask| {
        let (side, mask) = mask_of(mask, total, context);
        inputs.push(side.value);
        nodes.splice(..0, side.nodes);
        mask
    });
    nodes.extend([product, mixing]);
    let result = merging(&mut nodes, queries.rows(forms[0], context), context);
    let scale = scores.scale * queries.scale * keys.scale;
    inputs.splice(..0, [queries.value, keys.value, values.value]);
    nodes.splice(..0, [scores, queries, keys, values].into_iter().flat_map(|side| side.nodes));
    let spec =
        Attention { forms, result, scale, has_past: !outputs.is_empty(), rotates, mask, is_causal: false, zeroes_nan };
    let mut layer = Layer::new(inputs, nodes, KernelSpec::Attention(spec), Bytes::new());
    layer.outputs.extend(outputs);
    Some(layer)
}

/// The two nodes that turn the NaN of a query that sees nothing into zeros.
fn zeroing<'a>(softmax: &Node, context: &MatchContext<'a>) -> Option<[&'a Node; 2]> {
    let &[test, choice] = context.readers(softmax.output(0)) else { return None };
    let is_such = test.op == "IsNaN" && choice.op == "Where" && choice.input(0) == test.output(0);
    (is_such && choice.input(2) == softmax.output(0) && context.number(choice.input(1))? == 0.0)
        .then_some([test, choice])
}

/// The product behind a softmax's input, and what is added to it.
fn scores_of<'a>(value: &'a str, context: &MatchContext<'a>) -> Option<(Side<'a>, Option<&'a str>)> {
    let product = |value: &'a str| {
        let mut side = Side::new(value);
        side.pass_scales(context);
        context.index.made_by(side.value, "MatMul").filter(|node| !context.is_taken(node)).map(|_| side)
    };
    let Some(sum) = context.index.made_by(value, "Add") else { return Some((product(value)?, None)) };
    let (mut side, mask) = [0, 1].into_iter().find_map(|at| Some((product(sum.input(at))?, sum.input(1 - at))))?;
    side.nodes.push(sum);
    Some((side, Some(mask)))
}

/// Past its conversion from truth values, and its cut to the `total` of the keys.
fn mask_of<'a>(value: &'a str, total: Size, context: &MatchContext<'a>) -> (Side<'a>, Mask) {
    let mut side = Side::new(value);
    let choice = context.index.made_by(value, "Where").filter(|choice| context.number(choice.input(1)) == Some(0.0));
    let hidden = choice.and_then(|choice| {
        let hidden = context.number(choice.input(2))?;
        side.pass(&[choice], choice.input(0));
        Some(hidden)
    });
    let list = |slice: &Node, at: usize| context.sizes.list(slice.input(at)).unwrap_or_default();
    let is_to_keys = |slice: &&Node| {
        let is_of_four = context.sizes.shape(slice.input(0)).is_some_and(|shape| shape.len() == 4);
        let is_plain = slice.input(4).is_empty() || list(slice, 4) == [Fixed(1)];
        is_of_four
            && is_plain
            && list(slice, 1) == [Fixed(0)]
            && list(slice, 2) == [total]
            && matches!(list(slice, 3), [Fixed(-1 | 3)])
    };
    let cutting = context.index.made_by(side.value, "Slice").filter(is_to_keys);
    cutting.into_iter().for_each(|slice| side.pass(&[slice], slice.input(0)));
    (side, Mask { hidden, is_cut: cutting.is_some() })
}

/// Adds the nodes that put the heads side by side again. `rows` are the queries' batch and tokens.
fn merging<'a>(nodes: &mut Vec<&'a Node>, rows: Option<[Size; 2]>, context: &MatchContext<'a>) -> Form {
    let next = nodes.last().and_then(|last| context.next(last));
    let Some(turning) = next.and_then(|next| transposing(next.output(0), [0, 2, 1, 3], context)) else {
        return Form::ByHead;
    };
    nodes.push(turning);
    // What else reads it may only ask for its sizes, which the reshape then no longer needs.
    let readers = context.readers(turning.output(0));
    let feeds_only_it =
        |joining: &Node| readers.iter().all(|own| own.id() == joining.id() || is_size_for(own, joining, context));
    let own_rows = context.sizes.shape(turning.output(0)).and_then(|shape| shape.first_chunk::<2>().copied());
    let is_flat = |joining: &&Node| match context.sizes.shape(joining.output(0)) {
        Some(&[batch, tokens, _]) => {
            joining.op == "Reshape" && [rows, own_rows].contains(&Some([batch, tokens])) && feeds_only_it(joining)
        }
        _ => false,
    };
    let Some(joining) = readers.iter().copied().find(is_flat) else { return Form::ByToken };
    nodes.push(joining);
    Form::Flat(0)
}

/// Whether all that comes of `node` is the shape that `reshape` is given.
fn is_size_for(node: &Node, reshape: &Node, context: &MatchContext) -> bool {
    let readers = context.readers(node.output(0));
    let leads_there = |next: &&Node| next.id() == reshape.id() || is_size_for(next, reshape, context);
    among(&node.op, "Concat Gather Shape Slice Unsqueeze")
        && context.sizes.list(node.output(0)).is_some()
        && !readers.is_empty()
        && readers.iter().all(leads_there)
}

/// Only where each text fills its past, which is so if its length is the total one.
pub fn grouped<'a>(node: &'a Node, context: &MatchContext<'a>) -> Option<Layer<'a>> {
    let is_given = |at: usize| !node.input(at).is_empty();
    let is_plain = node.attrs.keys().all(|name| among(name, "kv_num_heads num_heads scale"))
        && (0..node.inputs.len().max(7)).all(|at| at == 10 || is_given(at) == (at < 7))
        && node.outputs.len() == 3
        && node.outputs.iter().all(|name| !name.is_empty());
    let last = context.index.made_by(context.index.made_by(node.input(5), "Expand")?.input(0), "Sub")?;
    (is_plain && last.input(0) == node.input(6) && context.sizes.fixed(last.input(1))? == [1]).then_some(())?;
    let form = |name: &str| usize::try_from(node.int(name)?).ok().map(Form::Flat);
    let spec = Attention {
        forms: [form("num_heads")?, form("kv_num_heads")?, form("kv_num_heads")?],
        result: Form::Flat(0),
        scale: node.float("scale").filter(|scale| scale.is_normal())?,
        has_past: true,
        rotates: false,
        mask: is_given(10).then_some(Mask { hidden: None, is_cut: true }),
        is_causal: true,
        zeroes_nan: true,
    };
    let inputs = [0, 1, 2, 3, 4, 10, 5].into_iter().filter(|&at| is_given(at)).map(|at| node.input(at)).collect();
    let layer = Layer::new(inputs, vec![node], KernelSpec::Attention(spec), Bytes::new());
    Some(Layer { outputs: node.outputs.iter().map(String::as_str).collect(), ..layer })
}
