//! Finds a table's row of names, and the columns that hold an example.

use contract::format::{file_name, first_few};
use contract::protocol::evaluator::Item;
use contract::settings::ExampleSettings;

use super::decode;
use crate::error::ExampleError;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// A title may stand above the names.
const ROWS_SEARCHED: usize = 10;

const PAIRS: [[&str; 2]; 10] = [
    ["sentence1", "sentence2"],
    ["question1", "question2"],
    ["text1", "text2"],
    ["texta", "textb"],
    ["text", "textpair"],
    ["premise", "hypothesis"],
    ["query", "passage"],
    ["query", "document"],
    ["question", "context"],
    ["question", "answer"],
];
const TEXTS: [&str; 15] = [
    "text",
    "sentence",
    "content",
    "review",
    "comment",
    "body",
    "message",
    "tweet",
    "prompt",
    "query",
    "question",
    "input",
    "description",
    "passage",
    "title",
];
const LABELS: [&str; 7] = ["label", "class", "category", "target", "sentiment", "intent", "transcription"];
const FILES: [&str; 5] = ["filename", "file", "path", "image", "audio"];

pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

pub struct Table {
    pub names: Vec<String>,
    pub columns: Columns,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy)]
pub struct Columns {
    /// The text, or the name of a file.
    main: usize,
    pair: Option<usize>,
    label: Option<usize>,
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// The column that the user set, or else the first with a `usual` name, or else with one as a part, as in `review_body`.
fn find(names: &[String], set: &Option<String>, usual: &[&str]) -> Option<usize> {
    let exactly = |wanted: &str| names.iter().position(|name| plain(name) == plain(wanted));
    let has_part = |name: &String, wanted: &str| {
        let parts: Vec<String> = name.split(['_', '-', '.']).map(str::to_lowercase).collect();
        let is_other = |part: &String| matches!(part.as_str(), "id" | "idx" | "length" | "count" | "date" | "label");
        parts.iter().any(|part| part == wanted) && !parts.iter().any(|part| part != wanted && is_other(part))
    };
    let partly = |wanted: &&str| names.iter().position(|name| has_part(name, wanted));
    match set {
        Some(name) => exactly(name),
        None => usual
            .iter()
            .find_map(|name| exactly(name).or_else(|| exactly(&format!("{name}s"))))
            .or_else(|| usual.iter().find_map(partly)),
    }
}

impl Columns {
    pub fn of_text(names: &[String], settings: &ExampleSettings) -> Option<Self> {
        let exactly = |name: &str| find(names, &Some(name.into()), &[]);
        let usual_pair =
            PAIRS.iter().find_map(|[a, b]| exactly(a).zip(exactly(b))).filter(|_| settings.text_column.is_none());
        Some(Self {
            main: usual_pair.map(|pair| pair.0).or_else(|| find(names, &settings.text_column, &TEXTS))?,
            pair: settings.pair_column.as_ref().map_or(usual_pair.map(|pair| pair.1), |name| exactly(name)),
            label: find(names, &settings.label_column, &LABELS),
        })
    }

    pub fn each(self) -> [Option<usize>; 3] {
        [Some(self.main), self.pair, self.label]
    }
}

/// Those that have a cell, without the empty cells at their ends.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    let records =
        reader.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes()).into_records();
    records.flatten().filter_map(|record| {
        let mut cells: Vec<String> = record.iter().map(|cell| cell.trim().into()).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        Some(Row { line: record.position()?.line(), cells })
    })
}

/// `None` where no row has the names that `columns` looks for.
pub fn read(
    path: &str,
    text: &str,
    columns: impl Fn(&[String]) -> Option<Columns>,
) -> Result<Option<Table>, ExampleError> {
    let with = |separator: u8| {
        let mut first_rows = rows(text, separator).take(ROWS_SEARCHED).enumerate();
        first_rows.find_map(|(at, row)| Some((separator, at, columns(&row.cells)?, row.cells)))
    };
    // Under the wrong separator a row is one cell.
    let best = SEPARATORS.into_iter().filter_map(with).min_by_key(|(_, at, _, names)| (*at, usize::MAX - names.len()));
    let Some((separator, at, columns, names)) = best else { return Ok(None) };
    let mut rows: Vec<Row> = rows(text, separator).skip(at + 1).filter(|row| row.cells != names).collect();
    if let Some(last) = rows.last().filter(|last| last.cells.iter().any(|cell| cell.contains('\n')))
        && text.lines().skip(last.line as usize - 1).flat_map(|line| line.matches('"')).count() % 2 == 1
    {
        return Err(ExampleError::OpenQuote { path: path.into(), line: last.line });
    }
    if let [_] = names[..] {
        // There is no other column that a comma could lead to.
        rows.iter_mut().for_each(|row| row.cells = vec![row.cells.join(", ")]);
    }
    Ok(Some(Table { names, columns, rows }))
}

pub fn one_column(text: &str) -> Option<Vec<Row>> {
    let splits_each = |separator: u8| rows(text, separator).all(|row| row.cells.len() > 1);
    let rows: Vec<Row> = rows(text, b',').collect();
    (rows.iter().all(|row| row.cells.len() == 1) && (rows.is_empty() || !SEPARATORS.into_iter().any(splits_each)))
        .then_some(rows)
}

pub fn first_row(text: &str) -> Vec<String> {
    let each = SEPARATORS.into_iter().filter_map(|separator| Some(rows(text, separator).next()?.cells));
    each.max_by_key(Vec::len).unwrap_or_default()
}

pub fn no_column(path: &str, names: Vec<String>, wanted: &'static str, set: &Option<String>) -> ExampleError {
    let path = path.into();
    let found = first_few(names.iter().map(|name| name.chars().take(40).collect()), 8).join(", ");
    match set.clone() {
        Some(name) => ExampleError::NoSuchColumn { path, name, found },
        None => ExampleError::NoColumn { path, wanted, found },
    }
}

/// From a table such as the `metadata.csv` of a Hugging Face data set.
pub fn label_items(
    path: &str,
    bytes: &[u8],
    settings: &ExampleSettings,
    items: &mut [Item],
) -> Result<(), ExampleError> {
    let text = decode(path, bytes)?;
    let columns = |names: &[String]| {
        let label = find(names, &settings.label_column, &[&LABELS[..], &TEXTS[..2]].concat())?;
        Some(Columns { main: find(names, &None, &FILES)?, pair: None, label: Some(label) })
    };
    let missing = || no_column(path, first_row(&text), "label", &settings.label_column);
    let Table { columns, rows, .. } = read(path, &text, columns)?.ok_or_else(missing)?;
    for Row { cells, .. } in rows {
        let [Some(file), _, Some(label)] = columns.each().map(|column| cells.get(column?)) else { continue };
        let file = file.replace('\\', "/");
        let is_named = |item: &&mut Item| {
            item.name == file_name(&file) || item.name.ends_with(&format!("/{file}")) || item.name == file
        };
        items.iter_mut().filter(is_named).for_each(|item| item.label = Some(label.clone()));
    }
    Ok(())
}
