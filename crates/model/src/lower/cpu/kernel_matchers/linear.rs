//! Finds a product with a constant matrix: in floats, between quantised tensors, or quantised as it runs.

use kernels::KernelSpec;
use kernels::codes::Quantisation;
use kernels::linear::LinearSpec;
use tensor::DType;

use super::context::{MatchContext, spread};
use super::weights::Weights;
use super::{Layer, epilogue};
use crate::graph::Node;

/// A product, before what follows it.
struct Product<'a> {
    input: (&'a str, Option<Quantisation>),
    weights: Weights,
    nodes: Vec<&'a Node>,
}

pub fn at<'a>(node: &'a Node, context: &MatchContext<'a>) -> Option<Layer<'a>> {
    let Product { input: (input, quantisation), mut weights, mut nodes } =
        if node.op == "MatMulInteger" { dynamic(node, context) } else { plain(node, context) }?;
    weights.window.is_empty().then_some(())?;
    epilogue::fold_lines(&mut weights, 0, &mut nodes, context);
    let mut inputs = vec![input];
    let epilogue = epilogue::of(true, nodes.last()?.output(0), &mut inputs, &mut nodes, context);
    let Weights { spec: matrix, bytes, bias, .. } = weights;
    let spec = LinearSpec { matrix, matrix_number: 0, input: quantisation, bias, epilogue };
    Some(Layer::new(inputs, nodes, KernelSpec::Linear(spec), bytes))
}

fn plain<'a>(node: &'a Node, context: &MatchContext<'a>) -> Option<Product<'a>> {
    let is_one = |name: &str| node.float(name).is_none_or(|factor| factor == 1.0);
    (node.int("transA").unwrap_or(0) == 0 && is_one("alpha") && is_one("beta") && !context.varies(node.input(1)))
        .then_some(())?;
    let is_by_column = node.int("transB").unwrap_or(0) != 0;
    let mut weights = Weights::of(node.input(1), is_by_column, context)
        .filter(|_| context.statics.dtype(node.input(1)).is_float())?;
    let mut nodes = Vec::new();
    let input = if weights.are_codes() { context.as_stored(node.input(0), &mut nodes) } else { (node.input(0), None) };
    weights.spec.multiplies_codes = input.1.is_some();
    if !node.input(2).is_empty() {
        let bias =
            context.constant(node.input(2)).filter(|bias| bias.shape.last().is_none_or(|&last| last == bias.len()))?;
        weights.bias = spread(bias.to_f32s(), weights.spec.columns)?;
    }
    nodes.push(node);
    Some(Product { input, weights, nodes })
}

/// As ONNX Runtime's quantiser and ours write it.
fn dynamic<'a>(product: &'a Node, context: &MatchContext<'a>) -> Option<Product<'a>> {
    let is_whole = |rounding: &&Node| {
        [0, 2].iter().all(|&at| !product.input(at).is_empty() && rounding.output(at) == product.input(at))
    };
    let rounding = context.index.made_by(product.input(0), "DynamicQuantizeLinear").filter(is_whole)?;
    let to_floats =
        |cast: &&Node| cast.op == "Cast" && cast.int("to").is_some_and(|to| DType::from_code(to).is_float());
    let cast = context.next(product).filter(to_floats)?;
    let (scaling, scale) = context.next_with(cast, "Mul")?;
    let both = context.index.made_by(scale, "Mul")?;
    let of_rows = both.inputs.iter().position(|name| name == rounding.output(1))?;
    let codes = Weights::of(product.input(1), false, context)?;
    let mut weights = codes.dequantised(both.input(usize::from(of_rows == 0)), product.input(3), context)?;
    weights.spec.multiplies_codes = true;
    Some(Product { input: (rounding.input(0), None), weights, nodes: vec![rounding, both, product, cast, scaling] })
}
