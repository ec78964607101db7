//! Runs one node on an engine other than rten, as a model of its own.

use async_trait::async_trait;
use indexmap::IndexSet;
use runner::EngineError;
use tensor::Tensors;

use super::{Cause, Facts, Fault, TraceError, Value};
use crate::graph::{Graph, Model, Node, ValueInfo};

/// An engine that computes in a model's own types, with its optimizer off.
#[async_trait(?Send)]
pub trait FallbackEngine {
    /// Gives the outputs that are tensors.
    async fn run(&self, model: &Model, feeds: &Tensors) -> Result<Tensors, EngineError>;
}

/// Returns one value for each output that has a name. `on_rten` is why rten did not give them.
pub async fn run<'a>(
    engine: &dyn FallbackEngine,
    whole: &Model,
    node: &Node,
    value_of: &dyn Fn(&str) -> Option<&'a Value>,
    facts: &Facts,
    on_rten: &TraceError,
) -> Result<Vec<Value>, TraceError> {
    let mut graph = Graph { nodes: vec![node.clone()], ..Graph::default() };
    let mut feeds = Tensors::new();
    for name in node.reads().into_iter().collect::<IndexSet<_>>() {
        let (held, fact) =
            value_of(name).and_then(Value::tensor).zip(facts.get(name)).ok_or_else(|| on_rten.clone())?;
        let tensor = held.cast(fact.dtype);
        // A weight may be of a type that cannot be fed.
        if fact.is_constant() {
            graph.weights.insert(name.into(), tensor);
        } else {
            graph.inputs.push(ValueInfo { name: name.into(), dtype: tensor.dtype, ..ValueInfo::default() });
            feeds.insert(name.into(), tensor);
        }
    }
    let names = || node.outputs.iter().filter(|name| !name.is_empty());
    graph.outputs = names().map(|name| ValueInfo { name: name.clone(), ..ValueInfo::default() }).collect();
    let model = Model { ir_version: whole.ir_version, opsets: whole.opsets.clone(), graph, ..Model::default() };
    let mut outputs = engine.run(&model, &feeds).await.map_err(|error| match error {
        EngineError::Run(reason) if on_rten.cause != Cause::FailsOnInputs => Fault::Fails(reason).at(node),
        _ => on_rten.clone(),
    })?;
    names().map(|name| outputs.swap_remove(name).map(Value::Tensor).ok_or_else(|| on_rten.clone())).collect()
}
