//! Whole outcomes, pinned. After a change that is meant, `INSTA_UPDATE=always cargo test --test lab` rewrites
//! them, and git's diff shows what a user would see change.

mod text;

use contract::reports::Outcome;
use insta::assert_snapshot;

use crate::fake::*;
use crate::fixtures::*;
use crate::generation::{GENERATE, PROMPT};
use crate::pipelines::detector_and_recogniser;

fn pin(name: &str, outcome: &Outcome) {
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        assert_snapshot!(name, text::of(outcome));
    });
}

#[test]
fn every_job_on_scripted_models() {
    let jobs = [
        ("benchmark_on_webgpu", "iterations=4&warmup=3"),
        ("benchmark_on_onnxruntime", "iterations=4&runtime=onnxruntime&warmup=auto&dtype=fp16"),
        ("simulation", "device=cpu&model=blocked/bert-base"),
        ("compare", "device=cpu&job=compare&against=dtype%3Dint8"),
        ("sweep", "device=cpu&job=sweep&vary.dtype=source,bf16&vary.batch=1,2"),
        ("best", "device=cpu&job=best"),
    ];
    for (name, query) in jobs {
        pin(name, &Fake::usual().run(query).unwrap().outcome);
    }
}

#[test]
fn a_fallback_from_a_gpu_that_goes_wrong() {
    let engine_fault = |at: &Moment| (at.webgpu && at.runs > 3).then_some(Fault::WrongOutputs);
    pin(
        "fallback",
        &Fake::new(Setup { engine_fault, ..Setup::default() }).run("iterations=4&warmup=3").unwrap().outcome,
    );
}

// The builds below round their weights alone. Where activations are rounded too, a processor's last bits can show.

#[test]
fn examples_of_each_kind() {
    let table = file("rows.csv", "text,label\na cat,pet\n,pet\nA Cat,pet\ntax law,work\n");
    let whisper = ["zoo/whisper-encoder/model.onnx", "examples/sounds/whisper/preprocessor_config.json", SOUND];
    let cases = [
        ("synthetic_inputs", dropped(&[BERT]), "optimize=O2&dim.sequence_length=8"),
        ("built_in_sentences", dropped(&[BERT, TOKENIZER]), "dtype=int8-weights&dim.sequence_length=8"),
        ("labelled_texts", dropped(&[BERT, TOKENIZER]).with([table]), "dtype=bf16"),
        ("labelled_images", dropped(&["examples/classifier", COLOURS]), "dtype=fp16&image-fit=stretch"),
        ("detection", dropped(&["examples/detector/model.onnx", COLOURS]), "dtype=fp16"),
        ("segmentation", dropped(&["examples/segmenter", COLOURS]), "dtype=fp16&image-fit=stretch"),
        ("sound", dropped(&whisper), "dtype=fp16"),
        ("tensors", dropped(&[BERT, "examples/test-data"]), "dtype=fp16"),
    ];
    for (name, drop, query) in cases {
        pin(name, &drop.run(query).outcome);
    }
}

#[test]
fn modules_and_operators() {
    pin("modules", &dropped(&["modules/sequence-between.onnx"]).run("module=*").outcome);
    // This model magnifies the last bits in which our product differs from the reference's.
    pin("operators", &dropped(&["modules/overflow.onnx"]).run("operators=1&dtype=bf16&kernels=stock").outcome);
}

#[test]
fn workloads_of_each_kind() {
    let cases = [
        ("generation", dropped(&["workloads/chat"]), format!("{GENERATE}&{PROMPT}")),
        ("generation_in_parts", dropped(&["workloads/t5"]), format!("{GENERATE}&{PROMPT}&part.decoder.dtype=fp16")),
        ("transcription", dropped(&["workloads/whisper", SOUND]), GENERATE.into()),
        ("stream", dropped(&["workloads/detector", SOUND]), "job=stream&dtype=int8-weights".into()),
        (
            "pipeline",
            detector_and_recogniser(),
            "workload=pipeline&part.ocr_rec.calls=3&part.ocr_rec.dtype=bf16&dim.height=32&dim.width=32".into(),
        ),
    ];
    for (name, drop, query) in cases {
        pin(name, &drop.run(&query).outcome);
    }
}

#[test]
fn jobs_that_interleave_real_builds() {
    let search = "job=best&goal=size&vary.dtype=source,fp16,int8-weights&vary.runtime=rust&dim.sequence_length=8";
    pin("best_on_sentences", &dropped(&[BERT, TOKENIZER]).run(search).outcome);
    let comparison = "job=compare&workload=stream&against=dtype%3Dint8-weights";
    pin("compare_streams", &dropped(&["workloads/detector", SOUND]).run(comparison).outcome);
}
