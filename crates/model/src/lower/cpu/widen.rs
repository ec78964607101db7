//! Puts a model in the element types that rten holds, so that no run spends time on casts that change nothing.

use std::collections::HashMap;

use tensor::DType;

use crate::graph::{Attr, Graph};
use crate::rewrite::Index;
use crate::types;

/// rten converts most types as it loads them, and refuses these.
fn held(dtype: DType) -> DType {
    use DType::*;
    if matches!(dtype, BF16 | I16 | U16 | U32 | U64) { dtype.on_cpu() } else { dtype }
}

/// Changes the types of weights, ports and attributes that rten would refuse.
pub fn change_refused_types(graph: &mut Graph) {
    graph.for_each_graph(&mut |graph| {
        graph.weights.values_mut().for_each(|weight| *weight = weight.cast(held(weight.dtype)));
        graph.inputs.iter_mut().chain(&mut graph.outputs).for_each(|port| port.dtype = held(port.dtype));
        for (name, attr) in graph.nodes.iter_mut().flat_map(|node| &mut node.attrs) {
            match (name.as_str(), attr) {
                ("to" | "dtype", Attr::Int(code)) if DType::from_code(*code).is_numeric() => {
                    *code = held(DType::from_code(*code)).code();
                }
                (_, Attr::Tensor(tensor)) => *tensor = tensor.cast(held(tensor.dtype)),
                _ => {}
            }
        }
    });
}

/// Drops the casts from one float type to another, since rten holds them all as `f32`. Returns how many went.
pub fn drop_float_casts(graph: &mut Graph) -> usize {
    let types = types::infer(graph);
    let index = Index::of(graph);
    let is_float = |value: &str| types.get(value).is_some_and(|dtype| dtype.is_float());
    let mut sources: HashMap<String, String> = HashMap::new();
    for node in graph.all_nodes().filter(|node| node.op == "Cast") {
        let input = node.input(0);
        let output = node.output(0);
        if is_float(input) && is_float(output) && !index.is_output(output) {
            sources.insert(output.into(), sources.get(input).map_or(input, String::as_str).into());
        }
    }
    graph.for_each_graph(&mut |graph| graph.nodes.retain(|node| !sources.contains_key(node.output(0))));
    graph.rename(&|name| sources.get(name).cloned());
    sources.len()
}
