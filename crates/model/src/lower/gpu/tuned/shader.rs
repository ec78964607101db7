//! One group's shader: the WGSL files of its kernel, and the constants and functions that they call for.

use std::collections::HashMap;

use tensor::{DType, Tensor};

use super::expression::Body;
use super::fusion::Group;
use crate::lower::gpu::program::{MAX_WORKGROUPS, Source, Step, Value};

/// As in `main.wgsl`. It fills whole warps on any GPU.
pub const WORKGROUP: usize = 64;
/// wonnx binds a node's buffers in groups of so many.
const BINDINGS_PER_GROUP: usize = 4;
/// A shorter constant is not worth storing in fp16.
const SHORTEST_IN_FP16: usize = 64;

/// wonnx takes every buffer for fp32, so one in fp16 has half the length there.
pub fn stored_shape(step: &Step) -> Vec<usize> {
    if step.dtype == DType::F16 { vec![step.len().div_ceil(2)] } else { step.shape.clone() }
}

/// A step's result that is not fp16 is fp32, even where it holds indices.
pub fn float_type(dtype: DType) -> &'static str {
    if dtype == DType::F16 { "f16" } else { "f32" }
}

pub struct Shader<'a> {
    pub steps: &'a [Step],
    pub group: &'a Group,
    /// The steps that its kernel computes, with the expression that holds each.
    pub given: HashMap<usize, String>,
    has_f16: bool,
    inputs: Vec<Value>,
    code: String,
}

impl<'a> Shader<'a> {
    pub fn new(steps: &'a [Step], group: &'a Group, has_f16: bool) -> Self {
        let code = if has_f16 { "enable f16;\n".into() } else { String::new() };
        Self { steps, group, given: HashMap::new(), has_f16, inputs: Vec::new(), code }
    }

    /// Without its comments.
    pub fn include(&mut self, wgsl: &str) {
        let lines = wgsl.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//"));
        self.code.extend(lines.flat_map(|line| [line, "\n"]));
    }

    pub fn constants(&mut self, constants: &[(&str, usize)]) {
        self.code.extend(constants.iter().map(|(name, value)| format!("const {name} = {value}u;\n")));
    }

    /// The statements that `write` adds, and then the one that it returns.
    pub fn statements(&mut self, write: impl FnOnce(&mut Body) -> String) -> String {
        let Self { steps, group, given, inputs, .. } = self;
        let mut body = Body { steps, members: &group.members, inputs, given, computed: HashMap::new(), lines: vec![] };
        let last = write(&mut body);
        format!("{}\n{last}", body.lines.join("\n"))
    }

    /// Defines `name(at)` as the element of `value` there.
    pub fn reader(&mut self, name: &str, value: &Value) {
        let statements = self.statements(|body| format!("return {};", body.read(value, "at")));
        self.include(&format!("fn {name}(at: u32) -> f32 {{ {statements} }}"));
    }

    /// Defines `store(at, result)`, which does the rest of the group's work on a result of `layer`, and writes that.
    pub fn store(&mut self, layer: Option<usize>) {
        self.given.extend(layer.map(|layer| {
            (layer, if self.steps[layer].dtype == DType::F16 { "f32(f16(result))" } else { "result" }.into())
        }));
        let root = self.group.root;
        let stored = float_type(self.steps[root].dtype);
        let statements = self.statements(|body| format!("output[at] = {stored}({});", body.compute(root, "at")));
        self.include(&format!("fn store(at: u32, result: f32) {{ {statements} }}"));
    }

    /// Returns it as JSON, and the inputs of its stand-in.
    pub fn finish(mut self, workgroups: usize) -> (String, Vec<Value>) {
        let height = workgroups.div_ceil(MAX_WORKGROUPS).max(1);
        let width = workgroups.div_ceil(height);
        self.constants(&[("WORKGROUPS", workgroups), ("GRID_WIDTH", width)]);
        self.include(include_str!("main.wgsl"));
        let place = |at: usize| format!("@group({}) @binding({})", at / BINDINGS_PER_GROUP, at % BINDINGS_PER_GROUP);
        let root = &self.steps[self.group.root];
        let written = root.inputs.get(1).and_then(Value::cache).filter(|_| root.node.op == "WriteSlots");
        let (elements, inputs): (Vec<&str>, Vec<Value>) = self.inputs.iter().map(|input| self.stored(input)).unzip();
        for (at, (element, input)) in elements.iter().zip(&inputs).enumerate() {
            let is_written = input.cache().zip(written).is_some_and(|(own, written)| own.number == written.number);
            let access = if is_written { "read_write" } else { "read" };
            self.code += &format!("{} var<storage, {access}> buffer{at}: array<{element}>;\n", place(at));
        }
        let element = float_type(root.dtype);
        self.code += &format!("{} var<storage, read_write> output: array<{element}>;\n", place(inputs.len()));
        (serde_json::json!({ "code": self.code, "workgroups": [width, height] }).to_string(), inputs)
    }

    /// The type of its elements in the shader, and the value as wonnx gets it.
    fn stored(&self, input: &Value) -> (&'static str, Value) {
        let tensor = match &input.source {
            Source::Step(step) => {
                let step = &self.steps[*step];
                return (float_type(step.dtype), input.view(&stored_shape(step)));
            }
            Source::Cache(cache) => return (float_type(cache.dtype), input.clone()),
            Source::Constant(tensor) => tensor,
        };
        let may_halve = self.has_f16 && tensor.dtype == DType::F32 && tensor.len() >= SHORTEST_IN_FP16;
        let halved =
            may_halve.then(|| tensor.cast(DType::F16)).filter(|half| half.cast(DType::F32).data == tensor.data);
        let (element, data) = match (halved, tensor.dtype) {
            (Some(half), _) => ("f16", [&half.data[..], &[0; 2][..half.data.len() % 4]].concat().into()),
            (_, DType::I32) => ("i32", tensor.data.clone()),
            (_, DType::U32) => ("u32", tensor.data.clone()),
            _ => ("f32", tensor.data.clone()),
        };
        // The inputs of a Concat must be of one type.
        (element, Tensor { dtype: DType::F32, shape: vec![data.len() / 4], data }.into())
    }
}
