//! What is added to the scores of attention, to hide positions.

use tensor::Tensor;

use crate::net::{Module, Value};

/// It leaves room for a score within fp16's range, and a row that hides everything still gives numbers.
const HIDDEN: f64 = -30_000.0;

/// The places in the text of the queries, which are the last ones, and of the keys.
pub struct Places {
    pub queries: Value,
    /// How far each query is after each key.
    pub distances: Value,
}

impl Module<'_> {
    /// For the tokens of `ids`, after `past` earlier ones.
    pub fn places_after(&self, past: Option<&str>, ids: &str) -> Places {
        let zero = self.net.int(0);
        let length = self.size(ids, 1);
        let total = past.map_or(length.clone(), |past| self.sum(past, &length));
        let keys = self.range(&zero, &total);
        let queries = past.map_or(keys.clone(), |past| self.range(past, &total));
        let distances = self.op("Sub", &[&self.with_ints("Unsqueeze", &queries, &[1]), &keys]);
        Places { queries, distances }
    }

    /// 0 where `flags` are 1, and far below that where they are 0.
    pub fn hiding(&self, flags: &str) -> Value {
        self.with_float("Mul", &self.op("Sub", &[&self.net.float(1.0), flags]), HIDDEN)
    }

    /// From an `attention_mask`.
    pub fn padding_mask(&self, flags: &str) -> Value {
        self.hiding(&self.to_floats(&self.with_ints("Unsqueeze", flags, &[1, 2])))
    }

    /// A query sees itself, and the keys before it. A `window` counts the query too.
    pub fn causal_mask(&self, places: &Places, padding: Option<&str>, window: Option<usize>) -> Value {
        let mut is_seen = self.with_int("GreaterOrEqual", &places.distances, 0);
        if let Some(window) = window {
            is_seen = self.op("And", &[&is_seen, &self.with_int("Less", &places.distances, window as i64)]);
        }
        let padding = padding.map_or_else(|| self.net.constant(Tensor::f32s(&[1, 1, 1, 1], vec![0.0])), String::from);
        self.op("Where", &[&is_seen, &padding, &self.net.float(HIDDEN)])
    }

    /// A query sees the keys that are at most `reach` away, on either side.
    pub fn local_mask(&self, places: &Places, padding: &str, reach: usize) -> Value {
        let is_seen = self.with_int("LessOrEqual", &self.op("Abs", &[&places.distances]), reach as i64);
        self.op("Where", &[&is_seen, padding, &self.net.float(HIDDEN)])
    }
}
