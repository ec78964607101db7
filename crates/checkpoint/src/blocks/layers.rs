//! The layers that have weights: linear ones, tables, norms and MLPs.

use model::graph::Node;

use super::Activation;
use crate::Result;
use crate::net::{Module, Value};
use crate::recipe::{Form, Recipe};

/// A normalisation over the last axis.
#[derive(Clone, Copy)]
pub struct Norm {
    pub width: usize,
    epsilon: f64,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Layer { has_bias: bool },
    RootMeanSquare(Form),
}

impl Norm {
    pub fn layer(width: usize, epsilon: f64) -> Self {
        Self::layer_with(width, epsilon, true)
    }

    pub fn layer_with(width: usize, epsilon: f64, has_bias: bool) -> Self {
        Self { width, epsilon, kind: Kind::Layer { has_bias } }
    }

    pub fn rms(width: usize, epsilon: f64, weight: Form) -> Self {
        Self { width, epsilon, kind: Kind::RootMeanSquare(weight) }
    }

    pub fn over(self, width: usize) -> Self {
        Self { width, ..self }
    }
}

impl Module<'_> {
    pub fn linear(&self, x: &str, [inputs, outputs]: [usize; 2], has_bias: bool) -> Result<Value> {
        let name = self.name_of("weight");
        let recipe = self.net.weights.take(&name, &[outputs, inputs], false)?;
        let matrix = match self.net.attached(&recipe) {
            // It is tied to a table, and the file holds that once.
            Some(table) => self.transpose(&table, &[1, 0]),
            None => self.net.attach(name, Recipe { form: Form::Transposed, ..recipe }),
        };
        let product = self.op("MatMul", &[x, &matrix]);
        if has_bias { self.add_bias(&product, outputs) } else { Ok(product) }
    }

    /// GPT-2's linear layer, whose matrix has a row for each input.
    pub fn transposed_linear(&self, x: &str, shape: [usize; 2]) -> Result<Value> {
        self.add_bias(&self.op("MatMul", &[x, &self.weight("weight", &shape)?]), shape[1])
    }

    pub fn add_bias(&self, x: &str, width: usize) -> Result<Value> {
        Ok(self.sum(x, &self.weight("bias", &[width])?))
    }

    pub fn embed(&self, ids: &str, shape: [usize; 2]) -> Result<Value> {
        Ok(self.op("Gather", &[&self.weight("weight", &shape)?, ids]))
    }

    pub fn norm(&self, x: &str, Norm { width, epsilon, kind }: Norm) -> Result<Value> {
        match kind {
            Kind::Layer { has_bias } => {
                let mut node = Node::new("LayerNormalization", &[x, &self.weight("weight", &[width])?], &[]);
                node.inputs.extend(has_bias.then(|| self.weight("bias", &[width])).transpose()?);
                Ok(self.node(node.with("axis", -1).with("epsilon", epsilon as f32)))
            }
            Kind::RootMeanSquare(form) => {
                let mean = self.reduce("ReduceMean", &self.with_float("Pow", x, 2.0), -1, true);
                let normal = self.op("Div", &[x, &self.op("Sqrt", &[&self.with_float("Add", &mean, epsilon)])]);
                Ok(self.op("Mul", &[&normal, &self.weight_as("weight", &[width], form)?]))
            }
        }
    }

    /// Through the layers of these names, from `width` to `inner` and back.
    pub fn mlp(
        &self,
        x: &str,
        [up, down]: [&str; 2],
        [width, inner]: [usize; 2],
        activation: Activation,
        has_bias: bool,
    ) -> Result<Value> {
        let raised = self.at(up).linear(x, [width, inner], has_bias)?;
        // The activation belongs to the module that holds the first layer.
        let owner = self.at(up.rsplit_once('.').map_or("", |(owner, _)| owner));
        self.at(down).linear(&owner.activate(&raised, activation), [inner, width], has_bias)
    }

    pub fn gated_mlp(
        &self,
        x: &str,
        [gate, up, down]: [&str; 3],
        [width, inner]: [usize; 2],
        activation: Activation,
        has_bias: bool,
    ) -> Result<Value> {
        let gates = self.activate(&self.at(gate).linear(x, [width, inner], has_bias)?, activation);
        let raised = self.at(up).linear(x, [width, inner], has_bias)?;
        self.at(down).linear(&self.op("Mul", &[&gates, &raised]), [inner, width], has_bias)
    }

    /// The same, with the first two layers in one matrix.
    pub fn joint_gated_mlp(
        &self,
        x: &str,
        [both, down]: [&str; 2],
        [width, inner]: [usize; 2],
        activation: Activation,
        has_bias: bool,
    ) -> Result<Value> {
        let [gates, raised] = self.split(&self.at(both).linear(x, [width, 2 * inner], has_bias)?, inner);
        self.at(down).linear(&self.op("Mul", &[&self.activate(&gates, activation), &raised]), [inner, width], has_bias)
    }
}
