//! Which files make a Transformers checkpoint, by their paths.

use std::cmp::Reverse;

use contract::format::file_name;

use crate::companions::Kind;
use crate::files::is_hidden;

pub const WEIGHTS: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";
pub const ADAPTER: &str = "adapter_model.safetensors";
pub const ADAPTER_CONFIG: &str = "adapter_config.json";
pub const MODULES: &str = "modules.json";
pub const PICKLE_ADVICE: &str = "That is a pickle, which can run code, so it is never read. Load it in Transformers and call \
    save_pretrained(FOLDER), which writes safetensors. If it is no Transformers model, use `torch.onnx.export`.";
/// What the converter reads beside the weights, with the configs of sentence-transformers' modules.
const TEXTS: [&str; 6] = [
    "config.json",
    MODULES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "preprocessor_config.json",
];
/// What a trainer or a tokenizer leaves beside them, which nobody expects to be used.
const LEFT_BESIDE: [&str; 11] = [
    "training_args.bin",
    "trainer_state.json",
    "optimizer.pt",
    "scheduler.pt",
    "rng_state.pth",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "vocab.txt",
    "merges.txt",
    "normalizer.json",
    "readme.md",
];

fn folder_of(path: &str) -> &str {
    &path[..path.len() - file_name(path).len()]
}

fn usual_name(path: &str) -> String {
    Kind::usual_name(file_name(path)).unwrap_or_default()
}

pub fn holds_weights(path: &str) -> bool {
    path.to_lowercase().ends_with(".safetensors")
}

fn is_shard(path: &str) -> bool {
    holds_weights(path) && file_name(path).contains("-of-")
}

/// Such as `2_Dense/`.
fn is_of_a_module(folder: &str) -> bool {
    let numbered = file_name(folder.trim_end_matches('/')).split_once('_');
    numbered.is_some_and(|(number, class)| number.parse::<u8>().is_ok() && ["Pooling", "Dense"].contains(&class))
}

/// Whether it is the file that stands for a checkpoint: its weights, the index of its shards, or an adapter.
pub fn is_checkpoint(path: &str) -> bool {
    usual_name(path) == INDEX || (holds_weights(path) && !is_shard(path) && !is_of_a_module(folder_of(path)))
}

pub fn is_adapter(path: &str) -> bool {
    usual_name(path) == ADAPTER
}

/// Whether it is PyTorch's own format, which can run code when it is read.
pub fn is_pickle(path: &str) -> bool {
    let name = usual_name(path);
    name.ends_with(".bin") && (name.starts_with("pytorch_model") || name.starts_with("adapter_model"))
}

/// The checkpoints among `paths`, best first: a run's final model, and then its latest step.
pub fn among(paths: &[&str]) -> Vec<usize> {
    let mut found = Vec::from_iter((0..paths.len()).filter(|&at| is_checkpoint(paths[at]) && !is_hidden(paths[at])));
    found.sort_by_key(|&at| {
        let path = paths[at];
        let step = folder_of(path)
            .trim_end_matches('/')
            .rsplit_once("checkpoint-")
            .and_then(|(_, step)| step.parse::<u64>().ok());
        let name = [ADAPTER, WEIGHTS, INDEX].iter().position(|name| usual_name(path) == *name);
        (path.matches('/').count(), step.map(Reverse), name.unwrap_or(usize::MAX), path)
    });
    found
}

/// What the converter needs of the checkpoint at `own`. Each file has its usual path within that checkpoint's folder.
pub fn files_of(own: &str, paths: &[&str]) -> Vec<(String, usize)> {
    let folder = folder_of(own);
    let is_sharded = usual_name(own) == INDEX;
    let has_tokenizer = paths.iter().any(|path| folder_of(path) == folder && Kind::of(path) == Some(Kind::Tokenizer));
    let name = |path: &str| {
        let inner = folder_of(path.strip_prefix(folder)?);
        let usual = usual_name(path);
        match usual.as_str() {
            _ if path == own => Some(if is_sharded || is_adapter(own) { usual } else { WEIGHTS.into() }),
            "config.json" | WEIGHTS if is_of_a_module(inner) && inner.matches('/').count() == 1 => {
                Some(format!("{inner}{usual}"))
            }
            _ if !inner.is_empty() => None,
            _ if is_shard(path) => is_sharded.then(|| file_name(path).into()),
            ADAPTER_CONFIG => is_adapter(own).then_some(usual),
            "vocab.txt" => (!has_tokenizer).then_some(usual),
            other => TEXTS.contains(&other).then_some(usual),
        }
    };
    paths.iter().enumerate().filter_map(|(at, path)| Some((name(path)?, at))).collect()
}

/// Whether it is part of one of these `checkpoints`, or was left beside one.
pub fn belongs_to_one(path: &str, checkpoints: &[&str]) -> bool {
    let name = usual_name(path);
    let is_own = holds_weights(path)
        || is_pickle(path)
        || Kind::of(path).is_some()
        || [INDEX, ADAPTER_CONFIG].contains(&name.as_str());
    let is_of_the_kind = is_own || TEXTS.contains(&name.as_str()) || LEFT_BESIDE.contains(&name.as_str());
    is_of_the_kind && checkpoints.iter().any(|own| path.starts_with(folder_of(own)))
}

/// The base of the `adapter`, whose config calls that `named`. A checkpoint in a folder of any other name may be the
/// merged model, and would get the adapter twice.
pub fn base_of(adapter: &str, named: &str, paths: &[&str]) -> Option<usize> {
    let name = named.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase();
    let is_named = |folder: &str| {
        let folder = folder.to_lowercase();
        folder == "base" || (!name.is_empty() && (folder == name || folder.ends_with(&format!("--{name}"))))
    };
    let is_base = |path: &str| {
        let shared = path.split('/').zip(adapter.split('/')).take_while(|(a, b)| a == b).count();
        !is_adapter(path)
            && (folder_of(path) == folder_of(adapter) || folder_of(path).split('/').skip(shared).any(is_named))
    };
    among(paths).into_iter().find(|&at| is_base(paths[at]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_opens_at_its_final_model_or_its_latest_step() {
        let paths = [
            "r/checkpoint-90/model.safetensors",
            "r/checkpoint-1000/model.safetensors",
            "r/2_Dense/model.safetensors",
            "r/model.safetensors",
        ];
        assert_eq!(among(&paths), [3, 1, 0]);
    }

    #[test]
    fn a_checkpoint_has_its_shards_and_modules_and_nothing_of_another() {
        let paths = [
            "m/model.safetensors.index.json",
            "m/model-00001-of-00002.safetensors",
            "m/config (1).json",
            "m/2_Dense/model.safetensors",
            "m/checkpoint-5/config.json",
            "m/vocab.txt",
            "m/tokenizer.json",
            "config.json",
        ];
        let names = Vec::from_iter(files_of(paths[0], &paths).into_iter().map(|(name, _)| name));
        assert_eq!(names, [INDEX, "model-00001-of-00002.safetensors", "config.json", "2_Dense/model.safetensors"]);
    }

    #[test]
    fn a_merged_model_is_never_taken_for_the_base() {
        let adapter = "gpt2/lora/adapter_model.safetensors";
        let base = |other| base_of(adapter, "openai/gpt2", &[adapter, other]).is_some();
        let others = [
            "gpt2/lora/model.safetensors",
            "gpt2/base/model.safetensors",
            "gpt2/GPT2/model.safetensors",
            "gpt2/merged/model.safetensors",
            "gpt2/gpt2-merged/model.safetensors",
        ];
        assert_eq!(others.map(base), [true, true, true, false, false]);
    }
}
