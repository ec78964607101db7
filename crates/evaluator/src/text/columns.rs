//! Which columns of a table hold an example, by their names.

use contract::settings::ExampleSettings;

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

#[derive(Clone, Copy)]
pub struct Columns {
    /// The text, or the name of a file.
    pub main: usize,
    pub pair: Option<usize>,
    pub label: Option<usize>,
}

/// A setting may give a column by its number, from 1.
pub fn numbered(setting: &str) -> Option<usize> {
    setting.parse::<usize>().ok()?.checked_sub(1)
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
        Some(name) => exactly(name).or_else(|| numbered(name).filter(|&column| column < names.len())),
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
        let main = usual_pair.map(|pair| pair.0).or_else(|| find(names, &settings.text_column, &TEXTS))?;
        let columns = Self::around(main, names, settings);
        Some(Self {
            pair: columns.pair.or(usual_pair.map(|pair| pair.1).filter(|_| settings.pair_column.is_none())),
            ..columns
        })
    }

    /// Where the text's column is known.
    pub fn around(main: usize, names: &[String], settings: &ExampleSettings) -> Self {
        let label = find(names, &settings.label_column, &LABELS).filter(|&label| label != main);
        Self { main, pair: find(names, &settings.pair_column, &[]), label }
    }

    /// Of a table that gives files their labels.
    pub fn of_files(names: &[String], settings: &ExampleSettings) -> Option<Self> {
        let label = find(names, &settings.label_column, &[&LABELS[..], &TEXTS[..2]].concat())?;
        Some(Self { main: find(names, &None, &FILES)?, pair: None, label: Some(label) })
    }

    pub fn each(self) -> [Option<usize>; 3] {
        [Some(self.main), self.pair, self.label]
    }
}
