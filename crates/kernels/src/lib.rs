//! Our own kernels. Each takes one fp32 tensor and makes another, on rayon's threads.

pub mod convolution;
mod lanes;
pub mod product;

use serde::{Deserialize, Serialize};

use convolution::Convolution;
use product::Product;

/// What a kernel is made from. Its file is this, and then a product's codes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KernelSpec {
    Product(product::ProductSpec),
    Convolution(Convolution),
}

impl KernelSpec {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("a recipe is plain data")
    }
}

pub enum Kernel {
    Product(Product),
    Convolution(Convolution),
}

pub struct Output {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{layer} cannot take a tensor of shape {shape:?}")]
pub struct ShapeMismatch {
    layer: String,
    shape: Vec<usize>,
}

impl Kernel {
    pub fn load(file: &[u8]) -> Option<Self> {
        Some(match postcard::take_from_bytes(file).ok()? {
            (KernelSpec::Product(spec), codes) => Self::Product(Product::new(&spec, codes)?),
            (KernelSpec::Convolution(convolution), _) => Self::Convolution(convolution),
        })
    }

    pub fn run(&self, shape: &[usize], values: &[f32]) -> Result<Output, ShapeMismatch> {
        match self {
            Self::Product(product) => product.run(shape, values),
            Self::Convolution(convolution) => convolution.run(shape, values),
        }
    }
}
