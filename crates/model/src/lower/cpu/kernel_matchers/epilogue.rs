//! Finds what follows a layer and can be done with it: a scale and a shift of its channels, a residual, an activation,
//! and rounding to codes.

use kernels::activation::Activation;
use kernels::epilogue::{Epilogue, Join};

use super::activation;
use super::context::{MatchContext, spread};
use super::weights::Weights;
use crate::graph::Node;

/// Adds to `nodes`, of which the last makes the layer's result so far. The channels have so many axes `after` them.
pub fn fold_lines<'a>(weights: &mut Weights, after: usize, nodes: &mut Vec<&'a Node>, context: &MatchContext<'a>) {
    while let Some((next, lines)) = nodes.last().and_then(|last| line_after(last, weights.bias.len(), after, context)) {
        weights.then(lines);
        nodes.push(next);
    }
}

/// The node after `last` if it only scales and shifts each channel, with that scale and shift.
fn line_after<'a>(
    last: &Node,
    channels: usize,
    after: usize,
    context: &MatchContext<'a>,
) -> Option<(&'a Node, Vec<(f32, f32)>)> {
    let next = context.next(last)?;
    let line: Vec<(f32, f32)> = match next.op.as_str() {
        "Add" | "Mul" => {
            let other =
                context.constant(context.next_with(last, &next.op)?.1).filter(|other| other.dtype.is_float())?;
            let is_by_channel = other.shape.iter().nth_back(after) == Some(&other.len());
            // An image has its batch before its channels, and a product may have nothing there.
            let rank = if after > 0 { after + 2 } else { context.statics.rank(last.output(0)).unwrap_or(1) };
            // One factor for all is an activation's, which leaves the bits of a product in 8 bits as they are.
            let fits = other.shape.len() <= rank && if other.len() == 1 { next.op == "Add" } else { is_by_channel };
            let values = spread(other.to_f32s(), channels).filter(|_| fits)?;
            values.into_iter().map(|value| if next.op == "Add" { (1.0, value) } else { (value, 0.0) }).collect()
        }
        "BatchNormalization" if after > 0 && next.outputs.len() == 1 && next.int("training_mode").unwrap_or(0) == 0 => {
            let list =
                |at: usize| Some(context.constant(next.input(at))?.to_f32s()).filter(|list| list.len() == channels);
            let gain = list(1)?;
            let shift = list(2)?;
            let mean = list(3)?;
            let variance = list(4)?;
            let of_channel = |at: usize| {
                let scale = gain[at] / (variance[at] + next.float("epsilon").unwrap_or(1e-5)).sqrt();
                (scale, shift[at] - mean[at] * scale)
            };
            (0..channels).map(of_channel).collect()
        }
        _ => return None,
    };
    line.iter().all(|(scale, shift)| scale.is_finite() && shift.is_finite()).then_some((next, line))
}

/// Of a layer whose result is `value`. It adds its nodes, and any input that it joins. An image may not
/// multiply another, since that is mostly a gate of one pixel, which a join is slow to broadcast.
pub fn of<'a>(
    may_multiply: bool,
    mut value: &'a str,
    inputs: &mut Vec<&'a str>,
    nodes: &mut Vec<&'a Node>,
    context: &MatchContext<'a>,
) -> Epilogue {
    let mut epilogue = Epilogue::NONE;
    let joining = |value: &str, op: &str| {
        let &[next] = context.readers(value) else { return None };
        let other = next.input(usize::from(next.input(0) == value));
        let is_codes = context.index.made_by(other, "DequantizeLinear").is_some();
        let is_tensor = other != value
            && context.varies(other)
            && !is_codes
            && context.statics.rank(other).is_none_or(|rank| rank > 1);
        (next.op == op && next.inputs.len() == 2 && is_tensor).then_some((next, other))
    };
    let mut join = |how: Join, op: &str, value: &mut &'a str, nodes: &mut Vec<&'a Node>| {
        let (next, other) = joining(value, op)?;
        inputs.push(other);
        nodes.push(next);
        *value = next.output(0);
        Some(how)
    };
    epilogue.join = join(Join::AddFirst, "Add", &mut value, nodes);
    if let Some(found) = activation::starting_at(value, context) {
        epilogue.activation = found.activation;
        value = found.nodes.last().map_or(value, |last| last.output(0));
        nodes.extend(found.nodes);
    }
    if epilogue.activation != Activation::NONE {
        epilogue.join = epilogue.join.or_else(|| join(Join::AddLast, "Add", &mut value, nodes));
    }
    if may_multiply {
        epilogue.join = epilogue.join.or_else(|| join(Join::MultiplyLast, "Mul", &mut value, nodes));
    }
    if let &[next] = context.readers(value)
        && next.op == "QuantizeLinear"
        && next.input(0) == value
        && let Some(quantisation) = context.quantisation(next)
    {
        epilogue.quantisation = Some(quantisation);
        nodes.push(next);
    }
    epilogue
}
