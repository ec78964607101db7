//! The files that come with a model, and say what its data is.

use contract::format::file_name;

/// Of a tokenizer. Those of 260,000 tokens take 35 MB.
const LARGEST_TOKENIZER_BYTES: u64 = 50_000_000;
/// Of any other. The largest in use name 21,000 classes, in 2 MB.
const LARGEST_CONFIG_BYTES: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Piper's, which has the model's name with `.json` added.
    Voice,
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
}

const NAMES: [(&str, Kind); 11] = [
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
        let name = file_name(path).to_lowercase();
        let (stem, ending) = name.rsplit_once('.')?;
        Some(format!("{}.{ending}", stem.split_once('(').map_or(stem, |(stem, _)| stem).trim_end()))
    }

    pub fn of(path: &str) -> Option<Self> {
        let name = Self::usual_name(path)?;
        let known = NAMES.iter().find(|(known, _)| *known == name).map(|&(_, kind)| kind);
        known.or(name.ends_with(".onnx.json").then_some(Self::Voice))
    }

    /// Whether it may give the sizes of the model's inputs.
    pub fn has_hints(self) -> bool {
        matches!(self, Self::Voice | Self::Preprocessor | Self::Config)
    }

    pub fn largest_bytes(self) -> u64 {
        if self == Self::Tokenizer { LARGEST_TOKENIZER_BYTES } else { LARGEST_CONFIG_BYTES }
    }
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
        let own_folder = &path[..path.len() - file_name(path).len()];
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
        ];
        assert_eq!(among(paths[1], &paths), [5, 4, 3, 0]);
    }
}
