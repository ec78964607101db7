//! The cache's rules. Where its files are kept is the host's business.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::settings::Config;

/// Of [`Entry`]. An entry of another version is treated as absent.
pub const ENTRY_VERSION: u32 = 1;
pub const DEFAULT_CAP_BYTES: u64 = 4_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CacheState {
    Hit,
    #[default]
    Miss,
    Rebuilt,
    Ignored,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CacheUse {
    pub state: CacheState,
    pub key: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheMode {
    Reuse,
    Rebuild,
    Ignore,
}

impl CacheMode {
    pub fn of(config: &Config) -> Self {
        match (config.ignore_cache, config.rebuild) {
            (true, _) => Self::Ignore,
            (false, true) => Self::Rebuild,
            (false, false) => Self::Reuse,
        }
    }

    pub fn state(self, reused: bool) -> CacheState {
        match self {
            Self::Ignore => CacheState::Ignored,
            Self::Rebuild => CacheState::Rebuilt,
            Self::Reuse if reused => CacheState::Hit,
            Self::Reuse => CacheState::Miss,
        }
    }
}

/// Why something was not stored. It ends a sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("this browser gives the page no file storage, as in a private window")]
    NoStorage,
    #[error("it is over the cache's cap of {}", crate::format::bytes(*.0))]
    OverCap(u64),
    #[error("the browser's storage quota is full")]
    QuotaFull,
    #[error("the browser could not write it ({0})")]
    Write(String),
}

impl StoreError {
    pub fn is_lack_of_room(&self) -> bool {
        matches!(self, Self::OverCap(_) | Self::QuotaFull)
    }
}

/// What is stored beside an entry's data. It is written last, so data without it was never finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub version: u32,
    /// Hex digits, which also name the files.
    pub key: String,
    /// The name of the model that it belongs to.
    pub model: String,
    /// What it is: a download, or a build and its settings.
    pub label: String,
    pub bytes: u64,
    /// Milliseconds since 1970.
    pub last_used: f64,
}

impl Entry {
    /// What stands for data that has no entry, so that it too can be deleted.
    pub fn unfinished() -> Self {
        Self { model: "Unfinished".into(), label: "An interrupted write".into(), ..Self::default() }
    }
}

/// The entries to delete, least recently used first, so that `incoming` more bytes fit under `cap`.
pub fn evictions(entries: &[Entry], incoming: u64, cap: u64) -> Vec<&Entry> {
    let mut by_age: Vec<&Entry> = entries.iter().collect();
    by_age.sort_by(|a, b| a.last_used.total_cmp(&b.last_used));
    let mut total = incoming + entries.iter().map(|entry| entry.bytes).sum::<u64>();
    let over_cap = |entry: &&Entry| {
        let over = total > cap;
        total -= entry.bytes;
        over
    };
    by_age.into_iter().take_while(over_cap).collect()
}

/// The entries of each model, most recently used first.
pub fn by_model(mut entries: Vec<Entry>) -> Vec<(String, Vec<Entry>)> {
    entries.sort_by(|a, b| b.last_used.total_cmp(&a.last_used));
    let mut groups: indexmap::IndexMap<String, Vec<Entry>> = indexmap::IndexMap::new();
    entries.into_iter().for_each(|entry| groups.entry(entry.model.clone()).or_default().push(entry));
    groups.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_go_first() {
        let entry = |key: &str, last_used| Entry { key: key.into(), bytes: 10, last_used, ..Entry::default() };
        let entries = [entry("new", 3.0), entry("old", 1.0), entry("middle", 2.0)];
        let evicted = |incoming| evictions(&entries, incoming, 35).iter().map(|e| e.key.as_str()).collect::<Vec<_>>();
        assert_eq!([evicted(5), evicted(6), evicted(20)], [vec![], vec!["old"], vec!["old", "middle"]]);
    }

    #[test]
    fn ignore_wins_over_rebuild() {
        let state = |query| CacheMode::of(&Config::from_query(query).0).state(false);
        assert_eq!(["rebuild=1&ignore-cache=1", "rebuild=1"].map(state), [CacheState::Ignored, CacheState::Rebuilt]);
    }
}
