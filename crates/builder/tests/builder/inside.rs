//! Operators' times and where an error starts, with rten as the engine.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use contract::protocol::builder::{Attribute, BuildFile, Built, Diverge, NameNodes, SetCalibrationData, Tap};
use contract::reports::{Baseline, Dim, Divergence, MOST_LISTED, OperatorRole, OperatorTime, Spot};
use model::graph::Node;
use runner::Engine;
use tensor::{Tensor, Tensors, wire};

use crate::support::{Page, fixture, model_file};

/// Every kernel takes one millisecond by it, unless another test reads it meanwhile.
fn ticks() -> f64 {
    static TICKS: AtomicU64 = AtomicU64::new(0);
    TICKS.fetch_add(1, Ordering::Relaxed) as f64
}

fn built(page: &mut Page, query: &str) -> Built {
    page.bind(query, None).unwrap();
    let (_, artifact) = page.build(query, None).unwrap();
    // From the cache, where a node's origins are lost.
    page.build(query, artifact).unwrap().0
}

/// With the outputs that the run one kernel at a time gave.
fn profile(page: &mut Page, built: &Built) -> (Vec<OperatorTime>, Tensors) {
    let (tagged, _) = page.call(NameNodes(built.id), vec![]).unwrap();
    let [model, feeds, steps] =
        [BuildFile::EngineModel, BuildFile::EngineFeeds, BuildFile::Steps].map(|file| page.file(&tagged, file));
    let mut engine = crate::support::on_cpu(model, &feeds, true, ticks);
    engine.start_profile(&serde_json::from_slice::<Vec<_>>(&steps).unwrap()).unwrap();
    let outputs = crate::support::outputs_of_a_run(&mut engine);
    let kernels = serde_json::to_vec(&pollster::block_on(engine.end_profile()).unwrap()).unwrap();
    let attribute = Attribute { build: tagged.id, clock_step_ms: 0.0, keeps_fp16: false };
    (page.call(attribute, vec![kernels.into()]).unwrap().0, outputs)
}

fn diverge(page: &mut Page, query: &str, against: Baseline, spoil: impl Fn(&mut Tensors)) -> Divergence {
    let build = built(page, query).id;
    let (tapped, _) = page.call(Tap { build, against, reference: None }, vec![]).unwrap();
    let mut values = page.infer(&tapped, true);
    spoil(&mut values);
    page.call(Diverge { build: tapped.id, limit: 1e-3 }, vec![wire::encode(&values).into()]).unwrap().0
}

fn planted(name: &str) -> Page {
    Page::open(fixture(&format!("modules/{name}.onnx")), vec![]).unwrap()
}

fn node(spot: &Option<Spot>) -> Option<&str> {
    Some(&spot.as_ref()?.node)
}

#[test]
fn one_kernel_at_a_time_gives_the_same_outputs_and_counts_all_the_work_once() {
    let models =
        "bert bert-fp16 bert-int8 convnext-dynamo gpt2 llama-q4 mobilenetv2-opset13 wav2vec2 whisper-decoder-merged";
    for (name, query) in
        models.split(' ').map(|name| (name, "")).chain([("vit", "fix-axes=1"), ("bert", "optimize=O2")])
    {
        let mut page = Page::of(&format!("zoo/{name}"));
        let flops = page.bind(query, None).unwrap().work.flops.unwrap() as f64;
        let built = built(&mut page, query);
        let (operators, outputs) = profile(&mut page, &built);
        let whole = page.infer(&built, true);
        assert!(!outputs.is_empty() && data::check::difference(&whole, &outputs).relative_error < 1e-5, "{name}");
        let counted = operators.iter().filter_map(|row| row.flops).sum::<u64>() as f64;
        // Folding a BatchNormalization, or fusing, changes the count a little.
        assert!((0.9..1.03).contains(&(counted / flops)), "{name} {query}: {counted} of {flops}");
        assert!(operators.iter().all(|row| row.sources.contains(&row.name)), "{name}");
    }
}

#[test]
fn a_fused_kernel_lists_the_users_nodes_and_a_folded_weight_has_none() {
    let mut page = Page::of("zoo/bert");
    let tuned = built(&mut page, "dtype=int8-weights");
    let (ours, _) = profile(&mut page, &tuned);
    let with_its_gelu = ours.iter().find(|row| row.name == "/encoder/layer.0/intermediate/dense/MatMul").unwrap();
    assert!(with_its_gelu.sources.iter().any(|name| name.ends_with("intermediate_act_fn/Erf")));
    let built = built(&mut page, "dtype=int8-weights&kernels=stock");
    let (operators, _) = profile(&mut page, &built);
    let dense = operators.iter().find(|row| row.name == "/encoder/layer.0/intermediate/dense/MatMul").unwrap();
    assert_eq!(dense.sources, [&dense.name, "/encoder/layer.0/intermediate/dense/Add"]);
    assert_eq!((&*dense.module, &*dense.shapes), ("encoder.layer.0.intermediate.dense", "1×128×32, 32×64 → 1×128×64"));
    assert_eq!(
        (dense.flops, dense.bytes),
        (Some(128 * 64 * (2 * 32 + 1)), Some(4 * (128 * 32 + 32 * 64 + 64 + 128 * 64)))
    );
    let count = |op: &str| operators.iter().filter(|row| row.op == op).count();
    assert_eq!((count("Gelu"), count("Erf")), (3, 0));
    assert!(operators.iter().all(|row| row.op != "DequantizeLinear" || row.module.starts_with("embeddings")));
    assert!(operators.iter().any(|row| row.role == OperatorRole::Shape) && dense.role == OperatorRole::Work);
}

#[test]
fn a_long_graph_lists_its_slowest_kernels_and_joins_the_others() {
    let link = |at: usize| Node { name: "same".into(), ..Node::new("Sin", &[&name(at)], &[&name(at + 1)]) };
    fn name(at: usize) -> String {
        if at == 0 { "x".into() } else { format!("v{at}") }
    }
    let file = model_file(&[Dim::Fixed(2)], (0..MOST_LISTED + 500).map(link).collect(), Tensors::new());
    let mut page = Page::open(file, vec![]).unwrap();
    let built = built(&mut page, "");
    let (operators, _) = profile(&mut page, &built);
    let sines = Vec::from_iter(operators.iter().filter(|row| row.op == "Sin"));
    assert_eq!(sines.iter().map(|row| row.kernels()).sum::<usize>(), MOST_LISTED + 500);
    assert_eq!(HashSet::<&String>::from_iter(sines.iter().map(|row| &row.name)).len(), MOST_LISTED + 1);
}

#[test]
fn an_overflow_is_found_in_an_fp16_file_and_a_build_has_none() {
    let found = diverge(&mut planted("overflow-fp16"), "", Baseline::Source, |_| {});
    let Spot { node, figure, .. } = found.first_overflow.unwrap();
    assert!(node == "/layers.2/dense/MatMul" && figure.unwrap() > 65504.0, "{node}");
    assert_eq!(diverge(&mut planted("overflow"), "dtype=fp16", Baseline::Source, |_| {}).first_overflow, None);
}

#[test]
fn the_error_of_a_build_starts_at_its_first_rounded_layer() {
    let found = diverge(&mut planted("overflow"), "dtype=int8&keep=layers.0", Baseline::Source, |_| {});
    assert_eq!(node(&found.first_departure), Some("/layers.1/dense/MatMul"));
    assert!(found.points.iter().take(2).all(|point| point.error < Some(1e-5)) && found.first_nan.is_none());
    assert!(node(&found.steepest_rise).unwrap().ends_with("MatMul"));
}

/// With its own inputs as its one example, and its plain build.
fn calibrated(model: &str) -> (Page, Built) {
    let mut page = Page::of(model);
    let plain = built(&mut page, "");
    let example = page.file(&plain, BuildFile::EngineFeeds);
    page.call(SetCalibrationData, vec![example]).unwrap();
    (page, plain)
}

#[test]
fn a_calibrated_layer_answers_for_the_activation_that_it_absorbed() {
    let (mut page, _) = calibrated("zoo/resnet");
    let first = diverge(&mut page, "dtype=int8-static", Baseline::Source, |_| {}).first_departure.unwrap();
    assert_eq!((&*first.op, &*first.keep), ("Conv", "resnet.embedder.embedder.convolution"));
    assert!(first.figure < Some(0.2), "{first:?}");
}

#[test]
fn a_calibrated_build_is_profiled_and_each_of_its_layers_compared() {
    let (mut page, plain) = calibrated("zoo/mobilenetv2-opset13");
    let layers = profile(&mut page, &plain).0.iter().filter(|row| row.op == "Conv").count();
    for query in ["dtype=int8-static", "dtype=int8-static&kernels=stock"] {
        let built = built(&mut page, query);
        assert_eq!(profile(&mut page, &built).0.iter().filter(|row| row.op == "Conv").count(), layers, "{query}");
    }
    let found = diverge(&mut page, "dtype=int8-static", Baseline::Source, |_| {});
    assert!(found.values >= layers && found.points[..3].iter().all(|point| point.error < Some(0.1)), "{found:?}");
}

#[test]
fn the_first_nan_and_an_engines_first_wrong_value_are_found() {
    let found = diverge(&mut planted("first-nan"), "value.x=-1..1", Baseline::Source, |_| {});
    assert_eq!((node(&found.first_nan), node(&found.first_departure)), (Some("/root/Sqrt"), None));
    let spoil = |values: &mut Tensors| {
        let wrong = &mut values["/layers.2/act/Tanh"];
        *wrong = Tensor::zeros(wrong.dtype, &wrong.shape);
    };
    let found = diverge(&mut planted("heavy-layer"), "", Baseline::Reference, spoil);
    assert_eq!(
        (node(&found.first_departure), found.first_departure.as_ref().unwrap().figure),
        (Some("/layers.2/act/Tanh"), Some(1.0))
    );
}

#[test]
fn the_values_inside_a_merged_decoder_are_compared() {
    let found = diverge(&mut Page::of("zoo/whisper-decoder-merged"), "dtype=int8", Baseline::Source, |_| {});
    assert!(found.points.len() > 50 && found.points.iter().all(|point| point.error.is_some()));
    assert!(node(&found.first_departure).unwrap().contains("embed"));
}
