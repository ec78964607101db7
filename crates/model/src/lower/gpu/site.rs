//! One node of the source model, as a lowering rule sees it.

use tensor::Tensor;

use super::program::{Program, Value};
use super::refusal::Refusal;
use crate::graph::{Node, resolve_axis};
use crate::trace::{Fact, Facts};

/// Returns the node's output, in any shape with the right number of elements, or why wonnx cannot compute it.
pub type Rule = fn(&Program, &Site) -> Result<Value, Refusal>;

pub struct Site<'a> {
    pub node: &'a Node,
    pub facts: &'a Facts,
    pub value_of: &'a dyn Fn(&str) -> Option<Value>,
    /// Which output is wanted, and what the trace saw of it.
    pub output_index: usize,
    pub output: &'a Fact,
}

impl Site<'_> {
    pub fn optional(&self, index: usize) -> Option<Value> {
        (self.value_of)(self.node.input(index))
    }

    pub fn input(&self, index: usize) -> Result<Value, Refusal> {
        self.optional(index).ok_or(Refusal::MissingInput(index))
    }

    pub fn inputs(&self) -> Result<Vec<Value>, Refusal> {
        (0..self.node.inputs.len()).map(|index| self.input(index)).collect()
    }

    pub fn fact(&self, index: usize) -> Result<&Fact, Refusal> {
        self.facts.get(self.node.input(index)).ok_or(Refusal::MissingInput(index))
    }

    /// An input in its own type, which must not depend on the values of the model's inputs.
    pub fn constant(&self, index: usize) -> Result<&Tensor, Refusal> {
        let varies = || Refusal::InputVaries(self.node.input(index).into());
        self.fact(index)?.constant.as_ref().ok_or_else(varies)
    }

    pub fn is_constant(&self, index: usize) -> bool {
        self.constant(index).is_ok()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.node.int(name).is_some_and(|value| value != 0)
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.node.float(name).unwrap_or(default)
    }

    /// The `axis` attribute, counted from the front of `x`.
    pub fn axis(&self, x: &Value, default: i64) -> Result<usize, Refusal> {
        axis_of(x, self.node.int("axis").unwrap_or(default))
    }
}

pub fn axis_of(x: &Value, axis: i64) -> Result<usize, Refusal> {
    resolve_axis(axis, x.shape.len()).ok_or(Refusal::NoSuchAxis(axis))
}
