//! The forms of `MatMulNBits` that rten lacks, around the one that it has. The product itself stays 4-bit.

use tensor::Tensor;

use super::faults::GraphContext;
use crate::graph::Node;
use crate::operators::packing::Packing;
use crate::rewrite::Emit;
use crate::trace::Fault;

/// The only zero point that rten's kernel has.
const MIDDLE: f32 = 8.0;

pub fn mend(node: &Node, emit: &mut Emit, around: &GraphContext) -> Result<(), Fault> {
    // rten's loader says what is wrong with any other.
    let Some(packing @ Packing { depth, block, bits: 4, .. }) = Packing::of(node) else { return Ok(()) };
    if !node.input(4).is_empty() {
        return Err(Fault::LacksForm("4-bit weights whose rows are regrouped by g_idx"));
    }
    let blocks = packing.blocks();
    let spare = (block - depth % block) % block;
    if spare == 0 && node.inputs.len() <= 3 {
        return Ok(());
    }
    let offsets = offsets(node, packing, around)?;
    let mut x = node.input(0).to_string();
    if spare > 0 {
        let shape = ending_in(&x, &[spare as i64], emit);
        let zeros =
            emit.node(Node::new("ConstantOfShape", &[&shape], &[]).with("value", Tensor::f32s(&[1], vec![0.0])));
        x = emit.node(Node::new("Concat", &[&x, &zeros], &[]).with("axis", -1));
    }
    let inputs = [&x, node.input(1), node.input(2)].map(String::from).into();
    let plain = Node { inputs, outputs: Vec::new(), ..node.clone() };
    let mut y = emit.node(plain.with("K", depth as i64 + spare as i64));
    if let Some(offsets) = offsets {
        let shape = ending_in(&x, &[blocks as i64, block as i64], emit);
        let by_block = emit.op("Reshape", &[&x, &shape]);
        let last = emit.ints(&[-1]);
        let sums = emit.node(Node::new("ReduceSum", &[&by_block, &last], &[]).with("keepdims", 0));
        let offsets = emit.constant(offsets);
        let shift = emit.op("MatMul", &[&sums, &offsets]);
        y = emit.op("Add", &[&y, &shift]);
    }
    emit.finish(match node.input(5) {
        "" => Node::new("Identity", &[&y], &[]),
        bias => Node::new("Add", &[&y, bias], &[]),
    });
    Ok(())
}

/// The shape of `x`, with `sizes` in place of its last.
fn ending_in(x: &str, sizes: &[i64], emit: &mut Emit) -> String {
    let leading = emit.node(Node::new("Shape", &[x], &[]).with("end", -1));
    let sizes = emit.ints(sizes);
    emit.node(Node::new("Concat", &[&leading, &sizes], &[]).with("axis", 0))
}

/// What its zero point adds to every weight of a block, by block and column. `None` where that is nothing.
fn offsets(node: &Node, packing: Packing, around: &GraphContext) -> Result<Option<Tensor>, Fault> {
    if node.input(3).is_empty() {
        return Ok(None);
    }
    let constant = |at: usize| around.constant(node.input(at)).ok_or(Fault::LacksForm("computed 4-bit zero points"));
    let scales = constant(2)?.to_f32s();
    let zeros = packing.zeros(constant(3)?);
    let columns = packing.columns;
    let blocks = packing.blocks();
    if columns.checked_mul(blocks) != Some(scales.len()) || zeros.len() != scales.len() {
        return Err(Fault::LacksForm("4-bit weights without one scale and one zero point for each block"));
    }
    let by_block = (0..scales.len()).map(|at| at % columns * blocks + at / columns);
    let offsets: Vec<f32> = by_block.map(|at| (MIDDLE - zeros[at]) * scales[at]).collect();
    Ok(offsets.iter().any(|&offset| offset != 0.0).then(|| Tensor::f32s(&[blocks, columns], offsets)))
}
