//! Finds a depthwise convolution, with what scales, shifts and clamps its channels.

use bytes::Bytes;
use tuned::Recipe;
use tuned::depthwise::{Clamp, Depthwise};

use super::{Layer, Surroundings, spread};
use crate::graph::Node;
use crate::lower::window;

/// The kernel copies out every phase of a stride, most of which a longer one would never read.
const LONGEST_STRIDE: usize = 4;

/// A node that an earlier layer ends in `is_taken`.
pub fn at<'a>(conv: &'a Node, around: &Surroundings<'a>, is_taken: &dyn Fn(&Node) -> bool) -> Option<Layer<'a>> {
    let channels = usize::try_from(conv.int("group")?).ok().filter(|&groups| groups > 1 && conv.op == "Conv")?;
    let filters = around.constant(conv.input(1)).filter(|filters| filters.dtype.is_float() && !filters.is_empty())?;
    let sizes = filters.shape.strip_prefix(&[channels, 1]).filter(|sizes| matches!(sizes.len(), 1 | 2))?;
    let windows = window::of(conv, Some(sizes), None).ok();
    let windows = windows.filter(|windows| windows.iter().all(|window| window.stride <= LONGEST_STRIDE))?;
    let bias = match conv.input(2) {
        "" => vec![0.0; channels],
        name => Some(around.constant(name)?.to_f32s()).filter(|bias| bias.len() == channels)?,
    };
    let mut layer = Depthwise { windows, filters: filters.to_f32s(), bias, before: Clamp::NONE, after: Clamp::NONE };

    let (mut input, mut nodes, mut last) = (conv.input(0), vec![conv], conv);
    let is_free = |maker: &&Node| around.next(maker).is_some() && !is_taken(maker);
    if let Some((maker, bounds)) =
        around.index.producer(input).filter(is_free).and_then(|maker| Some((maker, clamp(maker, around)?)))
    {
        (input, layer.before) = (maker.input(0), bounds);
        nodes.insert(0, maker);
    }
    while let Some((next, line)) = line_after(last, &filters.shape, around) {
        let filters = layer.filters.chunks_mut(filters.len() / channels);
        for ((filter, bias), (scale, shift)) in filters.zip(&mut layer.bias).zip(line) {
            filter.iter_mut().for_each(|weight| *weight *= scale);
            *bias = *bias * scale + shift;
        }
        nodes.push(next);
        last = next;
    }
    if let Some((next, bounds)) = around.next(last).and_then(|next| Some((next, clamp(next, around)?))) {
        layer.after = bounds;
        nodes.push(next);
    }
    Some(Layer { input, nodes, recipe: Recipe::Depthwise(layer), codes: Bytes::new() })
}

fn clamp(node: &Node, around: &Surroundings) -> Option<Clamp> {
    let bound = |at: usize, open: f32| match node.input(at) {
        "" => Some(open),
        name => around.constant(name)?.item().map(|bound| bound as f32).filter(|bound| !bound.is_nan()),
    };
    match node.op.as_str() {
        "Relu" => Some(Clamp(0.0, Clamp::NONE.1)),
        "Clip" if node.attrs.is_empty() => Some(Clamp(bound(1, Clamp::NONE.0)?, bound(2, Clamp::NONE.1)?)),
        _ => None,
    }
}

/// The node after `last` if it only scales and shifts each channel, with that scale and shift. `shape` is the filters'.
fn line_after<'a>(last: &Node, shape: &[usize], around: &Surroundings<'a>) -> Option<(&'a Node, Vec<(f32, f32)>)> {
    let (next, channels) = (around.next(last)?, shape[0]);
    let line: Vec<(f32, f32)> = match next.op.as_str() {
        "Add" | "Mul" => {
            let other = around.constant(around.next_with(last, &next.op)?.1)?;
            let is_by_channel = other.shape.iter().nth_back(shape.len() - 2) == Some(&other.len());
            let fits = other.shape.len() <= shape.len() && (is_by_channel || other.len() == 1);
            let values = spread(other.to_f32s(), channels).filter(|_| fits)?;
            values.into_iter().map(|value| if next.op == "Add" { (1.0, value) } else { (value, 0.0) }).collect()
        }
        "BatchNormalization" if next.outputs.len() == 1 && next.int("training_mode").unwrap_or(0) == 0 => {
            let list =
                |at: usize| Some(around.constant(next.input(at))?.to_f32s()).filter(|list| list.len() == channels);
            let (gain, shift, mean, variance) = (list(1)?, list(2)?, list(3)?, list(4)?);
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
