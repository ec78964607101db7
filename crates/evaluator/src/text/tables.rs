//! Finds a table's separator, its row of names and its columns. Whatever had to be guessed is put in a note.

use contract::format::{counted, file_name, first_few};
use contract::settings::ExampleSettings;

use super::columns::{Columns, numbered};
use super::rows::{Row, Rows};
use crate::error::ExampleError;

/// A title may stand above the names.
const ROWS_SEARCHED: usize = 10;
/// So many rows show what a table is like.
const ROWS_SAMPLED: usize = 200;
/// A cell with more words is no column's name.
const LONGEST_NAME: usize = 3;

pub struct Table<'a> {
    /// With no row of names, the columns' numbers.
    pub names: Vec<String>,
    pub columns: Columns,
    pub notes: Vec<String>,
    rows: Rows<'a>,
    /// The rows before the first example.
    skipped: usize,
    has_header: bool,
}

struct Sample<'a> {
    rows: Rows<'a>,
    first: Vec<Row>,
}

impl<'a> Table<'a> {
    /// One whose rows are texts.
    pub fn of_texts(path: &str, text: &'a str, settings: &ExampleSettings) -> Result<Self, ExampleError> {
        let is_numbered = settings.text_column.as_deref().and_then(numbered).is_some();
        let named = Self::by_names(text, |header, below| {
            let columns = Columns::of_text(header, settings).filter(|_| !is_numbered)?;
            // In "where is the river,query", the usual name is only a label.
            let is_an_example =
                header.iter().any(|cell| words(cell) > LONGEST_NAME) && usual_words(below, columns.main) < 2;
            (!is_an_example || settings.text_column.is_some()).then_some(columns)
        });
        named.map_or_else(|| Self::by_contents(path, text, settings), Ok)?.checked(path)
    }

    /// One whose rows give files their labels.
    pub fn of_files(path: &str, text: &'a str, settings: &ExampleSettings) -> Result<Self, ExampleError> {
        let named = Self::by_names(text, |header, _| Columns::of_files(header, settings));
        let missing = || no_column(path, Sample::likeliest(text).header(), "label", &settings.label_column);
        named.ok_or_else(missing)?.checked(path)
    }

    /// Tables that were joined repeat their row of names.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.rows.iter().skip(self.skipped).filter(|row| !self.has_header || row.cells != self.names)
    }

    fn by_names(text: &'a str, columns: impl Fn(&[String], &[Row]) -> Option<Columns>) -> Option<Self> {
        let with = |sample: Sample<'a>| {
            (0..ROWS_SEARCHED.min(sample.first.len())).filter(|&at| sample.may_be_header(at)).find_map(|at| {
                let names = sample.first[at].cells.clone();
                let columns = columns(&names, &sample.first[at + 1..])?;
                Some(Self { names, columns, notes: Vec::new(), rows: sample.rows, skipped: at + 1, has_header: true })
            })
        };
        // Under the wrong separator a row is one cell.
        let found = Rows::candidates(text).into_iter().map(Sample::of).filter_map(with);
        let mut table = found.min_by_key(|table| (table.skipped, usize::MAX - table.names.len()))?;
        let has_empty_column = text.lines().next().is_some_and(|header| header.ends_with([',', ';', '|']));
        if table.names.len() == 1 && !has_empty_column {
            table.rows = Rows::of_one_column(text);
        }
        Some(table)
    }

    /// Where no name is a usual one, the text is in the one column that holds sentences.
    fn by_contents(path: &str, text: &'a str, settings: &ExampleSettings) -> Result<Self, ExampleError> {
        let sample = Sample::likeliest(text);
        let titles = sample.titles();
        let (first, below) = sample.first[titles..].split_first().ok_or(ExampleError::NoText(path.into()))?;
        let width = first.cells.len().max(sample.usual_width());
        let set = settings.text_column.as_deref().map(|set| numbered(set).filter(|&column| column < width));
        let main = set.unwrap_or_else(|| column_of_sentences(&sample.first[titles..], width));
        let main = main.ok_or_else(|| no_column(path, &first.cells, "text", &settings.text_column))?;
        let unclear = || ExampleError::UnclearHeader { path: path.into(), found: listed(&first.cells) };
        let has_header = is_header(&first.cells, below, main).or(set.map(|_| false)).ok_or_else(unclear)?;
        let names = if has_header { first.cells.clone() } else { (1..=width).map(|at| at.to_string()).collect() };
        let role = if has_header { "the names of its columns" } else { "an example" };
        let mut note = format!("{}: Its first row ({}) was read as {role}.", file_name(path), listed(&first.cells));
        if width > 1 && set.is_none() {
            let name = names.get(main).map_or("", String::as_str);
            note += &format!(
                " The text is taken from the column \"{name}\", which holds sentences. To read another, set text-column."
            );
        }
        let columns = Columns::around(main, &names, settings);
        Ok(Self {
            names,
            columns,
            notes: vec![note],
            rows: sample.rows,
            skipped: titles + usize::from(has_header),
            has_header,
        })
    }

    fn checked(mut self, path: &str) -> Result<Self, ExampleError> {
        if let Some(line) = self.rows.open_quote() {
            return Err(ExampleError::OpenQuote { path: path.into(), line });
        }
        let above = self.rows.iter().take(self.skipped - usize::from(self.has_header));
        let titles = above.filter(|row| !row.cells[0].starts_with("sep=")).count();
        let name = file_name(path);
        self.notes
            .extend((titles > 0).then(|| format!("{name}: Its title, of {}, was skipped.", counted(titles, "line"))));
        Ok(self)
    }
}

impl<'a> Sample<'a> {
    fn of(rows: Rows<'a>) -> Self {
        Self { rows, first: rows.iter().take(ROWS_SAMPLED).collect() }
    }

    /// By the separator that gives most rows the same number of cells. With none, the table has one column.
    fn likeliest(text: &'a str) -> Self {
        let is_regular = |sample: &Self| {
            let width = sample.usual_width();
            let body = &sample.first[sample.titles()..];
            width > 1 && 4 * body.iter().filter(|row| row.cells.len() == width).count() >= 3 * body.len()
        };
        let regular = Rows::candidates(text).into_iter().map(Self::of).filter(is_regular);
        regular.max_by_key(Self::usual_width).unwrap_or_else(|| Self::of(Rows::of_one_column(text)))
    }

    fn usual_width(&self) -> usize {
        median(self.first.iter().map(|row| row.cells.len()))
    }

    /// The rows of one cell above a table of several columns.
    fn titles(&self) -> usize {
        let narrow = self.first.iter().take_while(|row| row.cells.len() == 1).count();
        // One short row above texts with commas is their column's name.
        let is_title =
            self.first.get(narrow).is_some_and(|next| next.cells.iter().all(|cell| words(cell) <= LONGEST_NAME));
        if self.usual_width() > 1 && is_title { narrow } else { 0 }
    }

    fn header(&self) -> &[String] {
        self.first.get(self.titles()).map_or(&[], |row| &row.cells)
    }

    /// Only a title, which is narrower than the table, stands above the names. So an example never becomes them.
    fn may_be_header(&self, at: usize) -> bool {
        let width = self.first[at].cells.len();
        let is_table_below = median(self.first[at + 1..].iter().map(|row| row.cells.len())) > 1;
        at == 0 || (is_table_below && self.first[..at].iter().all(|title| title.cells.len() < width))
    }
}

fn median(numbers: impl Iterator<Item = usize>) -> usize {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_unstable();
    numbers.get(numbers.len() / 2).copied().unwrap_or(0)
}

/// Chinese and Japanese have no spaces, and a word for about every two signs.
fn words(cell: &str) -> usize {
    let spaced = cell.split_whitespace().filter(|word| word.chars().any(char::is_alphabetic)).count();
    spaced.max(cell.chars().filter(|sign| ('\u{3040}'..='\u{9fff}').contains(sign)).count() / 2)
}

fn cells(rows: &[Row], column: usize) -> impl Iterator<Item = &String> {
    rows.iter().filter_map(move |row| row.cells.get(column))
}

fn usual_words(rows: &[Row], column: usize) -> usize {
    median(cells(rows, column).map(|cell| words(cell)))
}

/// `None` where no column has sentences, or two do.
fn column_of_sentences(rows: &[Row], width: usize) -> Option<usize> {
    let lengths = Vec::from_iter((0..width).map(|column| usual_words(rows, column)));
    let longest = (0..width).max_by_key(|&column| lengths[column])?;
    let stands_out = (0..width).all(|other| other == longest || 2 * lengths[other] <= lengths[longest]);
    (width == 1 || (lengths[longest] >= 2 && stands_out)).then_some(longest)
}

/// Whether the `first` row names the columns. `None` where it cannot be told from the rows `below`.
fn is_header(first: &[String], below: &[Row], main: usize) -> Option<bool> {
    let is_number = |cell: &String| cell.parse::<f64>().is_ok();
    let others = || first.iter().enumerate().filter(|&(column, _)| column != main);
    let text = first.get(main).map_or("", String::as_str);
    if below.is_empty() || others().any(|(column, own)| is_number(own) || cells(below, column).any(|cell| cell == own))
    {
        Some(false)
    } else if others().any(|(column, _)| cells(below, column).next().is_some() && cells(below, column).all(is_number)) {
        Some(true)
    } else if words(text) > LONGEST_NAME || text.ends_with(['.', '!', '?', '。']) {
        Some(false)
    } else {
        (2 * words(text) <= usual_words(below, main)).then_some(true)
    }
}

pub fn listed(names: &[String]) -> String {
    first_few(names.iter().map(|name| name.chars().take(40).collect()), 8).join(", ")
}

pub fn no_column(path: &str, names: &[String], wanted: &'static str, set: &Option<String>) -> ExampleError {
    let path = path.into();
    let found = listed(names);
    match set.clone() {
        Some(name) => ExampleError::NoSuchColumn { path, name, wanted, found },
        None => ExampleError::NoColumn { path, wanted, found },
    }
}
