//! Runs a layer whose weight is made only once the layer's input is known.

use async_trait::async_trait;
use tensor::Tensor;

use super::{Fact, Fault, TraceError, Tracer, Value};
use crate::graph::Node;

/// Gives a node its second input, where the model defines no such value.
#[async_trait(?Send)]
pub trait WeightSupplier {
    /// `input` is the node's first. `held_bytes` is what the trace holds of computed values while it waits.
    async fn weight(&self, name: &str, input: &Tensor, held_bytes: usize) -> Tensor;
}

impl<'a> Tracer<'a> {
    pub(super) fn supplier_for(&self, node: &Node) -> Option<&'a dyn WeightSupplier> {
        self.options.supplier.filter(|_| !node.input(1).is_empty() && !self.facts.contains_key(node.input(1)))
    }

    pub(super) async fn run_supplied(&mut self, node: &Node, supplier: &dyn WeightSupplier) -> Result<(), TraceError> {
        let name = node.input(1);
        let input =
            self.values.get(node.input(0)).and_then(Value::tensor).ok_or_else(|| Fault::MissingInput.at(node))?;
        let computed = self.values.iter().filter(|(name, _)| self.facts[*name].constant.is_none());
        let held_bytes = computed.filter_map(|(_, value)| Some(value.tensor()?.data.len())).sum();
        let weight = supplier.weight(name, input, held_bytes).await;
        let dtype = self.facts[node.input(0)].dtype;
        let fact = Fact { dtype, shape: weight.shape.clone(), constant: Some(weight.clone()), ..Fact::default() };
        self.facts.insert(name.into(), fact);
        self.values.insert(name.into(), Value::Tensor(weight));
        self.run_node(node).await?;
        self.facts.remove(name);
        self.values.remove(name);
        Ok(())
    }
}
