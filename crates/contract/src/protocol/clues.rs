//! What is known of a model's task before it runs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::settings::{Modality, Task};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskClues {
    /// The user's choice.
    pub set: Task,
    /// The Hub's tag, the metadata's task, and the config's architectures and model type, in that order.
    pub words: Vec<String>,
    /// How many classes the config or the metadata names.
    pub classes: Option<usize>,
    pub modality: Modality,
}

impl TaskClues {
    pub fn of_metadata(metadata: &[(String, String)]) -> Self {
        let words = entry(metadata, "task").map(String::from).into_iter().collect();
        Self { words, classes: Some(classes_in(metadata).len()).filter(|&count| count > 0), ..Self::default() }
    }

    pub fn learn(&mut self, config: &Value) {
        let architectures = config["architectures"].as_array().into_iter().flatten();
        self.words.extend(architectures.chain([&config["model_type"]]).filter_map(Value::as_str).map(String::from));
        self.classes = self.classes.or(config["id2label"].as_object().map(serde_json::Map::len));
    }
}

pub fn entry<'a>(metadata: &'a [(String, String)], key: &str) -> Option<&'a str> {
    metadata.iter().find(|(own, _)| own == key).map(|(_, text)| text.as_str())
}

/// Ultralytics writes them as Python prints a dictionary: `{0: 'person', 1: "men's shoe"}`.
pub fn classes_in(metadata: &[(String, String)]) -> Vec<String> {
    let mut rest = entry(metadata, "names").unwrap_or_default();
    let mut names = Vec::new();
    let is_keyed_by_text = rest.starts_with("{\"");
    while let Some(start) = rest.find(['\'', '"'])
        && let Some((name, after)) = rest[start + 1..].split_once(&rest[start..=start])
    {
        names.push(name.to_string());
        rest = after;
    }
    if is_keyed_by_text { names.into_iter().skip(1).step_by(2).collect() } else { names }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn class_names_are_read_as_python_and_json_write_them() {
        for text in [r#"{0: 'a, b', 1: "men's"}"#, r#"{"0": "a, b", "1": "men's"}"#, r#"['a, b', "men's"]"#] {
            assert_eq!(classes_in(&[("names".into(), text.into())]), ["a, b", "men's"]);
        }
    }
}
