//! Where rten's shape inference goes wrong. It follows the elements of shapes and of small constants as 32-bit whole
//! numbers, and puts a constant with no name in the place of each value that it so learns.

use std::collections::HashSet;

use super::{Guard, View};
use crate::graph::{Graph, Node};
use crate::statics::among;

const FOLLOWING: &str =
    "Add Cast Concat ConstantOfShape Div Equal Gather Identity Mul Neg Range Reshape Slice Squeeze Sub Unsqueeze Where";

/// The values whose elements it may follow.
pub fn followed(graph: &Graph) -> HashSet<&str> {
    let small = graph.all_weights().into_iter().filter(|(_, weight)| weight.shape.len() <= 1);
    let whole = small.filter(|(_, weight)| weight.to_f64s().iter().all(|element| element.fract() == 0.0));
    let mut found: HashSet<&str> = whole.map(|(name, _)| name).collect();
    for node in graph.all_nodes() {
        let to_float = node.int("to").is_some_and(|to| tensor::DType::from_code(to).is_float());
        let passes = !to_float && node.inputs.iter().all(|name| name.is_empty() || found.contains(name.as_str()));
        if among(&node.op, "Shape Size") || (passes && among(&node.op, FOLLOWING)) {
            found.insert(node.output(0));
        }
    }
    found
}

pub fn misread(view: &View, node: &Node) -> Option<Guard> {
    let is_followed = view.followed.contains(node.output(0));
    match node.op.as_str() {
        // Floats would be divided without a remainder, and would wrap.
        "Add" | "Div" | "Mul" | "Sub" if is_followed && view.statics.dtype(node.output(0)).is_float() => {}
        // A choice between scalars would become a vector.
        "Where" if is_followed && node.inputs.iter().all(|name| view.statics.rank(name).unwrap_or(0) == 0) => {}
        // Its weights are transposed, and its hidden size would be read from them as an `LSTM`'s is.
        "com.microsoft.DynamicQuantizeLSTM" if !node.input(1).is_empty() => return Some(Guard::Sizes(1)),
        _ => return None,
    }
    (!node.input(0).is_empty()).then(|| Guard::Inputs(vec![0]))
}

/// An output would lose its name, and two equal ones would become one.
pub fn nameless_output(view: &View, node: &Node) -> Option<Guard> {
    let output = node.output(0);
    (node.outputs.len() == 1 && view.index.is_output(output) && view.followed.contains(output)).then_some(Guard::Output)
}
