//! The model as the user gave it, read and repaired.

use bytes::Bytes;
use contract::protocol::Footprint;
use contract::protocol::builder::Opened;
use contract::reports::simulate::StandIn;
use contract::reports::{ModelSummary, PassRecord};
use model::file::{Parsed, ReadError};
use model::graph::Model;
use model::{footprint, inspect, modules, repair};

/// Of an entry that the page is told of. A list of 20,000 classes or letters is shorter.
const LONGEST_METADATA: usize = 500_000;

pub struct Source {
    pub model: Model,
    pub repairs: PassRecord,
    pub hash: String,
    pub summary: ModelSummary,
    pub is_external: bool,
    file_bytes: u64,
}

/// Of their contents, in order.
pub fn hash_of<'a>(files: impl IntoIterator<Item = &'a Bytes>) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    files.into_iter().for_each(|file| _ = hasher.update(blake3::hash(file).as_bytes()));
    hasher.finalize()
}

impl Source {
    /// `data` holds a file for each of `parsed`'s locations, in their order.
    pub fn of_files(model_bytes: &Bytes, parsed: Parsed, data: Vec<Bytes>) -> Result<Self, ReadError> {
        let files = parsed.data_locations()?.into_iter().zip(data.iter().cloned()).collect();
        let model = parsed.into_model(&files)?;
        let all = || std::iter::once(model_bytes).chain(&data);
        let file_bytes = all().map(|file| file.len() as u64).sum();
        Ok(Self { is_external: !data.is_empty(), ..Self::new(model, hash_of(all()), file_bytes) })
    }

    pub fn generated(model: Model, description: &StandIn) -> Self {
        let bytes = model.graph.size().bytes;
        Self::new(model, blake3::hash(&serde_json::to_vec(description).unwrap_or_default()), bytes)
    }

    fn new(mut model: Model, hash: blake3::Hash, file_bytes: u64) -> Self {
        let rewrites = repair::fill_default_attributes(&mut model);
        let size = model.graph.size();
        let repairs =
            PassRecord { name: "Fill in default attributes".into(), rewrites, before: size, after: size, note: None };
        let summary = inspect::summarise(&model);
        let hash = hash.to_hex().to_string();
        Self { summary, model, repairs, hash, is_external: false, file_bytes }
    }

    pub fn opened(&self) -> Opened {
        let tree = modules::tree(&self.model, None);
        let footprint = Footprint { is_external: self.is_external, ..footprint::of(&self.model) };
        let metadata = self.model.metadata.iter().filter(|(_, text)| text.len() <= LONGEST_METADATA).cloned().collect();
        Opened {
            hash: self.hash.clone(),
            file_bytes: self.file_bytes,
            summary: self.summary.clone(),
            tree,
            footprint,
            metadata,
        }
    }
}
