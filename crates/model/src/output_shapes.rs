//! The shapes that a file declares for the outputs of its graphs. Python's onnxruntime only warns of a wrong one, where
//! ONNX Runtime Web refuses the file.

use std::collections::BTreeMap;

use contract::reports::Dim;

use crate::graph::{Model, ValueInfo};
use crate::trace::Trace;

/// By name, each with its true rank if that is known.
pub type WrongOutputs = BTreeMap<String, Option<usize>>;

fn traced<'a>(output: &ValueInfo, trace: &'a Trace) -> Option<&'a [usize]> {
    Some(&trace.facts.get(&output.name).filter(|_| output.is_tensor())?.shape)
}

/// A wrong size is not sought, since a fixed batch of 1 is common there and harms nothing.
pub fn has_a_wrong_rank(model: &Model, trace: &Trace) -> bool {
    let mut outputs = model.graph.all_graphs().into_iter().flat_map(|graph| &graph.outputs);
    outputs.any(|output| output.shape.as_ref().zip(traced(output, trace)).is_some_and(|(a, b)| a.len() != b.len()))
}

/// The model's own outputs that the trace does not bear out. With no trace, that is all of them.
pub fn wrong(model: &Model, trace: Option<&Trace>) -> WrongOutputs {
    let fits = |dims: &[Dim], sizes: &[usize]| {
        dims.len() == sizes.len()
            && dims.iter().zip(sizes).all(|(dim, size)| !matches!(dim, Dim::Fixed(own) if own != size))
    };
    let if_wrong = |output: &ValueInfo| {
        let dims = output.shape.as_ref()?;
        let sizes = trace.and_then(|trace| traced(output, trace));
        sizes.is_none_or(|sizes| !fits(dims, sizes)).then(|| (output.name.clone(), sizes.map(<[usize]>::len)))
    };
    model.graph.outputs.iter().filter_map(if_wrong).collect()
}

/// A branch that was not taken cannot be checked, so no subgraph keeps its outputs' shapes. Returns how many changed.
pub fn correct(model: &mut Model, wrong: &WrongOutputs) -> usize {
    let mut own = std::mem::take(&mut model.graph.outputs);
    let mut changed = 0;
    model.graph.for_each_graph(&mut |graph| {
        changed += graph.outputs.iter_mut().filter_map(|output| output.shape.take()).count();
    });
    for output in &mut own {
        if let Some(rank) = wrong.get(&output.name) {
            output.shape = rank.map(|rank| vec![Dim::Unknown; rank]);
            changed += 1;
        }
    }
    model.graph.outputs = own;
    changed
}
