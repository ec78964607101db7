//! A checkpoint is a source like any other. `tests/onnx` holds each family to Transformers.

use bytes::Bytes;
use contract::reports::{CheckStatus, Head};
use contract::settings::{Artifact, Precision, Storage};
use serde_json::Value;
use workbench_lab::host::File;
use workbench_lab::{Budgets, Finished, LocalFile, Subject, export};

use crate::fake::{Setup, drive, job, kinds};
use crate::fixtures::*;

/// The case's folder, with these files inside it.
fn checkpoint(case: &str, more: &[&str]) -> Vec<LocalFile> {
    let inside = files(more).into_iter().map(|own| LocalFile { path: format!("{case}/{}", own.path), ..own });
    files(&[&format!("checkpoints/{case}")]).into_iter().chain(inside).collect()
}

fn llama() -> Vec<LocalFile> {
    checkpoint("llama", &["workloads/chat/tokenizer.json", "workloads/chat/tokenizer_config.json"])
}

fn folder(dropped: &Dropped, finished: &Finished) -> Vec<(String, File)> {
    let export = export(finished, None, Artifact::Transformers).unwrap();
    let mut files = drive(dropped.fake.lab().files_of(&export), || false).unwrap().unwrap();
    files.sort_by(|a, b| a.0.cmp(&b.0));
    files
}

fn json(files: &[(String, File)], name: &str) -> Value {
    serde_json::from_slice(files.iter().find(|(path, _)| path == name).unwrap().1.content::<Bytes>()).unwrap()
}

fn conversions(dropped: &Dropped) -> usize {
    dropped.fake.requests.take().iter().filter(|request| *request == "WriteGraph").count()
}

#[test]
fn a_training_run_is_measured_judged_and_shipped() {
    let left =
        [file("bert-classes/training_args.bin", &b"PK"[..]), file("bert-classes/checkpoint-5/model.safetensors", "")];
    let dropped = Dropped::briefly(checkpoint("bert-classes", &[])).with(left);
    let finished = dropped.run("dtype=int8&keep=bert.encoder.layer.1&module=bert.encoder.layer.*");
    let report = report_of(&finished);
    let converted = report.model.converted.as_ref().unwrap();
    assert_eq!((&*converted.model_type, converted.head, converted.tensors), ("bert", Head::SequenceClassification, 41));
    assert_eq!((report.check.status, report.quality.as_ref().unwrap().examples), (CheckStatus::Passed, 40));
    assert_eq!(
        Vec::from_iter(report.modules.iter().map(|module| &module.path)),
        ["bert.encoder.layer.0", "bert.encoder.layer.1"]
    );
    assert_eq!(finished.subject.as_ref().and_then(Subject::model).unwrap().unused_note(&[]), None);
    let files = folder(&dropped, &finished);
    let paths = Vec::from_iter(files.iter().map(|(path, _)| path));
    assert_eq!(paths, ["config.json", "onnx/model_quantized.onnx", "tokenizer.json", "tokenizer_config.json"]);
    assert_eq!(json(&files, "tokenizer_config.json")["tokenizer_class"], "BertTokenizer");
    assert_eq!(export(&finished, None, Artifact::Transformers).unwrap().name, "bert-classes.zip");
}

#[test]
fn a_conversion_is_cached_by_the_checkpoint_and_never_misread() {
    let mut dropped = Dropped::briefly(llama());
    let hash = dropped.report("").model.hash;
    assert_eq!(conversions(&dropped), 1);
    assert_eq!((dropped.report("").model.hash, conversions(&dropped)), (hash.clone(), 0));
    for stored in dropped.fake.stored.borrow_mut().values_mut().filter(|file| file.content::<Bytes>().len() > 1000) {
        *stored = File::new(Bytes::from([&stored.content::<Bytes>()[1..], b"x"].concat()));
    }
    assert_eq!((dropped.report("").model.hash, conversions(&dropped)), (hash.clone(), 1));
    let shard = dropped.files.iter_mut().find(|own| own.path.contains("00002-of")).unwrap();
    let mut trained = shard.file.content::<Bytes>().to_vec();
    *trained.iter_mut().nth_back(1).unwrap() ^= 1;
    shard.file = File::new(Bytes::from(trained));
    assert_ne!(dropped.report("").model.hash, hash);
}

#[test]
fn every_job_takes_a_decoder() {
    let dropped = Dropped::briefly(llama());
    let ids = |query: &str| {
        dropped.report(&format!("job=generate&max-new-tokens=5&{query}")).generation.unwrap().reply.token_ids
    };
    assert_eq!(ids("optimize=none"), ids("optimize=O2"));
    let search = dropped.sweep(
        "job=best&workload=generate&max-new-tokens=3&runtime=rust&vary.dtype=source,q4&min-agreement=0.1&goal=size",
    );
    assert_eq!(search.winner().unwrap().1.report.as_ref().unwrap().build.stored, Storage::Int4);
    let profiled = dropped.report("job=generate&max-new-tokens=3&operators=1&module=model.layers.0.self_attn,lm_head");
    assert_eq!((profiled.steps.len(), profiled.modules.len()), (2, 4));
}

#[test]
fn an_encoder_and_its_decoder_are_built_and_shipped_together() {
    let dropped = Dropped::briefly(checkpoint("t5", &["workloads/t5/tokenizer.json"]));
    let finished = dropped.run("dtype=int8&max-new-tokens=3");
    assert_eq!(report_of(&finished).check.status, CheckStatus::Passed);
    let paths = Vec::from_iter(
        folder(&dropped, &finished).into_iter().map(|(path, _)| path).filter(|path| path.starts_with("onnx/")),
    );
    assert_eq!(paths, ["onnx/decoder_model_merged_quantized.onnx", "onnx/encoder_model_quantized.onnx"]);
    let refusal = export(&dropped.run("workload=inference"), None, Artifact::Transformers).err().unwrap();
    assert!(refusal.to_string().contains("needs this model's decoder too"));
    assert_eq!(dropped.report("operators=1&max-new-tokens=3").steps.len(), 3);
}

#[test]
fn a_run_converts_again_for_another_head() {
    let dropped = Dropped::briefly(checkpoint("bert-classes", &[]));
    let subject = dropped.run("").subject.unwrap();
    let finished =
        drive(dropped.fake.lab().run(&subject, &job("device=cpu&threads=1&head=none")), || false).unwrap().unwrap();
    assert_eq!(report_of(&finished).model.summary.outputs[0].name, "last_hidden_state");
    assert_eq!(json(&folder(&dropped, &finished), "config.json")["architectures"][0], "BertModel");
    crate::fixtures::dropped(&[BERT]).assert_refuses("head=none", "head applies to a checkpoint");
}

#[test]
fn an_adapter_is_merged_into_the_base_that_came_with_it() {
    let dropped = Dropped::briefly(files(&["checkpoints/lora-head", "checkpoints/roberta"]));
    let finished = dropped.run("dim.sequence_length=8");
    let converted = report_of(&finished).model.converted.clone().unwrap();
    assert_eq!((converted.adapter.as_deref(), converted.head), (Some("lora"), Head::SequenceClassification));
    assert_eq!(json(&folder(&dropped, &finished), "config.json")["id2label"]["3"], "LABEL_3");
    assert!(kinds(&report_of(&finished).warnings).contains(&"no-tokenizer"));
    let named =
        |base: &str| file("lora-head/adapter_config.json", format!(r#"{{"base_model_name_or_path": "{base}"}}"#));
    for base in ["/home/me/bert", "./bert", "https://example.org/model.safetensors"] {
        Dropped::briefly(checkpoint("lora-head", &[])).with([named(base)]).assert_refuses("", "no Hugging Face id");
    }
}

#[test]
fn what_is_too_large_for_fp32_is_rounded_as_it_is_read_and_claims_no_agreement() {
    let within = |converted_bytes| {
        Dropped::on(Setup { budgets: Budgets { converted_bytes, ..Budgets::MINIMAL }, ..Setup::default() }, llama())
    };
    let dropped = within(150_000);
    dropped.assert_refuses("", "Set the precision to int8 or q4");
    within(1000).assert_refuses("dtype=q4", "Even in q4");
    assert!(!dropped.fake.requests.borrow().contains(&"Convert".into()));
    for query in ["dtype=q4&job=generate&max-new-tokens=3", "dtype=int8"] {
        let report = dropped.report(&format!("{query}&min-agreement=0.1"));
        assert_eq!(
            (report.check.status, &report.quality, &report.check.build_error),
            (CheckStatus::Passed, &None, &None)
        );
        assert!(kinds(&report.warnings).contains(&"no-source") && !report.gates[0].passed);
    }
    dropped.assert_refuses("dtype=q4&job=best", "no source to set builds against");
    let subject = dropped.run("dtype=q4").subject.unwrap();
    let again = |query: &str| {
        drive(dropped.fake.lab().run(&subject, &job(&format!("device=cpu&threads=1&{query}"))), || false).unwrap()
    };
    let in_int8 = again("dtype=int8").unwrap();
    assert_eq!(
        (report_of(&in_int8).model.rounded_to(), report_of(&in_int8).build.stored),
        (Some(Precision::Int8), Storage::Int8)
    );
    assert!(again("dtype=fp16").is_err());
}

#[test]
fn untimed_it_builds_checks_and_judges() {
    let report = Dropped::briefly(llama()).report("untimed=1&dtype=q4");
    assert_eq!((report.samples_ms.len(), report.mean_ms(), report.check.status), (0, None, CheckStatus::Passed));
    assert!(report.quality.unwrap().agreement.is_some_and(|agreement| agreement < 1.0));
}

#[test]
fn a_file_that_is_not_whole_says_why() {
    let weights = read("checkpoints/bert/model.safetensors");
    let config = || file("m/config.json", read("checkpoints/bert/config.json"));
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90868376\n";
    let cases = [
        (vec![file("m/model.safetensors", weights.clone())], "needs its config.json"),
        (vec![file("m/model.safetensors", weights.slice(..weights.len() - 9)), config()], "cut off"),
        (vec![file("m/model.safetensors", weights.slice(..99)), config()], "is no safetensors file"),
        (vec![file("m/model.safetensors", pointer), config()], "git lfs pull"),
        (
            vec![file("m/model.safetensors", weights.clone()), file("m/config.json", "{'a': 1}")],
            "config.json is not as Transformers writes it",
        ),
        (vec![file("m/model-00001-of-00002.safetensors", weights.clone()), config()], "shards need their index"),
        (vec![file("m/pytorch_model.bin", &b"\x80\x02\x8a"[..]), config()], "save_pretrained"),
    ];
    cases.into_iter().for_each(|(files, words)| Dropped::briefly(files).assert_refuses("", words));
}
