//! What a model's metadata and its config say of its task.

use contract::protocol::clues::TaskClues;
use contract::settings::Pooling;
use serde_json::Value;

/// A tagger has fewer.
const MOST_TAGS: usize = 1000;
/// As sentence-transformers names them: in a key that is true, or in the value of `pooling_mode`.
const POOLINGS: [(&str, &str, Pooling); 5] = [
    ("cls_token", "cls", Pooling::Cls),
    ("max_tokens", "max", Pooling::Max),
    ("mean_tokens", "mean", Pooling::Mean),
    ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", Pooling::Mean),
    ("lasttoken", "lasttoken", Pooling::Last),
];

pub fn of_metadata(metadata: &[(String, String)]) -> TaskClues {
    let words = [entry(metadata, "task"), is_rt_detr(metadata).then_some("rtdetr")];
    let keypoint_shape = entry(metadata, "kpt_shape").and_then(|shape| serde_json::from_str::<[usize; 2]>(shape).ok());
    TaskClues {
        words: words.into_iter().flatten().map(String::from).collect(),
        classes: Some(classes_in(metadata).len()).filter(|&count| count > 0),
        keypoint_width: keypoint_shape.map(|[_, width]| width),
        ..TaskClues::default()
    }
}

/// Whether Ultralytics says so. Its older exports name no head.
pub fn is_rt_detr(metadata: &[(String, String)]) -> bool {
    let said = entry(metadata, "head").or(entry(metadata, "description")).unwrap_or_default();
    said.to_lowercase().replace('-', "").contains("rtdetr")
}

/// Of a model's config, or of its pooling's.
pub fn add_config(clues: &mut TaskClues, config: &Value) {
    let architectures = config["architectures"].as_array().into_iter().flatten();
    clues.words.extend(architectures.chain([&config["model_type"]]).filter_map(Value::as_str).map(String::from));
    if let Some(problem_type) = config["problem_type"].as_str().filter(|_| clues.problem_type.is_empty()) {
        clues.problem_type = problem_type.into();
    }
    if let Some(names) = config["id2label"].as_object().filter(|_| clues.classes.is_none()) {
        clues.classes = Some(names.len());
        let name = |class: usize| Some(names.get(&class.to_string())?.as_str()?.to_string());
        set_tags(clues, (0..names.len()).map_while(name).collect());
    }
    let mode = &config["pooling_mode"];
    let modes = mode.as_array().map_or(std::slice::from_ref(mode), Vec::as_slice);
    let is_used = |(key, name, _): &&(&str, &str, Pooling)| {
        config[format!("pooling_mode_{key}")] == true || modes.iter().any(|mode| mode == name)
    };
    if clues.poolings.is_empty() {
        clues.poolings = POOLINGS.iter().filter(is_used).map(|&(.., pooling)| pooling).collect();
    }
}

pub fn set_tags(clues: &mut TaskClues, classes: Vec<String>) {
    if (1..=MOST_TAGS).contains(&classes.len()) {
        clues.tags = classes;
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
