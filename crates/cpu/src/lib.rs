//! rten as an engine. It is apart from `model` so that the threaded worker is built without the builder.

use contract::timing::Engine;
use rten::{ModelOptions, NodeId, Value};
use rten_tensor::prelude::*;
use tensor::{DType, Tensor, Tensors};

/// Packing copies the weights, and past this size both copies would not fit in wasm's 4 GiB beside the file.
const PREPACK_LIMIT_BYTES: usize = 1_200_000_000;

pub struct Rten {
    model: rten::Model,
    inputs: Vec<(NodeId, Value)>,
    outputs: Vec<Value>,
}

impl Rten {
    /// `file` is a model that was lowered for the CPU.
    pub fn load(file: Vec<u8>, feeds: &Tensors, optimizer: bool) -> Result<Self, String> {
        let mut options = ModelOptions::with_all_ops();
        options.enable_optimization(optimizer).prepack_weights(file.len() < PREPACK_LIMIT_BYTES);
        let model = options.load(file).map_err(|error| error.to_string())?;
        let feed = |&id: &NodeId| {
            let name = name_of(&model, id);
            let tensor = feeds.get(name).ok_or_else(|| format!("input \"{name}\" was given no value"))?;
            Ok((id, to_value(tensor)?))
        };
        let inputs = model.input_ids().iter().map(feed).collect::<Result<_, String>>()?;
        Ok(Self { model, inputs, outputs: Vec::new() })
    }

    pub fn infer(&mut self) -> Result<(), String> {
        self.outputs.clear();
        let inputs = self.inputs.iter().map(|(id, value)| (*id, value.into())).collect();
        self.outputs = self.model.run(inputs, self.model.output_ids(), None).map_err(|error| error.to_string())?;
        Ok(())
    }
}

/// Loads `file`, and runs it once.
pub fn run_once(file: Vec<u8>, feeds: &Tensors, optimizer: bool) -> Result<Tensors, String> {
    let mut engine = Rten::load(file, feeds, optimizer)?;
    engine.infer()?;
    engine.outputs()
}

impl Engine for Rten {
    async fn run(&mut self) -> Result<(), String> {
        self.infer()
    }

    fn outputs(&self) -> Result<Tensors, String> {
        let output = |(&id, value): (&NodeId, &Value)| {
            let name = name_of(&self.model, id);
            Ok((name.into(), to_tensor(value.clone()).map_err(|_| format!("output \"{name}\" is not a tensor"))?))
        };
        self.model.output_ids().iter().zip(&self.outputs).map(output).collect()
    }
}

fn name_of(model: &rten::Model, id: NodeId) -> &str {
    model.node_info(id).and_then(|info| info.name()).unwrap_or_default()
}

fn to_value(tensor: &Tensor) -> Result<Value, String> {
    let (held, shape) = (tensor.cast(tensor.dtype.on_cpu()), tensor.shape.as_slice());
    match held.dtype {
        DType::F32 => Value::from_shape(shape, held.elements::<f32>().into_owned()).ok(),
        DType::I32 => Value::from_shape(shape, held.elements::<i32>().into_owned()).ok(),
        DType::I8 => Value::from_shape(shape, held.elements::<i8>().into_owned()).ok(),
        DType::U8 => Value::from_shape(shape, held.elements::<u8>().into_owned()).ok(),
        other => return Err(format!("rten does not compute on {other}")),
    }
    .ok_or_else(|| "a tensor's data does not fill its shape".into())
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
