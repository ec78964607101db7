//! What a version added to an operator, written in the operators of the version before it.
//! Each function emits all but the last node, and returns that one, or `None` if it lacks a type or a rank.

use tensor::{DType, Tensor};

use super::without;
use crate::graph::Node;
use crate::lower::window::{self, Window};
use crate::operators::formulas::with_scalar;
use crate::rewrite::Emit;
use crate::statics::Statics;

/// `Gemm` with a first input of any rank.
pub fn gemm(node: &Node, statics: &Statics, emit: &mut Emit) -> Option<Node> {
    let dtype = statics.dtype(node.input(1));
    let mut sides = [0, 1].map(|at| node.input(at).to_string());
    for (side, flag, rank) in [(0, "transA", statics.rank(node.input(0))), (1, "transB", Some(2))] {
        if node.int(flag).is_some_and(|flag| flag != 0) && rank? > 1 {
            let mut swap: Vec<i64> = (0..rank? as i64).collect();
            swap.swap(rank? - 2, rank? - 1);
            sides[side] = emit.node(Node::new("Transpose", &[&sides[side]], &[]).with("perm", swap));
        }
    }
    let scaled = |x: &str, factor: &str, emit: &mut Emit| match node.float(factor).unwrap_or(1.0) {
        1.0 => Some(x.to_string()),
        factor => dtype.is_float().then(|| with_scalar("Mul", x, factor.into(), dtype, emit)),
    };
    let product = scaled(&emit.op("MatMul", &[&sides[0], &sides[1]]), "alpha", emit)?;
    if node.input(2).is_empty() || node.float("beta") == Some(0.0) {
        return emit.nodes.pop();
    }
    Some(Node::new("Add", &[&product, &scaled(node.input(2), "beta", emit)?], &[]))
}

/// `SpaceToDepth` that keeps each channel's block together, as a shuffle of the one that does not.
pub fn space_to_depth_by_channel(node: &Node, emit: &mut Emit) -> Option<Node> {
    let x = node.input(0);
    let cells = node.int("blocksize")?.checked_pow(2)?;
    let by_cell = emit.node(Node { outputs: Vec::new(), ..without(node, &["mode"]) });
    let channels = emit.node(Node::new("Shape", &[x], &[]).with("start", 1).with("end", 2));
    let front = emit.ints(&[0, cells]);
    let rest = emit.ints(&[-1]);
    let apart = emit.node(Node::new("Concat", &[&front, &channels, &rest], &[]).with("axis", 0));
    let apart = emit.op("Reshape", &[&by_cell, &apart]);
    let by_channel = emit.node(Node::new("Transpose", &[&apart], &[]).with("perm", vec![0, 2, 1, 3]));
    Some(Node::new("Reshape", &[&by_channel, &emit.op("Shape", &[&by_cell])], &[]))
}

/// `HammingWindow` with any coefficients, from the Hann window, which is (1 − cos) / 2.
pub fn hamming_window(node: &Node, emit: &mut Emit) -> Node {
    let [alpha, beta] = [("alpha", 0.54), ("beta", 0.46)].map(|(name, or)| f64::from(node.float(name).unwrap_or(or)));
    let wanted = node.int("output_datatype").map_or(DType::F32, DType::from_code);
    let dtype = if wanted == DType::F64 { wanted } else { DType::F32 };
    let hann = Node::new("HannWindow", &[node.input(0)], &[]).with("periodic", node.int("periodic").unwrap_or(1));
    let wave = with_scalar("Mul", &emit.node(hann.with("output_datatype", dtype)), 2.0 * beta, dtype, emit);
    Node::new("Cast", &[&with_scalar("Add", &wave, alpha - beta, dtype, emit)], &[]).with("to", wanted)
}

/// `MeanVarianceNormalization` with any epsilon. Half types are normalised in fp32.
pub fn mean_variance_norm(node: &Node, statics: &Statics, emit: &mut Emit) -> Option<Node> {
    let given = Some(statics.dtype(node.input(0))).filter(|dtype| dtype.is_float())?;
    let dtype = if given == DType::F64 { given } else { DType::F32 };
    let x = emit.cast(node.input(0), dtype);
    let axes = emit.ints(node.ints("axes").unwrap_or(&[0, 2, 3]));
    let mean = emit.op("ReduceMean", &[&x, &axes]);
    let centred = emit.op("Sub", &[&x, &mean]);
    let squares = emit.op("Mul", &[&centred, &centred]);
    let variance = emit.op("ReduceMean", &[&squares, &axes]);
    let epsilon = node.float("epsilon").unwrap_or(1e-9).into();
    let divisor = with_scalar("Add", &emit.op("Sqrt", &[&variance]), epsilon, dtype, emit);
    Some(Node::new("Cast", &[&emit.op("Div", &[&centred, &divisor])], &[]).with("to", given))
}

/// `Mod` of floats whose result has the sign of the divisor.
pub fn floored_mod(node: &Node, dtype: DType, emit: &mut Emit) -> Node {
    let rest = emit.node(Node { outputs: Vec::new(), ..node.clone().with("fmod", 1) });
    let [rest_sign, divisor_sign] = [&rest, node.input(1)].map(|value| emit.op("Sign", &[value]));
    let opposed = with_scalar("Less", &emit.op("Mul", &[&rest_sign, &divisor_sign]), 0.0, dtype, emit);
    Node::new("Where", &[&opposed, &emit.op("Add", &[&rest, node.input(1)]), &rest], &[])
}

/// `BitShift` that gives 0 for a shift by the whole width or more, which was left undefined.
pub fn bounded_shift(node: &Node, dtype: DType, emit: &mut Emit) -> Node {
    let shifted = emit.node(Node { outputs: Vec::new(), ..node.clone() });
    let within = with_scalar("Less", node.input(1), dtype.bits() as f64, dtype, emit);
    Node::new("Mul", &[&shifted, &emit.cast(&within, dtype)], &[])
}

pub fn may_shift_out(node: &Node, statics: &Statics) -> bool {
    !statics.weight(node.input(1)).is_some_and(|by: &Tensor| by.max_abs() < by.dtype.bits() as f64)
}

/// Whether a pool's last window may start past its input. Opset 22 drops such a window, and older ones count it.
pub fn may_overhang(node: &Node) -> bool {
    let overhangs = |windows: Vec<Window>| windows.iter().any(|window| window.after + window.stride > window.span());
    node.int("ceil_mode") == Some(1)
        && !node.text("auto_pad").is_some_and(|pad| pad.starts_with("SAME"))
        && window::of(node, None, None).is_ok_and(overhangs)
}

/// The pool without `ceil_mode`, padded so that it has the same windows at every size.
pub fn pool_rounding_down(node: &Node) -> Option<Node> {
    let given = window::of(node, None, None).ok()?;
    let pad = |window: &Window| Window { after: (window.after + window.stride - 1).min(window.span() - 1), ..*window };
    let padded: Vec<Window> = given.iter().map(pad).collect();
    // More padding would be counted in an average, and runtimes take no more of it than the kernel has elements.
    let counted = node.int("count_include_pad") == Some(1) && padded != given;
    (!counted && padded.iter().all(|window| window.after < window.size))
        .then(|| without(node, &["ceil_mode", "auto_pad"]).with("pads", window::pads(&padded)))
}

/// `Dropout` outside training, whose mask the older version leaves undefined.
pub fn dropout_with_mask(node: &Node, emit: &mut Emit) {
    let shape = emit.op("Shape", &[node.input(0)]);
    let kept = Tensor::from_f64s(DType::Bool, &[1], [1.0]);
    emit.node(Node::new("Dropout", &[node.input(0)], &[node.output(0)]));
    emit.node(Node::new("ConstantOfShape", &[&shape], &[node.output(1)]).with("value", kept));
}
