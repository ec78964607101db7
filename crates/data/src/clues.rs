//! What a model's metadata and its config say of its task.

use contract::protocol::clues::TaskClues;
use serde_json::Value;

pub fn of_metadata(metadata: &[(String, String)]) -> TaskClues {
    let words = entry(metadata, "task").map(String::from).into_iter().collect();
    TaskClues { words, classes: Some(classes_in(metadata).len()).filter(|&count| count > 0), ..TaskClues::default() }
}

pub fn add_config(clues: &mut TaskClues, config: &Value) {
    let architectures = config["architectures"].as_array().into_iter().flatten();
    clues.words.extend(architectures.chain([&config["model_type"]]).filter_map(Value::as_str).map(String::from));
    clues.classes = clues.classes.or(config["id2label"].as_object().map(serde_json::Map::len));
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
