//! Finds a depthwise convolution, or a narrow one, with what scales and shifts its channels and the activations around it.

use bytes::Bytes;
use kernels::KernelSpec;
use kernels::convolution::{Activation, Convolution};

use super::{Layer, MatchContext, activation, spread};
use crate::graph::Node;
use crate::lower::window;

/// The kernel copies out every phase of a stride, most of which a longer one would never read.
const LONGEST_STRIDE: usize = 4;
/// With more filters, rten's copy of each window is little beside its product, which is quicker than ours.
const MOST_FILTERS: usize = 32;

/// A node that an earlier layer ends in `is_taken`.
pub fn at<'a>(conv: &'a Node, context: &MatchContext<'a>, is_taken: &dyn Fn(&Node) -> bool) -> Option<Layer<'a>> {
    let groups = usize::try_from(conv.int("group").unwrap_or(1)).ok().filter(|_| conv.op == "Conv")?;
    let filters = context.constant(conv.input(1)).filter(|filters| filters.dtype.is_float() && !filters.is_empty())?;
    let (count, channels, sizes) = match &filters.shape[..] {
        [count, 1, sizes @ ..] if *count == groups && groups > 1 && matches!(sizes.len(), 1 | 2) => {
            (groups, groups, sizes)
        }
        [count, channels, sizes @ ..]
            if groups == 1 && *count <= MOST_FILTERS && matches!(sizes, [height, width] if *height.min(width) > 1) =>
        {
            (*count, *channels, sizes)
        }
        _ => return None,
    };
    let windows = window::of(conv, Some(sizes), None).ok();
    let windows = windows.filter(|windows| windows.iter().all(|window| window.stride <= LONGEST_STRIDE))?;
    let bias = match conv.input(2) {
        "" => vec![0.0; count],
        name => Some(context.constant(name)?.to_f32s()).filter(|bias| bias.len() == count)?,
    };
    let is_depthwise = groups > 1;
    let before = Activation::NONE;
    let after = Activation::NONE;
    let mut layer = Convolution { windows, is_depthwise, channels, filters: filters.to_f32s(), bias, before, after };

    let mut input = conv.input(0);
    let mut nodes = vec![conv];
    let mut last = conv;
    if let Some((start, found)) = activation::leading_to(input, context, is_taken) {
        input = start;
        layer.before = found.activation;
        nodes.splice(..0, found.nodes);
    }
    while let Some((next, line)) = line_after(last, &filters.shape, context) {
        let filters = layer.filters.chunks_mut(filters.len() / count);
        for ((filter, bias), (scale, shift)) in filters.zip(&mut layer.bias).zip(line) {
            filter.iter_mut().for_each(|weight| *weight *= scale);
            *bias = *bias * scale + shift;
        }
        nodes.push(next);
        last = next;
    }
    if let Some(found) = activation::starting_at(last.output(0), context) {
        layer.after = found.activation;
        nodes.extend(found.nodes);
    }
    Some(Layer { input, nodes, spec: KernelSpec::Convolution(layer), codes: Bytes::new() })
}

/// The node after `last` if it only scales and shifts each channel, with that scale and shift. `shape` is the filters'.
fn line_after<'a>(last: &Node, shape: &[usize], context: &MatchContext<'a>) -> Option<(&'a Node, Vec<(f32, f32)>)> {
    let next = context.next(last)?;
    let channels = shape[0];
    let line: Vec<(f32, f32)> = match next.op.as_str() {
        "Add" | "Mul" => {
            let other = context.constant(context.next_with(last, &next.op)?.1)?;
            let is_by_channel = other.shape.iter().nth_back(shape.len() - 2) == Some(&other.len());
            let fits = other.shape.len() <= shape.len() && (is_by_channel || other.len() == 1);
            let values = spread(other.to_f32s(), channels).filter(|_| fits)?;
            values.into_iter().map(|value| if next.op == "Add" { (1.0, value) } else { (value, 0.0) }).collect()
        }
        "BatchNormalization" if next.outputs.len() == 1 && next.int("training_mode").unwrap_or(0) == 0 => {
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
