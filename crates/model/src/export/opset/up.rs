//! From the version before into each version that changed how an operator is written, or what it means.

use tensor::Tensor;

use super::Unconvertible::{self, Dropped, MissingAttribute, NoEquivalent};
use super::{Step, data_type, moved_list, with_input, without};
use crate::graph::{Attr, Node};
use crate::rewrite::Emit;
use crate::statics::Statics;

pub const VERSIONS: [i64; 12] = [7, 9, 10, 11, 12, 13, 14, 16, 18, 20, 21, 29];

/// Attributes that the opsets before 7 had, and that say nothing about inference.
const RETIRED: [&str; 3] = ["broadcast", "consumed_inputs", "is_test"];

pub fn to(version: i64, node: &Node, statics: &Statics, emit: &mut Emit) -> Step {
    let has = |name: &str| node.attrs.contains_key(name);
    let converted = match (version, node.op.as_str()) {
        (7, _) if has("broadcast") && has("axis") => return Err(NoEquivalent("it broadcasts along an axis")),
        (7, "Reshape") if has("shape") => lists_to_inputs(&without(node, &RETIRED), &["shape"], emit),
        (7, _) if RETIRED.into_iter().any(has) => without(node, &RETIRED),
        (9, "BatchNormalization") if node.int("spatial") == Some(0) => return Err(NoEquivalent("it is not spatial")),
        (9, "BatchNormalization") if has("spatial") => without(node, &["spatial"]),
        (9, "Scan") => return Err(Dropped { what: "its batch axis", version }),
        (9, "Upsample") => {
            let Some(Attr::Floats(scales)) = node.attrs.get("scales") else { return Err(MissingAttribute("scales")) };
            with_input(without(node, &["scales"]), 1, &emit.constant(Tensor::f32s(&[scales.len()], scales.clone())))
        }
        (10, "Slice") => lists_to_inputs(node, &["starts", "ends", "axes"], emit),
        (10, "TopK") => {
            with_input(without(node, &["k"]), 1, &emit.ints(&[node.int("k").ok_or(MissingAttribute("k"))?]))
        }
        (10, "Upsample") => Node { op: "Resize".into(), ..node.clone() },
        (11, "Clip") => floats_to_inputs(node, &["min", "max"], 1, statics, emit)?,
        (11, "Pad") => floats_to_inputs(&lists_to_inputs(node, &["pads"], emit), &["value"], 2, statics, emit)?,
        (11, "Resize") => resize(node, statics, emit)?,
        (11, "Scatter") => Node { op: "ScatterElements".into(), ..node.clone() },
        (12, "Dropout") if has("ratio") => without(node, &["ratio"]),
        (13, "Resize") if node.text("coordinate_transformation_mode") == Some("tf_half_pixel_for_nn") => {
            return Err(Dropped { what: "its coordinate mode", version });
        }
        (13, "Resize") => {
            let empty = [1, 2].into_iter().filter(|&at| statics.weight(node.input(at)).is_some_and(Tensor::is_empty));
            empty.fold(node.clone(), |node, at| with_input(node, at, ""))
        }
        (13, "Softmax" | "LogSoftmax" | "Hardmax") => softmax(node, statics, emit),
        (14, "BatchNormalization") if node.outputs.len() > 1 => return Err(NoEquivalent("it is in training mode")),
        (16, "RoiAlign") => node.clone().with("coordinate_transformation_mode", "output_half_pixel"),
        (18, "Split") if node.input(1).is_empty() => node.clone().with("num_outputs", node.outputs.len() as i64),
        (20, "DFT") => {
            let axis = emit.constant(Tensor::i64s(&[], vec![node.int("axis").unwrap_or(1)]));
            with_input(without(node, &["axis"]), 2, &axis)
        }
        (20, "GridSample") => match node.text("mode").and_then(|mode| mode.strip_prefix("bi")) {
            Some(mode) => node.clone().with("mode", mode),
            None => return Ok(()),
        },
        (21, "GroupNormalization") => return Err(NoEquivalent("opset 21 scales by channel, not by group")),
        (29, "HammingWindow") => node.clone().with("alpha", 25.0 / 46.0).with("beta", 21.0 / 46.0),
        (_, op) => match moved_list(op, version).filter(|list| has(list)) {
            Some(list) => lists_to_inputs(node, &[list], emit),
            None => return Ok(()),
        },
    };
    emit.finish(converted);
    Ok(())
}

/// Makes the attributes `names` the inputs that follow the first.
fn lists_to_inputs(node: &Node, names: &[&str], emit: &mut Emit) -> Node {
    let given = names.iter().enumerate().filter_map(|(at, name)| Some((at + 1, node.ints(name)?)));
    given.fold(without(node, names), |node, (at, values)| with_input(node, at, &emit.ints(values)))
}

fn floats_to_inputs(
    node: &Node,
    names: &[&str],
    first: usize,
    statics: &Statics,
    emit: &mut Emit,
) -> Result<Node, Unconvertible> {
    let mut given = names.iter().enumerate().filter_map(|(at, name)| Some((first + at, node.float(name)?)));
    given.try_fold(without(node, names), |converted, (at, value)| {
        Ok(with_input(converted, at, &emit.scalar(data_type(node, statics)?, value.into())))
    })
}

/// Opset 10 has no modes: coordinates are asymmetric, and round down when enlarging and up when shrinking.
fn resize(node: &Node, statics: &Statics, emit: &mut Emit) -> Result<Node, Unconvertible> {
    let scales = statics.weight(node.input(1)).map(Tensor::to_f32s).unwrap_or_default();
    let nearest = node.text("mode").is_none_or(|mode| mode == "nearest");
    let shrinks = scales.iter().any(|&scale| scale < 1.0);
    if nearest && shrinks && scales.iter().any(|&scale| scale > 1.0) {
        return Err(NoEquivalent("it both shrinks and enlarges, which opset 10 rounds in two ways"));
    }
    let no_region = emit.constant(Tensor::f32s(&[0], Vec::new()));
    Ok(Node::new("Resize", &[node.input(0), &no_region, node.input(1)], &[])
        .with("mode", if nearest { "nearest" } else { "linear" })
        .with("coordinate_transformation_mode", "asymmetric")
        .with("nearest_mode", if shrinks { "ceil" } else { "floor" }))
}

/// Before opset 13, the axis and all that follow it are taken as one.
fn softmax(node: &Node, statics: &Statics, emit: &mut Emit) -> Node {
    let x = node.input(0);
    let axis = node.int("axis").unwrap_or(1);
    if statics.axis_from_back(x, axis) == Some(-1) {
        return node.clone().with("axis", -1);
    }
    let rows = emit.node(Node::new("Flatten", &[x], &[]).with("axis", axis));
    let normalised = emit.node(Node::new(&node.op, &[&rows], &[]).with("axis", -1));
    Node::new("Reshape", &[&normalised, &emit.op("Shape", &[x])], &[])
}
