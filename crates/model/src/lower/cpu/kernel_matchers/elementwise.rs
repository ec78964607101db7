//! Finds the light layers that read the images of our kernels.

use bytes::Bytes;
use kernels::KernelSpec;
use kernels::codes::Quantisation;
use kernels::elementwise::{Elementwise, Operation};
use kernels::epilogue::Epilogue;
use tensor::{DType, Tensor};

use super::context::MatchContext;
use super::{Layer, epilogue};
use crate::graph::Node;
use crate::statics::among;

/// The operators whose results a table of 256 can hold, where all that they read comes of one code.
const BY_ELEMENT: &str =
    "Add Clip DequantizeLinear Div Erf HardSigmoid HardSwish LeakyRelu Mul QuantizeLinear Relu Sigmoid Sub Tanh";
/// The most of those that are followed back.
const LONGEST: usize = 8;

/// A `Split` gives one for each output.
pub fn at<'a>(node: &'a Node, context: &MatchContext<'a>) -> Vec<Layer<'a>> {
    let is_image = |name: &'a String| context.images.contains_key(context.as_stored(name, &mut Vec::new()).0);
    let along_channels = node.int("axis") == Some(1);
    let whole = |operation: Operation, inputs: usize| vec![layer(node, 0, operation, inputs, context)];
    match node.op.as_str() {
        "QuantizeLinear" => Vec::from_iter(looked_up(node, context)),
        // A table is quicker.
        "Add" | "Mul" if context.next(node).and_then(|next| looked_up(next, context)).is_some() => Vec::new(),
        "Add" | "Mul" if node.inputs.len() == 2 && node.inputs.iter().all(is_image) => {
            whole(if node.op == "Add" { Operation::Add } else { Operation::Multiply }, 2)
        }
        "Concat"
            if along_channels
                && node.inputs.iter().any(is_image)
                && node.inputs.iter().all(|name| context.varies(name)) =>
        {
            whole(Operation::Concat, node.inputs.len())
        }
        "GlobalAveragePool" if node.inputs.iter().any(is_image) => whole(Operation::Mean, 1),
        "Split" if along_channels => split(node, context).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// Of its output, from those of its inputs.
pub fn channels(spec: &Elementwise, of_input: impl Fn(usize) -> Option<usize>) -> Option<usize> {
    match &spec.operation {
        Operation::Slice(taken) => Some(taken.len()),
        // One that is not known is only never split evenly.
        Operation::Concat => Some(
            (0..spec.inputs.len())
                .map(of_input)
                .map(|own| own.filter(|&own| own > 0))
                .sum::<Option<usize>>()
                .unwrap_or(0),
        ),
        _ => (0..spec.inputs.len()).filter_map(of_input).max(),
    }
}

/// For that `output` of a node, of which it reads so many `inputs`.
fn layer<'a>(
    node: &'a Node,
    output: usize,
    operation: Operation,
    inputs: usize,
    context: &MatchContext<'a>,
) -> Layer<'a> {
    let mut nodes = Vec::new();
    let (mut inputs, quantisations): (Vec<_>, _) =
        (0..inputs).map(|at| context.as_stored(node.input(at), &mut nodes)).unzip();
    nodes.push(node);
    let epilogue = epilogue::of(false, node.output(output), &mut inputs, &mut nodes, context);
    let is_alone = nodes.last().is_some_and(|last| last.id() == node.id());
    let spec = KernelSpec::Elementwise(Elementwise { operation, inputs: quantisations, epilogue });
    let layer = Layer::new(inputs, nodes, spec, Bytes::new());
    if is_alone { Layer { outputs: vec![node.output(output)], ..layer } } else { layer }
}

fn split<'a>(node: &'a Node, context: &MatchContext<'a>) -> Option<Vec<Layer<'a>>> {
    let channels = *context.images.get(context.as_stored(node.input(0), &mut Vec::new()).0)?;
    let count = node.outputs.len();
    let sizes = match node.input(1) {
        "" => vec![channels / count.max(1); count],
        name => context
            .constant(name)?
            .to_i64s()
            .into_iter()
            .map(|size| usize::try_from(size).ok())
            .collect::<Option<_>>()?,
    };
    let is_whole = sizes.iter().try_fold(0_usize, |sum, &size| sum.checked_add(size)) == Some(channels);
    (is_whole && sizes.len() == count && !sizes.contains(&0)).then_some(())?;
    // Two of its outputs may meet in one node, which only one layer can take.
    let shares_a_reader =
        node.outputs.iter().any(|name| matches!(context.readers(name), [only] if among(&only.op, "Add Mul")));
    (!shares_a_reader).then_some(())?;
    let start = |at: usize| sizes[..at].iter().sum();
    Some((0..count).map(|at| layer(node, at, Operation::Slice(start(at)..start(at + 1)), 1, context)).collect())
}

/// A value as a function of one tensor's codes.
struct Table<'a> {
    source: (&'a str, Quantisation),
    /// For each byte.
    values: Tensor,
}

fn looked_up<'a>(node: &'a Node, context: &MatchContext<'a>) -> Option<Layer<'a>> {
    let quantisation =
        Some(node).filter(|node| node.op == "QuantizeLinear").and_then(|node| context.quantisation(node))?;
    let mut nodes = Vec::new();
    let Table { source: (input, own), values } = table(node, LONGEST, &mut nodes, context)?;
    let epilogue = Epilogue { quantisation: Some(quantisation), ..Epilogue::NONE };
    let spec = Elementwise { operation: Operation::LookUp(values.data.to_vec()), inputs: vec![Some(own)], epilogue };
    (values.data.len() == 256).then(|| Layer::new(vec![input], nodes, KernelSpec::Elementwise(spec), Bytes::new()))
}

/// Of the output of `node`, from the earliest codes within `depth`.
fn table<'a>(node: &'a Node, depth: usize, nodes: &mut Vec<&'a Node>, context: &MatchContext<'a>) -> Option<Table<'a>> {
    let depth = depth.checked_sub(1).filter(|_| among(&node.op, BY_ELEMENT))?;
    let mut source = None;
    let mut inputs = Vec::new();
    for name in &node.inputs {
        if !context.varies(name) {
            let number = |name: &str| context.constant(name).filter(|own| own.len() == 1 && own.shape.len() <= 1);
            inputs.push(if name.is_empty() { None } else { Some(number(name)?) });
            continue;
        }
        let before = nodes.len();
        let earlier = context.index.producer(name).and_then(|maker| table(maker, depth, nodes, context));
        let own = earlier.or_else(|| {
            nodes.truncate(before);
            let quantisation =
                Some(node).filter(|node| node.op == "DequantizeLinear").and_then(|node| context.quantisation(node))?;
            let dtype = if quantisation.is_signed { DType::I8 } else { DType::U8 };
            Some(Table {
                source: (name, quantisation),
                values: Tensor::from_elements(dtype, &[256], Vec::from_iter(0..=u8::MAX)),
            })
        })?;
        (source.get_or_insert(own.source).0 == own.source.0).then_some(())?;
        inputs.push(Some(own.values));
    }
    nodes.push(node);
    let values = context.kernel.evaluate(node, &Vec::from_iter(inputs.iter().map(Option::as_ref))).ok()?.pop()?;
    Some(Table { source: source?, values })
}
