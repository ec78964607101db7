//! From files of text to examples: plain lines, JSON lines, and tables.

use contract::format::file_name;
use contract::settings::{ExampleSettings, Setting};
use serde_json::Value;

use super::tables::{self, Columns, Row};
use crate::error::ExampleError;

/// Between the two texts of a pair, where a tab cannot be typed.
const PAIR_SEPARATOR: &str = "|||";

#[derive(Debug, PartialEq)]
pub struct Line {
    pub name: String,
    pub text: String,
    pub pair: Option<String>,
    pub label: Option<String>,
}

pub struct TextReader<'a> {
    settings: &'a ExampleSettings,
    takes_pairs: bool,
    pub lines: Vec<Line>,
    pub left_out: Vec<String>,
    /// The columns that were read, under their settings' names.
    pub columns: Vec<Setting>,
}

/// With Unix's line ends.
pub fn decode(path: &str, bytes: &[u8]) -> Result<String, ExampleError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(ExampleError::NotUtf8(path.into()));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

impl<'a> TextReader<'a> {
    pub fn new(settings: &'a ExampleSettings, takes_pairs: bool) -> Self {
        Self { settings, takes_pairs, lines: Vec::new(), left_out: Vec::new(), columns: Vec::new() }
    }

    pub fn read(&mut self, path: &str, bytes: &[u8]) -> Result<(), ExampleError> {
        let text = decode(path, bytes)?;
        let before = self.lines.len() + self.left_out.len();
        match path.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
            "csv" | "tsv" => self.read_table(path, &text)?,
            "jsonl" | "ndjson" => self.read_json(path, &text)?,
            _ => self.read_plain(path, &text),
        }
        (self.lines.len() + self.left_out.len() > before).then_some(()).ok_or(ExampleError::NoText(path.into()))
    }

    fn add(&mut self, path: &str, line: u64, [text, pair, label]: [Option<&str>; 3]) {
        let name = format!("{}, line {line}", file_name(path));
        let [text, pair, label] =
            [text, pair, label].map(|cell| cell.map(str::trim).filter(|cell| !cell.is_empty()).map(String::from));
        match text {
            Some(text) => self.lines.push(Line { name, text, pair: pair.filter(|_| self.takes_pairs), label }),
            None => self.left_out.push(format!("{name}: It has no text.")),
        }
    }

    fn read_plain(&mut self, path: &str, text: &str) {
        for (number, line) in (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty()) {
            let halves = line.split_once(PAIR_SEPARATOR).or(line.split_once('\t')).filter(|_| self.takes_pairs);
            self.add(path, number, [Some(halves.map_or(line, |halves| halves.0)), halves.map(|halves| halves.1), None]);
        }
    }

    fn read_table(&mut self, path: &str, text: &str) -> Result<(), ExampleError> {
        let Some(table) = tables::read(path, text, |names| Columns::of_text(names, self.settings))? else {
            // With no row of names, only a table of one column leaves no doubt.
            let rows = tables::one_column(text).filter(|_| self.settings.text_column.is_none());
            let rows = rows
                .ok_or_else(|| tables::no_column(path, tables::first_row(text), "text", &self.settings.text_column))?;
            rows.iter()
                .for_each(|Row { line, cells }| self.add(path, *line, [cells.first().map(String::as_str), None, None]));
            return Ok(());
        };
        self.use_columns(path, &table.names, table.columns)?;
        for Row { line, cells } in &table.rows {
            if cells.len() > table.names.len() {
                let name = file_name(path);
                let cells = cells.len();
                let columns = table.names.len();
                self.left_out.push(format!(
                    "{name}, line {line}: It has {cells} cells for {columns} columns. Put its text in quotes."
                ));
            } else {
                self.add(path, *line, table.columns.each().map(|column| cells.get(column?).map(String::as_str)));
            }
        }
        Ok(())
    }

    fn read_json(&mut self, path: &str, text: &str) -> Result<(), ExampleError> {
        let as_text = |value: &Value| {
            value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, String::from)
        };
        let mut no_column = None;
        let before = self.lines.len();
        for (number, line) in (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty()) {
            let (cells, columns): (Vec<String>, _) = match serde_json::from_str(line) {
                Ok(Value::Object(fields)) => {
                    let names: Vec<String> = fields.keys().cloned().collect();
                    let columns = Columns::of_text(&names, self.settings);
                    match columns {
                        Some(columns) if self.columns.is_empty() => self.use_columns(path, &names, columns)?,
                        Some(_) => {}
                        None => no_column = no_column.or(Some(names)),
                    }
                    (fields.values().map(as_text).collect(), columns.map_or([None; 3], Columns::each))
                }
                Ok(Value::Array(texts)) => (texts.iter().map(as_text).collect(), [Some(0), Some(1), None]),
                Ok(text) => (vec![as_text(&text)], [Some(0), None, None]),
                Err(_) => {
                    self.left_out.push(format!(
                        "{}, line {number}: It is not JSON. Put one whole value on each line.",
                        file_name(path)
                    ));
                    continue;
                }
            };
            self.add(path, number, columns.map(|column| cells.get(column?).map(String::as_str)));
        }
        let no_column = no_column.filter(|_| self.lines.len() == before);
        no_column.map_or(Ok(()), |names| Err(tables::no_column(path, names, "text", &self.settings.text_column)))
    }

    fn use_columns(&mut self, path: &str, names: &[String], columns: Columns) -> Result<(), ExampleError> {
        let ExampleSettings { text_column, pair_column, label_column, .. } = self.settings;
        let settings = [("text", text_column), ("pair", pair_column), ("label", label_column)];
        self.columns.clear();
        for ((wanted, set), column) in settings.into_iter().zip(columns.each()) {
            if set.is_some() && column.is_none() {
                return Err(tables::no_column(path, names.to_vec(), wanted, set));
            }
            let name = column.map_or("none", |column| &names[column]);
            self.columns
                .extend((wanted != "pair" || self.takes_pairs).then(|| (format!("{wanted}-column"), name.into())));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each example as `text|pair|label`, and then what was left out.
    fn read(path: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
        let settings = ExampleSettings::default();
        let mut reader = TextReader::new(&settings, true);
        reader.read(path, bytes.as_ref()).map_err(|error| error.to_string())?;
        let cells = |line: Line| [Some(line.text), line.pair, line.label].map(Option::unwrap_or_default).join("|");
        Ok(reader.lines.into_iter().map(cells).chain(reader.left_out).collect())
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let clean = "id,text,label\n1,\"Café, ok\",pos\n2,No,neg\n";
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = [
            clean.into(),
            utf16,
            format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
            clean.replace('\n', "\r").into(),
            "sep=;\nID;Text ;Label\n1;Café, ok;pos\n\n;;\n2;No;neg".into(),
            "Exported text, May\n\n\"id\"\t\"text\"\t\"label\"\t\n1\tCafé, ok\tpos\t\n2\tNo\tneg\t\n".into(),
            "label,text_id,review_body\npos,1,\"Café, ok\"\nneg,2,No\n".into(),
        ];
        for bytes in saved as [Vec<u8>; 7] {
            assert_eq!(
                read("a.CSV", &bytes),
                Ok(vec!["Café, ok||pos".into(), "No||neg".into()]),
                "{:?}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }

    #[test]
    fn pairs_come_from_columns_fields_lists_and_separators() {
        let files = [
            ("a.csv", "passage,query\nb,a"),
            ("a.tsv", "sentence1\tsentence2\na\tb"),
            ("a.jsonl", r#"{"hypothesis": "b", "premise": "a"}"#),
            ("a.jsonl", r#"["a", "b"]"#),
            ("a.txt", "a ||| b\n\n"),
            ("a.txt", " a\tb"),
        ];
        for (path, text) in files {
            assert_eq!(read(path, text), Ok(vec!["a|b|".into()]), "{text}");
        }
    }

    #[test]
    fn a_bad_line_is_named_and_left_out() {
        assert_eq!(
            read("d/a.jsonl", "{\"text\": \"a\", \"label\": 1}\n{\"text\": \"b\n{\"label\": 0}").unwrap(),
            [
                "a||1",
                "a.jsonl, line 2: It is not JSON. Put one whole value on each line.",
                "a.jsonl, line 3: It has no text."
            ]
        );
        let read = read("a.csv", "text,label\na,1\nb, c,0\n").unwrap();
        assert!(read.len() == 2 && read[1].starts_with("a.csv, line 3: It has 3 cells"), "{read:?}");
    }

    #[test]
    fn a_file_that_cannot_be_read_names_the_cause() {
        let cases: [(&str, &[u8], &str); 6] = [
            ("a.txt", b"Caf\xe9", "UTF-8"),
            ("a.txt", b"a\0b\0", "UTF-8"),
            ("a.txt", b" \n\n", "holds no text"),
            ("a.csv", b"1,fine\n2,good", "Its first row has: 1, fine."),
            ("a.csv", b"text,label\n\"a,1\nb,0\n", "quote that opens on line 2"),
            ("a.jsonl", br#"{"a": "x", "b": "y"}"#, "Its first row has: a, b."),
        ];
        for (path, bytes, words) in cases {
            assert!(read(path, bytes).unwrap_err().contains(words), "{words}: {:?}", read(path, bytes));
        }
        assert_eq!(
            read("a.csv", "This text is fine\n\"Yes, it is\""),
            Ok(vec!["This text is fine||".into(), "Yes, it is||".into()])
        );
    }
}
