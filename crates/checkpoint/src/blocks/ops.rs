//! Single operators, with their attributes and constants.

use model::graph::Node;
use tensor::DType;

use crate::net::{Module, Value};

impl Module<'_> {
    pub fn with_float(&self, op: &str, x: &str, value: f64) -> Value {
        self.op(op, &[x, &self.net.float(value)])
    }

    pub fn with_int(&self, op: &str, x: &str, value: i64) -> Value {
        self.op(op, &[x, &self.net.int(value)])
    }

    pub fn with_ints(&self, op: &str, x: &str, values: &[i64]) -> Value {
        self.op(op, &[x, &self.net.ints(values)])
    }

    pub fn sum(&self, a: &str, b: &str) -> Value {
        self.op("Add", &[a, b])
    }

    pub fn cast(&self, x: &str, to: DType) -> Value {
        self.node(Node::new("Cast", &[x], &[]).with("to", to))
    }

    pub fn to_floats(&self, x: &str) -> Value {
        self.cast(x, DType::F32)
    }

    pub fn transpose(&self, x: &str, order: &[i64]) -> Value {
        self.node(Node::new("Transpose", &[x], &[]).with("perm", order.to_vec()))
    }

    pub fn concat(&self, parts: &[&str], axis: i64) -> Value {
        self.node(Node::new("Concat", parts, &[]).with("axis", axis))
    }

    /// Into parts of the same `width`, along the last axis.
    pub fn split<const N: usize>(&self, x: &str, width: usize) -> [Value; N] {
        self.add(Node::new("Split", &[x, &self.net.ints(&[width as i64; N])], &[]).with("axis", -1))
    }

    pub fn slice(&self, x: &str, axis: i64, start: i64, end: i64) -> Value {
        let [starts, ends, axes] = [start, end, axis].map(|bound| self.net.ints(&[bound]));
        self.op("Slice", &[x, &starts, &ends, &axes])
    }

    /// Without that axis.
    pub fn pick(&self, x: &str, axis: i64, index: i64) -> Value {
        self.node(Node::new("Gather", &[x, &self.net.int(index)], &[]).with("axis", axis))
    }

    pub fn reduce(&self, op: &str, x: &str, axis: i64, keeps_axis: bool) -> Value {
        let node = match op {
            "ReduceSum" => Node::new(op, &[x, &self.net.ints(&[axis])], &[]),
            _ => Node::new(op, &[x], &[]).with("axes", vec![axis]),
        };
        self.node(node.with("keepdims", i64::from(keeps_axis)))
    }

    /// As a scalar.
    pub fn size(&self, x: &str, axis: i64) -> Value {
        self.pick(&self.op("Shape", &[x]), 0, axis)
    }

    pub fn range(&self, start: &str, end: &str) -> Value {
        self.op("Range", &[start, end, &self.net.int(1)])
    }

    /// 0, 1, 2… along the second axis of `x`.
    pub fn places(&self, x: &str) -> Value {
        self.range(&self.net.int(0), &self.size(x, 1))
    }
}
