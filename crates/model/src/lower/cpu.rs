//! Lowering for rten. An ordinary model passes through as it is, with its axes free.

mod faults;
mod kernel_matchers;
mod nbits;
mod optimizer;
mod rounding;
mod waypoints;
mod widen;

use contract::reports::Obstacle;
use contract::settings::Kernels;
use runner::plan::Kind;
use tensor::DType;

pub(crate) use waypoints::MAX_DEPTH;

use super::segments::{File, Segment, Segmented, names};
use super::{modernise, window};
use crate::graph::{Graph, Model, Node};
use crate::operators::{Expansion, composite};
use crate::rewrite::{Index, Outcome, PassLog, rewrite};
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
    Ok(lower_modern(modern(model, trace)?, trace.map_or(&Facts::new(), |trace| &trace.facts), log)?.0)
}

fn modern(model: &Model, trace: Option<&Trace>) -> Result<Model, Obstacle> {
    trace.map_or_else(|| modernise(model), |trace| Ok(trace.model.clone()))
}

/// What the CPU engine loads.
pub fn segmented(
    model: &Model,
    trace: Option<&Trace>,
    kernels: Kernels,
    log: &mut PassLog,
) -> Result<Segmented, Obstacle> {
    let inputs = names(&model.graph.inputs);
    let outputs = names(&model.graph.outputs);
    let (mut lowered, unguarded) =
        lower_modern(modern(model, trace)?, trace.map_or(&Facts::new(), |own| &own.facts), log)?;
    let Some(kernel_matchers::Matched { segments, count, words }) =
        (kernels == Kernels::Tuned).then(|| kernel_matchers::match_layers(&unguarded)).flatten()
    else {
        let whole = Segment { writes: outputs.clone(), ..Segment::of(Kind::Rten, lowered, File::Graph(Vec::new())) };
        return Ok(Segmented { inputs, outputs, segments: vec![whole], decoder: None });
    };
    let segmented = Segmented { inputs, outputs, segments, decoder: None };
    let note = Some(words);
    let outcome = Outcome { rewrites: count, note };
    log.run("Use our own kernels", &mut lowered, |_| Ok::<_, Obstacle>(outcome))?;
    Ok(segmented)
}

/// A piece of a traced model, which is not yet lowered.
pub(super) fn lower_piece(piece: Model, facts: &Facts) -> Result<Segment, Obstacle> {
    let writes = names(&piece.graph.outputs);
    let (lowered, _) = lower_modern(piece, facts, &mut PassLog::default())?;
    Ok(Segment { writes, ..Segment::of(Kind::Rten, lowered, File::Graph(Vec::new())) })
}

/// A piece of a model that is lowered, but not yet guarded.
fn for_rten(mut piece: Model) -> Segment {
    let writes = names(&piece.graph.outputs);
    optimizer::guard(&mut piece.graph);
    waypoints::add(&mut piece.graph);
    Segment { writes, ..Segment::of(Kind::Rten, piece, File::Graph(Vec::new())) }
}

/// Returns it as it was before it was guarded from the optimizer too.
fn lower_modern(mut model: Model, facts: &Facts, log: &mut PassLog) -> Result<(Model, Model), Obstacle> {
    let varies = |node: &Node| facts.get(node.input(0)).is_some_and(|fact| fact.shape_from != Sources::NONE);
    if let Some(node) = model.graph.all_nodes().find(|node| depends_on_shapes(node) && varies(node)) {
        return Err(node.obstacle(Fault::SizeVaries));
    }
    let mut unguarded = Model::default();
    log.run("Lower for rten", &mut model, |model| {
        let rewritten = rewrite_nodes(&mut model.graph, facts)? + widen::drop_float_casts(&mut model.graph);
        // rten's loader reads an unused weight too.
        if rewritten > 0 {
            model.graph.remove_dead();
        }
        unguarded = model.clone();
        Ok::<_, TraceError>(rewritten + optimizer::guard(&mut model.graph) + waypoints::add(&mut model.graph))
    })?;
    Ok((model, unguarded))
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
        faults::GraphContext { index: Index::of(&before), inputs: &before.inputs, types: types::infer(&before), facts };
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
    let kernel = Kernel::new(&model);
    let weights = model.graph.all_weights();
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
