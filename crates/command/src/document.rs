//! Output as blocks, for a terminal or as Markdown. A name can do nothing in either.

use comfy_table::presets::NOTHING;
pub use results::table::visible;
use results::table::{self, Cell, inert};

/// Which streams may have them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Colours {
    pub stdout: bool,
    pub stderr: bool,
}

/// Its code in a terminal.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Strong = 1,
    Bad = 31,
    Good = 32,
    Doubtful = 33,
}

pub(crate) enum Block {
    Heading(String),
    Line(String),
    /// A word that stands out, and what it is about.
    Flagged(&'static str, Tone, String),
    /// Names and their values.
    Facts(Vec<(&'static str, String)>),
    /// The same, under the line before.
    Details(Vec<(&'static str, String)>),
    /// The first row is the header.
    Table(Vec<Vec<Cell>>),
    /// Labels, each with a share of the longest bar and a caption. Markdown has the table instead.
    Bars(Vec<(String, f64, String)>),
}

const LONGEST_BAR: f64 = 30.0;

/// With nothing in any line that a terminal would obey.
pub(crate) fn visible_lines(text: &str) -> String {
    text.lines().map(|line| visible(line) + "\n").collect()
}

fn aligned(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(NOTHING)
        .add_rows(rows.into_iter().map(|row| Vec::from_iter(row.iter().map(|cell| visible(cell)))));
    table.lines().map(|line| format!(" {}\n", line.trim_end())).collect()
}

pub(crate) fn to_text(blocks: &[Block], has_colours: bool) -> String {
    let paint =
        |text: &str, tone: Tone| if has_colours { format!("\x1b[{}m{text}\x1b[0m", tone as u8) } else { text.into() };
    let block = |block: &Block| match block {
        Block::Heading(text) => format!("\n{}\n", paint(&visible(text), Tone::Strong)),
        Block::Line(text) => format!("  {}\n", visible(text)),
        Block::Flagged(word, tone, text) => format!("{} {}\n", paint(&format!("{word}:"), *tone), visible(text)),
        Block::Facts(facts) => aligned(facts.iter().map(|(name, value)| vec![format!("{name}:"), value.clone()])),
        Block::Details(facts) => {
            facts.iter().map(|(name, value)| format!("      {:<7} {}\n", format!("{name}:"), visible(value))).collect()
        }
        Block::Table(rows) => {
            format!("\n{}", aligned(rows.iter().map(|row| row.iter().map(ToString::to_string).collect())))
        }
        Block::Bars(bars) => {
            let bar = |share: f64| "█".repeat((share * LONGEST_BAR).ceil() as usize);
            aligned(bars.iter().map(|(label, share, caption)| vec![label.clone(), bar(*share), caption.clone()]))
        }
    };
    blocks.iter().map(block).collect::<String>().trim_start_matches('\n').into()
}

pub(crate) fn to_markdown(blocks: &[Block]) -> String {
    let block = |block: &Block| match block {
        Block::Heading(text) => Some(format!("### {}\n", inert(text))),
        Block::Line(text) => Some(format!("{}\n", inert(text))),
        Block::Flagged(word, _, text) => Some(format!("**{word}:** {}\n", inert(text))),
        Block::Facts(facts) => {
            let rows =
                [("Figure", "Value")].into_iter().chain(facts.iter().map(|(name, value)| (*name, value.as_str())));
            Some(table::to_markdown(&Vec::from_iter(rows.map(|(name, value)| vec![name.into(), value.into()]))))
        }
        Block::Details(facts) => {
            Some(facts.iter().map(|(name, value)| format!("- {name}: {}\n", inert(value))).collect())
        }
        Block::Table(rows) => Some(table::to_markdown(rows)),
        Block::Bars(_) => None,
    };
    visible_lines(&blocks.iter().filter_map(block).collect::<Vec<_>>().join("\n"))
}
