//! Tensors as rten holds them.

use rten::Value;
use rten_tensor::prelude::*;
use tensor::{DType, Tensor};

pub fn to_value(tensor: &Tensor) -> Option<Value> {
    let held = tensor.cast(tensor.dtype.on_cpu());
    let shape = tensor.shape.as_slice();
    match held.dtype {
        DType::F32 => Value::from_shape(shape, held.elements::<f32>().into_owned()).ok(),
        DType::I32 => Value::from_shape(shape, held.elements::<i32>().into_owned()).ok(),
        DType::I8 => Value::from_shape(shape, held.elements::<i8>().into_owned()).ok(),
        DType::U8 => Value::from_shape(shape, held.elements::<u8>().into_owned()).ok(),
        _ => None,
    }
}

/// Gives a sequence back as it came.
pub fn to_tensor(value: Value) -> Result<Tensor, Box<Value>> {
    macro_rules! take {
        ($dtype:ident, $tensor:ident) => {{
            let shape = $tensor.shape().to_vec();
            Ok(Tensor::from_elements(DType::$dtype, &shape, $tensor.into_data()))
        }};
    }
    match value {
        Value::FloatTensor(tensor) => take!(F32, tensor),
        Value::Int32Tensor(tensor) => take!(I32, tensor),
        Value::Int8Tensor(tensor) => take!(I8, tensor),
        Value::UInt8Tensor(tensor) => take!(U8, tensor),
        sequence => Err(sequence.into()),
    }
}
