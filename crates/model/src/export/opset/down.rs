//! From one version of the opset into the version before it.

use tensor::{DType, Tensor};

use super::{Step, Unconvertible, data_type, history, moved_list, with_input, without, written_out};
use crate::graph::{Node, resolve_axis};
use crate::operators::Expansion;
use crate::operators::formulas::size_of_axis;
use crate::rewrite::Emit;
use crate::statics::Statics;

pub fn from(version: i64, node: &Node, statics: &Statics, emit: &mut Emit) -> Step {
    if node.op.contains('.') {
        return Ok(());
    }
    let needs = |what: String| Unconvertible::TooNew { what, version };
    let is_new = |dtype: &DType| history::added_type(version, &node.op, *dtype);
    if let Some(dtype) = node.inputs.iter().chain(&node.outputs).map(|name| statics.dtype(name)).find(is_new) {
        let converted =
            on_new_type(version, node, statics, emit).ok_or_else(|| needs(format!("running on {dtype}")))?;
        emit.finish(converted);
        return Ok(());
    }
    if let Some(mode) = history::added_mode(version, node) {
        return Err(needs(format!("its mode \"{mode}\"")));
    }
    let added = history::added_attributes(version, &node.op);
    let mut given = node.attrs.iter().filter(|(name, _)| added.contains(&name.as_str())).peekable();
    let converted = if given.peek().is_some() {
        match given.find(|(name, value)| !history::changes_nothing(name, value)) {
            Some((name, _)) => return Err(needs(format!("its attribute \"{name}\""))),
            None => Some(without(node, added)),
        }
    } else if history::added_operator(version, &node.op) {
        Some(decompose(node, statics, emit).ok_or_else(|| needs("it".into()))?)
    } else {
        respell(version, node, statics, emit).map_err(|what| needs(what.into()))?
    };
    converted.into_iter().for_each(|converted| emit.finish(converted));
    Ok(())
}

/// The node as the version before writes it, where that differs. The error is what that version cannot say.
fn respell(version: i64, node: &Node, statics: &Statics, emit: &mut Emit) -> Result<Option<Node>, &'static str> {
    let x = node.input(0);
    let has = |name: &str| node.attrs.contains_key(name);
    let dtype = statics.dtype(x);
    Ok(Some(match (version, node.op.as_str()) {
        (29, "Gemm") if statics.rank(x) != Some(2) => {
            written_out::gemm(node, statics, emit).ok_or("an input that may not be a matrix")?
        }
        (29, "Gemm") if node.float("beta") == Some(0.0) => with_input(node.clone(), 2, ""),
        (29, "GatherND" | "ScatterND") if statics.dtype(node.input(1)) != DType::I64 => {
            with_input(node.clone(), 1, &emit.cast(node.input(1), DType::I64))
        }
        (29, "HammingWindow") => written_out::hamming_window(node, emit),
        (29, "LinearAttention") if !node.output(2).is_empty() => return Err("its output \"states\""),
        (29, "MeanVarianceNormalization") => {
            written_out::mean_variance_norm(node, statics, emit).ok_or("its epsilon")?
        }
        (28, "SpaceToDepth") if node.text("mode") == Some("CRD") => {
            written_out::space_to_depth_by_channel(node, emit).ok_or("its mode")?
        }
        (28, "SpaceToDepth") if has("mode") => without(node, &["mode"]),
        (28, "Mod") if dtype.is_float() && node.int("fmod") != Some(1) => written_out::floored_mod(node, dtype, emit),
        (28, "BitShift") if dtype.is_integer() && written_out::may_shift_out(node, statics) => {
            written_out::bounded_shift(node, dtype, emit)
        }
        (24, "Attention") if !node.input(6).is_empty() => return Err("its input \"nonpad_kv_seqlen\""),
        (24, "Attention") if node.inputs.len() > 6 => with_input(node.clone(), 6, ""),
        (22, "AveragePool" | "LpPool" | "MaxPool") if written_out::may_overhang(node) => {
            written_out::pool_rounding_down(node).ok_or("dropping a window that starts in the padding")?
        }
        (21, "GroupNormalization") => return Err("scaling by channel"),
        (20, "DFT") => {
            let axis = statics.list(node, "axis", 2).ok_or("a computed axis")?;
            with_input(node.clone(), 2, "").with("axis", axis.first().copied().unwrap_or(-2))
        }
        (20, "GridSample") if statics.rank(x).is_some_and(|rank| rank != 4) => return Err("an input that is not 4-D"),
        (20, "GridSample") => match node.text("mode") {
            Some(mode @ ("linear" | "cubic")) => node.clone().with("mode", format!("bi{mode}").as_str()),
            _ => return Ok(None),
        },
        (18, "Pad") if !node.input(3).is_empty() => return Err("its input \"axes\""),
        (18, "Split") if has("num_outputs") => {
            split_evenly(node, emit);
            return Ok(None);
        }
        (16, "RoiAlign") if node.text("coordinate_transformation_mode") == Some("output_half_pixel") => {
            without(node, &["coordinate_transformation_mode"])
        }
        (16, "RoiAlign") => return Err("its half-pixel mode"),
        (15, "BatchNormalization") if node.inputs.iter().any(|name| statics.dtype(name) != dtype) => {
            return Err("mixing types");
        }
        (15, "Shape") if has("start") || has("end") => {
            let [start, end] = [("start", 0), ("end", i64::MAX)].map(|(n, or)| emit.ints(&[node.int(n).unwrap_or(or)]));
            Node::new("Slice", &[&emit.op("Shape", &[x]), &start, &end], &[])
        }
        (14, "Reshape") if has("allowzero") => {
            let asks_for_zero = statics.weight(node.input(1)).is_some_and(|shape| shape.to_i64s().contains(&0));
            if asks_for_zero && node.int("allowzero") != Some(0) {
                return Err("reshaping to an empty tensor");
            }
            without(node, &["allowzero"])
        }
        (13, "Softmax" | "LogSoftmax" | "Hardmax") => softmax(node, statics, emit).ok_or("its axis")?,
        (13, "Resize") => [1, 2]
            .into_iter()
            .filter(|&at| node.input(at).is_empty())
            .fold(node.clone(), |node, at| with_input(node, at, &emit.constant(Tensor::f32s(&[0], Vec::new())))),
        (13, "QuantizeLinear" | "DequantizeLinear") => match statics.rank(node.input(1)) {
            Some(0) => without(node, &["axis"]),
            _ if statics.size(node.input(1), 0) == Some(1) => without(node, &["axis"]),
            _ => dequantize_by_axis(node, statics, emit).ok_or("a scale for each channel")?,
        },
        (12, "Dropout") => match statics.list(node, "training_mode", 2).as_deref() {
            Some([] | [0]) if node.output(1).is_empty() => Node::new("Dropout", &[x], &[]),
            Some([] | [0]) => {
                written_out::dropout_with_mask(node, emit);
                return Ok(None);
            }
            _ => return Err("training mode"),
        },
        (12, "Pow") if statics.dtype(node.input(1)) != dtype => {
            on_new_type(version, node, statics, emit).ok_or("mixing types")?
        }
        (_, op) => {
            let Some(name) = moved_list(op, version) else { return Ok(None) };
            let list =
                statics.list(node, name, 1).ok_or("a computed second input (optimize O1 may make it constant)")?;
            let plain = with_input(without(node, &["noop_with_empty_axes"]), 1, "");
            match (list.is_empty(), node.int("noop_with_empty_axes").unwrap_or(0)) {
                (false, _) => plain.with(name, list),
                (true, 0) => plain,
                (true, _) => return Err("reducing over no axes"),
            }
        }
    }))
}

/// An operator in terms of those that came before it.
fn decompose(node: &Node, statics: &Statics, emit: &mut Emit) -> Option<Node> {
    match node.operator().expansion? {
        Expansion::Formula(formula) => formula(node, statics.dtype(node.input(0)), emit),
        Expansion::Static(formula) => formula(node, statics, emit),
        Expansion::OnEngine(_) | Expansion::AtShapes(_) => None,
    }
}

/// An operator on a type that it did not take until `version`.
fn on_new_type(version: i64, node: &Node, statics: &Statics, emit: &mut Emit) -> Option<Node> {
    let x = node.input(0);
    let dtype = data_type(node, statics).ok()?;
    let bounds: Vec<(&str, &str)> = match (version, node.op.as_str()) {
        (12, "Pow") if dtype.is_float() => return Some(Node::new("Pow", &[x, &emit.cast(node.input(1), dtype)], &[])),
        (28, "Celu") => return decompose(node, statics, emit),
        (12, "Min") => node.inputs.iter().skip(1).map(|bound| ("Greater", bound.as_str())).collect(),
        (12, "Max") => node.inputs.iter().skip(1).map(|bound| ("Less", bound.as_str())).collect(),
        (12, "Clip") => vec![("Less", node.input(1)), ("Greater", node.input(2))],
        _ => return None,
    };
    let mut value = x.to_string();
    for (comparison, bound) in bounds.into_iter().filter(|(_, bound)| !bound.is_empty()) {
        let beyond = emit.op(comparison, &[&value, bound]);
        value = emit.op("Where", &[&beyond, bound, &value]);
    }
    Some(emit.nodes.pop().unwrap_or_else(|| Node::new("Identity", &[x], &[])))
}

/// Before opset 13, only the last axis can be taken on its own.
fn softmax(node: &Node, statics: &Statics, emit: &mut Emit) -> Option<Node> {
    let x = node.input(0);
    let axis = node.int("axis").unwrap_or(-1);
    if statics.axis_from_back(x, axis)? == -1 {
        return Some(node.clone().with("axis", -1));
    }
    let rank = statics.rank(x)?;
    let mut swap: Vec<i64> = (0..rank as i64).collect();
    swap.swap(resolve_axis(axis, rank)?, rank - 1);
    let last = emit.node(Node::new("Transpose", &[x], &[]).with("perm", swap.clone()));
    let normalised = emit.node(Node::new(&node.op, &[&last], &[]).with("axis", -1));
    Some(Node::new("Transpose", &[&normalised], &[]).with("perm", swap))
}

/// As slices, since the last part may be shorter, which the older `Split` allows only at known sizes.
fn split_evenly(node: &Node, emit: &mut Emit) {
    let x = node.input(0);
    let axis = node.int("axis").unwrap_or(0);
    let parts = node.outputs.len() as i64;
    let size = size_of_axis(x, axis, emit);
    let spare = emit.ints(&[parts - 1]);
    let count = emit.ints(&[parts]);
    let rounded_up = emit.op("Add", &[&size, &spare]);
    let part = emit.op("Div", &[&rounded_up, &count]);
    let axes = emit.ints(&[axis]);
    let mut start = emit.ints(&[0]);
    for output in &node.outputs {
        let end = emit.op("Add", &[&start, &part]);
        emit.node(Node::new("Slice", &[x, &start, &end, &axes], &[output]));
        start = end;
    }
}

fn dequantize_by_axis(node: &Node, statics: &Statics, emit: &mut Emit) -> Option<Node> {
    let rank = statics.rank(node.input(0)).filter(|_| node.op == "DequantizeLinear")?;
    let mut along_axis = vec![1; rank];
    along_axis[resolve_axis(node.int("axis").unwrap_or(1), rank)?] = -1;
    let along_axis = emit.ints(&along_axis);
    let mut value = emit.cast(node.input(0), DType::F32);
    if !node.input(2).is_empty() {
        let zero = emit.cast(node.input(2), DType::F32);
        let zero = emit.op("Reshape", &[&zero, &along_axis]);
        value = emit.op("Sub", &[&value, &zero]);
    }
    Some(Node::new("Mul", &[&value, &emit.op("Reshape", &[node.input(1), &along_axis])], &[]))
}
