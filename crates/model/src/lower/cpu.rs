//! Lowering for rten. An ordinary model passes through as it is, with its axes free.

mod faults;
mod nbits;
mod optimizer;
mod rounding;
mod waypoints;
mod widen;

use contract::summary::Obstacle;
use tensor::DType;

pub(crate) use waypoints::MAX_DEPTH;

use super::{modernise, window};
use crate::graph::{Graph, Model, Node};
use crate::operators::{Expansion, composite};
use crate::rewrite::{Index, PassLog, rewrite};
use crate::trace::{Fact, Facts, Fault, Kernel, Sources, Trace, TraceError};
use crate::types;

/// Whether [`lower`] needs a trace of `model`, which then ties the build to the bound shapes.
pub fn needs_shapes(model: &Model) -> bool {
    let needs = |graph: &Graph| graph.all_nodes().any(depends_on_shapes) || rounding::needs_a_rank(graph);
    modernise(model).is_ok_and(|model| needs(&model.graph))
}

fn depends_on_shapes(node: &Node) -> bool {
    (node.rten_lacks() && matches!(node.operator().expansion, Some(Expansion::AtShapes(_))))
        || (faults::pads_wrongly(node) && window::needs_input_size(node))
}

/// The model that rten is given. A very deep one has more outputs than `model`.
pub fn lower(model: &Model, trace: Option<&Trace>, log: &mut PassLog) -> Result<Model, Obstacle> {
    let mut model = trace.map_or_else(|| modernise(model), |trace| Ok(trace.model.clone()))?;
    let none = Facts::new();
    let facts = trace.map_or(&none, |trace| &trace.facts);
    let varies = |node: &Node| facts.get(node.input(0)).is_some_and(|fact| fact.shape_from != Sources::NONE);
    if let Some(node) = model.graph.all_nodes().find(|node| depends_on_shapes(node) && varies(node)) {
        return Err(node.obstacle(Fault::SizeVaries));
    }
    log.run("Lower for rten", &mut model, |model| {
        let rewritten = rewrite_nodes(&mut model.graph, facts)? + widen::drop_float_casts(&mut model.graph);
        // rten's loader reads an unused weight too.
        if rewritten > 0 {
            model.graph.remove_dead();
        }
        Ok::<_, TraceError>(rewritten + optimizer::guard(&mut model.graph) + waypoints::add(&mut model.graph))
    })?;
    Ok(model)
}

/// Rewrites, or refuses, the nodes that rten gets wrong. The tracer applies it to each node before running it.
pub(crate) fn rewrite_nodes(graph: &mut Graph, facts: &Facts) -> Result<usize, TraceError> {
    graph.all_nodes().try_for_each(|node| node.check_familiar().map_err(|reason| Fault::from(reason).at(node)))?;
    let expanded = rewrite(graph, |node, emit| match node.rten_lacks() {
        false => Ok(()),
        true => match composite::recurrent::without_full_lengths(node, facts) {
            Some(plain) => {
                emit.finish(plain);
                Ok(())
            }
            None => composite::expand(node, emit, facts).map_err(|error| Fault::from(error).at(node)),
        },
    })?;
    let mut before = graph.clone();
    for input in before.inputs.iter_mut().filter(|input| input.dtype == DType::Unknown) {
        input.dtype = facts.get(&input.name).map_or(DType::Unknown, |fact| fact.dtype);
    }
    let around =
        faults::Surroundings { index: Index::of(&before), inputs: &before.inputs, types: types::infer(&before), facts };
    let mended = rewrite(graph, |node, emit| faults::mend(node, emit, &around).map_err(|fault| fault.at(node)))?;
    widen::change_refused_types(graph);
    Ok(expanded + mended)
}

/// The nodes that rten cannot run, judged without running anything.
pub fn obstacles(model: &Model) -> Vec<Obstacle> {
    let model = match modernise(model) {
        Ok(model) => model,
        Err(obstacle) => return vec![obstacle],
    };
    let (kernel, weights) = (Kernel::new(&model), model.graph.all_weights());
    let fact = |(name, dtype): (String, DType)| {
        let constant = weights.get(name.as_str()).map(|&weight| weight.clone());
        let shape = constant.as_ref().map(|weight| weight.shape.clone()).unwrap_or_default();
        (name, Fact { dtype, shape, constant, ..Fact::default() })
    };
    let facts: Facts = types::infer(&model.graph).into_iter().map(fact).collect();
    let mut found = Vec::new();
    // The nodes inside an `If` or a `Loop` answer for themselves.
    let judged = |node: &&Node| !depends_on_shapes(node) && !matches!(node.op.as_str(), "If" | "Loop");
    for node in model.graph.all_nodes().filter(judged) {
        let is_held = |dtype: &DType| dtype.is_numeric() || *dtype == DType::Unknown;
        let unheld = node.inputs.iter().filter_map(|input| Some(facts.get(input)?.dtype)).find(|dtype| !is_held(dtype));
        let unheld = unheld.map(|dtype| Fault::UnheldType(dtype).at(node));
        found.extend(kernel.accepts(node, &facts).err().or(unheld).map(|error| error.obstacle));
    }
    found
}
