//! Attention. Every reshape is by constants, so a layer has no arithmetic on shapes.

use model::graph::Node;

use super::Decoding;
use crate::Result;
use crate::net::{Module, Value};
use crate::settings::Settings;

pub(super) const BY_HEAD: [i64; 4] = [0, 2, 1, 3];

#[derive(Clone, Copy)]
pub struct Heads {
    pub count: usize,
    /// How many keys and values they share.
    pub groups: usize,
    /// Of each.
    pub width: usize,
    /// The factor on the scores.
    pub scale: f64,
}

/// The linear layers for the queries, the keys and the values.
#[derive(Clone, Copy)]
pub struct Projections<'a> {
    pub names: [&'a str; 3],
    pub inputs: usize,
    pub biases: [bool; 3],
}

impl Heads {
    pub fn new(count: usize, width: usize) -> Self {
        Self { count, groups: count, width, scale: (width as f64).sqrt().recip() }
    }

    /// As many as that key says, which divide the model's width among them.
    pub fn dividing(width: usize, config: &Settings, key: &str, default: usize) -> Result<Self> {
        let count = config.count(key, default)?;
        width
            .is_multiple_of(count)
            .then(|| Self::new(count, width / count))
            .ok_or_else(|| config.refusal(key, "a divisor of the width"))
    }

    /// Of all of them side by side.
    pub fn total_width(&self) -> usize {
        self.count * self.width
    }
}

impl<'a> Projections<'a> {
    pub fn new(names: [&'a str; 3], inputs: usize, has_bias: bool) -> Self {
        Self { names, inputs, biases: [has_bias; 3] }
    }
}

impl Module<'_> {
    /// To batch × positions × heads × width.
    pub fn split_heads(&self, x: &str, count: usize, width: usize) -> Value {
        self.with_ints("Reshape", x, &[0, 0, count as i64, width as i64])
    }

    /// The queries for `which` 0, the keys for 1 and the values for 2.
    pub(super) fn project_one(&self, x: &str, projections: Projections, which: usize, heads: Heads) -> Result<Value> {
        let count = if which == 0 { heads.count } else { heads.groups };
        let projected = self.at(projections.names[which]).linear(
            x,
            [projections.inputs, count * heads.width],
            projections.biases[which],
        )?;
        Ok(self.split_heads(&projected, count, heads.width))
    }

    pub fn project(&self, x: &str, projections: Projections, heads: Heads) -> Result<[Value; 3]> {
        let one = |which| self.project_one(x, projections, which, heads);
        Ok([one(0)?, one(1)?, one(2)?])
    }

    /// Each of the three has its heads split. The result has them side by side again.
    pub fn attend(&self, [queries, keys, values]: &[Value; 3], heads: Heads, mask: Option<&str>) -> Value {
        self.mix(queries, &self.transpose(keys, &[0, 2, 3, 1]), &self.transpose(values, &BY_HEAD), heads, mask)
    }

    /// The same, to the earlier tokens too, if there is a cache.
    pub fn attend_with_cache(
        &self,
        projected: &[Value; 3],
        heads: Heads,
        mask: &str,
        cache: Option<(&Decoding, usize)>,
    ) -> Value {
        let Some((decoding, layer)) = cache else { return self.attend(projected, heads, Some(mask)) };
        let [queries, keys, values] = projected;
        let [keys, values] = [("key", keys), ("value", values)]
            .map(|(kind, new)| decoding.append(self, layer, kind, &self.transpose(new, &BY_HEAD), heads));
        self.mix(queries, &self.transpose(&keys, &[0, 1, 3, 2]), &values, heads, Some(mask))
    }

    /// The `keys` are batch × groups × width × positions, and the `values` batch × groups × positions × width.
    pub(super) fn mix(&self, queries: &str, keys: &str, values: &str, heads: Heads, mask: Option<&str>) -> Value {
        // The heads that share their keys become rows of one matrix, so the keys are not copied for each.
        let regroup = |x: Value, count: usize| match heads.groups < heads.count {
            true => self.with_ints("Reshape", &x, &[0, count as i64, -1, 0]),
            false => x,
        };
        let mut queries = regroup(self.transpose(queries, &BY_HEAD), heads.groups);
        if heads.scale != 1.0 {
            queries = self.with_float("Mul", &queries, heads.scale);
        }
        let scores = regroup(self.op("MatMul", &[&queries, keys]), heads.count);
        let scores = mask.map_or(scores.clone(), |mask| self.sum(&scores, mask));
        let shares = regroup(self.node(Node::new("Softmax", &[&scores], &[]).with("axis", -1)), heads.groups);
        let mixed = regroup(self.op("MatMul", &[&shares, values]), heads.count);
        self.with_ints("Reshape", &self.transpose(&mixed, &BY_HEAD), &[0, 0, heads.total_width() as i64])
    }

    pub fn self_attention(&self, x: &str, projections: Projections, heads: Heads, mask: Option<&str>) -> Result<Value> {
        Ok(self.attend(&self.project(x, projections, heads)?, heads, mask))
    }
}
