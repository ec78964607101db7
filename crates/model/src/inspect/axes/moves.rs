//! Where the operators that move, pad or drop axes leave the ones that are being followed.

use super::Axes;
use crate::file::limits;
use crate::graph::{Node, resolve_axis};
use crate::inspect::filters;
use crate::inspect::track::Track;
use crate::rewrite::Index;

pub struct Moved {
    pub axes: Axes,
    /// Those of which the node takes the only element.
    pub narrowed: Vec<Track>,
}

/// `axes` are those of the node's first input.
pub fn apply(node: &Node, mut axes: Axes, index: &Index) -> Option<Moved> {
    let rank = axes.len();
    let listed = |attribute: &str, input: usize| {
        let of_input = || index.weight(node.input(input)).filter(|list| list.len() <= 2 * limits::RANK as usize);
        node.ints(attribute).map(<[_]>::to_vec).or_else(|| Some(of_input()?.to_i64s()))
    };
    let positions = |list: Vec<i64>, rank: usize| {
        let positions: Option<Vec<usize>> = list.into_iter().map(|axis| resolve_axis(axis, rank)).collect();
        positions.filter(|positions| !positions.is_empty() && rank <= limits::RANK as usize && positions.len() <= rank)
    };
    let without = |axes: &Axes, dropped: &[usize]| -> Axes {
        (0..rank).filter(|axis| !dropped.contains(axis)).map(|axis| axes[axis]).collect()
    };
    let mut narrowed = Vec::new();
    match node.op.as_str() {
        "Transpose" => {
            let order = positions(node.ints("perm")?.to_vec(), rank).filter(|order| order.len() == rank)?;
            axes = order.into_iter().map(|axis| axes[axis]).collect();
        }
        "Unsqueeze" => {
            let added = listed("axes", 1)?;
            let wider = rank + added.len();
            let mut old = axes.into_iter();
            let added = positions(added, wider)?;
            axes = (0..wider).map(|axis| if added.contains(&axis) { None } else { old.next().flatten() }).collect();
        }
        "Squeeze" => {
            let dropped = positions(listed("axes", 1)?, rank)?;
            narrowed.extend(dropped.iter().filter_map(|&axis| axes[axis]));
            axes = without(&axes, &dropped);
        }
        "Gather" => {
            let taken = index.weight(node.input(1)).filter(|taken| taken.shape.is_empty())?.item()?;
            let axis = resolve_axis(node.int("axis").unwrap_or(0), rank)?;
            // After anything but a convolution, the first element may sum up the others, as a class token does.
            narrowed.extend(axes[axis].filter(|_| taken == 0.0 && follows_convolution(node, index)));
            axes = without(&axes, &[axis]);
        }
        "Reshape" => {
            let pieces = &index.made_by(node.input(1), "Concat")?.inputs;
            axes = pieces.iter().map(|piece| reshaped(piece, node.input(0), &axes, index)).collect::<Option<_>>()?;
        }
        "Slice" => positions(listed("axes", 3)?, rank)?.into_iter().for_each(|axis| axes[axis] = None),
        "Pad" if node.input(3).is_empty() => {
            let pads = listed("pads", 1).or_else(|| pytorch_pads(node.input(1), rank, index))?;
            let (before, after) = pads.split_at_checked(rank).filter(|(_, after)| after.len() == rank)?;
            for (track, (&before, &after)) in axes.iter_mut().zip(before.iter().zip(after)) {
                *track = track.map(|track| track.padded(before.saturating_add(after)));
            }
        }
        "GlobalAveragePool" | "GlobalMaxPool" => axes.get_mut(2..)?.fill(None),
        op if op.starts_with("Reduce") => {
            let reduced = positions(listed("axes", 1)?, rank)?;
            reduced.iter().for_each(|&axis| axes[axis] = None);
            if node.int("keepdims") == Some(0) {
                axes = without(&axes, &reduced);
            }
        }
        _ => return None,
    }
    Some(Moved { axes, narrowed })
}

/// The axis that one `piece` of a new shape makes, if it is a fixed size, or one of the sizes of `value` itself.
fn reshaped(piece: &str, value: &str, axes: &Axes, index: &Index) -> Option<Option<Track>> {
    if let Some(size) = index.weight(piece) {
        return size.item().map(|_| None);
    }
    let pick = leading_to(piece, index).find(|node| node.op != "Unsqueeze").filter(|node| node.op == "Gather")?;
    let is_whole = |shape: &&Node| shape.int("start").unwrap_or(0) == 0 && shape.int("end").is_none();
    index.made_by(pick.input(0), "Shape").filter(|shape| shape.input(0) == value).filter(is_whole)?;
    Some(axes[resolve_axis(index.weight(pick.input(1))?.item()? as i64, axes.len())?])
}

/// The nodes that lead to `value` by their first inputs, nearest first.
fn leading_to<'a>(value: &str, index: &Index<'a>) -> impl Iterator<Item = &'a Node> {
    std::iter::successors(index.producer(value), |node| index.producer(node.input(0)))
}

/// With at most a normalisation and an activation between.
fn follows_convolution(node: &Node, index: &Index) -> bool {
    leading_to(node.input(0), index).take(3).any(|earlier| filters(earlier, index).is_some())
}

/// PyTorch lists a pair for each of the last axes, last first, and exports nodes that put them in ONNX's order.
fn pytorch_pads(value: &str, rank: usize, index: &Index) -> Option<Vec<i64>> {
    const STEPS: [&str; 6] = ["Cast", "Reshape", "Transpose", "Slice", "Reshape", "Concat"];
    let steps: Vec<&Node> = leading_to(value, index).take(STEPS.len()).collect();
    let joining = steps.last().filter(|_| steps.iter().map(|node| &node.op).eq(STEPS))?;
    let pairs = index.weight(joining.input(0))?.to_i64s();
    let of_end = |end: usize| (0..rank).rev().map(move |from_last| 2 * from_last + end);
    Some(of_end(0).chain(of_end(1)).map(|at| pairs.get(at).copied().unwrap_or(0)).collect())
}
