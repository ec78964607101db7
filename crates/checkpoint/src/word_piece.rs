//! Writes the `tokenizer.json` of a BERT that has only its `vocab.txt`, as many older checkpoints do.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

/// `None` for a tokenizer of another class, or with settings that the format lacks.
pub fn tokenizer(
    vocabulary: &str,
    config: &Map<String, Value>,
    added: &Map<String, Value>,
) -> Option<Map<String, Value>> {
    let setting = |key: &str| config.get(key).unwrap_or(&Value::Null);
    let class = setting("tokenizer_class").as_str()?.trim_end_matches("Fast");
    let splits_as_usual =
        setting("do_basic_tokenize") != false && setting("never_split").as_array().is_none_or(Vec::is_empty);
    (["BertTokenizer", "DistilBertTokenizer"].contains(&class) && splits_as_usual).then_some(())?;
    let ids: BTreeMap<&str, u64> = vocabulary.lines().zip(0..).collect();
    let token = |key: &str| setting(key).as_str().or(setting(key)["content"].as_str());
    let special = |key: &str| token(key).and_then(|token| Some((token, *ids.get(token)?)));
    let (first, first_id) = special("cls_token")?;
    let (separator, separator_id) = special("sep_token")?;

    let mut added_tokens = BTreeMap::new();
    let mut add = |content: &str, id: u64, is_special: bool| {
        let flags = json!({"content": content, "single_word": false, "lstrip": false, "rstrip": false, "normalized": !is_special, "special": is_special});
        added_tokens.insert(id, flags);
    };
    let others =
        Vec::from_iter(setting("additional_special_tokens").as_array().into_iter().flatten().filter_map(Value::as_str));
    added
        .iter()
        .filter_map(|(content, id)| Some((content, id.as_u64()?)))
        .for_each(|(content, id)| add(content, id, others.contains(&content.as_str())));
    let listed = others.iter().filter_map(|&content| Some((content, *ids.get(content)?)));
    let usual = ["unk_token", "pad_token", "cls_token", "sep_token", "mask_token"].into_iter().filter_map(special);
    usual.chain(listed).for_each(|(content, id)| add(content, id, true));
    let described =
        setting("added_tokens_decoder").as_object().into_iter().flatten().filter(|(_, flags)| flags.is_object());
    added_tokens.extend(described.filter_map(|(id, flags)| Some((id.parse().ok()?, flags.clone()))));
    added_tokens.iter_mut().for_each(|(&id, flags)| flags["id"] = id.into());

    let mark = |token: &str, type_id: u8| json!({"SpecialToken": {"id": token, "type_id": type_id}});
    let text = |id: &str, type_id: u8| json!({"Sequence": {"id": id, "type_id": type_id}});
    let entry = |token: &str, id: u64| json!({"id": token, "ids": [id], "tokens": [token]});
    let tokenizer = json!({
        "version": "1.0",
        "truncation": null,
        "padding": null,
        "added_tokens": Vec::from_iter(added_tokens.into_values()),
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": setting("tokenize_chinese_chars") != false,
            "strip_accents": setting("strip_accents").as_bool(),
            "lowercase": setting("do_lower_case") != false,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [mark(first, 0), text("A", 0), mark(separator, 0)],
            "pair": [mark(first, 0), text("A", 0), mark(separator, 0), text("B", 1), mark(separator, 1)],
            "special_tokens": {first: entry(first, first_id), separator: entry(separator, separator_id)},
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
        "model": {"type": "WordPiece", "unk_token": token("unk_token")?, "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": ids},
    });
    tokenizer.as_object().cloned()
}
