//! Generating text, on tiny models whose right tokens are those of Transformers.

use contract::reports::{CheckStatus, Data, State};
use contract::settings::{Device, Task};
use serde_json::{Value, json};
use workbench_lab::Event;

use crate::fake::Setup;
use crate::fixtures::*;

pub const GENERATE: &str = "job=generate&max-new-tokens=12";
pub const PROMPT: &str = "prompt=The cat sat on the mat.";

/// The tokens and the text.
fn right(name: &str) -> (Vec<i64>, String) {
    let right: Value = serde_json::from_slice(&read(&format!("workloads/{name}.json"))).unwrap();
    (serde_json::from_value(right["token_ids"].clone()).unwrap(), right["text"].as_str().unwrap_or_default().into())
}

#[test]
fn each_kind_of_decoder_makes_the_right_tokens() {
    let cases: [(&str, &str, &[&str], usize); 4] =
        [("chat", PROMPT, &[], 0), ("t5", PROMPT, &[], 3), ("whisper", "", &[SOUND], 2), ("grouped", "", &[], 0)];
    for (name, prompt, examples, parts) in cases {
        let report =
            dropped(&[&format!("workloads/{name}")]).with(files(examples)).report(&format!("{GENERATE}&{prompt}"));
        let generation = report.generation.unwrap();
        assert_eq!(
            (generation.shown_reply().token_ids.clone(), generation.shown_reply().text.clone()),
            right(name),
            "{name}"
        );
        assert_eq!((report.check.status, report.parts.len()), (CheckStatus::Passed, parts), "{name}");
    }
}

#[test]
fn the_first_run_is_sent_a_token_at_a_time() {
    let chat = dropped(&["workloads/chat"]);
    chat.run(&format!("{GENERATE}&{PROMPT}"));
    let text = |event| if let Event::Text(text) = event { Some(text) } else { None };
    let texts = Vec::from_iter(chat.fake.events.take().into_iter().filter_map(text));
    assert_eq!((texts.len(), texts.last()), (12, Some(&right("chat").1)));
}

#[test]
fn it_ends_at_the_end_of_the_text_but_a_comparison_holds_the_count() {
    let (tokens, text) = right("chat");
    let mut files = files(&["workloads/chat"]);
    files.retain(|file| !file.path.ends_with("generation_config.json"));
    files.push(file("chat/generation_config.json", format!(r#"{{"eos_token_id": [2, {}]}}"#, tokens[2])));
    let chat = Dropped::briefly(files);
    let generation = chat.report(&format!("{GENERATE}&{PROMPT}")).generation.unwrap();
    assert_eq!((&generation.shown_reply().token_ids[..], generation.has_ended), (&tokens[..3], true));

    let sweep = chat.sweep(&format!("job=compare&workload=generate&max-new-tokens=12&{PROMPT}"));
    for cell in &sweep.cells {
        let generation = cell.report.as_ref().unwrap().generation.as_ref().unwrap();
        assert_eq!((&cell.state, generation.shown_reply().token_ids.len()), (&State::Measured, 12));
        assert!(text.starts_with(generation.shown_reply().source_text.as_ref().unwrap()));
    }
    assert_eq!(sweep.comparison().unwrap().ratio, 1.0);
}

#[test]
fn a_lossy_build_is_judged_on_each_prompt_and_shows_both_texts() {
    let chat = dropped(&["workloads/chat"]).with([file("prompts.txt", "A dog.\nTwo birds sing.\n")]);
    let report = chat.report(&format!("{GENERATE}&{PROMPT}&dtype=q4"));
    let quality = report.quality.as_ref().unwrap();
    assert_eq!((quality.task, quality.examples, quality.is_source), (Task::Tokens, 3, false));
    assert!(quality.agreement.is_some_and(|agreement| agreement > 0.3 && agreement < 1.0), "{quality:?}");
    assert_eq!((report.check.status, results::workloads::texts(&report).len()), (CheckStatus::Passed, 2));
    assert_eq!(report.generation.unwrap().shown_reply().source_text, Some(right("chat").1));
}

#[test]
fn with_no_tokenizer_it_runs_on_synthetic_ids_and_wonnx_alone_says_why_it_cannot() {
    let llama = dropped(&["zoo/llama-q4/model.onnx"]);
    let report = llama.report(&format!("{GENERATE}&device=webgpu&kernels=stock&dim.sequence_length=5"));
    assert_eq!((report.device, report.check.status), (Device::Cpu, CheckStatus::Passed));
    assert_eq!((report.timed_on(), report.generation.unwrap().prompt_tokens), (Data::Synthetic, 5));
    assert!(
        !report.quality.unwrap().real
            && report.fallback.unwrap().contains("wonnx cannot run a generation with kernels=stock")
    );
}

#[test]
fn a_loop_that_no_reference_could_run_is_unchecked() {
    let chat = Dropped::on(Setup { missing_role: "onnxruntime", ..Setup::default() }, files(&["workloads/chat"]));
    let check = chat.report(&format!("{GENERATE}&{PROMPT}")).check;
    assert_eq!(check.status, CheckStatus::Unchecked);
    assert!(check.reason.unwrap().starts_with("One inference was checked, but not the whole loop."));
}

#[test]
fn what_cannot_work_says_so() {
    let cases = [
        ("zoo/gpt2/model.onnx", PROMPT, "needs the model's tokenizer.json"),
        (BERT, "", "does not generate"),
        ("workloads/whisper/decoder_model_merged.onnx", "", "needs its encoder part"),
        ("workloads/chat", "max-new-tokens=300", "has 256 positions"),
        ("workloads/chat", "part.encoder.dtype=fp16", "no part \"encoder\". Use one of: decoder"),
        ("workloads/chat", "batch=2", "one text at a time"),
        ("workloads/t5", "module=nowhere", "nothing in this model matches"),
        ("workloads/chat", "dtype=int8-static", "there are none"),
    ];
    for (path, query, words) in cases {
        dropped(&[path]).assert_refuses(&format!("{GENERATE}&{query}"), words);
    }
}

/// The tiny Whisper, with these fields in its generation_config.json.
fn whisper_with(fields: Value) -> Dropped {
    let mut config: Value = serde_json::from_slice(&read("workloads/whisper/generation_config.json")).unwrap();
    config.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let mut files = files(&["workloads/whisper", SOUND]);
    files.retain(|file| !file.path.ends_with("generation_config.json"));
    files.push(file("whisper/generation_config.json", config.to_string()));
    Dropped::briefly(files)
}

#[test]
fn whisper_writes_in_the_users_language_else_its_configs_else_the_one_that_it_detects() {
    let languages = json!({ "<|de|>": 3, "<|en|>": 7, "<|fr|>": 9 });
    let others = Vec::from_iter((0..300).filter(|token| ![3, 7, 9].contains(token)));
    let choosing =
        whisper_with(json!({ "lang_to_id": null, "no_timestamps_token_id": null, "suppress_tokens": others }));
    let likeliest = choosing.report(GENERATE).generation.unwrap().shown_reply().token_ids[0];
    let made = |language: Option<&str>, query: &str| {
        let report = whisper_with(json!({ "lang_to_id": languages, "language": language }))
            .report(&format!("{GENERATE}&{query}"));
        assert_eq!(report.check.status, CheckStatus::Passed);
        report.generation.map(|made| (made.language.clone().unwrap(), made.shown_reply().token_ids.clone())).unwrap()
    };
    let detected = made(None, "");
    assert_eq!(languages[format!("<|{}|>", detected.0)], likeliest);
    assert_eq!(made(None, &format!("language={}", detected.0)), detected);
    assert_eq!(made(Some("german"), ""), ("de".into(), right("whisper").0));
    assert_eq!(made(Some("german"), "language=fr").0, "fr");
    whisper_with(json!({})).assert_refuses(&format!("{GENERATE}&language=fr"), "no language \"fr\"");
}

#[test]
fn a_transcript_is_judged_by_its_words_and_by_its_label_and_each_clip_is_shown() {
    let labels = file("metadata.csv", format!("file_name,text\nmono-16k.wav,\"{}\"\n", right("whisper").1));
    let whisper = dropped(&["workloads/whisper", SOUND]).with([labels]);
    let of_source = whisper.quality(GENERATE);
    assert_eq!((of_source.task, of_source.accuracy.unwrap().word_error_rates), (Task::Transcript, Some([0.0; 2])));
    let finished = whisper.run(&format!("{GENERATE}&dtype=q4&max-kl=0"));
    let report = report_of(&finished);
    let quality = report.quality.as_ref().unwrap();
    let entry = &finished.review(None).unwrap().review.entries[0];
    let texts = entry.answers.each_ref().map(|answer| answer.lines[0].as_str());
    let (errors, words) = data::agreement::word_errors(texts[0], texts[1]);
    assert_eq!(
        (entry.name.as_str(), texts[1]),
        ("mono-16k.wav", report.generation.as_ref().unwrap().shown_reply().text.trim())
    );
    assert_eq!(quality.details.word_error_rate, Some(errors as f64 / words as f64));
    assert!(report.gates[0].value.unwrap() > 0.0 && !report.gates[0].passed);
}

#[test]
fn an_encoder_and_a_decoder_in_one_file_give_pythons_tokens() {
    let right: serde_json::Value = serde_json::from_slice(&read("jobs/one-file.json")).unwrap();
    let [prompt, tokens]: [Vec<i64>; 2] =
        ["prompt", "tokens"].map(|key| serde_json::from_value(right[key].clone()).unwrap());
    let ids = tensor::Tensors::from([("input_ids".into(), tensor::Tensor::i64s(&[1, prompt.len()], prompt))]);
    let report = dropped(&["jobs/one-file"]).with([npz("ids.npz", &ids)]).report("job=generate&max-new-tokens=6");
    assert_eq!((report.check.status, report.generation.unwrap().reply.token_ids), (CheckStatus::Passed, tokens));
}

#[test]
fn more_tokens_than_positions_are_refused_in_words_with_no_config() {
    let gpt2 = dropped(&["zoo/gpt2/model.onnx"]);
    gpt2.assert_refuses(
        "job=generate&dim.sequence_length=4&max-new-tokens=5000",
        "positions, too few for a prompt of 4 tokens",
    );
    gpt2.assert_refuses("phase=decode&context=5000", "table of positions has room for");
}
