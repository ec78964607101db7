//! Runs one node on rten, as a model of its own whose inputs are borrowed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexSet;
use rten::{ModelOptions, ValueView};
use tensor::{DType, Tensor};

use super::{Fact, Facts, Fault, TraceError, size_guard};
use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::{file, lower};

#[derive(Clone, Debug)]
pub enum Value {
    Tensor(Tensor),
    Sequence(Rc<rten::Value>),
}

impl Value {
    pub fn tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}

pub struct Kernel {
    options: ModelOptions,
    header: Model,
}

impl Kernel {
    /// For nodes of `model`, whose opsets it takes.
    pub fn new(model: &Model) -> Self {
        let mut options = ModelOptions::with_all_ops();
        options.enable_optimization(false);
        Self { options, header: Model { opsets: model.opsets.clone(), ..Model::default() } }
    }

    /// Evaluates a node on constants, one for each of its inputs. Outputs are in the types that rten holds them in.
    pub fn evaluate(&self, node: &Node, inputs: &[Option<&Tensor>]) -> Result<Vec<Tensor>, TraceError> {
        let given = || node.inputs.iter().zip(inputs).filter_map(|(name, tensor)| Some((name.clone(), (*tensor)?)));
        let values: HashMap<String, Value> = given().map(|(name, t)| (name, Value::Tensor(t.clone()))).collect();
        let fact =
            |t: &Tensor| Fact { dtype: t.dtype, shape: t.shape.clone(), constant: Some(t.clone()), ..Fact::default() };
        let facts = given().map(|(name, tensor)| (name, fact(tensor))).collect();
        let outputs = self.run(node, &|name| values.get(name), &facts)?;
        outputs.iter().map(|value| value.tensor().cloned().ok_or_else(|| Fault::MakesSequence.at(node))).collect()
    }

    /// Returns one value for each output that has a name.
    pub fn run<'a>(
        &self,
        node: &Node,
        value_of: &dyn Fn(&str) -> Option<&'a Value>,
        facts: &Facts,
    ) -> Result<Vec<Value>, TraceError> {
        let tensors: Vec<_> = node.inputs.iter().map(|name| value_of(name).and_then(Value::tensor)).collect();
        size_guard::check(node, &tensors).map_err(|limit| Fault::from(limit).at(node))?;
        let reads: IndexSet<&str> = node.reads().into_iter().collect();
        let held = reads.iter().map(|&name| RtenInput::new(value_of(name).ok_or(Fault::MissingInput)?));
        let held: Vec<RtenInput> = held.collect::<Result<_, _>>().map_err(|fault| fault.at(node))?;
        let model = self.load(node, facts)?;
        let views = held.iter().map(RtenInput::view).collect::<Result<Vec<_>, _>>().map_err(|fault| fault.at(node))?;
        let inputs = model.input_ids().iter().copied().zip(views.into_iter().map(Into::into)).collect();
        let outputs = model.run(inputs, model.output_ids(), None).map_err(|error| Fault::of_run(error).at(node))?;
        Ok(outputs.into_iter().map(from_rten).collect())
    }

    /// Whether rten knows the operator and its attributes.
    pub fn accepts(&self, node: &Node, facts: &Facts) -> Result<(), TraceError> {
        self.load(node, facts).map(drop)
    }

    fn load(&self, node: &Node, facts: &Facts) -> Result<rten::Model, TraceError> {
        let untyped = |name: &str| ValueInfo { name: name.into(), ..ValueInfo::default() };
        let mut graph = Graph {
            inputs: node.reads().into_iter().collect::<IndexSet<_>>().into_iter().map(untyped).collect(),
            outputs: node.outputs.iter().filter(|name| !name.is_empty()).map(|name| untyped(name)).collect(),
            nodes: vec![node.clone()],
            ..Graph::default()
        };
        lower::cpu::rewrite_nodes(&mut graph, facts)?;
        let bytes = file::encode(&Model { graph, ..self.header.clone() });
        self.options.load(bytes).map_err(|error| Fault::of_load(error).at(node))
    }
}

/// A value in a form that rten can borrow.
enum RtenInput<'a> {
    Floats(&'a [usize], Cow<'a, [f32]>),
    Ints(&'a [usize], Cow<'a, [i32]>),
    Signed(&'a [usize], &'a [i8]),
    Unsigned(&'a [usize], &'a [u8]),
    Sequence(&'a rten::Value),
}

impl<'a> RtenInput<'a> {
    fn new(value: &'a Value) -> Result<Self, Fault> {
        let tensor = match value {
            Value::Tensor(tensor) => tensor,
            Value::Sequence(sequence) => return Ok(Self::Sequence(sequence)),
        };
        Ok(match (tensor.dtype, tensor.dtype.on_cpu()) {
            (DType::F32, _) => Self::Floats(&tensor.shape, tensor.elements()),
            (DType::I32, _) => Self::Ints(&tensor.shape, tensor.elements()),
            (DType::I8, _) => Self::Signed(&tensor.shape, bytemuck::cast_slice(&tensor.data)),
            (DType::U8, _) => Self::Unsigned(&tensor.shape, &tensor.data),
            (_, DType::F32) => Self::Floats(&tensor.shape, tensor.to_f32s().into()),
            (_, DType::I32) => Self::Ints(&tensor.shape, tensor.cast(DType::I32).elements().into_owned().into()),
            (other, _) => return Err(Fault::UnheldType(other)),
        })
    }

    fn view(&self) -> Result<ValueView<'_>, Fault> {
        match self {
            Self::Floats(shape, elements) => ValueView::from_shape(*shape, elements.as_ref()).ok(),
            Self::Ints(shape, elements) => ValueView::from_shape(*shape, elements.as_ref()).ok(),
            Self::Signed(shape, elements) => ValueView::from_shape(*shape, elements).ok(),
            Self::Unsigned(shape, elements) => ValueView::from_shape(*shape, elements).ok(),
            Self::Sequence(sequence) => Some(sequence.as_view()),
        }
        .ok_or(Fault::ShortData)
    }
}

fn from_rten(value: rten::Value) -> Value {
    cpu::to_tensor(value).map_or_else(|sequence| Value::Sequence(Rc::from(sequence)), Value::Tensor)
}
