//! From files of text to examples: plain lines, JSON, and tables. Each line or record is used, or left out with a reason.

use contract::format::file_name;
use contract::protocol::evaluator::MOST_EXAMPLES;
use contract::settings::{ExampleSettings, Setting};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::columns::Columns;
use super::rows::Row;
use super::tables::{self, Table};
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
    /// What was guessed, and what was not read.
    pub notes: Vec<String>,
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
        Self { settings, takes_pairs, lines: Vec::new(), left_out: Vec::new(), notes: Vec::new(), columns: Vec::new() }
    }

    pub fn read(&mut self, path: &str, bytes: &[u8]) -> Result<(), ExampleError> {
        let text = decode(path, bytes)?;
        let before = self.brought();
        match path.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
            "csv" | "tsv" => self.read_table(path, &text)?,
            "json" | "jsonl" | "ndjson" => self.read_json(path, &text)?,
            _ => self.read_plain(path, &text)?,
        }
        (self.brought() > before).then_some(()).ok_or(ExampleError::NoText(path.into()))
    }

    fn brought(&self) -> usize {
        self.lines.len() + self.left_out.len()
    }

    fn note(&mut self, note: String) {
        self.notes.extend((!self.notes.contains(&note)).then_some(note));
    }

    /// The text, the pair and the label, or why there are none. The first past the limit ends the reading.
    fn add(&mut self, name: String, cells: Result<[Option<&str>; 3], String>) -> Result<(), ExampleError> {
        (self.brought() < MOST_EXAMPLES).then_some(()).ok_or_else(|| ExampleError::TooMany(name.clone()))?;
        let trimmed = |cell: Option<&str>| cell.map(str::trim).filter(|cell| !cell.is_empty()).map(String::from);
        match cells.map(|cells| cells.map(trimmed)) {
            Ok([Some(text), pair, label]) => {
                if pair.is_some() && !self.takes_pairs {
                    self.note("This model takes one text at a time, so the second of each pair was not used.".into());
                }
                self.lines.push(Line { name, text, pair: pair.filter(|_| self.takes_pairs), label });
            }
            Ok(_) => self.left_out.push(format!("{name}: It has no text.")),
            Err(reason) => self.left_out.push(format!("{name}: {reason}")),
        }
        Ok(())
    }

    fn read_plain(&mut self, path: &str, text: &str) -> Result<(), ExampleError> {
        numbered_lines(path, text).try_for_each(|(name, line)| {
            let halves = line.split_once(PAIR_SEPARATOR).or(line.split_once('\t')).filter(|_| self.takes_pairs);
            self.add(name, Ok([Some(halves.map_or(line, |halves| halves.0)), halves.map(|halves| halves.1), None]))
        })
    }

    fn read_table(&mut self, path: &str, text: &str) -> Result<(), ExampleError> {
        let table = Table::of_texts(path, text, self.settings)?;
        self.notes.extend(table.notes.iter().cloned());
        self.use_columns(path, &table.names, table.columns)?;
        let width = table.names.len();
        table.rows().try_for_each(|Row { line, cells }| {
            let read = (cells.len() <= width).then(|| picked(&cells, table.columns.each()));
            let too_wide = || format!("It has {} cells for {width} columns. Put its text in quotes.", cells.len());
            self.add(line_name(path, line), read.ok_or_else(too_wide))
        })
    }

    /// A list that is the whole file, or else a value on each line.
    fn read_json(&mut self, path: &str, text: &str) -> Result<(), ExampleError> {
        let record_name = |number: usize| format!("{}, record {number}", file_name(path));
        // They are counted before they are held.
        let count = serde_json::from_str::<Vec<IgnoredAny>>(text).map_or(0, |list| list.len());
        (count <= MOST_EXAMPLES).then_some(()).ok_or_else(|| ExampleError::TooMany(record_name(MOST_EXAMPLES + 1)))?;
        let is_of_lines = !path.to_lowercase().ends_with(".json");
        let is_one_pair = |list: &[Value]| {
            matches!(list, [Value::String(_), Value::String(_)])
                && is_of_lines
                && self.takes_pairs
                && !text.trim().contains('\n')
        };
        match serde_json::from_str::<Vec<Value>>(text) {
            Ok(list) if !is_one_pair(&list) => {
                self.read_records(path, (1..).map(record_name).zip(list.into_iter().map(Some)))
            }
            Err(error)
                if text
                    .lines()
                    .find(|line| !line.trim().is_empty())
                    .is_some_and(|first| matches!(first.trim(), "[" | "{")) =>
            {
                Err(ExampleError::NoList { path: path.into(), cause: error.to_string() })
            }
            _ => self.read_records(
                path,
                numbered_lines(path, text).map(|(name, line)| (name, serde_json::from_str(line).ok())),
            ),
        }
    }

    /// Each has its name, and its value if it is JSON.
    fn read_records(
        &mut self,
        path: &str,
        records: impl Iterator<Item = (String, Option<Value>)>,
    ) -> Result<(), ExampleError> {
        let as_text = |value: &Value| {
            value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, String::from)
        };
        let mut no_column = None;
        let before = self.lines.len();
        for (name, record) in records {
            let (cells, columns): (Vec<String>, _) = match record {
                Some(Value::Object(fields)) => {
                    let names: Vec<String> = fields.keys().cloned().collect();
                    let columns = Columns::of_text(&names, self.settings);
                    match columns {
                        Some(columns) if self.columns.is_empty() => self.use_columns(path, &names, columns)?,
                        Some(_) => {}
                        None => no_column = no_column.or(Some(names)),
                    }
                    (fields.values().map(as_text).collect(), columns.map_or([None; 3], Columns::each))
                }
                Some(Value::Array(texts)) => (texts.iter().map(as_text).collect(), [Some(0), Some(1), None]),
                Some(text) => (vec![as_text(&text)], [Some(0), None, None]),
                None => {
                    self.add(name, Err("It is not JSON. Put one whole value on each line.".into()))?;
                    continue;
                }
            };
            self.add(name, Ok(picked(&cells, columns)))?;
        }
        let no_column = no_column.filter(|_| self.lines.len() == before);
        no_column.map_or(Ok(()), |names| Err(tables::no_column(path, &names, "text", &self.settings.text_column)))
    }

    fn use_columns(&mut self, path: &str, names: &[String], columns: Columns) -> Result<(), ExampleError> {
        let ExampleSettings { text_column, pair_column, label_column, .. } = self.settings;
        let settings = [("text", text_column), ("pair", pair_column), ("label", label_column)];
        self.columns.clear();
        for ((wanted, set), column) in settings.into_iter().zip(columns.each()) {
            if set.is_some() && column.is_none() {
                return Err(tables::no_column(path, names, wanted, set));
            }
            let name = column.and_then(|column| names.get(column)).map_or("none", String::as_str);
            self.columns
                .extend((wanted != "pair" || self.takes_pairs).then(|| (format!("{wanted}-column"), name.into())));
        }
        let unread = (0..names.len()).filter(|&at| !columns.each().contains(&Some(at)) && !names[at].is_empty());
        let unread = Vec::from_iter(unread.map(|at| names[at].clone()));
        if columns.label.is_none() && !unread.is_empty() {
            let unread = tables::listed(&unread);
            self.note(format!(
                "{}: No labels were read. If one of these columns has them, set label-column: {unread}.",
                file_name(path)
            ));
        }
        Ok(())
    }
}

fn line_name(path: &str, line: u64) -> String {
    format!("{}, line {line}", file_name(path))
}

/// Those that are not blank, each with its name.
fn numbered_lines<'a>(path: &'a str, text: &'a str) -> impl Iterator<Item = (String, &'a str)> {
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    lines.map(|(number, line)| (line_name(path, number), line))
}

fn picked(cells: &[String], columns: [Option<usize>; 3]) -> [Option<&str>; 3] {
    columns.map(|column| cells.get(column?).map(String::as_str))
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

    fn notes(path: &str, text: &str) -> String {
        let settings = ExampleSettings::default();
        let mut reader = TextReader::new(&settings, false);
        reader.read(path, text.as_bytes()).unwrap();
        reader.notes.join(" ")
    }

    #[test]
    fn unusual_names_are_told_from_examples_and_the_guess_is_noted() {
        let rows = "the soup was cold,complaint\nwhat a fine day,praise\nwhere is the river,query\nit works very well,praise\n";
        let texts = ["the soup was cold||", "what a fine day||", "where is the river||", "it works very well||"];
        for header in ["Feedback,Kind\n", "May's export\nFeedback,Kind\n"] {
            assert_eq!(read("a.csv", format!("{header}{rows}")).unwrap(), texts, "{header}");
        }
        let noted = notes("a.csv", &format!("Feedback,Kind\n{rows}"));
        assert!(
            ["(Feedback, Kind) was read as the names", "column \"Feedback\"", "set label-column: Kind"]
                .iter()
                .all(|words| noted.contains(words)),
            "{noted}"
        );
        let headless = format!("where is the river,query\n{rows}");
        assert_eq!(read("a.csv", &headless).unwrap().len(), 5);
        assert!(notes("a.csv", &headless).contains("was read as an example"));
        for header in ["Feedback", "text"] {
            let one_column = format!("{header}\nthe soup was cold\nquery\nwell,it works very well\nwhat a fine day\n");
            assert_eq!(
                read("a.csv", one_column).unwrap(),
                ["the soup was cold||", "query||", "well,it works very well||", "what a fine day||"]
            );
        }
    }

    #[test]
    fn columns_can_be_set_by_number() {
        let settings =
            ExampleSettings { text_column: Some("2".into()), label_column: Some("1".into()), ..Default::default() };
        let mut reader = TextReader::new(&settings, false);
        reader.read("a.csv", b"1,fine\n2,good").unwrap();
        let read = Vec::from_iter(reader.lines.iter().map(|line| (line.text.as_str(), line.label.as_deref())));
        assert_eq!(read, [("fine", Some("1")), ("good", Some("2"))]);
    }

    #[test]
    fn a_quotation_mark_in_a_tsv_is_text_unless_every_cell_is_quoted_rightly() {
        let plain = "text\tlabel\n\"it was\t0\nso\t1\n12 inch\"\t0\n\"Yes\" he said\t1\n";
        assert_eq!(read("a.tsv", plain).unwrap(), ["\"it was||0", "so||1", "12 inch\"||0", "\"Yes\" he said||1"]);
        assert_eq!(read("a.tsv", &plain[..plain.rfind("\"Yes").unwrap()]).unwrap().len(), 3);
        let of_pandas = "text\tlabel\n\"two\nlines\"\t0\n\"\"\"Yes\"\" he said\"\t1\n";
        assert_eq!(read("a.tsv", of_pandas).unwrap(), ["two\nlines||0", "\"Yes\" he said||1"]);
    }

    #[test]
    fn records_may_be_one_list() {
        let lists =
            [r#"[{"text": "a", "label": 1}, {"text": "b"}]"#, "[\n {\"text\": \"a\",\n \"label\": 1},\n \"b\"\n]"];
        for (path, list) in ["a.json", "a.jsonl"].iter().flat_map(|path| lists.map(|list| (path, list))) {
            assert_eq!(read(path, list).unwrap(), ["a||1", "b||"], "{path} {list}");
        }
        assert!(notes("a.jsonl", "[\"a\", \"b\"]\n[\"c\", \"d\"]").contains("second of each pair"));
    }

    #[test]
    fn reading_ends_at_the_first_example_past_the_limit() {
        let files = [
            ("a.txt", "a\n".repeat(100_000), "a.txt, line 5001"),
            ("a.csv", format!("text\n{}", "a\n".repeat(100_000)), "a.csv, line 5002"),
            ("a.jsonl", "{x\n".repeat(100_000), "a.jsonl, line 5001"),
            ("a.json", format!("[{}1]", "1,".repeat(100_000)), "a.json, record 5001"),
        ];
        for (path, text, place) in files {
            assert!(read(path, text).unwrap_err().contains(place), "{place}");
        }
        assert_eq!(read("a.txt", "a\n".repeat(MOST_EXAMPLES)).unwrap().len(), MOST_EXAMPLES);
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
        let cases: [(&str, &[u8], &str); 10] = [
            ("a.csv", b"text,label\n\n\"a,1\nb,0\n12\" c,1\nd,0\n", "quote that opens on line 3"),
            ("a.csv", b"Word\napple\npear\n", "may be a column's name or an example"),
            (
                "a.csv",
                b"Asked,Answered\nis it far,it is not\nis it wet,it is dry\n",
                "Its first row has: Asked, Answered.",
            ),
            ("a.json", b"[\n{\"text\": \"a\"},\n", "is not a list of records"),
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
