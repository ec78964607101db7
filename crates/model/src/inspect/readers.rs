//! What the nodes that read an input ask of it, found in one pass from the outputs back.

use std::collections::HashMap;

use contract::reports::{Dim, Port};
use tensor::DType;

use super::{filters, stored_weight};
use crate::graph::{Graph, Node, resolve_axis};
use crate::rewrite::Index;

const RESHAPING: [&str; 13] = [
    "Cast",
    "Concat",
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
];
const SCALING: [&str; 8] =
    ["Add", "Sub", "Mul", "Div", "Pad", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"];

pub fn describe(ports: &mut [Port], graph: &Graph, index: &Index) {
    let nodes: Vec<&Node> = graph.all_nodes().collect();
    let rows = least_asked(&nodes, &["Where"], |node, at| table_rows(node, at, index));
    let branches = least_asked(&nodes, &["Not", "Equal", "And", "Or"], |node, _| (node.op == "If").then_some(0));
    let channels = least_asked(&nodes, &SCALING, |node, at| {
        let per_group = filters(node, index).filter(|_| at == 0)?.shape[1];
        per_group.checked_mul(usize::try_from(node.int("group").unwrap_or(1)).ok()?)
    });
    for port in ports {
        let name = port.name.as_str();
        let dims = port.dims();
        let is_flag = port.dtype == DType::Bool && dims.iter().all(|dim| *dim == Dim::Fixed(1));
        port.channels = channels.get(name).copied().filter(|_| dims.len() > 2 && !name.contains("past"));
        port.table_rows = rows.get(name).copied().filter(|_| port.dtype.is_integer());
        port.switch = is_flag && branches.contains_key(name);
    }
}

/// For each value, the least that `asks` gives for a node that reads it, and the position at which it does. It looks
/// past reshaping, and past `through`.
fn least_asked<'a>(
    nodes: &[&'a Node],
    through: &[&str],
    asks: impl Fn(&Node, usize) -> Option<usize>,
) -> HashMap<&'a str, usize> {
    let mut asked: HashMap<&str, usize> = HashMap::new();
    for node in nodes.iter().rev() {
        let op = node.op.as_str();
        let of_outputs = node.outputs.iter().filter_map(|output| asked.get(output.as_str())).min().copied();
        for (at, input) in node.inputs.iter().enumerate().filter(|(_, input)| !input.is_empty()) {
            let passes = through.contains(&op) || (RESHAPING.contains(&op) && (at == 0 || op == "Concat"));
            if let Some(number) = if passes { of_outputs } else { asks(node, at) } {
                asked.entry(input).and_modify(|least| *least = number.min(*least)).or_insert(number);
            }
        }
    }
    asked
}

fn table_rows(node: &Node, at: usize, index: &Index) -> Option<usize> {
    let (table, axis) = match (node.op.as_str(), at) {
        ("Gather" | "GatherElements", 1) => (0, node.int("axis").unwrap_or(0)),
        ("com.microsoft.GatherBlockQuantized", 1) => (0, node.int("gather_axis").unwrap_or(0)),
        ("com.microsoft.EmbedLayerNormalization", 0) => (2, 0),
        ("com.microsoft.RotaryEmbedding", 1) => (2, 0),
        ("OneHot", 0) => return Some(index.weight(node.input(1))?.item()? as usize),
        // JAX makes a one-hot vector by comparing with 0, 1, 2 and so on.
        ("Equal", 0 | 1) => {
            let ids = index.weight(node.input(1 - at)).filter(|ids| (3..1 << 20).contains(&ids.len()))?;
            return ids.to_i64s().into_iter().eq(0..ids.len() as i64).then_some(ids.len());
        }
        _ => return None,
    };
    let shape = &stored_weight(node.input(table), index)?.shape;
    Some(shape[resolve_axis(axis, shape.len())?])
}
