//! The worker that converts a checkpoint. It is handed slices of the files, and gives back pieces of the new ones.

use contract::protocol::converter::{
    CONVERTER_ROLE, Checkpoint, Checksum, Conversion, Convert, HEADER_BYTES, Plan, Span, WriteGraph,
};
use contract::protocol::{Failure, UserError};
use contract::settings::Config;
use data::checkpoints::holds_weights;
use data::companions::Kind;
use hub::CheckpointFile;

use super::{Client, File, Lab};

/// A file is hashed in pieces of this size.
const PIECE_BYTES: u64 = 16_000_000;

#[derive(Debug, thiserror::Error)]
enum ConverterError {
    #[error("{0} could not be read ({1}). If it was changed or moved, choose it again.")]
    Unreadable(String, String),
    #[error(
        "The browser has no room for the converted model. Close other tabs or make room on the disk, and try again."
    )]
    NoRoom,
}

impl UserError for ConverterError {}

/// One that has planned a conversion.
pub(crate) struct Converter {
    lab: Lab,
    client: Client,
    weights: Vec<File>,
    /// All but the weights that decides what comes of it.
    request: String,
    pub conversion: Conversion,
}

impl Converter {
    /// Of files with the same name, the first counts.
    pub async fn plan(lab: &Lab, files: &[CheckpointFile<File>], config: &Config) -> Result<Self, Failure> {
        let client = Client::spawn(&*lab.host, CONVERTER_ROLE, Failure::ConverterCrashed)?;
        let largest_bytes = lab.budgets().converted_bytes;
        let mut checkpoint =
            Checkpoint { head: config.head, dtype: config.export.precision(), largest_bytes, ..Checkpoint::default() };
        let mut weights = Vec::new();
        for CheckpointFile { name, file, bytes } in files {
            if holds_weights(name) {
                checkpoint.weights.push((name.clone(), bytes.unwrap_or_else(|| lab.host.size(file))));
                weights.push(file.clone());
            } else if !checkpoint.texts.contains_key(name) {
                let text = lab.host.text(file, Kind::Config.largest_bytes()).await;
                checkpoint
                    .texts
                    .insert(name.clone(), text.map_err(|why| ConverterError::Unreadable(name.clone(), why))?);
            }
        }
        let request = format!("{:?}", (&checkpoint.texts, &checkpoint.weights, checkpoint.head));
        let headers = weights.iter().map(|file| lab.host.slice(file, 0..HEADER_BYTES)).collect();
        let (conversion, _) = client.call(Plan(checkpoint), headers).await?;
        Ok(Self { lab: lab.clone(), client, weights, request, conversion })
    }

    /// What the cache holds the conversion under.
    pub async fn key(&self) -> Result<String, Failure> {
        let Conversion { version, converted, .. } = &self.conversion;
        let mut hashed = format!("{version} {:?} {}", converted.rounded_to, self.request);
        for file in &self.weights {
            hashed += &self.checksum(file, false).await?.0;
        }
        Ok(blake3::hash(hashed.as_bytes()).to_hex().to_string())
    }

    /// With the file, or if it `copies`, with a copy that outlasts it.
    pub async fn checksum(&self, file: &File, copies: bool) -> Result<(String, File), Failure> {
        let host = &self.lab.host;
        let mut hasher = blake3::Hasher::new();
        let mut pieces = Vec::new();
        for start in (0..host.size(file)).step_by(PIECE_BYTES as usize) {
            let (hash, copy) =
                self.client.call(Checksum { copies }, vec![host.slice(file, start..start + PIECE_BYTES)]).await?;
            hasher.update(hash.as_bytes());
            pieces.extend(copy);
        }
        let file = if copies { host.join(&pieces).ok_or(ConverterError::NoRoom)? } else { file.clone() };
        Ok((hasher.finalize().to_hex().to_string(), file))
    }

    /// Each part's ONNX file, and then its external data.
    pub async fn convert(&self) -> Result<Vec<File>, Failure> {
        let host = &self.lab.host;
        let all: usize = self.conversion.parts.iter().map(|part| part.batches.len()).sum();
        let mut done = 0;
        let mut files = Vec::new();
        for (part, planned) in self.conversion.parts.iter().enumerate() {
            let mut pieces = Vec::new();
            for (batch, spans) in planned.batches.iter().enumerate() {
                self.lab.progress(
                    format!("Converting the weights of {}", planned.file_name),
                    Some(done as f64 / all as f64),
                );
                let spans = spans.iter().map(|&Span { file, start, end }| host.slice(&self.weights[file], start..end));
                pieces.push(self.client.file(Convert { part, batch }, spans.collect()).await?);
                done += 1;
            }
            files.push(self.client.file(WriteGraph(part), Vec::new()).await?);
            files.push(host.join(&pieces).ok_or(ConverterError::NoRoom)?);
        }
        Ok(files)
    }
}
