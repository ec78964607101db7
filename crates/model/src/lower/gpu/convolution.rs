//! Convolutions and pools, all as wonnx's two-dimensional ones with explicit padding.

use tensor::element_count;

use super::program::{Program, Value, op};
use super::rearrange::{strides, table_of};
use super::refusal::Refusal;
use super::site::{Rule, Site};
use crate::graph::Node;
use crate::lower::window::{self, Window};

/// From this many outputs, the 1 × 1 shader's fewer loads and branches outweigh the patches even for a 3 × 3 kernel.
const WIDE_THREE_BY_THREE: usize = 128;
const MAX_PATCH_ELEMENTS: u64 = 1 << 22;

pub fn rule(name: &str) -> Option<Rule> {
    Some(match name {
        "Conv" => conv,
        "ConvTranspose" => conv_transpose,
        "MaxPool" | "AveragePool" => pool,
        _ => return None,
    })
}

fn sliding(name: &str, windows: &[Window; 2]) -> Node {
    let each = |field: fn(&Window) -> usize| windows.iter().map(|window| field(window) as i64).collect::<Vec<_>>();
    op(name)
        .with("kernel_shape", each(|w| w.size))
        .with("strides", each(|w| w.stride))
        .with("pads", window::pads(windows))
}

impl Program {
    /// `area` is the height and width of the result.
    pub fn conv(
        &self,
        image: &Value,
        kernel: &Value,
        bias: Option<Value>,
        windows: &[Window; 2],
        groups: usize,
        area: &[usize; 2],
    ) -> Value {
        let outputs = kernel.shape[0];
        let depth = kernel.shape[1];
        let all = |test: fn(&Window) -> bool| windows.iter().all(test);
        let in_fours = !self.is_tuned && groups == 1 && outputs.is_multiple_of(4) && all(|w| w.stride == 1);
        let three_by_three = in_fours && all(|w| w.size == 3);
        let is_pointwise = all(|w| *w == Window::POINT);
        let has_shader = is_pointwise || (three_by_three && all(|w| w.dilation == 1) && outputs < WIDE_THREE_BY_THREE);
        if !self.is_tuned && groups == 1 && !has_shader && patches_pay(image, kernel, area) {
            let patches = self.patches(image, windows, area);
            let kernel = kernel.view(&[outputs, patches.shape[1], 1, 1]);
            return self.conv(&patches, &kernel, bias, &[Window::POINT; 2], 1, area);
        }
        let mut node = sliding("Conv", windows).with("group", groups as i64);
        let mut bias = bias;
        let mut width = if self.is_tuned { 16 } else { 1 };
        if three_by_three && all(|w| w.dilation == 1) {
            // wonnx's 3 × 3 shader needs padded weights, which its optimizer makes only from constants with a bias.
            if kernel.step().is_some() {
                self.fail(Refusal::BeyondShaders("wonnx needs a 3 × 3 kernel to be constant"));
            }
            bias = bias.or_else(|| Some(Value::table(&[outputs], |_| 0.0)));
            width = 4;
        } else if three_by_three && bias.is_some() {
            // The optimizer would pad the weights of this dilated one as well, unless it has no bias.
            let bias = bias.map(|bias| bias.view(&[outputs, 1, 1])).unwrap_or(Value::scalar(0.0));
            return self.add(&self.conv(image, kernel, None, windows, groups, area), &bias);
        } else if in_fours && depth.is_multiple_of(16) && is_pointwise {
            width = 4;
        }
        if outputs.checked_mul(groups).is_none_or(|product| product > u32::MAX as usize) {
            self.fail(Refusal::BeyondShaders("it has more groups than wonnx can number"));
        }
        node = node.with("dilations", windows.map(|window| window.dilation as i64).to_vec());
        let bias = bias.map(|bias| bias.flat());
        let inputs: Vec<&Value> = [image, kernel].into_iter().chain(&bias).collect();
        self.dispatch_by(width, node, &inputs, &[image.shape[0], outputs, area[0], area[1]])
    }

    /// A channel for each tap of each channel of `image`. wonnx's `Gather` would run one invocation to a workgroup.
    fn patches(&self, image: &Value, windows: &[Window; 2], area: &[usize; 2]) -> Value {
        let channels = image.shape[1];
        let taps = windows[0].size * windows[1].size;
        let shape = [channels * taps, 1, windows[0].size, windows[1].size];
        let pickers = Value::table(&shape, |index| f32::from(index / taps % taps == index % taps));
        self.conv(image, &pickers, None, windows, channels, area)
    }
}

/// Whether copying out each window, to reach the vectorised 1 × 1 shader, is a small part of the work and the memory.
fn patches_pay(image: &Value, kernel: &Value, area: &[usize; 2]) -> bool {
    let outputs = kernel.shape[0];
    let taps = kernel.shape[2] * kernel.shape[3];
    let depth = kernel.shape[1] * taps;
    let is_small = element_count(&[image.shape[0], depth, area[0], area[1]]) <= MAX_PATCH_ELEMENTS;
    outputs.is_multiple_of(4) && depth.is_multiple_of(16) && outputs >= 4 * taps && is_small
}

/// A shape of one or two spatial axes, with two.
fn planar(shape: &[usize]) -> Result<[usize; 4], Refusal> {
    match *shape {
        [batch, channels, width] => Ok([batch, channels, 1, width]),
        [batch, channels, height, width] => Ok([batch, channels, height, width]),
        _ => Err(Refusal::BeyondShaders("wonnx slides a window along one or two axes only")),
    }
}

/// The image, the windows, and the height and width of the result.
fn geometry(at: &Site, kernel: Option<&Value>) -> Result<(Value, [Window; 2], [usize; 2]), Refusal> {
    let x = at.input(0)?;
    let [_, _, height, width] = planar(&at.output.shape)?;
    let image = x.view(&planar(&x.shape)?);
    match window::of(at.node, kernel.and_then(|kernel| kernel.shape.get(2..)), x.shape.get(2..))?[..] {
        [across] => Ok((image, [Window::POINT, across], [height, width])),
        [down, across] => Ok((image, [down, across], [height, width])),
        _ => Err(Refusal::Malformed("its kernel does not match its input")),
    }
}

fn conv(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let kernel = at.input(1)?;
    let (image, windows, area) = geometry(at, Some(&kernel))?;
    let groups = at.node.int("group").unwrap_or(1) as usize;
    Ok(p.conv(&image, &kernel.view(&planar(&kernel.shape)?), at.optional(2), &windows, groups, &area))
}

/// Each phase of the stride is an ordinary convolution with its own taps of the kernel. The phases then interleave.
fn conv_transpose(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let kernel = at.input(1)?;
    let (image, windows, area) = geometry(at, Some(&kernel))?;
    let [inputs, per_group, height, width] = planar(&kernel.shape)?;
    let groups = at.node.int("group").unwrap_or(1).max(1) as usize;
    let depth = inputs / groups;
    let outputs = per_group * groups;
    let phases = windows.map(|w| w.stride);
    let taps = windows.map(|w| w.span().div_ceil(w.stride));

    let kernel = p.transpose(&kernel.view(&[groups, depth, per_group, height, width]), &[0, 2, 1, 3, 4]);
    let spread = [outputs, depth, taps[0] * phases[0], taps[1] * phases[1]];
    let kernel = p.select(&kernel.view(&[outputs, depth, height, width]), &spread, |axis, at| {
        let Some(window) = axis.checked_sub(2).map(|axis| windows[axis]) else { return Some(at) };
        let reach = (taps[axis - 2] - 1 - at / window.stride) * window.stride + at % window.stride;
        Some(reach / window.dilation).filter(|&tap| reach.is_multiple_of(window.dilation) && tap < window.size)
    });
    let kernel =
        p.transpose(&kernel.view(&[outputs, depth, taps[0], phases[0], taps[1], phases[1]]), &[0, 3, 5, 1, 2, 4]);
    let kernel = kernel.view(&[outputs * phases[0] * phases[1], depth, taps[0], taps[1]]);
    let bias = at.optional(2).map(|bias| p.expand(&bias.view(&[outputs, 1]), &[outputs, phases[0] * phases[1]]));

    let steps =
        [0, 1].map(|axis| (area[axis] + windows[axis].before).div_ceil(phases[axis]).max(image.shape[2 + axis]));
    let plain = [0, 1].map(|axis| Window {
        size: taps[axis],
        before: taps[axis] - 1,
        after: steps[axis] - image.shape[2 + axis],
        ..Window::POINT
    });
    let by_phase = p.conv(&image, &kernel, bias, &plain, groups, &steps);
    let strides = strides(&[image.shape[0], outputs, phases[0], phases[1], steps[0], steps[1]]);
    let table = table_of(&[image.shape[0], outputs, area[0], area[1]], |axis, at| {
        let Some(window) = axis.checked_sub(2).map(|axis| windows[axis]) else { return Some(at * strides[axis]) };
        let at = at + window.before;
        Some(at % window.stride * strides[axis] + at / window.stride * strides[axis + 2])
    });
    Ok(p.rearrange(&[by_phase], &table, 0.0))
}

fn pool(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let (image, windows, area) = geometry(at, None)?;
    let shape = [image.shape[0], image.shape[1], area[0], area[1]];
    let node = sliding(&at.node.op, &windows).with("ceil_mode", i64::from(at.flag("ceil_mode")));
    match (at.flag("count_include_pad"), at.flag("ceil_mode")) {
        (false, _) => return Ok(p.dispatch(node, &[&image], &shape)),
        (true, false) => return Ok(p.dispatch(node.with("count_include_pad", 1), &[&image], &shape)),
        (true, true) => {}
    }
    // wonnx would count the part of a last window that hangs over the padding.
    let share_inside = |axis: usize, at: usize| {
        let Window { size, stride, before, after, .. } = windows[axis];
        let length = image.shape[2 + axis];
        let overlap =
            |from: usize, to: usize| (at * stride + size).min(to).saturating_sub((at * stride).max(from)) as f32;
        overlap(before, before + length) / overlap(0, before + length + after)
    };
    let shares = Value::table(&area, |index| share_inside(0, index / area[1]) * share_inside(1, index % area[1]));
    Ok(p.mul(&p.dispatch(node, &[&image], &shape), &shares))
}
