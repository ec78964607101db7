//! What the files beside a model, and its metadata, say of its data.

use data::clues;
use data::companions::{Kind, preprocessor_in};
use data::workloads::sound::USUAL_OUTPUT_RATE;
use serde_json::Value;

use crate::Content;
use crate::error::ExampleError;
use crate::text::decode;

/// A file that is absent or unreadable is `Null`. The page has warned of the unreadable ones.
#[derive(Default)]
pub struct Companions {
    pub config: Value,
    pub preprocessor: Value,
    /// The name of the file that holds those settings.
    pub preprocessor_file: &'static str,
    pub tokenizer_config: Value,
    pub generation: Value,
    pub chat_template: Option<String>,
    /// Its path, and its text.
    pub tokenizer: Option<(String, String)>,
    pub classes: Vec<String>,
    /// What a CTC model spells with. Its blank is empty.
    pub letters: Vec<String>,
    voice: Value,
}

impl Companions {
    /// Of two files of a kind, the first counts.
    pub fn read(paths: &[String], parts: &[Content], metadata: &[(String, String)]) -> Result<Self, ExampleError> {
        let text = |kind: Kind| {
            let (path, part) = paths.iter().zip(parts).find(|(path, _)| Kind::of(path) == Some(kind))?;
            Some(decode(path, part.bytes()).map(|text| (path.clone(), text)))
        };
        let json =
            |kind: Kind| text(kind).and_then(|text| serde_json::from_str(&text.ok()?.1).ok()).unwrap_or_default();
        let config: Value = json(Kind::Config);
        let listed = text(Kind::Classes)
            .transpose()?
            .map(|(_, text)| text.trim_end().lines().map(|line| line.trim().into()).collect());
        let named = [
            numbered(&config["id2label"], |key, name| Some((key.parse().ok()?, name.as_str()?))),
            clues::classes_in(metadata),
        ];
        let processor: Value = json(Kind::Processor);
        let (preprocessor, preprocessor_file) = match preprocessor_in(&processor) {
            nested if *nested != processor => (nested.clone(), "processor_config.json"),
            _ => (json(Kind::Preprocessor), "preprocessor_config.json"),
        };
        Ok(Self {
            classes: listed.or(named.into_iter().find(|names| !names.is_empty())).unwrap_or_default(),
            letters: letters(&json(Kind::Vocabulary), metadata),
            preprocessor,
            preprocessor_file,
            tokenizer_config: json(Kind::TokenizerConfig),
            tokenizer: text(Kind::Tokenizer).transpose()?,
            generation: json(Kind::GenerationConfig),
            chat_template: text(Kind::ChatTemplate).transpose()?.map(|(_, text)| text),
            voice: json(Kind::Voice),
            config,
        })
    }

    pub fn class(&self, class: usize) -> String {
        self.classes.get(class).filter(|name| !name.is_empty()).cloned().unwrap_or_else(|| format!("class {class}"))
    }

    pub fn rate_of_outputs(&self) -> u32 {
        let stated =
            [&self.voice["audio"]["sample_rate"], &self.config["sampling_rate"], &self.preprocessor["sampling_rate"]];
        stated.into_iter().find_map(whole).unwrap_or(USUAL_OUTPUT_RATE) as u32
    }
}

/// A size or a count, which some files write as a float.
pub fn whole(value: &Value) -> Option<usize> {
    value.as_f64().filter(|number| (1.0..1e7).contains(number)).map(|number| number as usize)
}

/// The names of an object's entries, each at its number.
fn numbered<'a>(object: &'a Value, entry: impl Fn(&'a str, &'a Value) -> Option<(usize, &'a str)>) -> Vec<String> {
    let entries = object.as_object().into_iter().flatten().filter_map(|(key, value)| entry(key, value));
    let mut names = Vec::new();
    for (number, name) in entries.filter(|&(number, _)| number < 1_000_000) {
        names.resize(names.len().max(number + 1), String::new());
        names[number] = name.into();
    }
    names
}

/// From a wav2vec2 vocabulary, or from the metadata of PaddleOCR's exports.
fn letters(vocabulary: &Value, metadata: &[(String, String)]) -> Vec<String> {
    let spelt = |letter: String| match letter.as_str() {
        "|" => " ".into(),
        special if special.len() > 2 && special.starts_with(['<', '[']) => String::new(),
        _ => letter,
    };
    match clues::entry(metadata, "character") {
        Some(listed) => [""].into_iter().chain(listed.lines()).chain([" "]).map(String::from).collect(),
        None => {
            numbered(vocabulary, |letter, id| Some((id.as_u64()? as usize, letter))).into_iter().map(spelt).collect()
        }
    }
}
