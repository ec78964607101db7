//! Rotary positions as a converted checkpoint has them, into ONNX Runtime's own operator.

use std::collections::HashMap;

use tensor::DType;

use super::{View, either_way, replace_outermost};
use crate::graph::{Model, Node};
use crate::rewrite::Emit;

/// The operator's last three inputs: the positions, and the tables that they index.
type Tables = [String; 3];

pub fn rotary(model: &mut Model) -> usize {
    let mut shared = HashMap::new();
    replace_outermost(model, |view, node, emit| view.rotary(node, emit, &mut shared))
}

impl<'a> View<'a> {
    /// `node` is x × (cos, cos) + (second half, first half) × (−sin, sin).
    fn rotary(&self, node: &Node, emit: &mut Emit, shared: &mut HashMap<[String; 2], Tables>) -> Option<Node> {
        let (x, factors) = either_way(node).filter(|_| node.op == "Add").find_map(|(straight, crossed)| {
            let [straight, crossed] = [self.index.made_by(straight, "Mul")?, self.index.made_by(crossed, "Mul")?];
            let x = straight.input(0);
            let [cosines, again] = self.joined(straight.input(1))?;
            let [negated, sines] = self.joined(crossed.input(1))?;
            let [second, first] = self.joined(crossed.input(0))?;
            let split = self.index.made_by(first, "Split").filter(|split| split.int("axis") == Some(-1))?;
            let is_swapped = split.input(0) == x && split.outputs == [first, second];
            let is_paired = cosines == again && self.index.made_by(negated, "Neg")?.input(0) == sines;
            let halves = self.statics.list(split, "split", 1)?;
            (is_swapped && is_paired && halves.first() == halves.last()).then_some((x, [cosines, sines]))
        })?;
        let [heads, width] = self.heads_of(x)?;
        factors.iter().all(|factor| self.is_by_position(factor, width / 2)).then_some(())?;
        let flat = self.side_by_side(x, emit);
        let tables = shared.entry(factors.map(String::from)).or_insert_with(|| tables(factors, &flat, width, emit));
        let rotated = emit.op("com.microsoft.RotaryEmbedding", &[&flat, &tables[0], &tables[1], &tables[2]]);
        Some(Node::new("Reshape", &[&rotated, &emit.ints(&[0, 0, heads as i64, width as i64])], &[]))
    }

    /// The two halves of its last axis.
    fn joined(&self, value: &str) -> Option<[&'a str; 2]> {
        let concat = self
            .index
            .made_by(value, "Concat")
            .filter(|concat| concat.int("axis") == Some(-1) && concat.inputs.len() == 2)?;
        Some([concat.input(0), concat.input(1)])
    }

    /// Whether it is batch × positions × 1 × `pairs`, as a function of some positions times their frequencies.
    fn is_by_position(&self, factor: &str, pairs: usize) -> bool {
        let is_so = || {
            let angles = self
                .index
                .made_by(self.index.producer(factor).filter(|node| node.inputs.len() == 1)?.input(0), "Mul")?;
            let spread = self.index.made_by(self.index.made_by(angles.input(0), "Cast")?.input(0), "Unsqueeze")?;
            let has_the_axes = self.statics.list(spread, "axes", 1)? == [2, 3] && self.statics.rank(factor) == Some(4);
            Some(has_the_axes && self.index.weight(angles.input(1))?.shape == [pairs])
        };
        is_so() == Some(true) && self.statics.dtype(factor) == DType::F32
    }
}

/// The operator looks its factors up. Each token's own are computed already, so they make a table with a row for each.
fn tables(factors: [&str; 2], x: &str, width: usize, emit: &mut Emit) -> Tables {
    let row = emit.ints(&[-1, width as i64 / 2]);
    let [cosines, sines] = factors.map(|factor| emit.op("Reshape", &[factor, &row]));
    let first_two = emit.ints(&[0, 1]);
    let [own, wanted] = [factors[0], x].map(|value| {
        let shape = emit.op("Shape", &[value]);
        emit.op("Gather", &[&shape, &first_two])
    });
    let count = emit.node(Node::new("ReduceProd", &[&own], &[]).with("keepdims", 0));
    let [zero, one] = [0.0, 1.0].map(|value| emit.scalar(DType::I64, value));
    let rows = emit.op("Range", &[&zero, &count, &one]);
    let rows = emit.op("Reshape", &[&rows, &own]);
    [emit.op("Expand", &[&rows, &wanted]), cosines, sines]
}
