//! The codes that calibration chose, by the weight that they are of.

use std::collections::HashMap;

use contract::reports::StorageChoice;

use super::blocks::Packed;
use super::rounding::{Grouping, Rounded};
use super::uses::Use;

/// How a weight is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    /// 8 bits, with a scale for each output channel. See [`super::rounding::to_bytes`].
    Bytes { spares_pairs: bool },
    /// 4 bits, with a scale for each block of this size.
    Blocks(usize),
}

pub enum Codes {
    Bytes(Rounded),
    Blocks(Packed),
}

/// A weight in one scheme.
pub struct Entry {
    pub scheme: Scheme,
    pub codes: Codes,
    /// The squared error that it leaves in its layer's outputs.
    pub loss: f64,
}

/// By its content, since its name depends on the passes that have run, and on the module that was cut out.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct WeightKey(blake3::Hash, Vec<usize>, Grouping);

impl WeightKey {
    pub fn of(used: &Use) -> Self {
        Self(blake3::hash(&used.weight.data), used.weight.shape.clone(), used.grouping)
    }
}

#[derive(Default)]
pub struct Codebook(HashMap<WeightKey, Vec<Entry>>);

impl Codebook {
    pub(super) fn insert(&mut self, key: WeightKey, entries: Vec<Entry>) {
        self.0.insert(key, entries);
    }

    pub(super) fn has(&self, key: &WeightKey) -> bool {
        self.0.contains_key(key)
    }

    /// The first is in its precision's own scheme.
    pub(super) fn entries(&self, used: &Use) -> &[Entry] {
        self.0.get(&WeightKey::of(used)).map_or(&[], Vec::as_slice)
    }
}

impl Entry {
    pub fn choice(&self) -> StorageChoice {
        let bytes = match &self.codes {
            Codes::Bytes(Rounded { codes, scales }) => codes.len() + size_of_val(&scales[..]),
            Codes::Blocks(Packed { codes, scales }) => codes.data.len() + scales.data.len(),
        };
        let block = if let Scheme::Blocks(block) = self.scheme { Some(block) } else { None };
        StorageChoice { block, bytes: bytes as u64, loss: self.loss }
    }
}
