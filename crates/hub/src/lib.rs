//! The Hugging Face Hub: ids, listings, downloads and refusals.

mod address;
mod client;
mod download;
mod history;
mod host;
mod listing;
mod location;
mod refusal;
#[cfg(test)]
mod tests;
mod transport;
mod urls;

pub use address::{DEFAULT_HUB, Hub, RELAY, Token};
pub use client::{CheckpointFile, Client, Fetched, Files, ModelReader};
pub use host::{Host, Read, Reply};
pub use listing::{ModelInfo, Variant, modality_of, refine, variant_of};
pub use location::{Location, LocationError, Repo};
pub use refusal::Refusal;
pub use urls::without_query;
