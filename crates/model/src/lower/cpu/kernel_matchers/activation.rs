//! Finds a clamp or a hard swish, however it is written, with the scaling and shifting by single numbers around it.

use kernels::convolution::{Activation, Line};

use super::MatchContext;
use crate::graph::Node;

/// The most nodes that are followed back from a convolution.
const LONGEST: usize = 10;

pub struct Match<'a> {
    pub activation: Activation,
    /// The last makes its output.
    pub nodes: Vec<&'a Node>,
}

/// The longest that ends in `value`, with the value that it starts at. One node alone may read `value`.
pub fn leading_to<'a>(
    value: &'a str,
    context: &MatchContext<'a>,
    is_taken: &dyn Fn(&Node) -> bool,
) -> Option<(&'a str, Match<'a>)> {
    context.next(context.index.producer(value)?)?;
    let before = |value: &&'a str| {
        let maker = context.index.producer(value).filter(|maker| !is_taken(maker))?;
        maker.inputs.iter().map(String::as_str).find(|input| context.index.weight(input).is_none())
    };
    let ends_there = |found: &Match| found.nodes.last().is_some_and(|last| last.output(0) == value);
    let starts = std::iter::successors(Some(value), before).take(LONGEST);
    starts.filter_map(|start| Some((start, starting_at(start, context).filter(ends_there)?))).last()
}

/// Nothing else reads `value`, or any value within what is found.
pub fn starting_at<'a>(value: &'a str, context: &MatchContext<'a>) -> Option<Match<'a>> {
    let mut nodes = Vec::new();
    let (first, value) = lines(value, context, &mut nodes);
    let middle = match *context.readers(value) {
        [only] => clamp(only, value, context).map(|activation| (activation, vec![only])),
        [one, other] => gated(value, one, other, context).or_else(|| gated(value, other, one, context)),
        _ => None,
    };
    let Some((activation, middle)) = middle else {
        return (!nodes.is_empty()).then_some(Match { activation: Activation { first, ..Activation::NONE }, nodes });
    };
    nodes.extend(middle);
    let (last, _) = lines(nodes.last()?.output(0), context, &mut nodes);
    Some(Match { activation: Activation { first: first.then(activation.first), last, ..activation }, nodes })
}

fn number(name: &str, context: &MatchContext) -> Option<f32> {
    let weight = context.index.weight(name).filter(|weight| weight.dtype.is_float() && weight.shape.len() <= 1)?;
    weight.item().map(|number| number as f32).filter(|number| !number.is_nan())
}

fn line(node: &Node, value: &str, context: &MatchContext) -> Option<Line> {
    let is_first = node.input(0) == value;
    let number = number(node.input(usize::from(is_first)), context)?;
    match node.op.as_str() {
        "Add" => Some(Line(1.0, number)),
        "Mul" => Some(Line(number, 0.0)),
        "Div" if is_first => Some(Line(1.0 / number, 0.0)),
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

fn clamp(node: &Node, value: &str, context: &MatchContext) -> Option<Activation> {
    let bound =
        |at: usize, open: f32| if node.input(at).is_empty() { Some(open) } else { number(node.input(at), context) };
    let open = Activation::NONE;
    let unit = Activation { least: 0.0, most: 1.0, ..Activation::NONE };
    match node.op.as_str() {
        _ if node.input(0) != value => None,
        "Relu" => Some(Activation { least: 0.0, ..open }),
        "Clip" if node.attrs.is_empty() => {
            Some(Activation { least: bound(1, open.least)?, most: bound(2, open.most)?, ..open })
        }
        "HardSigmoid" => Some(Activation {
            first: Line(node.float("alpha").unwrap_or(0.2), node.float("beta").unwrap_or(0.5)),
            ..unit
        }),
        "HardSwish" => Some(Activation { gate: Some(Line(1.0 / 6.0, 0.5)), ..unit }),
        _ => None,
    }
}

/// Where `product` multiplies `value` by a clamp of it, which starts at `opening`.
fn gated<'a>(
    value: &'a str,
    opening: &'a Node,
    product: &'a Node,
    context: &MatchContext<'a>,
) -> Option<(Activation, Vec<&'a Node>)> {
    let (shift, clamping, mut nodes) = match line(opening, value, context) {
        Some(shift) => (shift, context.next(opening)?, vec![opening]),
        None => (Line::NONE, opening, Vec::new()),
    };
    let clamp = clamp(clamping, nodes.last().map_or(value, |shifting| shifting.output(0)), context)?;
    context
        .next_with(clamping, "Mul")
        .filter(|(next, other)| next.id() == product.id() && *other == value && clamp.gate.is_none())?;
    nodes.extend([clamping, product]);
    Some((Activation { first: Line::NONE, gate: Some(shift.then(clamp.first)), ..clamp }, nodes))
}
