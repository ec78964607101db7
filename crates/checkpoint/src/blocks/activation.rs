//! Activation functions, by Transformers' names.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use crate::Result;
use crate::net::{Module, Value};
use crate::settings::Settings;

#[derive(Clone, Copy, PartialEq)]
pub enum Activation {
    Gelu,
    GeluTanh,
    QuickGelu,
    Relu,
    Silu,
    Sigmoid,
    Tanh,
    Identity,
}

impl Activation {
    pub fn of(config: &Settings, key: &str, default: &str) -> Result<Self> {
        use Activation::*;
        let names = [
            ("gelu", Gelu),
            ("gelu_python", Gelu),
            ("gelu_new", GeluTanh),
            ("gelu_fast", GeluTanh),
            ("gelu_accurate", GeluTanh),
            ("gelu_pytorch_tanh", GeluTanh),
            ("quick_gelu", QuickGelu),
            ("relu", Relu),
            ("silu", Silu),
            ("swish", Silu),
            ("sigmoid", Sigmoid),
            ("tanh", Tanh),
            ("linear", Identity),
        ];
        config.choice(key, default, &names)
    }
}

impl Module<'_> {
    pub fn activate(&self, x: &str, activation: Activation) -> Value {
        let gated = |gate: &str| self.op("Mul", &[x, &self.op("Sigmoid", &[gate])]);
        match activation {
            Activation::Identity => x.into(),
            Activation::Relu => self.op("Relu", &[x]),
            Activation::Sigmoid => self.op("Sigmoid", &[x]),
            Activation::Tanh => self.op("Tanh", &[x]),
            Activation::Silu => gated(x),
            Activation::QuickGelu => gated(&self.with_float("Mul", x, 1.702)),
            Activation::Gelu => {
                let curve = self.op("Erf", &[&self.with_float("Div", x, SQRT_2)]);
                self.with_float("Mul", &self.op("Mul", &[x, &self.with_float("Add", &curve, 1.0)]), 0.5)
            }
            Activation::GeluTanh => {
                let half = self.with_float("Mul", x, 0.5);
                let cubic = self.with_float("Mul", &self.with_float("Pow", x, 3.0), 0.044_715);
                let curve = self.op("Tanh", &[&self.with_float("Mul", &self.sum(x, &cubic), FRAC_2_PI.sqrt())]);
                self.op("Mul", &[&half, &self.with_float("Add", &curve, 1.0)])
            }
        }
    }
}
