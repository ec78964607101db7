//! Finds a convolution that is dense or depthwise, in floats or between quantised tensors, or a max pool after one.

use bytes::Bytes;
use kernels::KernelSpec;
use kernels::convolution::{ConvolutionSpec, Filters};

use super::context::MatchContext;
use super::weights::Weights;
use super::{Layer, epilogue};
use crate::graph::Node;
use crate::lower::window;

pub fn at<'a>(node: &'a Node, context: &MatchContext<'a>) -> Option<Layer<'a>> {
    let mut nodes = Vec::new();
    let (mut input, mut quantisation) = context.as_stored(node.input(0), &mut nodes);
    nodes.push(node);
    let (windows, filters, bias, bytes) = if node.op == "MaxPool" {
        let windows = window::of(node, None, None).ok()?;
        let is_plain = node.outputs.len() == 1 && node.int("ceil_mode").unwrap_or(0) == 0;
        let is_covered = windows.iter().all(|own| own.dilation == 1 && own.before.max(own.after) < own.size);
        (is_plain && is_covered && context.images.contains_key(input)).then_some(())?;
        (windows, Filters::MaxPool, Vec::new(), Bytes::new())
    } else {
        let mut weights = Weights::of(node.input(1), true, context)?;
        if !weights.are_codes() {
            (input, quantisation, nodes) = (node.input(0), None, vec![node]);
        }
        weights.spec.multiplies_codes = quantisation.is_some();
        let windows = window::of(node, Some(&weights.window), None).ok()?;
        if !node.input(2).is_empty() {
            weights.bias =
                Some(context.constant(node.input(2))?.to_f32s()).filter(|own| own.len() == weights.spec.columns)?;
        }
        epilogue::fold_lines(&mut weights, windows.len(), &mut nodes, context);
        let Weights { spec, bytes, bias, .. } = weights;
        let filters = match node.int("group").unwrap_or(1) {
            1 => Filters::Dense(spec),
            groups if groups == spec.columns as i64 && spec.channels == 1 => Filters::Depthwise(spec),
            _ => return None,
        };
        (windows, filters, bias, bytes)
    };
    matches!(windows.len(), 1 | 2).then_some(())?;
    let mut inputs = vec![input];
    let epilogue = epilogue::of(false, nodes.last()?.output(0), &mut inputs, &mut nodes, context);
    let spec = ConvolutionSpec { windows, filters, input: quantisation, bias, epilogue };
    Some(Layer::new(inputs, nodes, KernelSpec::Convolution(spec), bytes))
}
