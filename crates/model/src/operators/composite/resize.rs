//! `Resize` at fixed sizes, one axis at a time: each output is a weighted sum of a few inputs.

use tensor::Tensor;

use super::{ExpandError, reshape, shape_of};
use crate::file::limits;
use crate::graph::{Node, resolve_axis};
use crate::rewrite::Emit;
use crate::trace::Facts;

/// Up to this many weights an axis is one product with a matrix. Past it, the matrix's zeros would be most of the work.
const LARGEST_MATRIX: usize = 1 << 14;
const LONGEST_AXIS: usize = 1 << 22;

/// Positions along an axis of the input, and their weights.
type Taps = Vec<(usize, f32)>;

/// rten runs a cubic resize as a linear one, and refuses the other forms here.
pub fn rten_lacks(node: &Node) -> bool {
    let is_set = |name: &str| node.int(name).is_some_and(|flag| flag != 0);
    node.text("mode") == Some("cubic")
        || is_set("antialias")
        || is_set("exclude_outside")
        || node.ints("axes").is_some()
        || node.float("cubic_coeff_a").is_some_and(|a| a != -0.75)
        || node.text("keep_aspect_ratio_policy").is_some_and(|policy| policy != "stretch")
        || matches!(node.text("coordinate_transformation_mode"), Some("half_pixel_symmetric" | "tf_half_pixel_for_nn"))
}

pub fn expand(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<String, ExpandError> {
    let mut shape = shape_of(node.input(0), facts)?.to_vec();
    let stretches = stretches(node, &shape, facts)?;
    let elements =
        stretches.iter().fold(shape.iter().product::<usize>() as f64, |all, s| all * f64::from(s.scale.max(1.0)));
    limits::check_tensor_bytes((elements * 4.0) as u64)?;
    let mut x = node.input(0).to_string();
    for stretch in stretches.iter().filter(|stretch| stretch.scale != 1.0 || stretch.to != stretch.from) {
        if stretch.from.max(stretch.to) > LONGEST_AXIS {
            return Err(ExpandError::AxisTooLong(LONGEST_AXIS));
        }
        let taps = (0..stretch.to).map(|at| stretch.taps(node, at)).collect::<Result<Vec<_>, _>>()?;
        let [outer, inner] = [&shape[..stretch.axis], &shape[stretch.axis + 1..]].map(|sizes| sizes.iter().product());
        x = weigh(emit, &x, [outer, stretch.from, inner], &taps);
        shape[stretch.axis] = stretch.to;
    }
    Ok(reshape(emit, &x, &shape))
}

/// Replaces the middle axis of `x`, seen at `shape`, by one element for each of `taps`.
fn weigh(emit: &mut Emit, x: &str, shape: [usize; 3], taps: &[Taps]) -> String {
    let [outer, from, inner] = shape;
    let to = taps.len();
    let count = taps.iter().map(Vec::len).max().unwrap_or(0);
    if count > 1 && from.saturating_mul(to) <= LARGEST_MATRIX {
        let mut matrix = vec![0.0; from * to];
        for (output, taps) in taps.iter().enumerate() {
            let place = |input: usize| if inner == 1 { input * to + output } else { output * from + input };
            taps.iter().for_each(|&(input, weight)| matrix[place(input)] += weight);
        }
        let operands = match inner {
            1 => [reshape(emit, x, &[outer, from]), emit.constant(Tensor::f32s(&[from, to], matrix))],
            _ => [emit.constant(Tensor::f32s(&[to, from], matrix)), reshape(emit, x, &shape)],
        };
        return emit.op("MatMul", &[&operands[0], &operands[1]]);
    }
    let x = reshape(emit, x, &shape);
    let mut term = |tap: usize| {
        let column = taps.iter().map(|taps| taps.get(tap).map_or((0, 0.0), |&(input, weight)| (input as i64, weight)));
        let (positions, weights): (Vec<i64>, Vec<f32>) = column.unzip();
        let positions = emit.ints(&positions);
        let picked = emit.node(Node::new("Gather", &[&x, &positions], &[]).with("axis", 1));
        if count <= 1 {
            return picked;
        }
        let weights = emit.constant(Tensor::f32s(&[to, 1], weights));
        emit.op("Mul", &[&picked, &weights])
    };
    let (first, others): (String, Vec<String>) = (term(0), (1..count).map(term).collect());
    others.iter().fold(first, |sum, next| emit.op("Add", &[&sum, next]))
}

/// What happens to one axis.
struct AxisResize {
    axis: usize,
    from: usize,
    to: usize,
    scale: f32,
}

fn stretches(node: &Node, shape: &[usize], facts: &Facts) -> Result<Vec<AxisResize>, ExpandError> {
    let axes: Vec<usize> = match node.ints("axes") {
        Some(axes) => axes.iter().filter_map(|&axis| resolve_axis(axis, shape.len())).collect(),
        None => (0..shape.len()).collect(),
    };
    let given = |index: usize| {
        let values = facts.get(node.input(index))?.constant.as_ref()?.to_f32s();
        Some(values).filter(|values| values.len() == axes.len())
    };
    let by_scales = |scales: Vec<f32>, round: fn(f32) -> f32| {
        let size = |(&axis, scale): (&usize, f32)| (round(shape[axis] as f32 * scale), scale);
        axes.iter().zip(scales).map(size).collect::<Vec<_>>()
    };
    let targets = match (given(3), given(2)) {
        (Some(sizes), _) => {
            let scales = axes.iter().zip(&sizes).map(|(&axis, size)| size / shape[axis] as f32);
            match node.text("keep_aspect_ratio_policy") {
                Some("not_larger") => by_scales(vec![scales.fold(f32::MAX, f32::min); axes.len()], f32::round),
                Some("not_smaller") => by_scales(vec![scales.fold(0.0, f32::max); axes.len()], f32::round),
                _ => sizes.iter().copied().zip(scales).collect(),
            }
        }
        (None, Some(scales)) => by_scales(scales, f32::floor),
        (None, None) => {
            let needs =
                "if it is cubic, antialiased or on chosen axes, its sizes must be fixed, with one for each axis";
            return Err(ExpandError::Malformed(needs));
        }
    };
    let stretch = |(&axis, (to, scale)): (&usize, (f32, f32))| match shape[axis] {
        from @ 1.. if to >= 1.0 && scale.is_finite() && !shape.contains(&0) => {
            Ok(AxisResize { axis, from, to: to as usize, scale })
        }
        _ => Err(ExpandError::Misfit("it resizes to or from nothing")),
    };
    let repeats = axes.iter().enumerate().any(|(at, axis)| axes[..at].contains(axis));
    if repeats {
        Err(ExpandError::Malformed("it names an axis twice"))
    } else {
        axes.iter().zip(targets).map(stretch).collect()
    }
}

impl AxisResize {
    /// Where output `at` lies in the input.
    fn source(&self, node: &Node, at: usize) -> Result<f32, ExpandError> {
        let at = at as f32;
        let from = self.from as f32;
        let to = self.to as f32;
        let centred = (at + 0.5) / self.scale - 0.5;
        Ok(match node.text("coordinate_transformation_mode").unwrap_or("half_pixel") {
            "pytorch_half_pixel" | "align_corners" if self.to == 1 => 0.0,
            "half_pixel" | "pytorch_half_pixel" => centred,
            "half_pixel_symmetric" => centred + from / 2.0 * (1.0 - to / (self.scale * from)),
            "align_corners" => at * (from - 1.0) / (to - 1.0),
            "asymmetric" => at / self.scale,
            "tf_half_pixel_for_nn" => centred + 0.5,
            other => return Err(ExpandError::Unsupported(format!("the coordinate mode \"{other}\""))),
        })
    }

    fn taps(&self, node: &Node, at: usize) -> Result<Taps, ExpandError> {
        let source = self.source(node, at)?;
        let last = self.from as i64 - 1;
        let a = node.float("cubic_coeff_a").unwrap_or(-0.75);
        let cubic = |d: f32| match d {
            ..=1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            _ => a * (((d - 5.0) * d + 8.0) * d - 4.0),
        };
        let (radius, kernel): (f32, &dyn Fn(f32) -> f32) = match node.text("mode") {
            Some("cubic") => (2.0, &cubic),
            Some("linear") => (1.0, &|distance| 1.0 - distance),
            _ => {
                let nearest = match node.text("nearest_mode") {
                    Some("floor") => source.floor(),
                    Some("ceil") => source.ceil(),
                    Some("round_prefer_ceil") => (source + 0.5).floor(),
                    _ => (source - 0.5).ceil(),
                };
                return Ok(vec![((nearest as i64).clamp(0, last) as usize, 1.0)]);
            }
        };
        let narrowing = if node.int("antialias") == Some(1) { self.scale.min(1.0) } else { 1.0 };
        let reach = radius / narrowing;
        let positions = ((source - reach).floor() as i64 + 1..=(source + reach).floor() as i64)
            .filter(|position| node.int("exclude_outside") != Some(1) || (0..=last).contains(position));
        let tap =
            |position: i64| (position.clamp(0, last) as usize, kernel((position as f32 - source).abs() * narrowing));
        let taps: Taps = positions.map(tap).collect();
        let total: f32 = taps.iter().map(|tap| tap.1).sum();
        Ok(taps.into_iter().map(|(position, weight)| (position, weight / total)).collect())
    }
}
