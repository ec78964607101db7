//! Finds a dynamically quantised product, as ONNX Runtime's quantiser and ours write it.

use kernels::product::ProductSpec;
use tensor::DType;

use super::{Layer, MatchContext, spread};
use crate::graph::Node;

pub fn at<'a>(product: &'a Node, context: &MatchContext<'a>) -> Option<Layer<'a>> {
    let rounding = context.index.made_by(product.input(0), "DynamicQuantizeLinear");
    let is_whole = |rounding: &&Node| {
        [0, 2].iter().all(|&at| !product.input(at).is_empty() && rounding.output(at) == product.input(at))
    };
    let rounding = rounding.filter(is_whole).filter(|_| product.op == "MatMulInteger")?;
    let codes = context
        .constant(product.input(1))
        .filter(|codes| matches!(codes.dtype, DType::I8 | DType::U8) && !codes.is_empty())?;
    let [_, columns] = codes.shape[..] else { return None };
    let by_column = |name: &str| context.constant(name).filter(|list| list.shape.len() <= 1);
    let zeros = match product.input(3) {
        "" => vec![0; columns],
        name => spread(by_column(name)?.cast(DType::I32).elements().into_owned(), columns)?,
    };

    let to_floats =
        |cast: &&Node| cast.op == "Cast" && cast.int("to").is_some_and(|to| DType::from_code(to).is_float());
    let cast = context.next(product).filter(to_floats)?;
    let (scaling, scale) = context.next_with(cast, "Mul")?;
    let both = context.index.made_by(scale, "Mul")?;
    // A guard may have made a list of it.
    let is_guard = |node: &&Node| context.index.weight(node.input(1)).is_some_and(|sizes| sizes.to_i64s() == [1]);
    let unguarded =
        |name: &'a str| context.index.made_by(name, "Expand").filter(is_guard).map_or(name, |guard| guard.input(0));
    let of_rows = both.inputs.iter().position(|name| unguarded(name) == rounding.output(1))?;
    let scales = spread(by_column(both.input(usize::from(of_rows == 0)))?.to_f32s(), columns)?;

    let adding = context.next_with(scaling, "Add");
    let (adding, bias) =
        adding.and_then(|(add, bias)| Some((add, spread(by_column(bias)?.to_f32s(), columns)?))).unzip();
    let spec =
        ProductSpec { is_signed: codes.dtype == DType::I8, zeros, scales, bias: bias.unwrap_or(vec![0.0; columns]) };
    let nodes = [rounding, both, product, cast, scaling].into_iter().chain(adding).collect();
    Some(Layer { input: rounding.input(0), nodes, spec: kernels::KernelSpec::Product(spec), codes: codes.data })
}
