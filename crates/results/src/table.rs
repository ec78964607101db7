//! Tables for export, in which users' text stays text.

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Text(String),
    Number(f64),
    Empty,
}

/// As it is read in a table on show.
impl std::fmt::Display for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => contract::format::number(*number).fmt(f),
            Self::Empty => "–".fmt(f),
        }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}

/// Whether a terminal would obey it, or it would reorder the text around it.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// On one line, with each such character as an escape.
pub fn visible(text: &str) -> String {
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// The first row is the header.
pub fn to_csv(rows: &[Vec<Cell>]) -> String {
    let field = |cell: &Cell| match cell {
        // A spreadsheet would run these as formulas.
        Cell::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{}", visible(text)),
        Cell::Text(text) => visible(text),
        Cell::Number(number) => number.to_string(),
        Cell::Empty => String::new(),
    };
    // Without the byte-order mark, Excel reads the file in a legacy encoding. Some spreadsheets split at a semicolon,
    // and the writer quotes whatever holds the mark of a comment.
    let mut writer = csv::WriterBuilder::new().flexible(true).comment(Some(b';')).from_writer(Vec::from("\u{feff}"));
    rows.iter().for_each(|row| writer.write_record(row.iter().map(field)).expect("a Vec takes every write"));
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

/// On one line of Markdown, with no markup.
pub fn inert(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' | '\r' => " ".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' => format!("\\{c}"),
        _ => visible(c.encode_utf8(&mut [0; 4])),
    };
    text.chars().map(escape).collect()
}

/// The first row is the header.
pub fn to_markdown(rows: &[Vec<Cell>]) -> String {
    let field = |cell: &Cell| match cell {
        Cell::Text(text) => inert(text),
        Cell::Number(number) => contract::format::number(*number),
        Cell::Empty => String::new(),
    };
    let line = |row: &Vec<Cell>| format!("| {} |\n", row.iter().map(field).collect::<Vec<_>>().join(" | "));
    let Some((header, body)) = rows.split_first() else { return String::new() };
    format!("{}{}|\n{}", line(header), "|---".repeat(header.len()), body.iter().map(line).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_formulas_stay_text() {
        let rows = [vec!["name".into(), "ms".into()], vec!["=1+1,\"q\" <b>層|".into(), (-1.5).into()]];
        assert_eq!(to_csv(&rows), "\u{feff}name,ms\n\"'=1+1,\"\"q\"\" <b>層|\",-1.5\n");
        assert_eq!(to_markdown(&rows), "| name | ms |\n|---|---|\n| =1+1,\"q\" \\<b\\>層\\| | -1.50 |\n");
        let rows = [vec!["phone;=1+1;x".into(), "a\x1b[2J".into()]];
        assert_eq!(to_csv(&rows), "\u{feff}\"phone;=1+1;x\",a\\u{1b}[2J\n");
        assert!(!to_markdown(&rows).contains('\x1b'));
    }
}
