//! Typed, shaped, shared bytes: the one tensor type that models, inputs and engines have in common.

mod dtype;
pub mod wire;

use std::borrow::Cow;

use bytemuck::Pod;
use bytes::Bytes;
use half::{bf16, f16};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use dtype::DType;

/// Tensors by name, in the order in which the model lists them.
pub type Tensors = IndexMap<String, Tensor>;

/// Elements are row-major and little-endian, as in ONNX's `raw_data`, but for [strings](Tensor::strings). A clone shares them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub data: Bytes,
}

struct Elements<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Elements<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Evaluates `$body` with `$values` iterating over the tensor's elements as their own Rust type, halves as `f32`.
macro_rules! with_values {
    ($tensor:expr, $values:ident => $body:expr) => {
        with_values!($tensor, $values => $body;
            F32: f32 = |v| v, F64: f64 = |v| v, F16: f16 = f16::to_f32, BF16: bf16 = bf16::to_f32,
            I8: i8 = |v| v, I16: i16 = |v| v, I32: i32 = |v| v, I64: i64 = |v| v,
            Bool: u8 = |v| u8::from(v != 0), U8: u8 = |v| v, U16: u16 = |v| v, U32: u32 = |v| v, U64: u64 = |v| v)
    };
    ($tensor:expr, $values:ident => $body:expr; $($dtype:ident: $element:ty = $widen:expr),*) => {
        match $tensor.dtype {
            $(DType::$dtype => {
                let chunks = $tensor.data.chunks_exact(size_of::<$element>());
                let $values = chunks.map(bytemuck::pod_read_unaligned::<$element>).map($widen);
                $body
            })*
            _ => Default::default(),
        }
    };
}

// The same cast is expanded for every element type, its own included.
#[allow(clippy::unnecessary_cast)]
impl Tensor {
    /// Takes `elements` without a copy. `T` must be laid out as `dtype` is.
    pub fn from_elements<T: Pod + Send>(dtype: DType, shape: &[usize], elements: Vec<T>) -> Self {
        Self { dtype, shape: shape.to_vec(), data: Bytes::from_owner(Elements(elements)) }
    }

    pub fn f32s(shape: &[usize], values: Vec<f32>) -> Self {
        Self::from_elements(DType::F32, shape, values)
    }

    pub fn i64s(shape: &[usize], values: Vec<i64>) -> Self {
        Self::from_elements(DType::I64, shape, values)
    }

    /// Each element is UTF-8, or whatever other bytes a file held.
    pub fn strings(shape: &[usize], values: &[Bytes]) -> Self {
        let data = postcard::to_allocvec(values).expect("strings are plain data").into();
        Self { dtype: DType::String, shape: shape.to_vec(), data }
    }

    /// Empty unless the type is `String`.
    pub fn to_strings(&self) -> Vec<Bytes> {
        (self.dtype == DType::String).then(|| postcard::from_bytes(&self.data).ok()).flatten().unwrap_or_default()
    }

    pub fn zeros(dtype: DType, shape: &[usize]) -> Self {
        Self::from_f64s(dtype, shape, std::iter::repeat_n(0.0, shape.iter().product()))
    }

    pub fn scalar(dtype: DType, value: f64) -> Self {
        Self::from_f64s(dtype, &[], [value])
    }

    /// Rounds to the nearest float, truncates and saturates to an integer. Empty unless `dtype` is numeric.
    pub fn from_f64s(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        macro_rules! narrow {
            ($convert:expr) => {
                Self::from_elements(dtype, shape, values.into_iter().map($convert).collect())
            };
        }
        match dtype {
            DType::F32 => narrow!(|v| v as f32),
            DType::F64 => narrow!(|v| v),
            DType::F16 => narrow!(f16::from_f64),
            DType::BF16 => narrow!(bf16::from_f64),
            DType::I8 => narrow!(|v| v as i8),
            DType::I16 => narrow!(|v| v as i16),
            DType::I32 => narrow!(|v| v as i32),
            DType::I64 => narrow!(|v| v as i64),
            DType::U8 => narrow!(|v| v as u8),
            DType::U16 => narrow!(|v| v as u16),
            DType::U32 => narrow!(|v| v as u32),
            DType::U64 => narrow!(|v| v as u64),
            DType::Bool => narrow!(|v| u8::from(v != 0.0)),
            _ => Self { dtype, shape: shape.to_vec(), data: Bytes::new() },
        }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements as `T`, copied only when the bytes are not aligned for it.
    pub fn elements<T: Pod>(&self) -> Cow<'_, [T]> {
        bytemuck::try_cast_slice(&self.data)
            .map_or_else(|_| Cow::Owned(bytemuck::pod_collect_to_vec(&self.data)), Cow::Borrowed)
    }

    /// Like the other `to_*` methods, empty unless the type is numeric.
    pub fn to_f32s(&self) -> Vec<f32> {
        with_values!(self, values => values.map(|v| v as f32).collect())
    }

    pub fn to_f64s(&self) -> Vec<f64> {
        with_values!(self, values => values.map(|v| v as f64).collect())
    }

    pub fn to_i64s(&self) -> Vec<i64> {
        with_values!(self, values => values.map(|v| v as i64).collect())
    }

    /// The value of a tensor that has exactly one.
    pub fn item(&self) -> Option<f64> {
        (self.len() == 1).then(|| self.to_f64s().pop()).flatten()
    }

    /// The largest finite magnitude, or 0.
    pub fn max_abs(&self) -> f64 {
        with_values!(self, values => values
            .map(|v| (v as f64).abs())
            .fold(0.0, |max, v| if v > max && v < f64::INFINITY { v } else { max }))
    }

    /// Converts as [`Tensor::from_f64s`] does, with no copy when the type is already right.
    pub fn cast(&self, dtype: DType) -> Self {
        match dtype {
            _ if dtype == self.dtype => self.clone(),
            DType::F32 => Self::f32s(&self.shape, self.to_f32s()),
            DType::I64 => Self::i64s(&self.shape, self.to_i64s()),
            _ => {
                let cast: Option<Self> =
                    with_values!(self, values => Some(Self::from_f64s(dtype, &self.shape, values.map(|v| v as f64))));
                cast.unwrap_or_else(|| Self::from_f64s(dtype, &self.shape, []))
            }
        }
    }

    /// One step along the first axis, which it keeps.
    pub fn row(&self, row: usize) -> Self {
        let rows = self.shape[0];
        let shape = [&[1], &self.shape[1..]].concat();
        match self.dtype {
            DType::String => Self::strings(&shape, &self.to_strings()[row * self.len() / rows..][..self.len() / rows]),
            dtype => Self {
                dtype,
                shape,
                data: self.data.slice(self.data.len() / rows * row..).slice(..self.data.len() / rows),
            },
        }
    }

    pub fn reshaped(&self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), ..self.clone() }
    }
}

/// The first of the largest. `None` where there is a NaN.
pub fn top(values: &[f32]) -> Option<usize> {
    let keep_larger = |best: usize, (at, value): (usize, &f32)| {
        (!value.is_nan()).then_some(if *value > values[best] { at } else { best })
    };
    values.iter().enumerate().try_fold(0, keep_larger).filter(|_| !values.is_empty())
}

/// The number of elements in `shape`, saturating where a file's claim would overflow.
pub fn element_count(shape: &[usize]) -> u64 {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn casts_round_saturate_and_normalise() {
        let x = Tensor::f32s(&[4], vec![-1.7, 0.0, 0.1, 3e9]);
        assert_eq!(x.cast(DType::I32).to_i64s(), [-1, 0, 0, i64::from(i32::MAX)]);
        assert_eq!(x.cast(DType::Bool).data[..], [1, 0, 1, 1]);
        assert_eq!(x.cast(DType::F16).to_f32s(), [-1.700_195_3, 0.0, 0.099_975_586, f32::INFINITY]);
        assert_eq!(x.cast(DType::F16).max_abs(), 1.700_195_312_5);
    }

    #[test]
    fn reads_bytes_that_are_not_aligned() {
        let bytes = Bytes::from([&[0][..], &2.5f32.to_le_bytes()].concat());
        let x = Tensor { dtype: DType::F32, shape: vec![], data: bytes.slice(1..) };
        assert_eq!(x.elements::<f32>()[..], [2.5]);
        assert_eq!(x.item(), Some(2.5));
    }
}
