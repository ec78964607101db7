//! What a generating model's files say of how it starts.

use contract::protocol::evaluator::*;
use pollster::block_on;
use workbench_evaluator::{Content, Evaluator};

use crate::support::fixture;

fn loaded(files: &[(&str, &str)]) -> (Evaluator, GenerationConfig) {
    let mut evaluator = Evaluator::default();
    let texts = files.iter().map(|(path, text)| (path.to_string(), Content::Bytes(text.to_string().into())));
    let (paths, parts) =
        texts.chain([("tokenizer.json".into(), Content::Bytes(fixture("bpe/tokenizer.json")))]).unzip();
    let config =
        block_on(evaluator.load_tokenizer(LoadTokenizer { paths, now: "2026-03-09T10:00:00.000Z".into() }, parts));
    (evaluator, config.unwrap().value)
}

#[test]
fn whisper_starts_with_the_language_and_the_task_of_its_config() {
    let start = |stated: &str| {
        let usual = r#""decoder_start_token_id": 1, "lang_to_id": {"<|en|>": 2, "<|fr|>": 3}, "no_timestamps_token_id": 6,
            "task_to_id": {"translate": 4, "transcribe": 5}"#;
        let (_, config) = loaded(&[("generation_config.json", &format!("{{{usual}, {stated}}}"))]);
        (config.language, config.start[2..].to_vec())
    };
    assert_eq!(start(r#""forced_decoder_ids": [[1, null], [2, 5]]"#), (None, vec![5, 6]));
    assert_eq!(start(r#""forced_decoder_ids": [[1, 3], [2, 4], [3, 6]]"#), (Some("fr".into()), vec![4, 6]));
    assert_eq!(start(r#""language": "french", "task": "translate""#), (Some("french".into()), vec![4, 6]));
    let english = r#"{"decoder_start_token_id": 1, "forced_decoder_ids": [[1, 6]], "no_timestamps_token_id": 6}"#;
    let (_, config) = loaded(&[("generation_config.json", english)]);
    assert_eq!((config.start, config.languages), (vec![1, 6], vec![]));
}

#[test]
fn a_chat_template_may_give_the_date_and_mark_a_reply() {
    let template = "{{ strftime_now('%d %B %Y') }} {% generation %}{{ messages[0].content }}{%- endgeneration -%} !";
    let (mut evaluator, _) = loaded(&[("chat_template.jinja", template)]);
    let mut tokens = |prompt| block_on(evaluator.encode(Encode(prompt), Vec::new())).unwrap().value;
    assert_eq!(tokens(Prompt::Chat("hi".into())), tokens(Prompt::Bare("09 March 2026 hi!".into())));
}
