//! The command's cache, which has the page's files and rules: `<key>.bin`, and then `<key>.json` to say that it is whole.

use contract::format::bytes;
use contract::reports::cache::{DEFAULT_CAP_BYTES, ENTRY_VERSION, Entry, by_model, evictions};
use results::table::{self, Cell};
use serde::Deserialize;

use crate::document::{Block, to_markdown, to_text, visible_lines};
use crate::exit::Printed;
use crate::flags::Format;
use crate::invocation::Invocation;

/// What the disk has under one key.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    key: String,
    json: String,
    bytes: u64,
    last_used: f64,
}

pub fn entries(stored: Vec<Stored>) -> Vec<Entry> {
    let entry = |Stored { key, json, bytes, last_used }: Stored| {
        let stated = serde_json::from_str(&json).ok().filter(|entry: &Entry| entry.version == ENTRY_VERSION);
        Entry { key, bytes, last_used, ..stated.unwrap_or_else(Entry::unfinished) }
    };
    stored.into_iter().map(entry).collect()
}

/// The keys to delete.
pub fn over_the_cap(entries: &[Entry]) -> Vec<String> {
    evictions(entries, 0, DEFAULT_CAP_BYTES).into_iter().map(|entry| entry.key.clone()).collect()
}

fn ago(ms: f64) -> String {
    match ms.max(0.0) / 60_000.0 {
        minutes @ ..120.0 => format!("{minutes:.0} min ago"),
        minutes @ ..2880.0 => format!("{:.0} h ago", minutes / 60.0),
        minutes => format!("{:.0} days ago", minutes / 1440.0),
    }
}

impl Invocation {
    pub fn list_cache(&self, folder: &str, entries: Vec<Entry>, now_ms: f64) -> Printed {
        let entries: Vec<Entry> = by_model(entries).into_iter().flat_map(|(_, entries)| entries).collect();
        let rows = |size: fn(u64) -> Cell, title: &str| {
            let row = |entry: &Entry| {
                vec![
                    entry.model.as_str().into(),
                    entry.label.as_str().into(),
                    size(entry.bytes),
                    ago(now_ms - entry.last_used).into(),
                ]
            };
            Vec::from_iter(
                [["model", "what", title, "used"].map(Cell::from).into()].into_iter().chain(entries.iter().map(row)),
            )
        };
        let total = bytes(entries.iter().map(|entry| entry.bytes).sum());
        let cap = bytes(DEFAULT_CAP_BYTES);
        let mut blocks = vec![Block::Heading(format!("{total} of at most {cap}, in {folder}"))];
        blocks.extend((!entries.is_empty()).then(|| Block::Table(rows(|size| bytes(size).into(), "size"))));
        let stdout = match self.format {
            Format::Text => to_text(&blocks, self.colours.stdout),
            Format::Markdown => to_markdown(&blocks),
            Format::Csv => {
                visible_lines(table::to_csv(&rows(|size| (size as f64).into(), "bytes")).trim_start_matches('\u{feff}'))
            }
            Format::Json => serde_json::to_string_pretty(&entries).expect("an entry is plain data") + "\n",
        };
        Printed { stdout, ..Printed::default() }
    }
}
