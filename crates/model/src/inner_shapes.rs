//! The shapes that a file declares for its inner values. ONNX Runtime fuses some layers only where it knows their
//! shapes, so a build keeps those that are still true.

use std::collections::{HashMap, HashSet};

use contract::reports::Dim;
use tensor::DType;

use crate::graph::{Model, ValueInfo};
use crate::rewrite::Names;
use crate::statics::Statics;
use crate::trace::Trace;

fn declared(model: &Model) -> impl Iterator<Item = &ValueInfo> {
    let all = model.graph.all_graphs().into_iter().flat_map(|graph| graph.inner_values.iter());
    all.filter(|value| value.dtype != DType::Unknown)
}

fn is_free(value: &ValueInfo) -> bool {
    value.shape.iter().flatten().any(|dim| !matches!(dim, Dim::Fixed(_)))
}

/// Whether `source` declares any, and nothing contradicts them. A model that was edited often keeps those from before,
/// and an engine that believed them would compute wrongly.
pub fn are_believable(source: &Model, trace: Option<&Trace>) -> bool {
    let predate_free_axes = source.graph.inputs.iter().any(is_free) && !declared(source).any(is_free);
    let mut named: HashMap<String, usize> = HashMap::new();
    let holds = |value: &ValueInfo| {
        let (Some(dims), Some(fact)) = (&value.shape, trace.and_then(|trace| trace.facts.get(&value.name))) else {
            return true;
        };
        dims.len() == fact.shape.len()
            && dims.iter().zip(&fact.shape).all(|(dim, &size)| match dim {
                Dim::Fixed(own) => *own == size,
                Dim::Named(name) => *named.entry(name.clone()).or_insert(size) == size,
                Dim::Unknown => true,
            })
    };
    declared(source).next().is_some()
        && !predate_free_axes
        && source.graph.inputs.iter().chain(declared(source)).all(holds)
}

/// Of the values that `built` still computes, in the types that it has them in. Passes keep a name to its shape.
pub fn of_build(built: &Model) -> Vec<ValueInfo> {
    let statics = Statics::of(&built.graph);
    let mut left: HashSet<&String> = built.graph.all_nodes().flat_map(|node| &node.outputs).collect();
    built.graph.all_graphs().into_iter().flat_map(|graph| &graph.outputs).for_each(|port| _ = left.remove(&port.name));
    // A pass may have given such a name to another value.
    let is_reusable =
        |name: &str| Names::stem(name).is_some_and(|stem| name[stem.len() + 2..].parse::<usize>().is_ok());
    let in_built_type = |value: &ValueInfo| {
        let dtype = Some(statics.dtype(&value.name)).filter(|&dtype| dtype != DType::Unknown);
        ValueInfo { dtype: dtype.unwrap_or(value.dtype), ..value.clone() }
    };
    declared(built).filter(|value| !is_reusable(&value.name) && left.remove(&value.name)).map(in_built_type).collect()
}
