//! Predicts the size of outputs that can dwarf their inputs, since a failed allocation ends a wasm instance.

use tensor::Tensor;

use crate::file::limits::{self, OverLimit};
use crate::graph::Node;

pub fn check(node: &Node, inputs: &[Option<&Tensor>]) -> Result<(), OverLimit> {
    // rten holds all but quantised values in four bytes.
    limits::check_tensor_bytes((output_elements(node, inputs).unwrap_or(0.0) * 4.0) as u64)
}

fn output_elements(node: &Node, inputs: &[Option<&Tensor>]) -> Option<f64> {
    let input = |index: usize| inputs.get(index).copied().flatten();
    let values = |index: usize| input(index).map(Tensor::to_f64s);
    let shape = |index: usize| Some(input(index)?.shape.iter().map(|&size| size as f64).collect::<Vec<f64>>());
    let product = |sizes: Vec<f64>| sizes.into_iter().product::<f64>();
    let elements = |index: usize| shape(index).map(product);
    Some(match node.op.as_str() {
        "ConstantOfShape" => product(values(0)?),
        "Expand" => broadcast([shape(0)?, values(1)?]),
        "Tile" => elements(0)? * product(values(1)?),
        "OneHot" => elements(0)? * input(1)?.item()?,
        "Range" => (input(1)?.item()? - input(0)?.item()?) / input(2)?.item().filter(|&step| step != 0.0)?,
        "Resize" => match values(3).filter(|sizes| !sizes.is_empty()) {
            Some(sizes) => product(sizes),
            None => elements(0)? * product(values(2)?),
        },
        "Pad" => {
            let shape = shape(0)?;
            let pads = values(1)?;
            let (before, after) = pads.split_at(pads.len() / 2);
            shape.iter().zip(before).zip(after).map(|((size, before), after)| size + before + after).product()
        }
        "Gather" => {
            let shape = shape(0)?;
            let axis = crate::graph::resolve_axis(node.int("axis").unwrap_or(0), shape.len())?;
            elements(1)? * elements(0)? / shape[axis].max(1.0)
        }
        "MatMul" | "MatMulInteger" => {
            let mut left = shape(0)?;
            let mut right = shape(1).filter(|right| right.len() > 1)?;
            *left.last_mut()? = 1.0;
            *right.iter_mut().nth_back(1)? = 1.0;
            broadcast([left, right])
        }
        "Conv" => {
            let strides: f64 = node.ints("strides")?.iter().map(|&stride| stride.max(1) as f64).product();
            elements(0)? / shape(0)?.get(1)?.max(1.0) * shape(1)?.first()? / strides
        }
        "Add" | "Sub" | "Mul" | "Div" | "Pow" | "Where" | "Equal" | "Greater" | "GreaterOrEqual" | "Less"
        | "LessOrEqual" | "And" | "Or" | "Max" | "Min" => broadcast((0..inputs.len()).filter_map(shape)),
        "Concat" => (0..inputs.len()).filter_map(elements).sum(),
        _ => return None,
    })
}

fn broadcast(shapes: impl IntoIterator<Item = Vec<f64>>) -> f64 {
    let mut from_last: Vec<f64> = Vec::new();
    for shape in shapes {
        from_last.resize(from_last.len().max(shape.len()), 1.0);
        from_last.iter_mut().zip(shape.iter().rev()).filter(|(size, _)| **size == 1.0).for_each(|(size, &s)| *size = s);
    }
    from_last.into_iter().product()
}
