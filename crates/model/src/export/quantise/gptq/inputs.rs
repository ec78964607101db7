//! A layer's input as rows, each of which its weight multiplies: a product's vectors, or a convolution's patches.

use tensor::{DType, Tensor};

use crate::graph::Node;
use crate::lower::window::{self, Window};

/// Up to `most` of `count` places. The golden ratio spreads them evenly, and in step with no row of an image.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let place = move |at: usize| ((u64::from((at as u32).wrapping_mul(0x9E37_79B9)) * count as u64) >> 32) as usize;
    (0..count.min(most)).map(move |at| if count <= most { at } else { place(at) })
}

/// `None` where the input does not suit the weight.
pub fn vectors(input: &Tensor, depth: usize, most: usize) -> Option<Vec<f32>> {
    (input.shape.last() == Some(&depth)).then_some(())?;
    let input = input.cast(DType::F32);
    let values = input.elements::<f32>();
    let mut rows = Vec::new();
    spread(values.len() / depth, most).for_each(|at| rows.extend_from_slice(&values[at * depth..][..depth]));
    Some(rows)
}

/// For each group of its channels. `filters` is the shape of its weight.
pub fn patches(conv: &Node, input: &Tensor, filters: &[usize], most: usize) -> Option<Vec<Vec<f32>>> {
    let ([batch, channels, sides @ ..], [_, per_group, kernel @ ..]) = (&input.shape[..], filters) else { return None };
    (sides.len() == kernel.len() && channels % per_group == 0 && !input.is_empty()).then_some(())?;
    let windows = window::of(conv, Some(kernel), Some(sides)).ok()?;
    let outputs: Vec<usize> =
        windows.iter().zip(sides).map(|(window, &side)| window.outputs(side)).collect::<Option<_>>()?;
    let area: usize = sides.iter().product();
    let places: usize = outputs.iter().product();
    let input = input.cast(DType::F32);
    let values = input.elements::<f32>();
    let mut groups = vec![Vec::new(); channels / per_group];
    for at in spread(batch * places, most) {
        let taps = taps(&windows, sides, &outputs, at % places);
        let maps = values[at / places * channels * area..].chunks(area).take(*channels);
        for (channel, map) in maps.enumerate() {
            groups[channel / per_group].extend(taps.iter().map(|tap| tap.map_or(0.0, |at| map[at])));
        }
    }
    Some(groups)
}

/// Where in one channel's map each weight of a kernel reads, for that place of the output. `None` is in the padding.
fn taps(windows: &[Window], sides: &[usize], outputs: &[usize], place: usize) -> Vec<Option<usize>> {
    let mut taps = vec![Some(0)];
    for (axis, (window, &side)) in windows.iter().zip(sides).enumerate() {
        let along = place / outputs[axis + 1..].iter().product::<usize>() % outputs[axis];
        let read = |tap: usize| {
            (along * window.stride + tap * window.dilation).checked_sub(window.before).filter(|&at| at < side)
        };
        let within = |outer: Option<usize>| (0..window.size).map(move |tap| Some(outer? * side + read(tap)?));
        taps = taps.into_iter().flat_map(within).collect();
    }
    taps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_follow_the_groups_the_padding_and_the_strides() {
        let input = Tensor::f32s(&[1, 2, 2, 3], (1..=12).map(|value| value as f32).collect());
        let conv = Node::new("Conv", &[], &[]).with("pads", vec![0, 1, 0, 0]).with("strides", vec![1, 2]);
        let groups = [[0.0, 1.0, 0.0, 4.0, 2.0, 3.0, 5.0, 6.0], [0.0, 7.0, 0.0, 10.0, 8.0, 9.0, 11.0, 12.0]];
        assert_eq!(patches(&conv, &input, &[2, 1, 2, 2], 9).unwrap(), groups);
        assert_eq!(patches(&conv, &input, &[2, 2, 2, 2], 1).unwrap(), [[0.0, 1.0, 0.0, 4.0, 0.0, 7.0, 0.0, 10.0]]);
    }
}
