//! The most that a model may hold. Each is checked before memory is spent on it.

use contract::format;

use super::ReadError;

/// With external data. Rust cannot allocate 2 GiB at once in WebAssembly, nor does protobuf go further.
pub const FILE_BYTES: u64 = contract::LARGEST_MODEL_BYTES;
pub const NODES: u64 = 250_000;
/// Nodes, attributes, names, axes and the like, which each cost memory however short they are in the file.
pub const ENTRIES: u64 = 5_000_000;
/// Of subgraphs, and of calls to local functions.
pub const NESTING: u64 = 16;
pub const RANK: u64 = 32;
/// Of a weight, an input or an inner value.
pub const TENSOR_BYTES: u64 = 1_500_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    FileBytes,
    TensorBytes,
    Nodes,
    Entries,
    Nesting,
    Rank,
}

/// Reads after "… is". It gives no advice, which depends on what was too large: a model, an input or an inner value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "over the limit on {}: {}, where the limit is {}",
    .limit.name(), .limit.show(*.found), .limit.show(.limit.most())
)]
pub struct OverLimit {
    pub limit: Limit,
    pub found: u64,
}

impl Limit {
    fn most(self) -> u64 {
        match self {
            Self::FileBytes => FILE_BYTES,
            Self::TensorBytes => TENSOR_BYTES,
            Self::Nodes => NODES,
            Self::Entries => ENTRIES,
            Self::Nesting => NESTING,
            Self::Rank => RANK,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::FileBytes => "file size",
            Self::TensorBytes => "tensor size",
            Self::Nodes => "node count",
            Self::Entries => "graph entries",
            Self::Nesting => "nesting",
            Self::Rank => "tensor rank",
        }
    }

    fn show(self, amount: u64) -> String {
        if matches!(self, Self::FileBytes | Self::TensorBytes) { format::bytes(amount) } else { format::count(amount) }
    }

    /// For a model file that is over it.
    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::FileBytes | Self::TensorBytes => "Use a smaller or quantised model, or one part of it.",
            Self::Nodes | Self::Entries => "Use one part of it, or export its loops as loops and not unrolled.",
            Self::Nesting => {
                "Export it with fewer branches and loops inside each other, and no function that calls itself."
            }
            Self::Rank => "The file is probably damaged, so export it again.",
        }
    }

    fn check(self, found: u64) -> Result<(), OverLimit> {
        if found <= self.most() { Ok(()) } else { Err(OverLimit { limit: self, found }) }
    }
}

pub fn check_file_bytes(found: u64) -> Result<(), ReadError> {
    Ok(Limit::FileBytes.check(found)?)
}

pub fn check_tensor_bytes(found: u64) -> Result<(), OverLimit> {
    Limit::TensorBytes.check(found)
}

pub(super) fn check_nodes(found: u64) -> Result<(), ReadError> {
    Ok(Limit::Nodes.check(found)?)
}

pub(super) fn check_entries(found: u64) -> Result<(), ReadError> {
    Ok(Limit::Entries.check(found)?)
}

pub(super) fn check_nesting(found: u64) -> Result<(), ReadError> {
    Ok(Limit::Nesting.check(found)?)
}

pub(super) fn check_rank(found: usize) -> Result<(), ReadError> {
    Ok(Limit::Rank.check(found as u64)?)
}
