//! A build as one file for the cache: a checksum, the header's length, the header, and the bytes that it points into.
//!
//! The bytes start with the standard model, whole. The engine's model is a list of ranges, so shared weights are stored
//! once. The cache key covers this code, and so the layout has no version of its own.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use contract::protocol::Footprint;
use contract::protocol::builder::Layout;
use contract::reports::BuildRecord;
use model::lower::gpu::Wiring;
use serde::{Deserialize, Serialize};

pub struct Artifact {
    pub record: BuildRecord,
    pub footprint: Footprint,
    pub layout: Layout,
    /// For wonnx alone. A split build has its own.
    pub wiring: Option<Wiring>,
    /// Each file is chunks to be joined.
    pub standard: Vec<Bytes>,
    pub engine: Vec<Bytes>,
    /// The external data of `engine`.
    pub engine_data: Vec<Bytes>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    key: String,
    record: BuildRecord,
    footprint: Footprint,
    layout: Layout,
    wiring: Option<Wiring>,
    standard_bytes: usize,
    engine: Vec<Range<usize>>,
    engine_data: Vec<Range<usize>>,
}

impl Artifact {
    pub fn encode(&self, key: &str) -> Vec<Bytes> {
        let identity = |chunk: &Bytes| (chunk.as_ptr(), chunk.len());
        let mut body = Vec::new();
        let mut places = HashMap::new();
        let mut end = 0;
        for (at, chunk) in self.standard.iter().chain(&self.engine).chain(&self.engine_data).enumerate() {
            if at < self.standard.len() || !places.contains_key(&identity(chunk)) {
                places.insert(identity(chunk), end..end + chunk.len());
                end += chunk.len();
                body.push(chunk.clone());
            }
        }
        let ranges = |chunks: &[Bytes]| chunks.iter().map(|chunk| places[&identity(chunk)].clone()).collect();
        let header = Header {
            key: key.into(),
            record: self.record.clone(),
            layout: self.layout.clone(),
            wiring: self.wiring.clone(),
            standard_bytes: self.standard.iter().map(Bytes::len).sum(),
            engine: ranges(&self.engine),
            engine_data: ranges(&self.engine_data),
            footprint: self.footprint,
        };
        let header = serde_json::to_vec(&header).expect("a header is plain data");
        let mut chunks = vec![(header.len() as u32).to_le_bytes().to_vec().into(), header.into()];
        chunks.append(&mut body);
        let mut hasher = blake3::Hasher::new();
        chunks.iter().for_each(|chunk: &Bytes| _ = hasher.update(chunk));
        chunks.insert(0, Bytes::copy_from_slice(hasher.finalize().as_bytes()));
        chunks
    }

    /// `None` unless `file` is whole, unchanged, and was stored under `key`.
    pub fn decode(file: &Bytes, key: &str) -> Option<Self> {
        let (_, rest) = file.split_first_chunk().filter(|(checksum, rest)| blake3::hash(rest) == **checksum)?;
        let (length, rest) = rest.split_first_chunk()?;
        let (header, body) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let header: Header = serde_json::from_slice(header).ok().filter(|header: &Header| header.key == key)?;
        let slice = |range: Range<usize>| Some(file.slice_ref(body.get(range)?));
        Some(Self {
            standard: vec![slice(0..header.standard_bytes)?],
            engine: header.engine.into_iter().map(slice).collect::<Option<_>>()?,
            engine_data: header.engine_data.into_iter().map(slice).collect::<Option<_>>()?,
            footprint: header.footprint,
            record: header.record,
            layout: header.layout,
            wiring: header.wiring,
        })
    }
}
