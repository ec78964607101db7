//! The operators that rten accepts and then gets wrong: each is rewritten to be right, or refused.

use std::collections::HashMap;

use tensor::{DType, Tensor};

use super::{nbits, rounding};
use crate::graph::{Node, ValueInfo};
use crate::lower::window;
use crate::rewrite::{Emit, Index};
use crate::trace::{Facts, Fault};

pub struct GraphContext<'a> {
    pub index: Index<'a>,
    pub inputs: &'a [ValueInfo],
    pub types: HashMap<String, DType>,
    pub facts: &'a Facts,
}

impl GraphContext<'_> {
    pub fn dtype(&self, value: &str) -> DType {
        self.types.get(value).copied().unwrap_or_default()
    }

    pub fn constant(&self, value: &str) -> Option<&Tensor> {
        self.index.weight(value).or_else(|| self.facts.get(value)?.constant.as_ref())
    }

    /// How many elements `value` has, where that is known.
    pub fn len(&self, value: &str) -> Option<u64> {
        let shape =
            self.index.weight(value).map(|weight| &weight.shape).or_else(|| Some(&self.facts.get(value)?.shape));
        shape.map(|shape| tensor::element_count(shape))
    }

    pub fn rank(&self, value: &str) -> Option<usize> {
        let known =
            self.index.weight(value).map(|weight| &weight.shape).or_else(|| Some(&self.facts.get(value)?.shape));
        let declared = || self.inputs.iter().find(|input| input.name == value)?.shape.as_ref().map(Vec::len);
        known.map(Vec::len).or_else(declared)
    }

    /// The largest magnitude of a 64-bit whole number, as far as it is known.
    fn largest_int(&self, value: &str) -> f64 {
        if !matches!(self.dtype(value), DType::I64 | DType::U64 | DType::U32) {
            return 0.0;
        }
        self.constant(value).map(Tensor::max_abs).or(self.facts.get(value).map(|fact| fact.max_abs)).unwrap_or(0.0)
    }
}

/// Whether rten would pad `node` wrongly, or refuse the way in which it is padded.
pub fn pads_wrongly(node: &Node) -> bool {
    match (node.op.as_str(), node.text("auto_pad")) {
        ("Conv" | "ConvInteger" | "MaxPool" | "AveragePool", Some("SAME_LOWER")) => true,
        ("ConvTranspose", Some("SAME_LOWER" | "SAME_UPPER")) => true,
        (op, _) => op == "ConvTranspose" && node.ints("output_shape").is_some(),
    }
}

pub fn mend(node: &Node, emit: &mut Emit, around: &GraphContext) -> Result<(), Fault> {
    check_range(node, around)?;
    let input = around.dtype(node.input(0));
    let output = around.dtype(node.output(0));
    match node.op.as_str() {
        "NonMaxSuppression" => return Err(Fault::OtherBoxes),
        "BitCast" if input != input.on_cpu() || output != output.on_cpu() => {
            return Err(Fault::LacksForm("the bits of a type that it holds in another"));
        }
        "com.microsoft.MatMulNBits" => nbits::mend(node, emit, around)?,
        "Pow" if input.is_float() && around.dtype(node.input(1)).is_integer() => {
            let exponent = emit.cast(node.input(1), DType::F32);
            emit.finish(Node { inputs: vec![node.input(0).into(), exponent], ..node.clone() });
        }
        "Div" if input.is_float() && rounding::may_round_wrongly(node, around) => {
            let quotient = rounding::quotient(node, emit, around);
            emit.finish(quotient);
        }
        // The optimizer would drop the flag, and take the mean of everything.
        "ReduceMean" if node.int("noop_with_empty_axes") == Some(1) && around.len(node.input(1)) == Some(0) => {
            emit.finish(Node::new("Identity", &[node.input(0)], &[]));
        }
        "ArgMax" | "ArgMin" => break_ties(node, emit),
        "Sign" if !input.is_integer() => sign(node, emit),
        // rten holds a truth value as an integer, and a cast leaves it at whatever it was.
        "Cast" | "CastLike" if output == DType::Bool && input != DType::Bool => {
            let x = emit.cast(node.input(0), DType::F32);
            let zero = emit.scalar(DType::F32, 0.0);
            let is_zero = emit.op("Equal", &[&x, &zero]);
            emit.finish(Node::new("Not", &[&is_zero], &[]));
        }
        // Of no elements, rten gives the extreme integer.
        "ReduceMax" | "ReduceMin" if input == DType::Bool => {
            let extreme = emit.node(Node { outputs: Vec::new(), ..node.clone() });
            let zero = emit.scalar(DType::I32, 0.0);
            emit.finish(Node::new("Greater", &[&extreme, &zero], &[]));
        }
        // Of a stack of matrices and a vector, rten leaves an axis too many.
        "MatMul" if around.rank(node.input(1)) == Some(1) => {
            let last = emit.ints(&[-1]);
            let column = emit.op("Unsqueeze", &[node.input(1), &last]);
            let product = emit.op("MatMul", &[node.input(0), &column]);
            emit.finish(Node::new("Squeeze", &[&product, &last], &[]));
        }
        // Without axes, rten wants a start for every axis.
        "Slice" if node.inputs.len() >= 3 && node.input(3).is_empty() => {
            let count = around.index.weight(node.input(1)).map(Tensor::len);
            if let Some(count) = count.or_else(|| around.facts.get(node.input(1))?.shape.first().copied()) {
                let mut sliced = node.clone();
                sliced.inputs.resize(node.inputs.len().max(4), String::new());
                sliced.inputs[3] = emit.ints(&(0..count as i64).collect::<Vec<_>>());
                emit.finish(sliced);
            }
        }
        "QuantizeLinear" => {
            // Left to itself, rten takes the last axis, and believes that the codes are signed.
            let mut explicit = node.clone().with("axis", node.int("axis").unwrap_or(1));
            if output == DType::U8 {
                explicit = explicit.with("output_dtype", output.code());
            }
            match rounding::quantises_an_output(node, around) {
                true => rounding::quantise(&explicit, emit, around),
                false => emit.finish(explicit),
            }
        }
        "DynamicQuantizeLinear" if !rounding::feeds_integer_products(node, &around.index) => {
            rounding::quantise_dynamically(node, emit)
        }
        _ if pads_wrongly(node) => {
            let spatial = |index: usize| around.facts.get(node.input(index)).and_then(|fact| fact.shape.get(2..));
            let mut padded = node.clone().with("pads", window::pads(&window::of(node, spatial(1), spatial(0))?));
            padded.attrs.retain(|name, _| name != "auto_pad" && name != "output_shape");
            emit.finish(padded);
        }
        _ => {}
    }
    Ok(())
}

/// rten saturates 64-bit whole numbers to 32. That does no harm to a bound, as of a slice, but it does to arithmetic.
fn check_range(node: &Node, around: &GraphContext) -> Result<(), Fault> {
    let sizes = || node.inputs.iter().map(|input| around.largest_int(input));
    let limit = -f64::from(i32::MIN);
    let widest = sizes().fold(0.0, f64::max);
    let largest = match node.op.as_str() {
        // At the limit itself is an infinity that was cast, which has no right answer.
        "Mul" if widest < limit - 1.0 => sizes().product(),
        "Add" | "Sub" | "Mul" | "Div" | "Mod" | "Pow" | "Range" | "Cast" | "CumSum" | "ReduceSum" => widest,
        _ => 0.0,
    };
    if largest > limit {
        return Err(Fault::WideIntegers(largest));
    }
    Ok(())
}

/// rten takes the last of equal elements, so the first is found in the reversed input.
fn break_ties(node: &Node, emit: &mut Emit) {
    let mut last = node.clone();
    if last.attrs.remove("select_last_index").is_some() && node.int("select_last_index") != Some(0) {
        return emit.finish(last);
    }
    let axis = node.int("axis").unwrap_or(0);
    let [start, end, axes, step] = [-1, i32::MIN.into(), axis, -1].map(|value| emit.ints(&[value]));
    let reversed = emit.op("Slice", &[node.input(0), &start, &end, &axes, &step]);
    let from_end = emit.node(Node { inputs: vec![reversed], outputs: Vec::new(), ..last });
    let [axis, one] = [axis as f64, 1.0].map(|value| emit.scalar(DType::I64, value));
    let shape = emit.op("Shape", &[node.input(0)]);
    let size = emit.op("Gather", &[&shape, &axis]);
    let end = emit.op("Sub", &[&size, &one]);
    emit.finish(Node::new("Sub", &[&end, &from_end], &[]));
}

/// rten gives 1 for 0.
fn sign(node: &Node, emit: &mut Emit) {
    let zero = emit.scalar(DType::F32, 0.0);
    let [above, below] = ["Greater", "Less"].map(|op| emit.op(op, &[node.input(0), &zero]));
    let sign = emit.op("Sub", &[&above, &below]);
    emit.finish(Node::new("Cast", &[&sign], &[]).with("to", DType::F32));
}
