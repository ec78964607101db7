//! What a repo holds: its ONNX files by part and precision, and what its tags say.

use contract::format::file_name;
use contract::reports::{Hint, HubIdentity};
use contract::settings::{InputSettings, Modality};
use data::{checkpoints, hints};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::location::{Repo, is_id, is_onnx};
use crate::refusal::Refusal;

/// File name endings, best first: the name, the label and the bits for each weight.
const PRECISIONS: [(&str, &str, u64); 13] = [
    ("", "fp32", 32),
    ("fp32", "fp32", 32),
    ("fp16", "fp16", 16),
    ("quantized", "8-bit", 8),
    ("int8", "int8", 8),
    ("uint8", "uint8", 8),
    ("q4", "q4", 4),
    ("q4f16", "q4f16", 4),
    ("bnb4", "bnb4", 4),
    ("q2", "q2", 2),
    ("q2f16", "q2f16", 2),
    ("q1", "q1", 1),
    ("q1f16", "q1f16", 1),
];
/// The parts of a pipeline that are most worth measuring, best first.
const PARTS: [&str; 7] =
    ["model", "encoder_model", "vision_model", "vision_encoder", "text_model", "decoder_model_merged", "decoder_model"];

/// Whatever is known of a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelInfo {
    /// Its id, or its file's name.
    pub name: String,
    pub config_json: Option<String>,
    pub preprocessor_json: Option<String>,
    pub pipeline_tag: Option<String>,
    pub tags: Vec<String>,
    /// As the sizes of its files imply.
    pub parameters: Option<u64>,
}

impl ModelInfo {
    /// What its config files say of its inputs' sizes, as they would of the model's own.
    pub fn hints(&self) -> Vec<Hint> {
        let files = [("preprocessor_config.json", &self.preprocessor_json), ("config.json", &self.config_json)];
        files
            .into_iter()
            .filter_map(|(name, json)| Some(hints::of_config(name, &serde_json::from_str(json.as_deref()?).ok()?)))
            .flatten()
            .collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub size: Option<u64>,
    pub sha256: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    /// As the Hub writes it, after any renaming.
    pub id: String,
    pub commit: Option<String>,
    pub pipeline_tag: Option<String>,
    pub model_type: Option<String>,
    pub tags: Vec<String>,
    pub files: Vec<File>,
    /// As the Hub counted them in the safetensors files.
    pub counted_parameters: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variant {
    pub path: String,
    /// The path without its precision and extension. Variants of one part compute the same thing.
    pub part: String,
    pub precision: &'static str,
    pub bits: u64,
    /// With the data files that are named after it.
    pub bytes: Option<u64>,
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn hex(value: &Value, digits: usize) -> Option<String> {
    let is_hex = |text: &&str| text.len() == digits && text.chars().all(|c| c.is_ascii_hexdigit());
    value.as_str().filter(is_hex).map(str::to_ascii_lowercase)
}

/// One page of a tree.
pub(crate) fn parse_tree(json: &str) -> Option<Vec<File>> {
    let entries: Value = serde_json::from_str(json).ok().filter(Value::is_array)?;
    let file = |entry: &Value| {
        Some(File { path: text(&entry["path"])?, size: entry["size"].as_u64(), sha256: hex(&entry["lfs"]["oid"], 64) })
    };
    Some(items(&entries).filter(|entry| entry["type"] == "file").filter_map(file).collect())
}

impl Listing {
    /// From the model info, whose files have neither sizes nor hashes.
    pub(crate) fn parse_info(json: &str) -> Option<Self> {
        let info: Value = serde_json::from_str(json).ok()?;
        let file = |sibling: &Value| Some(File { path: text(&sibling["rfilename"])?, ..File::default() });
        let by_type = info["safetensors"]["parameters"].as_object().into_iter().flatten();
        Some(Self {
            id: text(&info["id"]).filter(|id| is_id(id))?,
            commit: hex(&info["sha"], 40),
            pipeline_tag: text(&info["pipeline_tag"]),
            model_type: text(&info["config"]["model_type"]),
            tags: items(&info["tags"]).filter_map(text).collect(),
            files: items(&info["siblings"]).filter_map(file).collect(),
            // `total` can be whatever the uploader wrote.
            counted_parameters: by_type.filter_map(|(_, count)| count.as_u64()).reduce(u64::saturating_add),
        })
    }

    pub(crate) fn file(&self, path: &str) -> File {
        let listed = self.files.iter().find(|file| file.path == path).cloned();
        listed.unwrap_or_else(|| File { path: path.into(), ..File::default() })
    }

    /// Whether it lists a size for the file, as it does a hash for a large one.
    pub(crate) fn can_verify(&self, path: &str) -> bool {
        self.file(path).size.is_some()
    }

    /// Best first, with the variants of a part together.
    pub fn variants(&self) -> Vec<Variant> {
        let with_data: Vec<&File> = self.files.iter().filter(|file| file.path.contains("data")).collect();
        let variant = |file: &File| {
            let stem = &file.path[..file.path.len() - ".onnx".len()];
            // `model_qint8_avx512` and `model.int8` occur as well as `model_int8`.
            let ending = |(at, _): (usize, &str)| {
                let word = stem[at + 1..].split(['_', '.', '-']).next().filter(|word| !word.is_empty())?;
                let rank =
                    PRECISIONS.iter().position(|&(name, ..)| word == name || word.strip_prefix('q') == Some(name));
                Some((&stem[..at], rank.filter(|&rank| rank > 0 && !stem[at..].contains('/'))?))
            };
            let (part, rank) = stem.match_indices(['_', '.', '-']).find_map(ending).unwrap_or((stem, 0));
            let is_its_data = |other: &&&File| {
                other.path.strip_prefix(&file.path).is_some_and(|rest| rest.starts_with("_data") || rest == ".data")
            };
            let mut sizes = with_data.iter().filter(is_its_data).map(|data| data.size).chain([file.size]);
            let bytes = sizes.try_fold(0_u64, |sum, size| Some(sum.saturating_add(size?)));
            let (_, precision, bits) = PRECISIONS[rank];
            let name = part.rsplit('/').next().unwrap_or(part);
            let part_rank = PARTS.iter().position(|&known| known == name).unwrap_or(PARTS.len());
            let place = if part.starts_with("onnx/") { 0 } else { 1 + part.matches('/').count() };
            let usual = HubIdentity::USUAL_PATHS.iter().any(|usual| usual.strip_suffix(".onnx") == Some(part));
            (
                (!usual, part_rank, place, part.to_string(), rank),
                Variant { path: file.path.clone(), part: part.into(), precision, bits, bytes },
            )
        };
        let mut ranked: Vec<_> = self.files.iter().filter(|file| is_onnx(&file.path)).map(variant).collect();
        ranked.sort_by(|a, b| a.0.cmp(&b.0));
        ranked.into_iter().map(|(_, variant)| variant).collect()
    }

    /// The path of the file to fetch.
    pub(crate) fn choose(&self, repo: &Repo) -> Result<String, Refusal> {
        let listed = |path: &str| self.files.iter().any(|file| file.path == path);
        if let Some(path) = &repo.file {
            // The usual name stands for shards too.
            let index = Some(format!("{path}.index.json")).filter(|index| checkpoints::is_checkpoint(index));
            let found = [path.clone()].into_iter().chain(index).find(|path| listed(path));
            let is_pickled = checkpoints::is_checkpoint(path) && self.has_only_a_pickle();
            return found.ok_or_else(|| if is_pickled { Refusal::Pickle } else { Refusal::NoFile(path.clone()) });
        }
        let variants = [self.variants(), self.checkpoints()].concat();
        let folder = repo.folder.as_ref().map(|folder| format!("{folder}/"));
        let paths = || {
            HubIdentity::USUAL_PATHS
                .into_iter()
                .filter(|path| listed(path))
                .chain(variants.iter().map(|v| v.path.as_str()))
        };
        let in_folder = folder.and_then(|folder| paths().find(|path| path.starts_with(&folder)));
        let refusal = if self.has_only_a_pickle() { Refusal::Pickle } else { Refusal::NoOnnx };
        in_folder.or_else(|| paths().next()).map(String::from).ok_or(refusal)
    }

    fn has_only_a_pickle(&self) -> bool {
        self.paths().into_iter().any(checkpoints::is_pickle)
            && !self.paths().into_iter().any(checkpoints::holds_weights)
    }

    pub(crate) fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|file| file.path.as_str()).collect()
    }

    /// Those that have their config, best first. Their `bytes` are those of the download.
    pub fn checkpoints(&self) -> Vec<Variant> {
        let paths = self.paths();
        let variant = |own: usize| {
            let files = checkpoints::files_of(paths[own], &paths);
            files.iter().find(|(name, _)| ["config.json", checkpoints::ADAPTER_CONFIG].contains(&name.as_str()))?;
            let bytes = files.iter().try_fold(0_u64, |sum, &(_, at)| Some(sum.saturating_add(self.files[at].size?)));
            Some(Variant {
                path: paths[own].into(),
                part: "checkpoint".into(),
                precision: "to convert",
                bits: 32,
                bytes,
            })
        };
        checkpoints::among(&paths).into_iter().filter_map(variant).collect()
    }

    pub fn model_info(&self) -> ModelInfo {
        let pipeline_tag = self.pipeline_tag.clone();
        let tags = self.tags.clone();
        ModelInfo { name: self.id.clone(), pipeline_tag, tags, parameters: self.parameters(), ..ModelInfo::default() }
    }

    fn parameters(&self) -> Option<u64> {
        let bytes_of = |start: &str, end: &str| {
            let files = self.files.iter().filter(|file| file.path.starts_with(start) && file.path.ends_with(end));
            files.filter_map(|file| file.size).reduce(u64::saturating_add)
        };
        let checkpoint = bytes_of("model", ".safetensors").or_else(|| bytes_of("pytorch_model", ".bin"));
        let by_checkpoint = checkpoint.map(|bytes| bytes / 4);
        let by_onnx = || self.variants().first().and_then(|best| Some(best.bytes?.saturating_mul(8) / best.bits));
        self.counted_parameters.or(by_checkpoint).or_else(by_onnx).filter(|&count| count > 0)
    }
}

/// What the name of the fetched file says of it.
pub fn variant_of(repo: &HubIdentity) -> Option<Variant> {
    let files = vec![File { path: repo.file.clone()?, ..File::default() }];
    Listing { files, ..Listing::default() }.variants().pop()
}

/// `settings`, with the modality of the repo's task unless the user chose one. A pipeline's later parts read something
/// else than the task says.
pub fn refine(repo: &HubIdentity, settings: &InputSettings) -> InputSettings {
    let is_first = variant_of(repo).is_some_and(|own| matches!(file_name(&own.part), "model" | "encoder_model"));
    let by_task =
        repo.task.as_deref().filter(|_| is_first && settings.modality == Modality::Auto).and_then(modality_of);
    InputSettings { modality: by_task.unwrap_or(settings.modality), ..settings.clone() }
}

/// What a model of this task reads. `None` for tasks that read several kinds, whose parts differ.
pub fn modality_of(pipeline_tag: &str) -> Option<Modality> {
    let starts = |starts: &[&str]| starts.iter().any(|start| pipeline_tag.starts_with(start));
    if starts(&["image-text", "audio-text", "text-to-", "zero-shot-image", "zero-shot-object", "image-to-text"]) {
        None
    } else if starts(&["audio-", "automatic-speech", "voice-"]) {
        Some(Modality::Audio)
    } else if starts(&["image-", "object-", "depth-", "keypoint-"]) {
        Some(Modality::Vision)
    } else {
        let text =
            ["text", "token-", "sentence-", "fill-mask", "question-", "summar", "translation", "zero-shot-class"];
        starts(&text).then_some(Modality::Text)
    }
}
