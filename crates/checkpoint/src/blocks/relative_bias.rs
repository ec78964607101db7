//! T5's and MPNet's learnt bias on the scores, by the distance between two tokens.

use tensor::Tensor;

use super::Places;
use crate::Result;
use crate::net::{Module, Value};

/// Near distances have a bucket each, and farther ones share theirs by their logarithm.
#[derive(Clone, Copy)]
pub struct Buckets {
    pub count: usize,
    /// From here on, all share the last one.
    pub longest: usize,
    pub looks_ahead: bool,
}

impl Buckets {
    /// `distance` is how far the query is after the key.
    fn of(self, distance: i64) -> i64 {
        let count = self.count as i64 / if self.looks_ahead { 2 } else { 1 };
        let first = if self.looks_ahead && distance < 0 { count } else { 0 };
        let distance = if self.looks_ahead { distance.abs() } else { distance.max(0) };
        let exact = count / 2;
        if distance < exact {
            return first + distance;
        }
        // In 32 bits, as Transformers does: a distance such as 16 lies right on an edge.
        let logarithm = f64::from(distance as f32 / exact as f32).ln() as f32;
        let share = logarithm / (self.longest as f64 / exact as f64).ln() as f32;
        first + (count - 1).min(exact.saturating_add((share * (count - exact) as f32) as i64))
    }
}

impl Module<'_> {
    /// As heads × queries × keys, from a table of so many `rows`.
    pub fn relative_bias(&self, places: &Places, buckets: Buckets, rows: usize, heads: usize) -> Result<Value> {
        let longest = buckets.longest as i64;
        let table = Vec::from_iter((-longest..=longest).map(|distance| buckets.of(distance)));
        let table = self.net.constant(Tensor::i64s(&[table.len()], table));
        let within = self.op("Clip", &[&places.distances, &self.net.int(-longest), &self.net.int(longest)]);
        let chosen = self.op("Gather", &[&table, &self.with_int("Add", &within, longest)]);
        Ok(self.transpose(&self.embed(&chosen, [rows, heads])?, &[2, 0, 1]))
    }
}
