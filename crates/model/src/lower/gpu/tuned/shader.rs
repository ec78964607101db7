//! One group's shader: the WGSL files of its kernel, and the constants and functions that they call for.

use std::collections::HashMap;

use tensor::{DType, Tensor};

use super::expression::{Body, holds_indices};
use super::fusion::Group;
use crate::lower::gpu::program::{MAX_WORKGROUPS, Source, Step, Value};

/// As in `main.wgsl`. It fills whole warps on any GPU.
pub const WORKGROUP: usize = 64;
/// wonnx binds a node's buffers in groups of so many.
const BINDINGS_PER_GROUP: usize = 4;

pub struct Shader<'a> {
    pub steps: &'a [Step],
    pub group: &'a Group,
    /// The steps that its kernel computes, with the expression that holds each.
    pub given: HashMap<usize, String>,
    inputs: Vec<Value>,
    code: String,
}

impl<'a> Shader<'a> {
    pub fn new(steps: &'a [Step], group: &'a Group) -> Self {
        Self { steps, group, given: HashMap::new(), inputs: Vec::new(), code: String::new() }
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
        self.given.extend(layer.map(|layer| (layer, "result".into())));
        let root = self.group.root;
        let statements = self.statements(|body| format!("output[at] = {};", body.compute(root, "at")));
        self.include(&format!("fn store(at: u32, result: f32) {{ {statements} }}"));
    }

    /// Returns it as JSON, and the inputs of its stand-in.
    pub fn finish(mut self, workgroups: usize) -> (String, Vec<Value>) {
        let height = workgroups.div_ceil(MAX_WORKGROUPS).max(1);
        let width = workgroups.div_ceil(height);
        self.constants(&[("WORKGROUPS", workgroups), ("GRID_WIDTH", width)]);
        self.include(include_str!("main.wgsl"));
        let place = |at: usize| format!("@group({}) @binding({})", at / BINDINGS_PER_GROUP, at % BINDINGS_PER_GROUP);
        for (at, input) in self.inputs.iter().enumerate() {
            let element = if holds_indices(input) { "i32" } else { "f32" };
            self.code += &format!("{} var<storage, read> buffer{at}: array<{element}>;\n", place(at));
        }
        self.code += &format!("{} var<storage, read_write> output: array<f32>;\n", place(self.inputs.len()));
        let for_wonnx = |input: &Value| match &input.source {
            Source::Step(step) => input.view(&self.steps[*step].shape),
            // The inputs of a Concat must be of one type.
            Source::Constant(tensor) => Tensor { dtype: DType::F32, ..tensor.reshaped(&[tensor.len()]) }.into(),
        };
        let json = serde_json::json!({ "code": self.code, "workgroups": [width, height] });
        (json.to_string(), self.inputs.iter().map(for_wonnx).collect())
    }
}
