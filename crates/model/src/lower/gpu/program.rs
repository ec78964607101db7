//! The lowered graph while it is built: a list of wonnx's shaders over flat buffers of floats.
//!
//! A reshape costs nothing here, and an operation on constants is evaluated at once, since wonnx would open a second
//! device to fold it.

use std::cell::{Ref, RefCell};

use tensor::{DType, Tensor, element_count};

use super::quantised::CodeCounts;
use super::refusal::Refusal;
use super::tuned;
use crate::graph::{Model, Node};
use crate::provenance::Provenance;
use crate::trace::Kernel;

pub const OPSET: i64 = 13;
/// The workgroups of one dispatch, along one axis.
pub const MAX_WORKGROUPS: usize = 65_535;
pub const MAX_INVOCATIONS: u64 = MAX_WORKGROUPS as u64 * 256;
/// What one of our shaders may write: 1 GiB.
const MAX_ELEMENTS: u64 = 1 << 28;

/// Whose shaders a program is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shaders {
    Stock,
    Tuned,
    /// Ours, on an adapter with `shader-f16`. What the model has in fp16 stays so.
    TunedInFp16,
}

#[derive(Clone, Debug)]
pub enum Source {
    Constant(Tensor),
    Step(usize),
    Cache(Cache),
}

/// A decoder's keys or values, in a buffer that stays on the GPU from one run to the next.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    pub number: usize,
    /// The one that runs along its slots.
    pub axis: usize,
    /// The input that gives the first free slot.
    pub free_slot: usize,
    pub dtype: DType,
}

/// A buffer, seen at a shape.
#[derive(Clone, Debug)]
pub struct Value {
    pub source: Source,
    pub shape: Vec<usize>,
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self { shape: tensor.shape.clone(), source: Source::Constant(tensor) }
    }
}

impl Value {
    pub fn scalar(value: f32) -> Self {
        Tensor::f32s(&[], vec![value]).into()
    }

    /// A constant whose elements are a function of their flat index.
    pub fn table(shape: &[usize], element: impl Fn(usize) -> f32) -> Self {
        Tensor::f32s(shape, (0..shape.iter().product()).map(element).collect()).into()
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn view(&self, shape: &[usize]) -> Self {
        Self { source: self.source.clone(), shape: shape.to_vec() }
    }

    pub fn flat(&self) -> Self {
        self.view(&[self.len()])
    }

    pub fn constant(&self) -> Option<Tensor> {
        if let Source::Constant(tensor) = &self.source { Some(tensor.reshaped(&self.shape)) } else { None }
    }

    /// The value of a constant with one element.
    pub fn item(&self) -> Option<f32> {
        self.constant()?.item().map(|item| item as f32)
    }

    pub fn step(&self) -> Option<usize> {
        if let Source::Step(step) = self.source { Some(step) } else { None }
    }

    pub fn cache(&self) -> Option<Cache> {
        if let Source::Cache(cache) = self.source { Some(cache) } else { None }
    }

    /// The element counts before, in and after a run of axes.
    pub fn around(&self, axes: std::ops::Range<usize>) -> [usize; 3] {
        [&self.shape[..axes.start], &self.shape[axes.clone()], &self.shape[axes.end..]].map(|s| s.iter().product())
    }
}

/// One of wonnx's dispatches or a part of one of ours, or with no inputs, one input of the model.
#[derive(Clone)]
pub struct Step {
    /// The operator and attributes, with the name and the origins of the node that it came from.
    pub node: Node,
    pub inputs: Vec<Value>,
    pub shape: Vec<usize>,
    pub dtype: DType,
}

impl Step {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Methods take `&self` and cannot fail, so that formulas nest. A broken limit waits for [`Program::check`].
pub struct Program {
    pub kernel: Kernel,
    /// Whether it is for our own shaders, which need none of the detours that wonnx's do.
    pub is_tuned: bool,
    pub keeps_fp16: bool,
    pub codes: RefCell<CodeCounts>,
    steps: RefCell<Vec<Step>>,
    label: RefCell<String>,
    origin: RefCell<Provenance>,
    fault: RefCell<Option<Refusal>>,
}

impl Program {
    pub fn new(shaders: Shaders) -> Self {
        let kernel = Kernel::new(&Model::new(Default::default(), OPSET));
        Self {
            kernel,
            is_tuned: shaders != Shaders::Stock,
            keeps_fp16: shaders == Shaders::TunedInFp16,
            codes: RefCell::default(),
            steps: RefCell::default(),
            label: RefCell::default(),
            origin: RefCell::default(),
            fault: RefCell::default(),
        }
    }

    /// The steps that follow are named after `node`, and come from it.
    pub fn begin(&self, node: &Node) {
        self.label.replace(node.label().into());
        self.attribute_to(Some(node));
    }

    /// The steps that follow come from `node`, or from none.
    pub fn attribute_to(&self, node: Option<&Node>) {
        self.origin.replace(node.map(|node| node.provenance.clone()).unwrap_or_default());
    }

    /// Notes that the step which makes `fused` also does the work of the step which makes `part`.
    pub fn absorb(&self, fused: &Value, part: &Value) {
        if let Some((fused, part)) = fused.step().zip(part.step()) {
            let mut steps = self.steps.borrow_mut();
            let part = steps[part].node.provenance.clone();
            steps[fused].node.provenance.absorb([&part]);
        }
    }

    pub fn fail(&self, refusal: Refusal) {
        self.fault.borrow_mut().get_or_insert(refusal);
    }

    pub fn check(&self) -> Result<(), Refusal> {
        self.fault.take().map_or(Ok(()), Err)
    }

    pub fn steps(&self) -> Ref<'_, Vec<Step>> {
        self.steps.borrow()
    }

    /// The steps as wonnx gets them, to compute those in `outputs`.
    pub fn for_wonnx(&self, outputs: &[usize]) -> Vec<Step> {
        if self.is_tuned {
            tuned::with_stand_ins(&self.steps(), outputs, self.keeps_fp16)
        } else {
            self.steps().clone()
        }
    }

    pub fn input(&self, shape: &[usize]) -> Value {
        self.push(Node::default(), &[], &[shape.iter().product()]).view(shape)
    }

    /// Adds a shader that writes one element in each invocation.
    pub fn dispatch(&self, node: Node, inputs: &[&Value], shape: &[usize]) -> Value {
        self.dispatch_by(1, node, inputs, shape)
    }

    /// Adds a shader that writes `width` elements in each invocation.
    pub fn dispatch_by(&self, width: usize, node: Node, inputs: &[&Value], shape: &[usize]) -> Value {
        if let Some(constants) = inputs.iter().map(|input| input.constant()).collect::<Option<Vec<Tensor>>>() {
            match self.evaluate(&node, &constants) {
                Ok(folded) => return folded.reshaped(shape).into(),
                Err(refusal) => self.fail(refusal),
            }
        }
        let elements = element_count(shape);
        let limit = if self.is_tuned { MAX_ELEMENTS } else { MAX_INVOCATIONS.saturating_mul(width as u64) };
        if elements > limit {
            self.fail(Refusal::TooManyElements { elements, shader: node.op.clone(), limit });
        }
        self.push(node, inputs, shape)
    }

    /// The first output of `node`, whose own inputs and outputs are ignored.
    fn evaluate(&self, node: &Node, inputs: &[Tensor]) -> Result<Tensor, Refusal> {
        let names = (0..inputs.len()).map(|index| index.to_string()).collect();
        let node = Node { inputs: names, outputs: vec!["result".into()], ..node.clone() };
        let outputs = self.kernel.evaluate(&node, &inputs.iter().map(Some).collect::<Vec<_>>());
        outputs?.pop().ok_or(Refusal::Malformed("it has no output"))
    }

    /// The inputs of the step that makes `value`, if that step is like `node` and has the same shape.
    pub fn inputs_of(&self, value: &Value, node: &Node) -> Option<Vec<Value>> {
        let steps = self.steps.borrow();
        let step = &steps[value.step()?];
        (step.node.op == node.op && step.node.attrs == node.attrs && step.shape == value.shape)
            .then(|| step.inputs.clone())
    }

    /// `result` is that of a node whose output is fp16, and whose steps start at `first`. It and any product among them
    /// are then in fp16. The others stay in fp32, since they may be a norm's squares, or indices.
    pub fn in_fp16(&self, result: Value, first: usize, is_cast: bool) -> Value {
        let needs_a_step = |step: usize| is_cast && self.steps()[step].dtype != DType::F16;
        if result.step().is_some_and(|step| step < first && needs_a_step(step)) {
            return self.cast(&result, DType::F16);
        }
        for (at, step) in self.steps.borrow_mut().iter_mut().enumerate().skip(first) {
            if result.step() == Some(at) || matches!(step.node.op.as_str(), "MatMul" | "Conv") {
                step.dtype = DType::F16;
            }
        }
        result
    }

    pub fn cast(&self, x: &Value, to: DType) -> Value {
        self.dispatch_by(4, op("Cast").with("to", to), &[&x.flat()], &[x.len()]).view(&x.shape)
    }

    /// Adds a step as it is, even if its inputs are constants.
    pub fn push(&self, mut node: Node, inputs: &[&Value], shape: &[usize]) -> Value {
        let mut steps = self.steps.borrow_mut();
        node.name.clone_from(&self.label.borrow());
        node.provenance = self.origin.borrow().derived();
        let dtype = node.int("to").map_or(DType::F32, DType::from_code);
        let inputs = inputs.iter().map(|&input| input.clone()).collect();
        steps.push(Step { node, inputs, shape: shape.to_vec(), dtype });
        Value { source: Source::Step(steps.len() - 1), shape: shape.to_vec() }
    }
}

pub fn op(name: &str) -> Node {
    Node::new(name, &[], &[])
}
