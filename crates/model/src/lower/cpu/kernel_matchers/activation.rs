//! Finds an activation, however it is written, with the scaling and shifting by single numbers around it.

use std::f32::consts::FRAC_1_SQRT_2;

use kernels::activation::{Activation, Bounds, Curve, Line};

use super::context::MatchContext;
use crate::graph::Node;

pub struct Match<'a> {
    pub activation: Activation,
    /// The last makes its output.
    pub nodes: Vec<&'a Node>,
}

/// Nothing else reads `value`, or any value within what is found.
pub fn starting_at<'a>(value: &'a str, context: &MatchContext<'a>) -> Option<Match<'a>> {
    let mut nodes = Vec::new();
    let (first, value) = lines(value, context, &mut nodes);
    let middle = match *context.readers(value) {
        [only] => single(only, value, context).map(|activation| (activation, vec![only])),
        [one, other] => gated(value, one, other, context).or_else(|| gated(value, other, one, context)),
        _ => None,
    };
    let Some((activation, middle)) = middle else {
        return (!nodes.is_empty()).then_some(Match { activation: Activation { first, ..Activation::NONE }, nodes });
    };
    nodes.extend(middle);
    let (last, _) = lines(nodes.last()?.output(0), context, &mut nodes);
    let activation = Activation { first: first.then(activation.first), last: activation.last.then(last), ..activation };
    Some(Match { activation, nodes })
}

fn line(node: &Node, value: &str, context: &MatchContext) -> Option<Line> {
    let is_first = node.input(0) == value;
    let number = || context.number(node.input(usize::from(is_first)));
    match node.op.as_str() {
        "Add" => Some(Line(1.0, number()?)),
        "Mul" => Some(Line(number()?, 0.0)),
        "Div" if is_first => Some(Line(1.0 / number()?, 0.0)),
        _ => None,
    }
}

/// All that follow `value`, as one, and the value that they end in.
fn lines<'a>(mut value: &'a str, context: &MatchContext<'a>, nodes: &mut Vec<&'a Node>) -> (Line, &'a str) {
    let mut all = Line::NONE;
    while let &[next] = context.readers(value)
        && let Some(longer) = line(next, value, context).map(|line| all.then(line))
        && longer.0.is_finite()
        && longer.1.is_finite()
    {
        all = longer;
        value = next.output(0);
        nodes.push(next);
    }
    (all, value)
}

/// One that is one node.
fn single(node: &Node, value: &str, context: &MatchContext) -> Option<Activation> {
    let bound =
        |at: usize, open: f32| if node.input(at).is_empty() { Some(open) } else { context.number(node.input(at)) };
    let Bounds(least, most) = Bounds::NONE;
    let curve = match node.op.as_str() {
        _ if node.input(0) != value => return None,
        "Relu" => Curve::Clamp(Bounds(0.0, most)),
        "Clip" if node.attrs.is_empty() => Curve::Clamp(Bounds(bound(1, least)?, bound(2, most)?)),
        "HardSigmoid" => {
            let first = Line(node.float("alpha").unwrap_or(0.2), node.float("beta").unwrap_or(0.5));
            return Some(Activation { first, ..Curve::Clamp(Bounds(0.0, 1.0)).into() });
        }
        "HardSwish" => Curve::Gated(Line(1.0 / 6.0, 0.5), Bounds(0.0, 1.0)),
        "LeakyRelu" => Curve::Leaky(node.float("alpha").unwrap_or(0.01)),
        "Sigmoid" => Curve::Sigmoid,
        "Gelu" if node.text("approximate") == Some("tanh") => Curve::TanhGelu,
        "Gelu" | "com.microsoft.Gelu" => Curve::Gelu,
        _ => return None,
    };
    Some(curve.into())
}

/// Where `value` is multiplied by a function of it, which starts at `opening`. `other` is that product, or scales `value` for it.
fn gated<'a>(
    value: &'a str,
    opening: &'a Node,
    other: &'a Node,
    context: &MatchContext<'a>,
) -> Option<(Activation, Vec<&'a Node>)> {
    let (before, inner, mut nodes) = match line(opening, value, context) {
        Some(line) => (line, context.next(opening)?, vec![opening]),
        None => (Line::NONE, opening, Vec::new()),
    };
    let argument = nodes.last().map_or(value, |opening| opening.output(0));
    nodes.push(inner);
    let (after, gate) = lines(inner.output(0), context, &mut nodes);
    let (factor, product) = match line(other, value, context).filter(|line| line.1 == 0.0) {
        Some(Line(factor, _)) => (factor, context.next(other)?),
        None => (1.0, other),
    };
    let own = if product.id() == other.id() { value } else { other.output(0) };
    let is_product = matches!(context.readers(gate), [only] if only.id() == product.id());
    (is_product && product.op == "Mul" && product.inputs.iter().any(|input| input == own)).then_some(())?;
    nodes.extend((own != value).then_some(other));
    nodes.push(product);
    let scaled = |curve: Curve, by: f32| Activation { last: Line(factor * by, 0.0), ..curve.into() };
    let is_root_half = before.1 == 0.0 && (before.0 - FRAC_1_SQRT_2).abs() < 1e-6;
    let activation = match single(inner, argument, context) {
        None if inner.op == "Erf" && is_root_half && after.0 == after.1 => scaled(Curve::Gelu, 2.0 * after.0),
        Some(Activation { curve: Curve::Sigmoid, .. }) if before.0.is_normal() && (before.1, after.1) == (0.0, 0.0) => {
            Activation { first: before, ..scaled(Curve::Silu, after.0 / before.0) }
        }
        Some(Activation { first, curve: Curve::Clamp(bounds), .. }) if after.1 == 0.0 => {
            scaled(Curve::Gated(before.then(first), bounds), after.0)
        }
        _ => return None,
    };
    Some((activation, nodes))
}
