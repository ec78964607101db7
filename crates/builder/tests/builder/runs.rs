use contract::protocol::builder::{BuildFile, CheckOutputs, Rebind};
use contract::reports::{CheckStatus, Dim};
use contract::settings::EngineKind::{Rten, Wonnx};
use contract::settings::Modality;
use model::graph::Node;
use tensor::{Tensor, Tensors, wire};

use crate::support::*;

#[test]
fn every_zoo_model_runs_on_inputs_that_nobody_touched() {
    let cases = [
        ("bert", 128, "tokens/s"),
        ("bert-fp16", 128, "tokens/s"),
        ("bert-int8", 128, "tokens/s"),
        ("convnext-dynamo", 1, "images/s"),
        ("dinov2", 1, "images/s"),
        ("gpt2", 128, "tokens/s"),
        ("llama", 128, "tokens/s"),
        ("llama-q4", 128, "tokens/s"),
        ("mobilenetv2-opset13", 1, "images/s"),
        ("resnet", 1, "images/s"),
        ("t5-encoder", 128, "tokens/s"),
        ("vit", 1, "images/s"),
        ("wav2vec2", 1, "samples/s"),
        ("whisper-decoder-merged", 128, "tokens/s"),
        ("whisper-encoder", 100, "frames/s"),
    ];
    for (name, items, unit) in cases {
        let (bound, checked) = Page::of(&format!("zoo/{name}")).run("").unwrap_or_else(|e| panic!("{name}: {e}"));
        assert_eq!((bound.plan.items_per_run, bound.plan.unit.as_str()), (items, unit), "{name}");
        // T5 casts log(0) to a whole number, which only the second reference can clear.
        let status = if name == "t5-encoder" { CheckStatus::Unchecked } else { CheckStatus::Passed };
        assert_eq!(checked.check.status, status, "{name}: {:?}", checked.check);
        let warnings: Vec<_> = bound.warnings.iter().map(|warning| warning.kind()).collect();
        assert!(warnings.iter().all(|&kind| kind == "guessed-sizes"), "{name}: {warnings:?}");
    }
}

/// Every output of the one graph that rten is given.
fn with_waypoints(page: &mut Page, built: &contract::protocol::builder::Built) -> Tensors {
    let [plan, feeds] = [BuildFile::EngineModel, BuildFile::EngineFeeds].map(|file| page.file(built, file));
    let graph = runner::plan::Plan::open(plan.into()).unwrap().1.remove(0);
    cpu::run_once(graph, &wire::decode(&feeds).unwrap(), true).unwrap()
}

#[test]
fn a_deep_graph_is_planned_in_stages_that_the_user_never_sees() {
    let step = |at: usize| Node::new("Add", &[&at.to_string(), "x"], &[&(at + 1).to_string()]);
    let dead = (0..1500).map(|at: usize| Node::new("Neg", &[&format!("dead{at}")], &[&format!("dead{}", at + 1)]));
    let starts = [Node::new("Relu", &["x"], &["0"]), Node::new("Relu", &["x"], &["dead0"])];
    let nodes = starts.into_iter().chain(dead).chain((0..2500).map(step)).collect();
    let mut page = Page::open(model_file(&[Dim::Fixed(2)], nodes, Tensors::new()), vec![]).unwrap();
    page.bind("value.x=1", None).unwrap();
    let (built, _) = page.build("optimize=none", None).unwrap();
    let outputs = page.infer(&built, true);
    let firsts: Vec<f32> = with_waypoints(&mut page, &built).values().map(|output| output.to_f32s()[0]).collect();
    assert_eq!((firsts, outputs.len()), (vec![1000.0, 2000.0, 2501.0], 1));

    page.check(&built, &outputs);
    let downloaded = model::npz::read(&page.file(&built, BuildFile::Outputs)).unwrap();
    assert_eq!(downloaded, Tensors::from([("2500".into(), Tensor::f32s(&[2], vec![2501.0; 2]))]));
    assert_eq!(model::file::read(page.file(&built, BuildFile::Model)).unwrap().graph.outputs.len(), 1);
}

#[test]
fn a_deep_graph_runs_where_the_optimizer_merges_values() {
    // Each turn has two products that do nothing, and two equal shapes. Padding moves the stage's end along it.
    let turn = |at: usize| {
        let [x, a, b, s, t, u, v] = ["", "a", "b", "s", "t", "u", "v"].map(|name| format!("{at}{name}"));
        [
            Node::new("Mul", &[&x, "one"], &[&a]),
            Node::new("Mul", &[&x, "one"], &[&b]),
            Node::new("Shape", &[&a], &[&s]),
            Node::new("Shape", &[&b], &[&t]),
            Node::new("Reshape", &[&a, &s], &[&u]),
            Node::new("Reshape", &[&b, &t], &[&v]),
            Node::new("Max", &[&u, &v], &[&(at + 1).to_string()]),
        ]
    };
    for padding in 1..=4 {
        let names = [&["x", "p", "q", "r"][..padding], &["0"]].concat();
        let start = names.windows(2).map(|pair| Node::new("Neg", &pair[..1], &pair[1..]));
        let weights = Tensors::from([("one".into(), Tensor::f32s(&[], vec![1.0]))]);
        let file = model_file(&[Dim::Fixed(2)], start.chain((0..260).flat_map(turn)).collect(), weights);
        let mut page = Page::open(file, vec![]).unwrap();
        page.bind("value.x=3", None).unwrap();
        let (built, _) = page.build("optimize=none", None).unwrap();
        let outputs = page.infer(&built, true);
        assert!(with_waypoints(&mut page, &built).len() > 1);
        assert_eq!(outputs["260"].to_f32s(), [[3.0, -3.0][padding % 2]; 2]);
    }
}

#[test]
fn a_decode_step_counts_one_token_and_less_work() {
    for name in ["zoo/gpt2", "zoo/llama", "zoo/whisper-decoder-merged"] {
        let mut page = Page::of(name);
        let (step, checked) = page.run("phase=decode&context=40&batch=2").unwrap();
        assert_eq!((step.plan.items_per_run, checked.check.status), (2, CheckStatus::Passed), "{name}");
        assert!(step.plan.inputs.iter().any(|input| input.shape.get(2) == Some(&40)), "{name}");
        assert!(step.work.flops.unwrap() * 10 < page.bind("", None).unwrap().work.flops.unwrap(), "{name}");
    }
}

#[test]
fn a_size_that_works_is_found_but_the_users_own_is_never_replaced() {
    let mut vit = Page::of("zoo/vit");
    assert!(vit.run("dim.height=64&dim.width=64").unwrap_err().to_string().starts_with("rten cannot run Add"));

    let mut gpt2 = model::file::read(fixture("zoo/gpt2/model.onnx")).unwrap();
    let positions = gpt2.graph.weights.values_mut().find(|weight| weight.shape == [256, 32]).unwrap();
    *positions = Tensor::f32s(&[77, 32], positions.to_f32s()[..77 * 32].to_vec());
    let mut short = Page::open(model::file::encode(&gpt2).into(), vec![]).unwrap();
    let bound = short.run("").unwrap().0;
    assert_eq!(bound.plan.items_per_run, 77);
    assert!(bound.warnings[0].message().contains("77 in place of 128"), "{:?}", bound.warnings);
}

#[test]
fn odd_inputs_get_values_that_fit() {
    let plan = |name: &str| Page::of(&format!("odd-files/{name}")).run("").unwrap().0.plan;
    assert_eq!(plan("weights-as-inputs").inputs.iter().map(|input| &input.name).collect::<Vec<_>>(), ["x"]);
    assert_eq!(plan("scalar-input").inputs[1].shape, [0; 0]);
    assert_eq!(plan("three-row-table").inputs[0].fill.to_string(), "0..2");
    let image = plan("minus-one-axes");
    assert_eq!((image.modality, &image.inputs[0].shape), (Modality::Vision, &vec![1, 3, 224, 224]));
}

#[test]
fn the_check_fails_wrong_outputs_and_says_when_it_cannot_judge() {
    let mut page = Page::of("zoo/resnet");
    let own_reference = page.run("optimize=none&dim.height=32&dim.width=32").unwrap().1.check;
    assert_eq!(own_reference.status, CheckStatus::Unchecked);
    let (built, _) = page.build("", None).unwrap();
    let zeros: Tensors = page
        .infer(&built, true)
        .into_iter()
        .map(|(name, t)| (name, Tensor::f32s(&t.shape, vec![0.0; t.len()])))
        .collect();
    assert_eq!(page.check(&built, &zeros).check.status, CheckStatus::Failed);
}

#[test]
fn a_random_model_is_checked_with_fixed_draws() {
    for op in ["RandomNormalLike", "RandomUniformLike"] {
        let nodes = vec![Node::new(op, &["x"], &["noise"]), Node::new("Add", &["x", "noise"], &["y"])];
        let mut page = Page::open(model_file(&[Dim::Fixed(4)], nodes, Tensors::new()), vec![]).unwrap();
        assert_eq!(page.run("").unwrap().1.check.status, CheckStatus::Unchecked);
        let (built, _) = page.build("", None).unwrap();
        let [seeded, feeds] = [BuildFile::SeededModel, BuildFile::EngineFeeds].map(|file| page.file(&built, file));
        let own = page.infer(&built, true);
        let of_seeded = crate::support::run_on_cpu(seeded, &feeds, true);
        for (given, status) in [(&of_seeded, CheckStatus::Passed), (&own, CheckStatus::Failed)] {
            let parts = [&own, given].map(|outputs| wire::encode(outputs).into()).into();
            let check = page.call(CheckOutputs { build: built.id, ..CheckOutputs::default() }, parts).unwrap().0.check;
            assert_eq!((check.status, check.same_draws), (status, true), "{op}");
        }
    }
}

#[test]
fn what_may_need_over_32_bits_is_not_passed_on_rtens_word() {
    // These sums only may overflow. One that does would stop rten's debug build.
    for (name, query) in [("field/float64", ""), ("field/hash", "value.x=-1999999999")] {
        let mut page = Page::of(name);
        page.bind(query, None).unwrap();
        let (built, _) = page.build(query, None).unwrap();
        let outputs = page.infer(&built, true);
        let check = page.check(&built, &outputs).check;
        assert_eq!(check.status, CheckStatus::Unchecked, "{name}");
        assert!(check.reason.unwrap().contains("ONNX Runtime could not tell"), "{name}");
    }
}

#[test]
fn build_error_is_a_figure_and_not_a_failure() {
    let check = Page::of("zoo/bert").run("dtype=int8&dim.sequence_length=8").unwrap().1.check;
    assert_eq!(check.status, CheckStatus::Passed);
    assert!(check.build_error.unwrap().relative_error > 1e-3);
}

#[test]
fn an_activation_past_fp16s_range_is_warned_of_in_an_fp16_file_and_avoided_in_a_build() {
    let warnings = |name: &str, query: &str| {
        Page::open(fixture(&format!("modules/{name}.onnx")), vec![]).unwrap().run(query).unwrap().1.warnings
    };
    assert_eq!(warnings("overflow-fp16", "kernels=stock")[0].kind(), "fp16-overflow");
    assert_eq!(warnings("overflow-fp16", "kernels=stock&value.x=0.001"), []);
    // On our kernels it is not the first, since this model magnifies their last bits until a second reference is asked for.
    assert!(warnings("overflow-fp16", "").iter().any(|warning| warning.kind() == "fp16-overflow"));
    assert_eq!(warnings("overflow-fp16", "value.x=0.001"), []);
    assert!(warnings("overflow", "dtype=fp16").iter().all(|warning| warning.kind() != "fp16-overflow"));
}

#[test]
fn the_key_follows_what_shapes_the_artifact_and_nothing_else() {
    let mut page = Page::of("zoo/whisper-decoder-merged");
    let short = "dim.decoder_sequence_length=1&dim.encoder_sequence_length=2";
    let mut key = |query: &str, engine| page.key(&format!("{short}&{query}"), engine);
    assert_eq!(key("", Rten), key("batch=2&iterations=5&threads=1&value.input_ids=3", Rten));
    assert_eq!(key("", Wonnx), key("value.input_ids=3", Wonnx));
    let distinct = [
        key("", Rten),
        key("optimize=none", Rten),
        key("dtype=fp16", Rten),
        key("opset=19", Rten),
        key("fix-axes=1", Rten),
        key("fix-axes=1&batch=2", Rten),
        key("", Wonnx),
        key("batch=2", Wonnx),
        key("value.use_cache_branch=1", Wonnx),
    ];
    assert_eq!(distinct.iter().collect::<std::collections::HashSet<_>>().len(), distinct.len());

    let mut other_weights = fixture("zoo/convnext-dynamo/model.onnx.data").to_vec();
    other_weights[100] ^= 1;
    let other = Page::open(fixture("zoo/convnext-dynamo/model.onnx"), vec![other_weights.into()]).unwrap();
    assert_ne!(other.opened.hash, Page::of("zoo/convnext-dynamo").opened.hash);
}

#[test]
fn only_a_sound_artifact_of_the_same_key_is_reused() {
    let mut page = Page::of("zoo/bert");
    page.bind("dim.sequence_length=4", None).unwrap();
    let (built, artifact) = page.build("", None).unwrap();
    let artifact = artifact.unwrap();
    assert!((artifact.len() as u64) < 2 * built.record.file_bytes);

    page.bind("dim.sequence_length=9&batch=2", None).unwrap();
    let (hit, stored_again) = page.build("", Some(artifact.clone())).unwrap();
    assert_eq!((hit.reused, &hit.record, stored_again), (true, &built.record, None));
    let outputs = page.infer(&hit, true);
    assert_eq!(page.check(&hit, &outputs).check.status, CheckStatus::Passed);

    let mut flipped = artifact.to_vec();
    flipped[artifact.len() / 2] ^= 1;
    let unsound = [
        ("", flipped.into()),
        ("", artifact.slice(..artifact.len() - 1)),
        ("", artifact.slice(..0)),
        ("optimize=none", artifact),
    ];
    for (query, cached) in unsound {
        assert!(!page.build(query, Some(cached)).unwrap().0.reused);
    }
}

#[test]
fn parameters_count_the_same_however_they_are_stored() {
    let count = |name: &str| Page::of(name).opened.summary.parameters as f64;
    for (source, stored) in
        [("zoo/bert", "zoo/bert-fp16"), ("zoo/bert", "zoo/bert-int8"), ("zoo/llama", "zoo/llama-q4")]
    {
        assert!(
            (count(stored) / count(source) - 1.0).abs() < 0.002,
            "{stored}: {} and {}",
            count(stored),
            count(source)
        );
    }
    // Embeddings of 100, 512 and 2 rows with their norm, and three layers of width 32 and 64.
    assert_eq!(count("zoo/bert"), f64::from(614 * 32 + 64 + 3 * (4 * (32 * 32 + 32) + 2 * 32 * 64 + 64 + 32 + 2 * 64)));
}

#[test]
fn too_many_tokens_are_told_the_size_of_the_table() {
    let refusal = Page::of("zoo/bert").bind("dim.sequence_length=600", None).unwrap_err();
    assert!(
        refusal.cause().starts_with("sequence_length is 600, but this model's table of positions has room for 512."),
        "{refusal}"
    );
}

#[test]
fn a_build_made_before_the_inputs_is_the_same_and_is_checked_on_them() {
    let mut early = Page::of("zoo/bert");
    let mut usual = Page::of("zoo/bert");
    assert!(early.build("fix-axes=1", None).is_err());
    let (built, artifact) = early.build("optimize=O2", None).unwrap();
    for page in [&mut early, &mut usual] {
        page.bind("batch=3", None).unwrap();
    }
    let built = early.call(Rebind(built.id), vec![]).unwrap().0;
    assert_eq!((built.clone(), artifact), usual.build("optimize=O2", None).unwrap());
    let outputs = early.infer(&built, true);
    assert_eq!((outputs[0].shape[0], early.check(&built, &outputs).check.status), (3, CheckStatus::Passed));
}

#[test]
fn our_kernel_runs_every_int8_product_of_a_build_even_where_attention_was_fused() {
    let mut page = Page::open(fixture("zoo/bert/model.onnx"), vec![]).unwrap();
    page.bind("", None).unwrap();
    for level in ["O1", "O2"] {
        let (built, _) = page.build(&format!("dtype=int8&optimize={level}"), None).unwrap();
        let note = built.record.passes.last().unwrap().note.as_deref();
        assert_eq!(note, Some("3 attentions, 18 int8 products"), "{level}");
        let outputs = page.infer(&built, true);
        assert_eq!(page.check(&built, &outputs).check.failure(), None);
    }
}
