//! The geometry of convolutions and pools, with automatic padding worked out.

pub use kernels::convolution::Window;

use crate::graph::Node;
use crate::trace::NO_SHAPE;

#[derive(Clone, Debug, thiserror::Error)]
pub enum WindowError {
    #[error("it has no kernel_shape")]
    NoKernel,
    #[error("{NO_SHAPE}")]
    NoShape,
    #[error("{value} is outside the range that is supported for its {attribute}")]
    OutOfRange { attribute: &'static str, value: i64 },
    #[error("it asks for an output that is larger than its kernel reaches")]
    OutOfReach,
}

/// The `pads` attribute.
pub fn pads(windows: &[Window]) -> Vec<i64> {
    windows.iter().map(|w| w.before).chain(windows.iter().map(|w| w.after)).map(|pad| pad as i64).collect()
}

/// Whether the padding of `node` depends on the size of its input.
pub fn needs_input_size(node: &Node) -> bool {
    match node.op.as_str() {
        "ConvTranspose" => node.ints("output_shape").is_some(),
        _ => is_same(node) && node.ints("strides").unwrap_or_default().iter().any(|&stride| stride != 1),
    }
}

fn is_same(node: &Node) -> bool {
    matches!(node.text("auto_pad"), Some("SAME_UPPER" | "SAME_LOWER"))
}

/// One window for each spatial axis. `kernel` and `input` are sizes along those axes, where they are known.
pub fn of(node: &Node, kernel: Option<&[usize]>, input: Option<&[usize]>) -> Result<Vec<Window>, WindowError> {
    // Bounded, so that no product below overflows.
    let attribute =
        |name: &'static str, index: usize, least: u16| match node.ints(name).and_then(|values| values.get(index)) {
            None => Ok(usize::from(least)),
            Some(&value) => u16::try_from(value)
                .ok()
                .filter(|&value| value >= least)
                .map(usize::from)
                .ok_or(WindowError::OutOfRange { attribute: name, value }),
        };
    let rank = kernel.map(<[_]>::len).or(node.ints("kernel_shape").map(<[_]>::len)).ok_or(WindowError::NoKernel)?;
    let window = |axis: usize| {
        let window = Window {
            size: kernel.map_or_else(|| attribute("kernel_shape", axis, 1), |kernel| Ok(kernel[axis].max(1)))?,
            stride: attribute("strides", axis, 1)?,
            dilation: attribute("dilations", axis, 1)?,
            before: attribute("pads", axis, 0)?,
            after: attribute("pads", rank + axis, 0)?,
        };
        let length =
            || input.and_then(|input| input.get(axis)).map(|&length| length as i64).ok_or(WindowError::NoShape);
        let span = window.span() as i64;
        let stride = window.stride as i64;
        let extra = attribute("output_padding", axis, 0)? as i64;
        let total = match node.ints("output_shape").and_then(|shape| shape.iter().rev().nth(rank - 1 - axis)) {
            Some(&wanted) => ((length()? - 1) * stride + extra + span).saturating_sub(wanted),
            None if !is_same(node) => return Ok(window),
            None if node.op == "ConvTranspose" => extra + span - stride,
            None if stride == 1 => span - 1,
            None => (span - 1 - (length()? - 1).rem_euclid(stride)).max(0),
        };
        let total = usize::try_from(total).map_err(|_| WindowError::OutOfReach)?;
        let before = if node.text("auto_pad") == Some("SAME_UPPER") { total / 2 } else { total.div_ceil(2) };
        Ok(Window { before, after: total - before, ..window })
    };
    (0..rank).map(window).collect()
}
