//! Our own kernels. Each takes some of rten's values and makes others, on rayon's threads.

pub mod activation;
pub mod attention;
pub mod codes;
pub mod convolution;
mod curves;
pub mod elementwise;
pub mod epilogue;
mod lanes;
mod layout;
pub mod linear;
pub mod matrix;
mod tiles;

use std::borrow::Cow;

use rten::Value;
use rten_tensor::prelude::*;
use serde::{Deserialize, Serialize};

use attention::Attention;
use convolution::{Convolution, ConvolutionSpec};
use elementwise::Elementwise;
#[cfg(not(target_arch = "wasm32"))]
pub use lanes::emulate_byte_dot;
use linear::{Linear, LinearSpec};
pub use matrix::MatrixStore;
pub use tiles::arithmetic::{ByteDot, byte_dot};

/// What a kernel is made from. Its file is this, and then its weights, unless an earlier kernel had the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KernelSpec {
    Linear(LinearSpec),
    Convolution(ConvolutionSpec),
    Elementwise(Elementwise),
    Attention(Attention),
}

impl KernelSpec {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("a spec is plain data")
    }
}

pub enum Kernel {
    Linear(Linear),
    Convolution(Convolution),
    Elementwise(Elementwise),
    Attention(Attention),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{layer} cannot take {given}")]
pub struct ShapeMismatch {
    layer: String,
    given: String,
}

impl Kernel {
    /// With `saves_memory`, it keeps no larger form of its weights.
    pub fn load(file: &[u8], store: &mut MatrixStore, saves_memory: bool) -> Option<Self> {
        Some(match postcard::take_from_bytes(file).ok()? {
            (KernelSpec::Linear(spec), weights) => Self::Linear(Linear::new(spec, weights, store)?),
            (KernelSpec::Convolution(spec), weights) => {
                Self::Convolution(Convolution::new(spec, weights, saves_memory)?)
            }
            (KernelSpec::Elementwise(kernel), _) => Self::Elementwise(kernel),
            (KernelSpec::Attention(kernel), _) => Self::Attention(kernel),
        })
    }

    /// An input that is owned may be reused for an output.
    pub fn run(&self, mut inputs: Vec<Cow<Value>>) -> Result<Vec<Value>, ShapeMismatch> {
        let made = match self {
            Self::Linear(kernel) => kernel.run(&inputs).map(|made| vec![made]),
            Self::Convolution(kernel) => kernel.run(&inputs).map(|made| vec![made]),
            Self::Elementwise(kernel) => kernel.run(&inputs).map(|made| vec![made]),
            Self::Attention(kernel) => kernel.run(&mut inputs),
        };
        made.ok_or_else(|| {
            let shapes = Vec::from_iter(inputs.iter().map(|input| format!("{:?}", input.shape())));
            let tensors = if shapes.len() == 1 { "a tensor of shape" } else { "tensors of shapes" };
            ShapeMismatch { layer: self.describe(), given: format!("{tensors} {}", shapes.join(", ")) }
        })
    }

    fn describe(&self) -> String {
        match self {
            Self::Linear(kernel) => kernel.describe(),
            Self::Convolution(kernel) => kernel.describe(),
            Self::Elementwise(_) => "an elementwise layer".into(),
            Self::Attention(_) => "an attention".into(),
        }
    }
}
