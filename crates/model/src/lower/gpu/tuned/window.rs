//! The kernels in which an invocation works alone: plain arithmetic, depthwise convolutions and pools.

use super::shader::{Shader, WORKGROUP};
use crate::lower::gpu::program::{Step, Value};

/// An invocation takes several elements only once there are this many to keep a GPU busy.
const ENOUGH_INVOCATIONS: usize = 4096;
const MOST_EACH: usize = 8;

pub fn elements(shader: &mut Shader) -> usize {
    shader.store(None);
    shader.include("fn layer(at: u32) -> f32 { return 0.0; }");
    for_each_element(shader)
}

/// Also a convolution with a few filters in each group.
pub fn depthwise(shader: &mut Shader, at: usize) -> usize {
    convolution_inputs(shader, at);
    shader.constants(&[("FILTERS", shader.steps[at].shape[1])]);
    shader.include(include_str!("depthwise.wgsl"));
    for_each_element(shader)
}

pub fn pool(shader: &mut Shader, at: usize) -> usize {
    let node = &shader.steps[at].node;
    let counts_padding = node.int("count_include_pad") == Some(1);
    shader.constants(&[("IS_MAX", (node.op == "MaxPool").into()), ("COUNTS_PADDING", counts_padding.into())]);
    slide(shader, at);
    shader.include(include_str!("pool.wgsl"));
    for_each_element(shader)
}

pub fn groups(convolution: &Step) -> usize {
    convolution.node.int("group").unwrap_or(1).max(1) as usize
}

pub fn convolution_inputs(shader: &mut Shader, at: usize) {
    let step = &shader.steps[at];
    shader.constants(&[("GROUPS", groups(step)), ("CHANNELS", step.inputs[1].shape[1])]);
    shader.reader("weight", &step.inputs[1]);
    shader.reader("bias", step.inputs.get(2).unwrap_or(&Value::scalar(0.0)));
    slide(shader, at);
}

/// Defines the window, the image under it, and what is done with each result.
fn slide(shader: &mut Shader, at: usize) {
    let step = &shader.steps[at];
    let image = &step.inputs[0];
    let pair =
        |name: &str, unset: usize| step.node.ints(name).map_or([unset; 2], |ints| [0, 1].map(|at| ints[at] as usize));
    let [size, stride, dilation, before] =
        [pair("kernel_shape", 1), pair("strides", 1), pair("dilations", 1), pair("pads", 0)];
    let is_pointwise = (size, stride, before) == ([1; 2], [1; 2], [0; 2]) && image.shape[2..] == step.shape[2..];
    shader.constants(&[
        ("HEIGHT", image.shape[2]),
        ("WIDTH", image.shape[3]),
        ("AREA", step.shape[2] * step.shape[3]),
        ("RESULT_WIDTH", step.shape[3]),
        ("TAPS", size[0] * size[1]),
        ("WINDOW_WIDTH", size[1]),
        ("IS_POINTWISE", is_pointwise.into()),
    ]);
    for (name, [y, x]) in [("STRIDE", stride), ("DILATION", dilation), ("PADDING", before)] {
        shader.include(&format!("const {name} = vec2({x}u, {y}u);"));
    }
    shader.include(include_str!("window.wgsl"));
    shader.reader("image", image);
    shader.store(Some(at));
}

fn for_each_element(shader: &mut Shader) -> usize {
    let length = shader.steps[shader.group.root].len();
    let each = (length / ENOUGH_INVOCATIONS).clamp(1, MOST_EACH);
    shader.constants(&[("LENGTH", length), ("EACH", each)]);
    shader.include(include_str!("elements.wgsl"));
    length.div_ceil(WORKGROUP * each)
}
