//! Matrix products, and convolutions as products whose right factor is the image's windows, which are never copied.

use super::shader::{Shader, WORKGROUP};
use super::window;
use crate::lower::gpu::program::Step;

/// As in `row_product.wgsl`.
const COLUMNS_OF_ONE_ROW: usize = 32;

pub fn matmul(shader: &mut Shader, at: usize) -> usize {
    let step = &shader.steps[at];
    let (left, right) = (&step.inputs[0], &step.inputs[1]);
    shader.constants(&[("LEFT_MATRICES", left.shape[0]), ("RIGHT_MATRICES", right.shape[0])]);
    shader.reader("left_element", left);
    shader.reader("right_element", right);
    shader.store(Some(at));
    shader.include(include_str!("matmul.wgsl"));
    multiply(shader, [step.shape[0], step.shape[1], left.shape[2], step.shape[2]])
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
    multiply(shader, [step.shape[0] * groups, step.shape[1] / groups, depth, step.shape[2] * step.shape[3]])
}

fn multiply(shader: &mut Shader, [matrices, rows, depth, columns]: [usize; 4]) -> usize {
    shader.constants(&[("ROWS", rows), ("DEPTH", depth), ("COLUMNS", columns)]);
    if rows == 1 {
        shader.include(include_str!("row_product.wgsl"));
        return matrices * columns.div_ceil(COLUMNS_OF_ONE_ROW);
    }
    // Each invocation has four rows and four columns.
    let down = rows.div_ceil(4).next_power_of_two().clamp(2, 8);
    let across = WORKGROUP / down;
    shader.constants(&[("DOWN", down), ("ACROSS", across)]);
    shader.include(include_str!("product.wgsl"));
    matrices * rows.div_ceil(4 * down) * columns.div_ceil(4 * across)
}
