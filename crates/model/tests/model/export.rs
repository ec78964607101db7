//! What each level and dtype does to a graph. `tests/onnx` holds the built files to ONNX Runtime and the checker.

use contract::reports::Dim;
use contract::settings::{BuildOptions, Optimize, Precision, Storage};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use tensor::{DType, Tensor, Tensors};
use workbench_model::export::{self, Evaluation, ExportError};
use workbench_model::graph::{Graph, Model, Node, ValueInfo};
use workbench_model::precision;
use workbench_model::rewrite::PassLog;

use crate::support::*;

fn settings(optimize: Optimize, dtype: Precision, opset: Option<i64>) -> BuildOptions {
    BuildOptions { optimize, dtype, opset, ..BuildOptions::default() }
}

fn try_build(source: &Model, export: &BuildOptions) -> Result<(Model, String), ExportError> {
    let mut model = source.clone();
    let mut log = PassLog::default();
    export::apply(&mut model, export, Evaluation::Constants, &mut log)?;
    Ok((model, log.0.into_iter().filter_map(|pass| pass.note).collect()))
}

/// The built model, and its passes' notes.
fn build(source: &Model, optimize: Optimize, dtype: Precision, opset: Option<i64>) -> (Model, String) {
    try_build(source, &settings(optimize, dtype, opset)).unwrap()
}

fn at_o1(source: &Model) -> Model {
    build(source, Optimize::O1, Precision::Source, None).0
}

fn count(model: &Model, op: &str) -> usize {
    model.graph.all_nodes().filter(|node| node.op == op).count()
}

fn operators(model: &Model) -> Vec<&str> {
    model.graph.all_nodes().map(|node| node.op.as_str()).collect()
}

fn pair() -> Tensors {
    named([("x", Tensor::f32s(&[2], vec![1.0, -2.0]))])
}

#[test]
fn none_changes_nothing_and_o2_keeps_the_outputs() {
    for name in fixtures_in("zoo") {
        let Fixture { model, inputs, tolerance, .. } = fixture(&name);
        assert!(build(&model, Optimize::None, Precision::Source, None).0 == model, "{name}");
        let (built, _) = build(&model, Optimize::O2, Precision::Source, Some(20));
        assert_close(&traced(&built, &inputs).outputs, &traced(&model, &inputs).outputs, tolerance, &name);
        assert_eq!((&built.graph.inputs, &built.graph.outputs), (&model.graph.inputs, &model.graph.outputs));
    }
}

#[test]
fn fusions_follow_the_opset_and_say_which_would_allow_them() {
    let (old, notes) = build(&fixture("zoo/bert").model, Optimize::O2, Precision::Source, Some(11));
    assert!(notes.contains("Found 7, but opset 11 has no LayerNormalization. Set the opset to 17"), "{notes}");
    assert!(notes.contains("Found 3, but opset 11 has no Gelu. Set the opset to 20"), "{notes}");
    let (new, notes) = build(&old, Optimize::O2, Precision::Source, Some(20));
    assert_eq!((["LayerNormalization", "Gelu", "Erf", "Pow"].map(|op| count(&new, op)), &*notes), ([7, 3, 0, 0], ""));
    let (written_out, _) = build(&old, Optimize::O3, Precision::Source, None);
    assert_eq!(["Tanh", "Erf"].map(|op| count(&written_out, op)), [3, 0]);
    for source in [old, written_out] {
        let (fused, _) = build(&source, Optimize::O3, Precision::Source, Some(20));
        assert_eq!(fused.graph.all_nodes().filter(|node| node.text("approximate") == Some("tanh")).count(), 3);
    }
}

#[test]
fn shape_arithmetic_is_folded_only_when_the_axes_are_fixed() {
    let Fixture { model, mut inputs, .. } = fixture("zoo/bert");
    assert!(count(&at_o1(&model), "Shape") > 0);
    let mut fixed = model.clone();
    let export = BuildOptions { fix_axes: true, ..BuildOptions::default() };
    export::apply(&mut fixed, &export, Evaluation::AtShapes(&traced(&model, &inputs)), &mut PassLog::default())
        .unwrap();
    assert_eq!(count(&fixed, "Shape"), 0);
    let shape = inputs["attention_mask"].shape.clone();
    assert_eq!(fixed.graph.inputs[1].shape, Some(shape.iter().copied().map(Dim::Fixed).collect()));
    let other_mask = (0..inputs["attention_mask"].len() as i64).map(|at| at % 2).collect();
    inputs["attention_mask"] = Tensor::i64s(&shape, other_mask);
    assert_close(&traced(&fixed, &inputs).outputs, &traced(&model, &inputs).outputs, 1e-5, "another mask");
}

#[test]
fn o1_removes_identities_repeats_dead_nodes_and_decided_branches() {
    let branch = |op: &str, output: &str| Graph {
        nodes: vec![Node::new(op, &["same"], &[output])],
        outputs: vec![ValueInfo::fixed(output, DType::F32, &[2])],
        ..Graph::default()
    };
    let nodes = vec![
        Node::new("Dropout", &["x"], &["same"]),
        Node::new("Exp", &["x"], &["dead"]),
        Node::new("Not", &["no"], &["yes"]),
        Node::new("If", &["yes"], &["a"])
            .with("then_branch", branch("Abs", "t"))
            .with("else_branch", branch("Neg", "e")),
        Node::new("Abs", &["x"], &["b"]),
        Node::new("RandomUniformLike", &["x"], &["r"]),
        Node::new("RandomUniformLike", &["x"], &["s"]),
        Node::new("Sum", &["a", "b", "r", "s"], &["sum"]),
        Node::new("Identity", &["sum"], &["y"]),
    ];
    let built = at_o1(&model_of(nodes, &pair(), named([("no", Tensor::scalar(DType::Bool, 0.0))]), 18));
    assert_eq!(operators(&built), ["Abs", "RandomUniformLike", "RandomUniformLike", "Sum"]);
    assert_eq!(built.graph.nodes[3].outputs, ["y"]);
}

#[test]
fn folding_keeps_64_bit_integers_and_small_files() {
    let weights = named([
        ("most", Tensor::i64s(&[], vec![i64::MAX])),
        ("axes", Tensor::i64s(&[1], vec![0])),
        ("large", Tensor::i64s(&[2], vec![100_000, 20])),
        ("stored", Tensor::from_f64s(DType::F16, &[2], [1.0, 2.0])),
    ]);
    let folded = |node: Node| at_o1(&model_of(vec![node], &pair(), weights.clone(), 18));
    assert_eq!(folded(Node::new("Unsqueeze", &["most", "axes"], &["y"])).graph.weights[0].to_i64s(), [i64::MAX]);
    assert_eq!(folded(Node::new("Add", &["large", "large"], &["y"])).graph.weights[0].to_i64s(), [200_000, 40]);
    for node in [
        Node::new("Mul", &["large", "large"], &["y"]),
        Node::new("Neg", &["most"], &["y"]),
        Node::new("Cast", &["most"], &["y"]).with("to", DType::I32),
        Node::new("ConstantOfShape", &["large"], &["y"]),
        Node::new("Cast", &["stored"], &["y"]).with("to", DType::F32),
    ] {
        assert_eq!(folded(node.clone()).graph.nodes, [node]);
    }
}

#[test]
fn a_weight_that_is_not_changed_is_not_copied() {
    let source = fixture("zoo/bert").model;
    let (built, _) = build(&source, Optimize::O3, Precision::Source, Some(21));
    let places: Vec<_> = source.graph.weights.values().map(|weight| weight.data.as_ptr()).collect();
    let fused: Vec<&str> =
        built.graph.nodes.iter().filter(|node| node.op.ends_with("Attention")).map(|node| node.input(1)).collect();
    let unchanged = built.graph.weights.iter().filter(|(name, _)| !fused.contains(&name.as_str()));
    let large: Vec<_> = unchanged.map(|(_, weight)| weight).filter(|weight| weight.data.len() > 1024).collect();
    assert!(large.len() > 10 && large.iter().all(|weight| places.contains(&weight.data.as_ptr())));
}

#[test]
fn each_dtype_changes_what_is_stored() {
    use Precision::*;
    for name in ["zoo/bert", "zoo/bert-fp16", "zoo/whisper-decoder-merged"] {
        let source = fixture(name).model;
        let wide = build(&source, Optimize::O1, Fp32, None).0;
        assert_eq!(precision::stored(&wide), Storage::Fp32);
        for (dtype, share) in [(Fp16, 0.55), (Bf16, 0.55), (Int8, 0.7)] {
            let (built, _) = build(&source, Optimize::O1, dtype, None);
            assert!(dtype == Int8 || Some(precision::stored(&built)) == dtype.row().storage, "{name} in {dtype}");
            let ratio = built.graph.size().bytes as f64 / wide.graph.size().bytes as f64;
            assert!(ratio < share, "{name} in {dtype} is {ratio} of fp32");
        }
    }
    let (quantised, _) = build(&fixture("zoo/bert").model, Optimize::None, Int8, None);
    assert_eq!(["MatMulInteger", "DynamicQuantizeLinear", "MatMul"].map(|op| count(&quantised, op)), [18, 12, 6]);
}

#[test]
fn fp16_computes_products_in_half_and_what_overflows_in_full() {
    let (built, _) = build(&fixture("zoo/llama").model, Optimize::O4, Precision::Source, None);
    let types = workbench_model::types::infer(&built.graph);
    let in_half = |op: &str| built.graph.all_nodes().filter(|n| n.op == op && types[n.output(0)] == DType::F16).count();
    assert_eq!(["Softmax", "Pow", "ReduceMean", "Sin", "Cos"].map(in_half), [0; 5]);
    // The one left multiplies the positions by the rotary frequencies.
    assert_eq!(in_half("MatMul"), count(&built, "MatMul") - 1);
}

#[test]
fn fp16_clamps_no_constant_and_an_overflow_is_found() {
    let feeds = named([("x", Tensor::f32s(&[1, 2], vec![300.0, 1.0]))]);
    let weights = named([("w", Tensor::f32s(&[2, 2], vec![300.0; 4])), ("mask", Tensor::f32s(&[2], vec![0.0, -1e9]))]);
    let nodes = vec![Node::new("MatMul", &["x", "w"], &["p"]), Node::new("Add", &["p", "mask"], &["y"])];
    let (built, notes) = build(&model_of(nodes, &feeds, weights, 18), Optimize::None, Precision::Fp16, None);
    assert_eq!(built.graph.weights["mask"].to_f32s(), [0.0, -1e9]);
    assert_eq!(notes, "1 of the weights do not fit, and stay fp32.");
    let overflows = export::fp16_overflows(&traced(&built, &feeds));
    assert_eq!(overflows.iter().map(|(_, magnitude)| *magnitude).collect::<Vec<_>>(), [90_300.0]);
}

#[test]
fn widening_keeps_half_inputs_and_outputs() {
    let feeds = named([("x", Tensor::from_f64s(DType::F16, &[2], [1.0, 2.0]))]);
    let source = model_of(vec![Node::new("Mul", &["x", "w"], &["y"])], &feeds, named([("w", feeds[0].clone())]), 18);
    let (built, _) = build(&source, Optimize::O1, Precision::Fp32, None);
    assert_eq!((operators(&built), built.graph.weights["w"].dtype), (vec!["Cast", "Mul", "Cast"], DType::F32));
    assert_eq!(traced(&built, &feeds).outputs["y"], Tensor::from_f64s(DType::F16, &[2], [1.0, 4.0]));
}

#[test]
fn a_setting_that_cannot_take_effect_is_refused_or_noted() {
    let plain = model_of(vec![Node::new("Relu", &["x"], &["y"])], &pair(), Tensors::new(), 18);
    let refusal =
        |optimize, dtype, opset| try_build(&plain, &settings(optimize, dtype, opset)).unwrap_err().to_string();
    assert!(refusal(Optimize::O4, Precision::Int8, None).starts_with("O4 is O3 in fp16"));
    assert!(refusal(Optimize::O1, Precision::Int8, None).starts_with("int8 would change nothing"));
    assert!(refusal(Optimize::O1, Precision::Source, Some(9)).contains("from 11 to 23"));
    let rounds = model_of(vec![Node::new("DynamicQuantizeLinear", &["x"], &["y"])], &pair(), Tensors::new(), 18);
    assert!(try_build(&rounds, &settings(Optimize::O1, Precision::Int8, None)).is_err(), "it holds nothing quantised");
    let (raised, notes) = build(&fixture("zoo/resnet").model, Optimize::O1, Precision::Bf16, Some(11));
    assert_eq!((raised.opset(), &*notes), (13, "Raised from 11: bf16 needs opset 13 or later."));
    assert!(build(&fixture("zoo/bert-int8").model, Optimize::O1, Precision::Fp32, None).1.contains("quantised stays"));
}

#[test]
fn without_rten_a_build_is_right_and_names_the_passes_that_it_skipped() {
    let Fixture { model, inputs, outputs, tolerance } = fixture("zoo/bert");
    let export = BuildOptions { fix_axes: true, ..settings(Optimize::O2, Precision::Source, Some(13)) };
    let mut built = model.clone();
    let mut log = PassLog::default();
    export::apply(&mut built, &export, Evaluation::Unavailable, &mut log).unwrap();
    let skipped = log.0.iter().filter(|pass| pass.note.as_ref().is_some_and(|note| note.contains("rten")));
    assert_eq!(
        skipped.map(|pass| (pass.name.as_str(), pass.rewrites)).collect::<Vec<_>>(),
        [("Fix the axes", 0), ("Fold constants", 0), ("Fold what the conversion added", 0)]
    );
    assert_eq!((built.opset(), &built.graph.inputs), (13, &model.graph.inputs));
    assert_close(&traced(&built, &inputs).outputs, &outputs, tolerance, "bert");
}

#[test]
fn without_rten_no_constant_is_computed() {
    let nodes = vec![Node::new("Exp", &["w"], &["constant"]), Node::new("Add", &["x", "constant"], &["y"])];
    let mut model = model_of(nodes, &pair(), named([("w", pair()[0].clone())]), 18);
    assert_eq!(operators(&at_o1(&model)), ["Add"]);
    export::apply(&mut model, &BuildOptions::default(), Evaluation::Unavailable, &mut PassLog::default()).unwrap();
    assert_eq!(operators(&model), ["Exp", "Add"]);
}

/// A pass that was quadratic, or that recursed along the graph, would not come back.
#[test]
fn a_long_graph_builds() {
    let mut rng = Pcg64::seed_from_u64(4);
    let feeds = named([("v0", noise(&mut rng, &[1, 2]))]);
    let weights = named([("w", noise(&mut rng, &[2, 2]))]);
    let step = |at: usize| {
        let (op, arity) = [("MatMul", 2), ("Tanh", 1), ("Identity", 1), ("Relu", 1)][at % 4];
        Node::new(op, &[&format!("v{at}"), "w"][..arity], &[&format!("v{}", at + 1)])
    };
    let source = model_of((0..20_000).map(step).collect(), &feeds, weights, 18);
    assert_eq!(build(&source, Optimize::O4, Precision::Source, Some(17)).0.graph.nodes.len(), 15_002);
}
