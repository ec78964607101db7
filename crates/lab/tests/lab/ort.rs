//! Jobs on the builds of ONNX Runtime Web, and the files that are made for each.

use contract::reports::Sweep;
use contract::settings::{Device, Ort};
use model::file;
use model::graph::Model;
use runner::Optimizer;
use workbench_lab::Finished;

use crate::fake::{Fake, Fault, Setup, kinds};
use crate::fixtures::*;

fn built(finished: &Finished) -> Model {
    file::read(built_model(finished)).unwrap()
}

fn labels(sweep: &Sweep) -> Vec<String> {
    sweep.cells.iter().map(|cell| cell.label()).collect()
}

#[test]
fn a_file_keeps_to_the_opset_and_the_ir_version_of_its_target() {
    let mut source = file::read(read("field/opset-23/model.onnx")).unwrap();
    source.opsets.insert("ai.onnx.ml".into(), 5);
    source.graph.nodes[0].metadata.push(("namespace".into(), "norm".into()));
    let drop = Dropped::briefly(vec![file("model.onnx", file::encode(&source))]);
    let versions = |ort: &str| {
        let model = built(&drop.run(&format!("runtime=onnxruntime&ort={ort}&optimize=none")));
        (model.opset(), model.ir_version, model.opsets.len())
    };
    assert_eq!(["auto", "transformers-4"].map(versions), [(23, 11, 2); 2]);
    assert_eq!(["transformers-3", "transformers-2"].map(versions), [(22, 10, 1), (18, 8, 1)]);
}

#[test]
fn attention_is_fused_only_for_a_build_that_honours_all_of_it() {
    let drop = Dropped::briefly(files(&["checkpoints/llama"]));
    let is_fused = |query: &str| {
        let finished = drop.run(&format!("{query}&optimize=O2&workload=inference&dim.sequence_length=4"));
        built(&finished).graph.all_nodes().any(|node| node.op.ends_with("GroupQueryAttention"))
    };
    assert_eq!(["ort=transformers-4", "ort=default"].map(is_fused), [true; 2]);
    assert_eq!(["ort=transformers-3", "ort=transformers-2", "ort=default&device=auto"].map(is_fused), [false; 3]);
}

#[test]
fn builds_that_load_the_same_files_share_the_cache() {
    let fake = Fake::usual();
    let key = |ort: &str| fake.report(&format!("device=cpu&runtime=onnxruntime&ort={ort}")).cache.key;
    assert_eq!(["default", "transformers-4", "transformers-3"].map(|ort| key(ort) == key("auto")), [true, true, false]);
}

#[test]
fn what_cannot_load_there_is_refused_before_it_is_built() {
    let fake = Fake::usual();
    for (query, words) in [
        ("ort=transformers-2&dtype=q4", "no 4-bit product (MatMulNBits). Set dtype to int8."),
        ("ort=transformers-4&dtype=bf16", "bf16, 16-bit integers and strings. Set dtype to fp16."),
        ("ort=transformers-2&opset=21", "It loads opsets up to 18. Set opset to 18."),
        ("ort=own", "--ort ./node_modules/onnxruntime-web"),
    ] {
        let failure = fake.failure(query);
        assert!(failure.to_string().contains(words) && failure.is_the_users(), "{failure}");
    }
    assert_eq!(fake.builds_made.get(), 0);
}

#[test]
fn transformers_2_runs_as_that_library_would() {
    let report = Fake::usual().report("ort=transformers-2&device=webgpu&engine-optimize=none");
    assert_eq!((report.device, report.engine_optimize), (Device::Cpu, Some(Optimizer::All)));
    assert!(report.fallback.as_ref().unwrap().ends_with("(ONNX Runtime 1.14.0) has no WebGPU."));
    assert!(kinds(&report.warnings).contains(&"fixed-optimizer"));
    assert_eq!(report.where_it_ran(), "onnxruntime 1.14.0 (transformers-2) on the CPU, 2 threads");
}

#[test]
fn a_wrong_declared_rank_is_corrected_and_a_right_one_is_left() {
    let output = |name: &str| {
        let finished = Dropped::briefly(files(&[name])).run("runtime=onnxruntime&optimize=none");
        built(&finished).graph.outputs.remove(0).shape.unwrap()
    };
    assert_eq!(output("field/wrong-rank/model.onnx").len(), 2);
    let right = "field/opset-23/model.onnx";
    assert_eq!(Some(output(right)), file::read(read(right)).unwrap().graph.outputs.remove(0).shape);
}

#[test]
fn optimize_none_is_not_advised_to_one_who_has_set_it() {
    let fake = Fake::new(Setup { engine_fault: |_| Some(Fault::Error), ..Setup::default() });
    let advises = |query: &str| fake.failure(&format!("device=cpu&{query}")).to_string().contains("optimize none");
    assert_eq!(["runtime=onnxruntime", "runtime=rust"].map(advises), [true; 2]);
    assert_eq!(["runtime=onnxruntime&optimize=none", "optimize=none"].map(advises), [false; 2]);
    assert!(!format!("{:?}", fake.sweep("job=compare&optimize=none").cells[0].state).contains("optimize none"));
}

#[test]
fn a_cell_runs_on_the_ort_that_its_label_names() {
    let fake = Fake::usual();
    let ran_on = |sweep: &Sweep| {
        let reports = sweep.cells.iter().map(|cell| cell.report.as_ref().unwrap());
        Vec::from_iter(reports.map(|report| report.environment.ort.as_ref().map(|ort| ort.name)))
    };
    let varied = fake.sweep("job=sweep&vary.ort=auto,transformers-3");
    assert_eq!(ran_on(&varied), [Some(Ort::Auto), Some(Ort::Transformers3)]);
    let with_rust = fake.sweep("job=sweep&vary.runtime=rust,onnxruntime&vary.ort=default,transformers-3");
    assert_eq!(labels(&with_rust), ["rust", "onnxruntime, ort default", "onnxruntime, transformers-3"]);
    assert_eq!(ran_on(&with_rust), [None, Some(Ort::Default), Some(Ort::Transformers3)]);
    let compared = fake.sweep("job=compare&against=ort%3Dtransformers-4");
    assert_eq!((labels(&compared), ran_on(&compared)[0]), (vec!["rust".into(), "transformers-4".into()], None));
    assert_eq!(ran_on(&fake.sweep("job=compare&ort=default&against=runtime%3Drust")), [Some(Ort::Default), None]);
}

#[test]
fn a_search_keeps_to_the_runtime_that_was_named_and_to_what_that_loads() {
    let fake = Fake::usual();
    let runtimes = |query: &str| {
        let cells = fake.sweep(&format!("job=best&{query}")).cells;
        let mut runtimes = Vec::from_iter(cells.iter().map(|cell| cell.config.runtime.to_string()));
        runtimes.dedup();
        runtimes.join(" ")
    };
    assert_eq!(
        ["", "runtime=onnxruntime", "runtime=rust", "ort=transformers-3"].map(runtimes),
        ["rust onnxruntime", "onnxruntime", "rust", "onnxruntime"]
    );
    let tried = |ort: &str| labels(&fake.sweep(&format!("job=best&goal=size&device=auto&ort={ort}"))).join(" ");
    let has_both = |ort: &str| ["q4", "webgpu"].map(|word| tried(ort).contains(word));
    assert_eq!(["transformers-3", "transformers-2"].map(has_both), [[true; 2], [false; 2]]);
}
