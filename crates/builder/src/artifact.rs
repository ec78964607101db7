//! A build as one file for the cache: a checksum, the header's length, the header, and the bytes that it points into.
//!
//! The bytes start with the standard model, whole. The engine's model is a list of ranges, so shared weights are stored
//! once. The cache key covers this code, and so the layout has no version of its own.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use contract::protocol::Footprint;
use contract::protocol::builder::Layout;
use contract::reports::BuildRecord;
use model::lower::gpu::Wiring;
use serde::{Deserialize, Serialize};

use crate::verdicts::Verdicts;

pub struct Artifact {
    pub record: BuildRecord,
    pub footprint: Footprint,
    pub layout: Layout,
    /// For wonnx alone. A split build has its own.
    pub wiring: Option<Wiring>,
    pub verdicts: Verdicts,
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
    verdicts: Verdicts,
    standard_bytes: usize,
    engine: Vec<Range<usize>>,
    engine_data: Vec<Range<usize>>,
}

impl Artifact {
    pub fn encode(&self, key: &str) -> Vec<Bytes> {
        let mut body = Vec::new();
        // Where each chunk lies in the body, by its address.
        let mut places: BTreeMap<usize, Range<usize>> = BTreeMap::new();
        let mut end = 0;
        let mut place = |chunk: &Bytes, may_share: bool| {
            let address = chunk.as_ptr().addr();
            let around = places.range(..=address).next_back().filter(|_| may_share);
            let shared = around.filter(|(start, place)| address + chunk.len() <= *start + place.len());
            let start = shared.map(|(start, place)| place.start + (address - start)).unwrap_or_else(|| {
                places.insert(address, end..end + chunk.len());
                body.push(chunk.clone());
                end += chunk.len();
                end - chunk.len()
            });
            start..start + chunk.len()
        };
        self.standard.iter().for_each(|chunk| _ = place(chunk, false));
        let mut ranges = |chunks: &[Bytes]| chunks.iter().map(|chunk| place(chunk, true)).collect();
        let header = Header {
            key: key.into(),
            record: self.record.clone(),
            layout: self.layout.clone(),
            wiring: self.wiring.clone(),
            verdicts: self.verdicts.clone(),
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
            verdicts: header.verdicts,
        })
    }
}
