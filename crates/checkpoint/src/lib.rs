//! Converts a Transformers checkpoint to ONNX. Nothing is traced: a family builds its graph from `config.json` out of
//! shared blocks, and names the tensors that go into it.
//!
//! There is no PyTorch to check against. So every config key and every tensor is used, known not to matter, or refused.

mod adapter;
mod blocks;
mod companions;
mod error;
mod families;
mod net;
mod part;
mod plan;
mod recipe;
mod sentence;
mod settings;
mod stored;
mod weights;
mod word_piece;

use bytes::Bytes;
use call::{Part, Reply};
use contract::protocol::Failure;
use contract::protocol::converter::{self as calls, Conversion, ConverterCalls};

use error::Error;

type Result<T, E = Error> = std::result::Result<T, E>;
type Answer<T> = Result<Reply<T>, Failure>;

/// The converter worker's side, in plain Rust.
#[derive(Default)]
pub struct Converter {
    parts: Vec<part::Part>,
}

impl ConverterCalls for Converter {
    async fn plan(&mut self, calls::Plan(checkpoint): calls::Plan, headers: Vec<Bytes>) -> Answer<Conversion> {
        let (conversion, parts) = plan::plan(&checkpoint, &headers)?;
        self.parts = parts;
        Ok(conversion.into())
    }

    async fn convert(&mut self, calls::Convert { part, batch }: calls::Convert, spans: Vec<Bytes>) -> Answer<()> {
        Ok(Reply::of(Part::File(self.parts[part].convert(batch, spans)?)))
    }

    async fn write_graph(&mut self, calls::WriteGraph(part): calls::WriteGraph, _: Vec<Bytes>) -> Answer<()> {
        Ok(Reply::of(Part::File(self.parts[part].encode())))
    }

    async fn checksum(&mut self, calls::Checksum { copies }: calls::Checksum, piece: Vec<Bytes>) -> Answer<String> {
        let value = blake3::hash(&piece[0]).to_hex().to_string();
        Ok(Reply { value, part: copies.then_some(Part::File(piece)) })
    }
}
