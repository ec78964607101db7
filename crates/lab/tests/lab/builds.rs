//! Builds of real models: what they store, what they lose, and that their download is what ran.

use contract::reports::CheckStatus;
use contract::reports::cache::CacheState;
use contract::settings::Storage;
use results::names::built_model as download_name;

use crate::fake::kinds;
use crate::fixtures::*;

#[test]
fn a_narrower_build_is_smaller_and_its_download_gives_the_same_outputs() {
    let cases = [
        ("dtype=fp16", "stored as fp16, computed in fp32", 1e-2, 0.75),
        ("dtype=bf16", "stored as bf16, computed in fp32", 5e-2, 0.75),
        ("dtype=int8", "int8 matrix products, the rest in fp32", 1e-1, 0.85),
        ("optimize=O4&opset=11", "stored as fp16, computed in fp32", 1e-2, 0.85),
    ];
    for (query, arithmetic, most_error, most_bytes) in cases {
        let finished = with_its_inputs("zoo/bert").run(query);
        let report = report_of(&finished);
        assert_eq!((report.build.arithmetic.as_str(), report.check.status), (arithmetic, CheckStatus::Passed));
        let error = report.check.build_error.as_ref().unwrap().relative_error;
        assert!(error > 1e-5 && error < most_error, "{query}: {error}");
        let download = built_model(&finished);
        assert_eq!(download.len() as u64, report.build.file_bytes);
        assert!((download.len() as f64) < most_bytes * report.file_bytes as f64, "{query}");
        assert_close(&outputs(&finished), &reference_outputs("zoo/bert"), most_error);

        let again = Dropped::new(vec![file("built.onnx", download), npz("inputs.npz", &inputs(&finished))]).run("");
        assert_close(&outputs(&again), &outputs(&finished), 1e-3);
    }
}

#[test]
fn a_fusion_is_made_once_the_opset_has_its_operator() {
    let build = dropped(&[BERT]).report("optimize=O2&opset=20").build;
    let pass = build.passes.iter().find(|pass| pass.name == "Fuse Gelu").unwrap();
    assert_eq!((build.opset, pass.rewrites, pass.before.nodes - pass.after.nodes), (20, 3, 12));
}

#[test]
fn a_build_that_cannot_be_made_is_refused_with_the_reason() {
    dropped(&[BERT]).assert_refuses("optimize=O4&dtype=int8", "O4 is O3 in fp16");
}

#[test]
fn a_report_and_a_download_name_the_model_and_the_precision() {
    let report = dropped(&[BERT]).report("optimize=O2&dtype=int8&dim.sequence_length=8");
    let name = format!("model-{}.O2-int8.onnx", &report.model.hash[..8]);
    assert_eq!((report.build.stored, download_name(&report)), (Storage::Int8, name));
    let packed = dropped(&["zoo/llama-q4/model.onnx"]).report("optimize=O2&dim.sequence_length=8").build;
    assert_eq!((packed.stored, packed.arithmetic.as_str()), (Storage::Int4, "stored as int4, computed in fp32"));
}

#[test]
fn keep_leaves_modules_exact_and_one_that_names_nothing_is_refused() {
    let bert = dropped(&[BERT, TOKENIZER]);
    let whole = bert.report("dtype=q4&dim.sequence_length=16");
    let mixed = bert.report("dtype=q4&dim.sequence_length=16&keep=encoder.layer.0, encoder.layer.1");
    let [whole_loss, mixed_loss] = [&whole, &mixed].map(|run| 1.0 - run.quality.as_ref().unwrap().agreement.unwrap());
    assert!(mixed.build.file_bytes > whole.build.file_bytes && mixed_loss < 0.7 * whole_loss);
    assert!(download_name(&mixed).ends_with("O1-q4-mixed.onnx"));
    bert.assert_refuses("dtype=q4&keep=encodr", "keep: nothing in this model matches \"encodr\"");
}

#[test]
fn int8_static_says_what_to_bring_is_judged_on_what_did_not_calibrate_it_and_is_cached_by_its_examples() {
    let query = "dtype=int8-static&image-size=32x32";
    let resnet = dropped(&["zoo/resnet/model.onnx"]);
    resnet.assert_refuses(query, "there are none");
    let calibrated = resnet.with(files(&[COLOURS]));
    let [first, again] = [(); 2].map(|()| calibrated.report(query));
    let quality = first.quality.unwrap();
    assert_eq!((first.check.status, quality.examples, quality.set_aside), (CheckStatus::Passed, 3, 3));
    assert_eq!([first.cache.state, again.cache.state], [CacheState::Miss, CacheState::Hit]);
    let on_others = resnet.with(files(&["examples/colours/red", "examples/colours/blue"])).report(query);
    assert_ne!(on_others.cache.key, first.cache.key);
}

#[test]
fn two_files_with_one_name_share_no_build_and_one_file_under_two_names_shares_all() {
    let mut drop = dropped(&[]);
    let states =
        [("model.onnx", BERT), ("model.onnx", "zoo/t5-encoder/model.onnx"), ("copy.onnx", BERT)].map(|(name, path)| {
            drop.files = vec![file(name, read(path))];
            drop.report("").cache.state
        });
    assert_eq!(states, [CacheState::Miss, CacheState::Miss, CacheState::Hit]);
}

#[test]
fn each_odd_model_runs_on_synthetic_inputs_and_gives_its_reference_outputs() {
    let references = files(&["odd-files"]).into_iter().map(|file| file.path);
    let folders = Vec::from_iter(references.filter_map(|path| path.strip_suffix("/outputs.npz").map(String::from)));
    assert!(folders.len() > 5);
    for folder in folders {
        let synthetic = dropped(&[&format!("{folder}/model.onnx")]).report("");
        assert_eq!(synthetic.check.status, CheckStatus::Passed, "{folder}");
        assert_close(&outputs(&with_its_inputs(&folder).run("")), &reference_outputs(&folder), 1e-3);
    }
}

#[test]
fn a_config_file_that_is_not_json_is_named_and_the_model_runs() {
    let report = dropped(&["zoo/resnet/model.onnx"]).with([file("config.json", "{'image_size': 48}")]).report("");
    let at = kinds(&report.warnings).iter().position(|&kind| kind == "unread-config").unwrap();
    let message = report.warnings[at].message();
    assert!(message.starts_with("config.json was not used") && message.contains("not JSON"), "{message}");
    assert_eq!(report.inputs.inputs[0].shape[2..], [224, 224]);
}

#[test]
fn a_transposed_convolutions_quiet_channels_survive_8_bits() {
    let error = dropped(&["jobs/quiet-channels.onnx"]).report("dtype=int8").check.build_error.unwrap().relative_error;
    assert!(error > 0.0 && error < 0.02, "{error}");
}

#[test]
fn layers_in_a_loop_are_calibrated_on_every_turn() {
    let example = |seed: usize| {
        let values = (0..144).map(|at| ((at * 37 + seed * 11) as f32).sin()).collect();
        npz(&format!("{seed}.npz"), &tensor::Tensors::from([("x".into(), tensor::Tensor::f32s(&[1, 4, 6, 6], values))]))
    };
    let report = dropped(&["jobs/loop.onnx"])
        .with((0..8).map(example))
        .report("dtype=int8-static&task=tensor&runtime=onnxruntime");
    assert_eq!(report.build.arithmetic, "int8 convolutions, the rest in fp32");
    assert!(report.quality.unwrap().agreement.is_some_and(|share| share > 0.995 && share < 1.0));
}
