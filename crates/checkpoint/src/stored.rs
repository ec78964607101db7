//! Where each tensor lies, by the headers of the safetensors files.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use contract::LARGEST_MODEL_BYTES;
use contract::protocol::converter::{Checkpoint, Span};
use data::checkpoints::{INDEX, WEIGHTS};
use model::file::{ReadError, other_kind};
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use tensor::{DType, Tensor};

use crate::settings::Settings;
use crate::{Error, Result};

/// The header's length stands before it.
const LENGTH_BYTES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub span: Span,
    /// `Unknown` for any but a float.
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Stored {
    /// `data` is its span.
    pub fn widened(&self, data: Bytes) -> Tensor {
        Tensor { dtype: self.dtype, shape: self.shape.clone(), data }.cast(DType::F32)
    }
}

/// The checkpoint's files of weights.
pub struct Files<'a> {
    pub checkpoint: &'a Checkpoint,
    pub headers: &'a [Bytes],
}

impl Files<'_> {
    pub fn has(&self, file: &str) -> bool {
        self.checkpoint.weights.iter().any(|(name, _)| name == file)
    }

    /// Those of the model itself, from its one file or its shards.
    pub fn of_model(&self) -> Result<Vec<(String, Stored)>> {
        if !self.checkpoint.texts.contains_key(INDEX) {
            return self.tensors(WEIGHTS);
        }
        let index = Settings::of_file(&self.checkpoint.texts, INDEX)?.inner("weight_map")?;
        let shards = BTreeSet::from_iter(index.values().values().filter_map(|shard| shard.as_str()));
        Ok(shards.into_iter().map(|shard| self.tensors(shard)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn tensors(&self, name: &str) -> Result<Vec<(String, Stored)>> {
        let file = self
            .checkpoint
            .weights
            .iter()
            .position(|(own, _)| own == name)
            .ok_or_else(|| Error::Missing(name.into()))?;
        let has = self.checkpoint.weights[file].1;
        (has <= LARGEST_MODEL_BYTES).then_some(()).ok_or_else(|| Error::LargeShard(name.into(), has))?;
        let start = &self.headers[file];
        let (data_start, metadata) = header(start).map_err(|why| match other_kind(start) {
            Some(kind @ (ReadError::LfsPointer { .. } | ReadError::Empty)) => Error::Unreadable(name.into(), kind),
            _ => Error::Damaged { file: name.into(), why },
        })?;
        let needs = data_start + metadata.data_len() as u64;
        (has >= needs)
            .then_some(())
            .ok_or_else(|| Error::Unreadable(name.into(), ReadError::Incomplete { has, needs }))?;
        let tensors = BTreeMap::from_iter(metadata.tensors()).into_iter().map(|(name, info)| {
            let dtype = match info.dtype {
                Dtype::F32 => DType::F32,
                Dtype::F16 => DType::F16,
                Dtype::BF16 => DType::BF16,
                _ => DType::Unknown,
            };
            let (start, end) = info.data_offsets;
            let span = Span { file, start: data_start + start as u64, end: data_start + end as u64 };
            (name, Stored { span, dtype, shape: info.shape.clone() })
        });
        Ok(tensors.collect())
    }
}

/// With the place where the data starts. The crate's own reader wants the whole file.
fn header(start: &[u8]) -> Result<(u64, Metadata), String> {
    let cut = || "its header is cut short".to_string();
    let (length, rest) = start.split_first_chunk::<LENGTH_BYTES>().ok_or_else(cut)?;
    let json =
        usize::try_from(u64::from_le_bytes(*length)).ok().and_then(|length| rest.get(..length)).ok_or_else(cut)?;
    Ok(((LENGTH_BYTES + json.len()) as u64, serde_json::from_slice(json).map_err(|error| error.to_string())?))
}
