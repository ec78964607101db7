//! Matrix products, and convolutions as products whose right factor is the image's windows, which are never copied.

use tensor::DType;

use super::packed::PackedColumns;
use super::shader::{Shader, WORKGROUP, float_type};
use super::window;
use crate::lower::gpu::program::Step;

/// As in `row_product.wgsl`.
const COLUMNS_OF_ONE_ROW: usize = 32;

pub fn matmul(shader: &mut Shader, at: usize) -> usize {
    let step = &shader.steps[at];
    let (left, right) = (&step.inputs[0], &step.inputs[1]);
    shader.constants(&[("LEFT_MATRICES", left.shape[0]), ("RIGHT_MATRICES", right.shape[0])]);
    shader.reader("left_element", left);
    shader.store(Some(at));
    shader.include(include_str!("matmul.wgsl"));
    let sizes = [step.shape[0], step.shape[1], left.shape[2], step.shape[2]];
    if let Some(packed) = PackedColumns::of(shader.steps, right).filter(|_| step.shape[1] == 1) {
        packed.define_share(shader);
        return one_row(shader, sizes);
    }
    shader.reader("right_element", right);
    shader.include(include_str!("right_factor.wgsl"));
    multiply(shader, step, sizes)
}

/// Whether enough filters share each window to fill a tile's row.
pub fn suits(convolution: &Step) -> bool {
    convolution.shape[1] / window::groups(convolution) >= 4
}

pub fn convolution(shader: &mut Shader, at: usize) -> usize {
    let step = &shader.steps[at];
    let groups = window::groups(step);
    window::convolution_inputs(shader, at);
    shader.include(include_str!("convolution.wgsl"));
    let depth = step.inputs[1].shape[1..].iter().product();
    multiply(shader, step, [step.shape[0] * groups, step.shape[1] / groups, depth, step.shape[2] * step.shape[3]])
}

/// Its invocations' `share` is defined already.
fn one_row(shader: &mut Shader, [matrices, _, depth, columns]: [usize; 4]) -> usize {
    shader.constants(&[("ROWS", 1), ("DEPTH", depth), ("COLUMNS", columns)]);
    shader.include(include_str!("row_product.wgsl"));
    matrices * columns.div_ceil(COLUMNS_OF_ONE_ROW)
}

fn multiply(shader: &mut Shader, step: &Step, sizes @ [matrices, rows, depth, columns]: [usize; 4]) -> usize {
    if rows == 1 {
        shader.include(include_str!("row_share.wgsl"));
        return one_row(shader, sizes);
    }
    shader.constants(&[("ROWS", rows), ("DEPTH", depth), ("COLUMNS", columns)]);
    shader.constants(&[("IS_HALF", (step.dtype == DType::F16).into())]);
    shader.include(&format!("alias number = {};", float_type(step.dtype)));
    // Each invocation has four rows and four columns.
    let down = rows.div_ceil(4).next_power_of_two().clamp(2, 8);
    let across = WORKGROUP / down;
    shader.constants(&[("DOWN", down), ("ACROSS", across)]);
    shader.include(include_str!("product.wgsl"));
    matrices * rows.div_ceil(4 * down) * columns.div_ceil(4 * across)
}
