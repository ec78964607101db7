//! Completes a checkpoint's companion files. Transformers fills in a family's defaults, and Transformers.js does not.

use contract::protocol::converter::Checkpoint;
use contract::reports::Head;
use serde_json::{Map, Value, json};

use crate::families::Family;
use crate::net::Net;
use crate::settings::{Settings, is_listed};
use crate::{Result, word_piece};

const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const PREPROCESSOR_CONFIG: &str = "preprocessor_config.json";
const SPECIAL_KEYS: [&str; 7] =
    ["unk_token", "pad_token", "cls_token", "sep_token", "mask_token", "bos_token", "eos_token"];
/// For each class of tokenizer, in the order of those keys. A dash is none.
const SPECIAL_TOKENS: [(&str, &str); 7] = [
    ("BertTokenizer", "[UNK] [PAD] [CLS] [SEP] [MASK]"),
    ("DistilBertTokenizer", "[UNK] [PAD] [CLS] [SEP] [MASK]"),
    ("MPNetTokenizer", "[UNK] <pad> <s> </s> <mask> <s> </s>"),
    ("RobertaTokenizer", "<unk> <pad> <s> </s> <mask> <s> </s>"),
    ("XLMRobertaTokenizer", "<unk> <pad> <s> </s> <mask> <s> </s>"),
    ("GPT2Tokenizer", "<|endoftext|> - - - - <|endoftext|> <|endoftext|>"),
    ("T5Tokenizer", "<unk> <pad> - - - - </s>"),
];

type Object = Map<String, Value>;

/// Those that differ from what came, by their names.
pub fn completed(
    checkpoint: &Checkpoint,
    config: &Settings,
    family: &Family,
    net: &Net,
) -> Result<Vec<(String, String)>> {
    let read = |file: &str| -> Result<Option<Object>> {
        let is_there = checkpoint.texts.contains_key(file);
        is_there.then(|| Ok(Settings::of_file(&checkpoint.texts, file)?.values().clone())).transpose()
    };
    let mut files = vec![("config.json", model_config(config, family, net))];
    if family.preprocessor.ends_with("Tokenizer") {
        let mut own = read(TOKENIZER_CONFIG)?.unwrap_or_default();
        let class = config.text("tokenizer_class", family.preprocessor)?;
        complete_tokenizer(&mut own, read("special_tokens_map.json")?.unwrap_or_default(), class);
        let added = read("added_tokens.json")?.unwrap_or_default();
        let written =
            checkpoint.texts.get("vocab.txt").and_then(|vocabulary| word_piece::tokenizer(vocabulary, &own, &added));
        files.extend(written.map(|tokenizer| ("tokenizer.json", tokenizer)));
        files.push((TOKENIZER_CONFIG, own));
    } else if let Some(mut own) = read(PREPROCESSOR_CONFIG)?.filter(|_| !family.preprocessor.is_empty()) {
        complete_image_processor(&mut own, family.preprocessor);
        files.push((PREPROCESSOR_CONFIG, own));
    }
    files.retain(|(file, own)| read(file).ok().flatten().as_ref() != Some(own));
    Ok(files.into_iter().map(|(file, own)| (file.into(), format!("{:#}", Value::from(own)))).collect())
}

/// It names the head that was built, which an adapter or a setting may have changed.
fn model_config(settings: &Settings, family: &Family, net: &Net) -> Object {
    let mut config = settings.values().clone();
    // Transformers.js makes a decoder's caches by these.
    let assumed = settings.assumed.borrow();
    let counts =
        assumed.iter().filter(|(key, _)| net.head == Head::NextToken && is_listed(key, "*layer *layers *head *heads"));
    config.extend(counts.map(|(key, &count)| (key.clone(), count.into())));
    let named = config.get("architectures").and_then(|classes| classes[0].as_str());
    if family.head_of(named).ok() != Some(net.head) {
        config.insert("architectures".into(), json!([family.class_with(net.head)]));
    }
    let classes = ["classifier.out_proj.weight", "classifier.weight", "classifier.1.weight"];
    let classes =
        classes.iter().find_map(|name| net.weights.shape(name)?.first().copied()).filter(|_| net.head != Head::None);
    let named = config.get("id2label").and_then(Value::as_object).map(Map::len);
    if let Some(classes) = classes.filter(|&classes| named != Some(classes)) {
        config.insert(
            "id2label".into(),
            (0..classes).map(|class| (class.to_string(), format!("LABEL_{class}"))).collect(),
        );
        config.insert("label2id".into(), (0..classes).map(|class| (format!("LABEL_{class}"), class)).collect());
    }
    // That is about another export's files.
    config.remove("transformers.js_config");
    config
}

fn complete_tokenizer(config: &mut Object, special_tokens: Object, usual_class: &str) {
    let class = config.entry("tokenizer_class").or_insert(usual_class.into()).as_str().unwrap_or_default().to_string();
    let defaults = SPECIAL_TOKENS.iter().filter(|(own, _)| *own == class.trim_end_matches("Fast"));
    let defaults =
        defaults.flat_map(|(_, tokens)| SPECIAL_KEYS.iter().zip(tokens.split(' '))).filter(|(_, token)| *token != "-");
    let given = special_tokens.into_iter().map(|(key, token)| (key, token.get("content").cloned().unwrap_or(token)));
    let longest = config.get("max_len").cloned().map(|length| ("model_max_length".to_string(), length));
    for (key, value) in given.chain(defaults.map(|(key, token)| (key.to_string(), token.into()))).chain(longest) {
        config.entry(key).or_insert(value);
    }
}

fn complete_image_processor(config: &mut Object, usual_class: &str) {
    let key =
        if config.contains_key("feature_extractor_type") { "feature_extractor_type" } else { "image_processor_type" };
    let is_of_vit =
        config.entry(key).or_insert(usual_class.into()).as_str().is_some_and(|class| class.starts_with("ViT"));
    // One number is a square to ViT, and the shorter side to the others. Transformers.js does not tell them apart.
    if let Some(size) = config.get_mut("size").filter(|size| size.is_number()) {
        *size = if is_of_vit { json!({"height": size, "width": size}) } else { json!({"shortest_edge": size}) };
    }
}
