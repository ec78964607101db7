//! What a user takes away from a benchmark or a search.

use bytes::Bytes;
use contract::settings::{Artifact, Runtime};
use workbench_lab::{Finished, Unavailable, export};

use crate::fake::drive;
use crate::fixtures::*;
use crate::generation::{GENERATE, PROMPT};

fn paths(drop: &Dropped, finished: &Finished, artifact: Artifact) -> Vec<String> {
    let export = export(finished, None, artifact).unwrap();
    let zip = drive(drop.fake.lab().file_of(&export), || false).unwrap().unwrap();
    let mut paths = Vec::from_iter(unzip(zip.content::<Bytes>()).into_iter().map(|(path, _)| path));
    paths.sort();
    paths.iter().map(|path| path.strip_prefix(&export.name.replace(".zip", "/")).unwrap_or(path).into()).collect()
}

#[test]
fn a_generations_folder_has_every_part_where_transformers_js_looks_for_it() {
    let whisper = Dropped::briefly(files(&["workloads/whisper", SOUND]));
    let finished = whisper.run(&format!("{GENERATE}&ort=transformers-4&part.decoder.dtype=q4"));
    let configs = ["preprocessor_config.json", "tokenizer.json", "tokenizer_config.json"];
    let first =
        ["config.json", "generation_config.json", "onnx/decoder_model_merged_q4.onnx", "onnx/encoder_model.onnx"];
    assert_eq!(paths(&whisper, &finished, Artifact::Transformers), [&first[..], &configs].concat());
    assert_eq!(paths(&whisper, &finished, Artifact::Model), ["decoder_model_merged.onnx", "encoder_model.onnx"]);
    let code = export(&finished, None, Artifact::Transformers).unwrap().snippet.unwrap();
    let wanted = ["AutoModelForSpeechSeq2Seq.from", "decoder_model_merged: \"q4\"", "encoder_model: \"fp32\""];
    assert!(wanted.iter().all(|words| code.contains(words)), "{code}");
}

#[test]
fn each_runtime_has_its_own_winner_and_what_cannot_be_had_says_why() {
    let search = format!("job=best&workload=generate&max-new-tokens=2&{PROMPT}&vary.dtype=source");
    let finished = Dropped::briefly(files(&["workloads/t5"])).run(&search);
    let of = |runtime, artifact| export(&finished, Some(runtime), artifact).map(|export| export.text);
    assert!(of(Runtime::Onnxruntime, Artifact::Snippet).unwrap().unwrap().contains("export async function generate"));
    assert!(matches!(of(Runtime::Rust, Artifact::Snippet), Err(Unavailable::NoSnippet)));
    assert!(matches!(of(Runtime::Onnxruntime, Artifact::Transformers), Err(Unavailable::SplitDecoder)));
    assert!(matches!(of(Runtime::Rust, Artifact::Kit), Err(Unavailable::NoKit)));
    assert!(matches!(of(Runtime::Rust, Artifact::Trace), Err(Unavailable::NoTrace)));
    let saved = Finished::from(finished.outcome.clone());
    assert!(matches!(export(&saved, None, Artifact::Model), Err(Unavailable::NoFiles)));
}

#[test]
fn a_winner_is_profiled_for_its_trace() {
    let bert = Dropped::briefly(files(&[BERT]));
    let finished = bert.run("job=best&vary.dtype=int8&vary.runtime=rust&min-agreement=0.5&dim.sequence_length=8");
    let lab = bert.fake.lab();
    let profiled =
        drive(lab.profile(finished.subject.as_ref().unwrap(), report_of(&finished)), || false).unwrap().unwrap();
    assert_eq!(report_of(&profiled).cache.key, report_of(&finished).cache.key);
    assert!(export(&profiled, None, Artifact::Trace).unwrap().text.unwrap().contains("MatMul"));
}
