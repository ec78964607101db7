//! Splits a table's text into rows and cells.

use csv::{ReaderBuilder, StringRecord};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Far more than a table of examples may have.
const MOST_CHECKED: usize = 100_000;

pub struct Row {
    pub line: u64,
    /// Without the empty ones at its end.
    pub cells: Vec<String>,
}

/// A table's text, under one reading of its separator and its quotes.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    text: &'a str,
    separator: u8,
    has_quoting: bool,
}

struct Record<'a> {
    line: u64,
    cells: StringRecord,
    written: &'a str,
}

impl<'a> Rows<'a> {
    /// One reading for each separator.
    pub fn candidates(text: &'a str) -> [Self; 4] {
        SEPARATORS.map(|separator| Self::of(text, separator))
    }

    /// In a table of one column, a comma is part of the text.
    pub fn of_one_column(text: &'a str) -> Self {
        Self::of(text, b'\t')
    }

    /// Most tab-separated files have no quoting, but those of Excel and pandas do. Every cell has to bear that out.
    fn of(text: &'a str, separator: u8) -> Self {
        let quoted = Self { text, separator, has_quoting: true };
        let holds_rows = |cell: &str| cell.contains('\n') && cell.contains('\t');
        let is_sound = |record: Record| record.is_well_quoted() && !record.cells.iter().any(holds_rows);
        Self { has_quoting: separator != b'\t' || quoted.checked_records().all(is_sound), ..quoted }
    }

    /// Those that have a cell.
    pub fn iter(self) -> impl Iterator<Item = Row> {
        self.records().filter_map(|Record { line, cells, .. }| {
            let mut cells: Vec<String> = cells.iter().map(|cell| cell.trim().into()).collect();
            cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
            Some(Row { line, cells })
        })
    }

    /// The line of a stray quotation mark that would swallow the rows after it.
    pub fn open_quote(self) -> Option<u64> {
        let swallows = |record: &Record| record.written.contains('\n') && !record.is_well_quoted();
        self.checked_records().find(swallows).map(|record| record.line)
    }

    fn checked_records(self) -> impl Iterator<Item = Record<'a>> {
        self.records().take(if self.text.contains('"') { MOST_CHECKED } else { 0 })
    }

    fn records(self) -> impl Iterator<Item = Record<'a>> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.separator).quoting(self.has_quoting).has_headers(false).flexible(true);
        let mut reader = builder.from_reader(self.text.as_bytes());
        std::iter::from_fn(move || {
            let start = reader.position().clone();
            let mut cells = StringRecord::new();
            reader.read_record(&mut cells).ok().filter(|&has_read| has_read)?;
            let written = &self.text[start.byte() as usize..reader.position().byte() as usize];
            let blank_lines = written.bytes().take_while(|&byte| byte == b'\n').count();
            Some(Record { line: start.line() + blank_lines as u64, cells, written: written.trim_matches('\n') })
        })
    }
}

impl Record<'_> {
    /// Whether each cell that opens with a quotation mark also ends with one, and doubles those inside it.
    fn is_well_quoted(&self) -> bool {
        let after = self.cells.iter().try_fold(self.written, |rest, cell| {
            let written =
                if rest.starts_with('"') { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell.into() };
            Some(rest.strip_prefix(&written)?.get(1..).unwrap_or_default())
        });
        after.is_some()
    }
}
