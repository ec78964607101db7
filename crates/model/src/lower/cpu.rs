//! Lowering for rten.

use std::collections::HashMap;

use measure::summary::Obstacle;

use crate::graph::{Graph, Model};
use crate::rewrite::{PassLog, rewrite};
use crate::trace::{Fact, Trace};

/// Whether [`lower`] needs a trace of `model`, which then ties the build to the bound shapes.
pub fn needs_shapes(model: &Model) -> bool {
    model.graph.all_nodes().any(|node| node.op == "Resize" && node.text("mode") == Some("cubic"))
}

/// The model that rten is given.
pub fn lower(model: &Model, trace: Option<&Trace>, log: &mut PassLog) -> Result<Model, Obstacle> {
    let mut model = trace.map_or_else(|| super::modernise(model), |trace| Ok(trace.model.clone()))?;
    let none = HashMap::new();
    log.run("Lower for rten", &mut model, |model| rewrite_nodes(&mut model.graph, trace.map_or(&none, |t| &t.facts)))?;
    Ok(model)
}

/// Rewrites, or refuses, the nodes that rten gets wrong. The tracer applies it to each node before running it.
pub fn rewrite_nodes(graph: &mut Graph, _facts: &HashMap<String, Fact>) -> Result<usize, Obstacle> {
    rewrite(graph, |_, _| Ok(()))
}

/// The operators that rten cannot run, judged without running anything: one node for each operator and reason.
pub fn obstacles(_model: &Model) -> Vec<Obstacle> {
    Vec::new()
}
