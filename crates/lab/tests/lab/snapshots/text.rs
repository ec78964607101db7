//! An outcome's JSON as text that reads well in a diff, and is the same on every processor.

use std::collections::BTreeMap;

use contract::reports::Outcome;
use serde_json::Value;

/// A list or an object that is longer than this gets a line for each entry.
const LONGEST_LINE: usize = 160;
/// A relative error under this is fp32's own rounding, which differs between processors.
const ROUNDING: f64 = 1e-5;

pub fn of(outcome: &Outcome) -> String {
    Writer::default().value("", &serde_json::from_str(&outcome.to_json()).unwrap(), "")
}

#[derive(Default)]
struct Writer {
    /// Cache keys hash the builder's source, so each is written as its place in this list.
    keys: Vec<String>,
}

impl Writer {
    fn value(&mut self, field: &str, value: &Value, indent: &str) -> String {
        let inner = format!("{indent}  ");
        match value {
            Value::String(key) if field == "key" && !key.is_empty() => format!("<key {}>", self.number_of(key)),
            // zlib finds its matches a little differently on each processor.
            Value::Number(bytes) if field == "gzip_bytes" => format!("<{:.0} kB>", bytes.as_f64().unwrap() / 1000.0),
            Value::Number(number) if number.is_f64() => decimal(number.as_f64().unwrap()),
            Value::Object(_) if is_rounding(value) => "<rounding>".into(),
            Value::Object(fields) => {
                let sorted = BTreeMap::from_iter(fields).into_iter();
                let entries = sorted.map(|(name, value)| format!("{name}: {}", self.value(name, value, &inner)));
                enclose('{', entries.collect(), '}', indent)
            }
            Value::Array(items) => {
                let entries = Vec::from_iter(items.iter().map(|item| self.value(field, item, &inner)));
                enclose('[', with_repeats_counted(&entries), ']', indent)
            }
            _ => value.to_string(),
        }
    }

    fn number_of(&mut self, key: &String) -> usize {
        if !self.keys.contains(key) {
            self.keys.push(key.clone());
        }
        self.keys.iter().position(|known| known == key).unwrap() + 1
    }
}

fn is_rounding(difference: &Value) -> bool {
    difference["relative_error"].as_f64().is_some_and(|error| error < ROUNDING) && difference["mismatch"].is_null()
}

/// To three decimals, with no zeros after the last digit.
fn decimal(number: f64) -> String {
    // Adding zero turns -0 into 0.
    ((number * 1000.0).round() / 1000.0 + 0.0).to_string()
}

fn with_repeats_counted(entries: &[String]) -> Vec<String> {
    let counted =
        |run: &[String]| if run.len() > 3 { vec![format!("{} ({} times)", run[0], run.len())] } else { run.into() };
    entries.chunk_by(PartialEq::eq).flat_map(counted).collect()
}

fn enclose(open: char, entries: Vec<String>, close: char, indent: &str) -> String {
    let line = entries.join(", ");
    if line.len() <= LONGEST_LINE && !line.contains('\n') {
        return format!("{open}{line}{close}");
    }
    let lines = String::from_iter(entries.iter().map(|entry| format!("{indent}  {entry}\n")));
    format!("{open}\n{lines}{indent}{close}")
}
