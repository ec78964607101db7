//! The files that come with a model, and say what its data is.

use contract::format::file_name;
use serde_json::Value;

/// Of a tokenizer. Those of 260,000 tokens take 35 MB.
const LARGEST_TOKENIZER_BYTES: u64 = 50_000_000;
/// Of any other. The largest in use name 21,000 classes, in 2 MB.
const LARGEST_CONFIG_BYTES: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Piper's, which has the model's name with `.json` added.
    Voice,
    /// It may hold the preprocessor's settings, which then come first.
    Processor,
    Preprocessor,
    Config,
    Tokenizer,
    TokenizerConfig,
    /// The letters of a CTC model.
    Vocabulary,
    /// A name on each line.
    Classes,
    GenerationConfig,
    ChatTemplate,
    /// sentence-transformers', in a folder of its own.
    Pooling,
}

pub const POOLING_PATH: &str = "1_Pooling/config.json";

const NAMES: [(&str, Kind); 12] = [
    ("processor_config.json", Kind::Processor),
    ("generation_config.json", Kind::GenerationConfig),
    ("chat_template.jinja", Kind::ChatTemplate),
    ("preprocessor_config.json", Kind::Preprocessor),
    ("config.json", Kind::Config),
    ("tokenizer.json", Kind::Tokenizer),
    ("tokenizer_config.json", Kind::TokenizerConfig),
    ("vocab.json", Kind::Vocabulary),
    ("labels.txt", Kind::Classes),
    ("classes.txt", Kind::Classes),
    ("imagenet_classes.txt", Kind::Classes),
    ("synset.txt", Kind::Classes),
];

impl Kind {
    /// A browser numbers a second download, as in `tokenizer (1).json`.
    pub fn usual_name(path: &str) -> Option<String> {
        if is_of_pooling(path) {
            return Some(POOLING_PATH.into());
        }
        let name = file_name(path).to_lowercase();
        let (stem, ending) = name.rsplit_once('.')?;
        Some(format!("{}.{ending}", stem.split_once('(').map_or(stem, |(stem, _)| stem).trim_end()))
    }

    pub fn of(path: &str) -> Option<Self> {
        let name = Self::usual_name(path)?;
        let known = NAMES.iter().find(|(known, _)| *known == name).map(|&(_, kind)| kind);
        known.or(name.ends_with(".onnx.json").then_some(Self::Voice)).or(is_of_pooling(path).then_some(Self::Pooling))
    }

    /// Whether it may give the sizes of the model's inputs, or its task.
    pub fn has_hints(self) -> bool {
        matches!(self, Self::Voice | Self::Processor | Self::Preprocessor | Self::Config | Self::Pooling)
    }

    pub fn largest_bytes(self) -> u64 {
        if self == Self::Tokenizer { LARGEST_TOKENIZER_BYTES } else { LARGEST_CONFIG_BYTES }
    }
}

fn is_of_pooling(path: &str) -> bool {
    path.to_lowercase().ends_with(&POOLING_PATH.to_lowercase())
}

/// The settings for images or sound that a processor's config holds, or else the config itself.
pub fn preprocessor_in(config: &Value) -> &Value {
    let nested = ["image_processor", "feature_extractor", "audio_processor"].map(|key| &config[key]);
    nested.into_iter().find(|own| own.is_object()).unwrap_or(config)
}

/// The folder of the model at `model_path` and the one above it, which is where repos keep these files.
pub fn folders(model_path: &str) -> impl Iterator<Item = &str> {
    let folder = &model_path[..model_path.len() - file_name(model_path).len()];
    let parent = folder.strip_suffix('/').map(|folder| &folder[..folder.len() - file_name(folder).len()]);
    [folder].into_iter().chain(parent)
}

/// Those of `paths` that belong to the model at `model_path`, those that know best first.
pub fn among(model_path: &str, paths: &[&str]) -> Vec<usize> {
    let rank = |(at, path): (usize, &&str)| {
        let kind = Kind::of(path)?;
        let name = if kind == Kind::Pooling { POOLING_PATH } else { file_name(path) };
        let own_folder = path.get(..path.len().checked_sub(name.len())?)?;
        let is_anothers = kind == Kind::Voice && !path.eq_ignore_ascii_case(&format!("{model_path}.json"));
        let folder = folders(model_path).position(|folder| folder.eq_ignore_ascii_case(own_folder))?;
        // Files that were added later win.
        (!is_anothers).then_some((folder, kind as usize, std::cmp::Reverse(at)))
    };
    let mut ranked: Vec<_> = paths.iter().enumerate().filter_map(rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., at)| at.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_gets_the_files_beside_it_and_one_folder_up() {
        let paths = [
            "r/Config.json",
            "r/onnx/model.onnx",
            "r/other/config.json",
            "r/preprocessor_config.json",
            "r/onnx/tokenizer (1).json",
            "r/onnx/model.onnx.json",
            "r/onnx/other.onnx.json",
            "config.json",
            "r/1_Pooling/config.json",
        ];
        assert_eq!(among(paths[1], &paths), [5, 4, 3, 0, 8]);
    }
}
