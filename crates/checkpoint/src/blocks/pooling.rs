//! From a vector for each token to one for each text. Weights are batch × tokens.

use model::graph::Node;

use crate::net::{Module, Value};

impl Module<'_> {
    pub fn first_token(&self, states: &str) -> Value {
        self.pick(states, 1, 0)
    }

    /// Of each text's weights. It is never 0.
    pub fn total(&self, weights: &str) -> Value {
        self.with_float("Max", &self.reduce("ReduceSum", weights, 1, true), 1e-9)
    }

    pub fn weighted_sum(&self, states: &str, weights: &str) -> Value {
        self.reduce("ReduceSum", &self.op("Mul", &[states, &self.with_ints("Unsqueeze", weights, &[2])]), 1, false)
    }

    pub fn weighted_mean(&self, states: &str, weights: &str) -> Value {
        self.op("Div", &[&self.weighted_sum(states, weights), &self.total(weights)])
    }

    /// The first token that has the largest of the `numbers`.
    pub fn token_at_largest(&self, states: &str, numbers: &str) -> Value {
        let place = self.node(Node::new("ArgMax", &[numbers], &[]).with("axis", 1).with("keepdims", 1));
        self.weighted_sum(states, &self.to_floats(&self.op("Equal", &[&self.places(numbers), &place])))
    }

    pub fn unit_length(&self, x: &str) -> Value {
        self.op("Div", &[x, &self.with_float("Max", &self.reduce("ReduceL2", x, -1, true), 1e-12)])
    }
}
