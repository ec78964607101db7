//! How a model's own inputs and outputs map to those of its lowered form, which are all flat `f32`.

use serde::{Deserialize, Serialize};
use tensor::{DType, Tensor, Tensors};

/// Whole numbers up to this size are exact as `f32`.
pub const LARGEST_EXACT: f64 = (1 << 24) as f64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wiring {
    /// Only those that the lowered model reads.
    pub inputs: Vec<Port>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub lowered_name: String,
    /// Where its elements start in that value, which other outputs may share.
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Output {
    Computed(Port),
    Constant(String, Tensor),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WiringError {
    #[error("Input \"{0}\" was given no value. Give one for each of the model's inputs.")]
    MissingInput(String),
    #[error(
        "Input \"{name}\" has shape {given:?}, and the build for wonnx is for {built:?}. Build it again at these sizes."
    )]
    OtherShape { name: String, given: Vec<usize>, built: Vec<usize> },
    #[error(
        "Input \"{0}\" has whole numbers over 2^24, which wonnx cannot hold exactly. \
         Use smaller values, or another engine."
    )]
    Inexact(String),
    #[error("wonnx gave no output \"{name}\" of shape {shape:?}. Use another engine.")]
    MissingOutput { name: String, shape: Vec<usize> },
}

impl Output {
    pub fn name(&self) -> String {
        let (Self::Computed(Port { name, .. }) | Self::Constant(name, _)) = self;
        name.clone()
    }
}

impl Wiring {
    /// Drops the inputs that are not among those `read`, by their lowered names.
    pub fn keep_inputs_of<'a>(&mut self, read: impl Iterator<Item = &'a String>) {
        let read = Vec::from_iter(read);
        self.inputs.retain(|port| read.contains(&&port.lowered_name));
    }

    /// The lowered model's feeds, from the model's own.
    pub fn feeds(&self, feeds: &Tensors) -> Result<Tensors, WiringError> {
        let lower = |Port { name, shape, lowered_name, .. }: &Port| {
            let feed = feeds.get(name).ok_or_else(|| WiringError::MissingInput(name.clone()))?;
            if feed.shape != *shape {
                return Err(WiringError::OtherShape {
                    name: name.clone(),
                    given: feed.shape.clone(),
                    built: shape.clone(),
                });
            }
            if feed.dtype.is_integer() && feed.max_abs() > LARGEST_EXACT {
                return Err(WiringError::Inexact(name.clone()));
            }
            Ok((lowered_name.clone(), feed.cast(DType::F32).reshaped(&[feed.len()])))
        };
        self.inputs.iter().map(lower).collect()
    }

    /// The model's own outputs, from the engine's.
    pub fn outputs(&self, engine_outputs: &Tensors) -> Result<Tensors, WiringError> {
        let restore = |output: &Output| match output {
            Output::Constant(name, tensor) => Ok((name.clone(), tensor.clone())),
            Output::Computed(Port { name, dtype, shape, lowered_name, offset }) => {
                let end = offset + shape.iter().product::<usize>();
                let joined = engine_outputs.get(lowered_name).filter(|joined| joined.len() >= end);
                let joined =
                    joined.ok_or_else(|| WiringError::MissingOutput { name: name.clone(), shape: shape.clone() })?;
                let data = joined.cast(DType::F32).data.slice(offset * size_of::<f32>()..end * size_of::<f32>());
                Ok((name.clone(), Tensor { dtype: DType::F32, shape: shape.clone(), data }.cast(*dtype)))
            }
        };
        self.outputs.iter().map(restore).collect()
    }
}
