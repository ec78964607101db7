//! What the page, the lab and the workers agree on. Each part knows only those before it: `format`, `settings`,
//! `reports`, `protocol`.

pub mod format;
pub mod protocol;
pub mod reports;
pub mod settings;

/// The most that a page can open, since wasm has 4 GiB and an engine makes a copy.
pub const LARGEST_MODEL_BYTES: u64 = 2_000_000_000;
