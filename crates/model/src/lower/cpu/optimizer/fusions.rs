//! The preconditions that rten's fusions do not check.

use super::{Guard, View};
use crate::graph::{Node, resolve_axis};
use crate::statics::among;

/// A constant of one element is taken for a scalar, though its axes of size 1 may raise the rank of the result.
pub fn lost_rank(view: &View, node: &Node) -> Option<Guard> {
    if !among(&node.op, "Add Div Mul Pow Sub Where") || view.statics.dtype(node.output(0)).is_integer() {
        return None;
    }
    let first = usize::from(node.op == "Where");
    [(first, first + 1), (first + 1, first)].into_iter().find_map(|(at, input)| {
        let constant = node.input(at);
        let other = node.input(input);
        let rank = view.statics.rank(constant).filter(|_| view.is_constant(constant) && !other.is_empty())?;
        let mut sizes = (0..rank as i64).map(|axis| view.statics.size(constant, axis));
        // A value of unknown rank is next to never a scalar, and a guard would cost many models their fusions.
        let raises = match view.statics.rank(other) {
            Some(known) => rank > known && sizes.all(|size| size.is_none_or(|size| size == 1)),
            None => rank > 1 && sizes.all(|size| size == Some(1)),
        };
        raises.then_some(Guard::Rank { input, rank })
    })
}

/// The node ends a pattern that the fused operator does not compute.
pub fn misfit(view: &View, node: &Node) -> Option<Guard> {
    let in_either_order = |test: fn(&View, &str, &str) -> bool| {
        test(view, node.input(0), node.input(1)) || test(view, node.input(1), node.input(0))
    };
    let misfits = match node.op.as_str() {
        "Add" => in_either_order(is_misfit_bias) || in_either_order(is_wide_shift) || in_either_order(is_flat_mean),
        "Sub" => in_either_order(is_flat_mean),
        "Mul" => has_wide_scale(view, node) || in_either_order(is_misfit_rescale),
        "Reshape" => repetition(view, node).is_some() && !repeats_heads(view, node),
        // The product of repeated heads ignores any transposition but that of the last two axes.
        "Transpose" => {
            node.ints("perm") != Some(&[0, 1, 3, 2])
                && view.made_by(node.input(0), "Reshape").is_some_and(|merge| repetition(view, merge).is_some())
        }
        _ => false,
    };
    let computed = (0..node.inputs.len()).filter(|&at| view.varying.contains(node.input(at)));
    Some(computed).filter(|_| misfits).map(Vec::from_iter).filter(|inputs| !inputs.is_empty()).map(Guard::Inputs)
}

/// Whether a vector has another length than a product has columns, so that one of them is broadcast.
fn is_broadcast(view: &View, product: &Node, vector: &str) -> bool {
    match (view.statics.size(vector, 0), view.statics.size(product.input(1), -1)) {
        _ if view.statics.rank(vector).is_some_and(|rank| rank != 1) => false,
        (Some(length), Some(columns)) => length != columns,
        (length, columns) => length.or(columns) == Some(1),
    }
}

/// A fused bias is floats, one for each column.
fn is_misfit_bias(view: &View, product: &str, bias: &str) -> bool {
    view.made_by(product, "MatMul").filter(|_| view.is_constant(bias)).is_some_and(|product| {
        let by_vector = view.statics.rank(product.input(1)) == Some(1);
        by_vector || view.statics.dtype(bias).is_integer() || is_broadcast(view, product, bias)
    })
}

/// An integer product is fused with any cast and scale, as if into floats, with one scale or one for each column.
fn is_misfit_rescale(view: &View, sums: &str, scale: &str) -> bool {
    let Some(cast) = view.made_by(sums, "Cast") else { return false };
    view.maker(cast.input(0)).filter(|product| among(&product.op, "ConvInteger MatMulInteger")).is_some_and(|product| {
        let several = product.op == "MatMulInteger" && view.statics.size(scale, 0) != Some(1);
        !view.statics.dtype(sums).is_float() || (several && is_broadcast(view, product, scale))
    })
}

/// A fused norm takes every mean to keep its axis.
fn is_flat_mean(view: &View, mean: &str, _: &str) -> bool {
    view.made_by(mean, "ReduceMean").is_some_and(|mean| mean.int("keepdims") == Some(0))
}

/// A fused norm's scale and shift lie along the last axis alone.
fn is_wide(view: &View, value: &str) -> bool {
    view.is_constant(value) && view.statics.rank(value).is_none_or(|rank| rank > 1)
}

fn is_wide_shift(view: &View, scaled: &str, shift: &str) -> bool {
    is_wide(view, shift)
        && view.made_by(scaled, "Mul").is_some_and(|mul| mul.inputs.iter().any(|factor| normalises(view, factor)))
}

/// Factors match in any order and grouping, and a norm has three at most.
fn has_wide_scale(view: &View, product: &Node) -> bool {
    let inner = product.inputs.iter().filter_map(|factor| view.made_by(factor, "Mul"));
    let factors: Vec<&String> = inner.chain([product]).flat_map(|mul| &mul.inputs).collect();
    factors.iter().any(|factor| normalises(view, factor)) && factors.iter().any(|factor| is_wide(view, factor))
}

/// Whether `value` is a quotient by the root of a mean and an epsilon.
fn normalises(view: &View, value: &str) -> bool {
    let quotient = view.maker(value).filter(|node| among(&node.op, "Div Reciprocal"));
    let root = quotient.and_then(|quotient| view.made_by(quotient.inputs.last()?, "Sqrt"));
    let sum = root.and_then(|root| view.index.made_by(root.input(0), "Add").or(view.made_by(root.input(0), "Add")));
    sum.is_some_and(|sum| sum.inputs.iter().any(|term| view.made_by(term, "ReduceMean").is_some()))
}

/// The `Unsqueeze` and the `Expand` before a `Reshape`. The three are fused as if each element were repeated in place,
/// which is so only when the new axis is merged into the one before it.
fn repetition<'a>(view: &View<'a>, merge: &Node) -> Option<(&'a Node, &'a Node)> {
    let expand = view.made_by(merge.input(0), "Expand")?;
    Some((view.made_by(expand.input(0), "Unsqueeze")?, expand))
}

/// Whether a repetition is that of keys and values for grouped queries, the only one whose fusion saves time.
fn repeats_heads(view: &View, merge: &Node) -> bool {
    let Some((unsqueeze, expand)) = repetition(view, merge) else { return false };
    let axes = view.statics.list(unsqueeze, "axes", 1).unwrap_or_default();
    let after_heads = matches!(axes[..], [axis] if resolve_axis(axis, 5) == Some(2));
    if !after_heads || !view.statics.dtype(merge.input(0)).is_float() {
        return false;
    }
    let repeated = sizes(view, expand.input(1));
    let merged = sizes(view, merge.input(1));
    match (&repeated[..], &merged[..]) {
        (&[_, Size::Fixed(heads), Size::Fixed(times), _, _], &[_, Size::Fixed(all), _, _])
            if heads > 1 && heads.checked_mul(times) == Some(all) =>
        {
            true
        }
        (&[_, _, _, Size::Fixed(before @ 2..), _], &[_, _, Size::Fixed(after), _]) => before == after,
        (_, &[_, Size::Fixed(all), _, _]) if let Some(heads) = view.statics.size(unsqueeze.input(0), 1) => {
            all > heads as i64
        }
        (_, &[_, _, Size::Passed, _]) => true,
        _ => false,
    }
}

/// An element of a shape.
#[derive(Clone, Copy)]
enum Size {
    Fixed(i64),
    Product,
    /// Computed, but not as a product.
    Passed,
}

/// Empty unless `shape` is a weight, or is put together from pieces.
fn sizes(view: &View, shape: &str) -> Vec<Size> {
    let fixed = |value: &str| Some(view.statics.weight(value)?.to_i64s().into_iter().map(Size::Fixed).collect());
    let piece = |piece: &String| {
        let mut makers = std::iter::successors(view.maker(piece), |node| view.maker(node.input(0)));
        let source = makers.find(|node| !among(&node.op, "Reshape Squeeze Unsqueeze"));
        fixed(piece).unwrap_or_else(|| match source {
            Some(node) if node.op != "Mul" => vec![Size::Passed],
            _ => vec![Size::Product],
        })
    };
    let pieces = view.made_by(shape, "Concat").map_or(&[][..], |concat| &concat.inputs);
    fixed(shape).unwrap_or_else(|| pieces.iter().flat_map(piece).collect())
}
