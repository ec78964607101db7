//! A node's id and origins, through every pass and both lowerings.

use std::collections::{HashMap, HashSet};

use contract::reports::simulate::StandIn;
use contract::settings::{BuildOptions, Optimize, Precision};
use tensor::{DType, Tensor, Tensors};
use workbench_model::export::{self, Evaluation, ExportError};
use workbench_model::graph::{Graph, Model, Node, ValueInfo};
use workbench_model::modules::Cutter;
use workbench_model::provenance::{NodeId, SourceNodes};
use workbench_model::rewrite::PassLog;
use workbench_model::trace::{TraceOptions, trace};
use workbench_model::{file, stand_in};

use crate::lower_support::*;
use crate::support::*;

fn try_build(source: &Model, feeds: &Tensors, export: &BuildOptions) -> Result<Model, ExportError> {
    let mut model = source.clone();
    let shapes = export.fix_axes.then(|| traced(source, feeds));
    let evaluation = shapes.as_ref().map_or(Evaluation::Constants, Evaluation::AtShapes);
    export::apply(&mut model, export, evaluation, &mut PassLog::default()).map(|()| model)
}

fn build(source: &Model, optimize: Optimize, dtype: Precision, opset: Option<i64>) -> Model {
    try_build(source, &Tensors::new(), &BuildOptions { optimize, dtype, opset, ..BuildOptions::default() }).unwrap()
}

fn ids(model: &Model) -> Vec<NodeId> {
    model.graph.all_nodes().map(Node::id).collect()
}

/// Each node as `Op(origins)`, with a `+` in front if a pass made it.
fn story(source: &Model, built: &Model) -> String {
    let sources = SourceNodes::of(&source.graph);
    let tell = |node: &Node| {
        let made = if matches!(node.id(), NodeId::Made(_)) { "+" } else { "" };
        format!("{made}{}({})", node.op, sources.labels(node).join(" "))
    };
    built.graph.all_nodes().map(tell).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_accounted_for(source: &Model, built: &Model, what: &str) {
    let (known, mut seen): (HashSet<NodeId>, _) = (ids(source).into_iter().collect(), HashSet::new());
    for node in built.graph.all_nodes() {
        let id = node.id();
        let origins = node.provenance.origins();
        let what = format!("{what}: {} {} from {origins:?}", node.op, node.label());
        assert!(seen.insert(id), "{what} shares its id");
        assert!(!origins.is_empty() && origins.iter().all(|origin| known.contains(origin)), "{what}");
        assert!(matches!(id, NodeId::Made(_)) || origins.contains(&id), "{what} is not its own origin");
    }
}

fn ones(shape: &[usize]) -> Tensor {
    Tensor::f32s(shape, vec![1.0; shape.iter().product()])
}

fn x(shape: &[usize]) -> Tensors {
    named([("x", ones(shape))])
}

#[test]
fn every_built_and_lowered_node_has_its_own_id_and_origins_in_the_source() {
    let configs = [
        (Optimize::None, Precision::Fp32, Some(11), false),
        (Optimize::O1, Precision::Bf16, None, true),
        (Optimize::O2, Precision::Int8, Some(20), false),
        (Optimize::O4, Precision::Source, Some(17), false),
    ];
    let mut builds = 0;
    let mut on_wonnx = 0;
    for name in ["zoo", "operators", "architectures", "odd-files"].into_iter().flat_map(fixtures_in) {
        let Fixture { model, inputs, .. } = fixture(&name);
        let exports = configs.map(|(optimize, dtype, opset, fix_axes)| BuildOptions {
            optimize,
            dtype,
            opset,
            fix_axes,
            ..BuildOptions::default()
        });
        for export in exports.into_iter().chain([BuildOptions::default()]) {
            let Ok(built) = try_build(&model, &inputs, &export) else { continue };
            let what = format!("{name} as {export:?}");
            assert_accounted_for(&model, &built, &what);
            assert_accounted_for(&model, &for_cpu(&built, &inputs), &format!("{what} for rten"));
            builds += 1;
            if let Ok(lowered) = crate::lower_support::session_for_gpu(&built, &inputs) {
                assert_accounted_for(&model, &lowered, &format!("{what} for wonnx"));
                on_wonnx += 1;
            }
        }
    }
    assert!(builds > 150 && on_wonnx > 100, "only {builds} builds, and {on_wonnx} on wonnx");
}

#[test]
fn a_source_has_the_same_ids_each_time_it_is_read_or_generated() {
    let generate = || stand_in::generate(&StandIn::Patches { image: [1, 3, 8, 8], patch: 4, width: 8 }).unwrap();
    let twice = |name: &str| [fixture(name).model, fixture(name).model];
    for [first, second] in
        [twice("zoo/whisper-decoder-merged"), twice("odd-files/local-function"), [generate(), generate()]]
    {
        assert_eq!(ids(&first), ids(&second));
        assert_accounted_for(&first, &first, &first.graph.name);
        assert!(first.graph.all_nodes().all(|node| node.provenance.origins() == [node.id()]));
    }
}

#[test]
fn ids_reach_neither_the_file_nor_equality() {
    let source = fixture("zoo/bert").model;
    let [first, second] = [(); 2].map(|()| build(&source, Optimize::O2, Precision::Int8, Some(20)));
    assert_ne!(ids(&first), ids(&second));
    assert!(file::encode(&first) == file::encode(&second));
    assert!(file::read(file::encode(&first).into()).unwrap().graph == first.graph);
}

#[test]
fn a_fusion_comes_from_all_the_nodes_fused() {
    let mean = |of: &str, output: &str| Node::new("ReduceMean", &[of], &[output]).with("axes", vec![-1]);
    let nodes = vec![
        Node::new("Relu", &["x"], &["before"]),
        mean("before", "mean"),
        Node::new("Sub", &["before", "mean"], &["centred"]),
        Node::new("Mul", &["centred", "centred"], &["squares"]),
        mean("squares", "variance"),
        Node::new("Add", &["variance", "epsilon"], &["padded"]),
        Node::new("Sqrt", &["padded"], &["deviation"]),
        Node::new("Div", &["centred", "deviation"], &["unit"]),
        Node::new("Mul", &["unit", "w"], &["scaled"]),
        Node::new("Add", &["scaled", "w"], &["y"]),
    ];
    let weights = named([("epsilon", Tensor::scalar(DType::F32, 1e-5)), ("w", ones(&[4]))]);
    let source = model_of(nodes, &x(&[2, 4]), weights, 17);
    assert_eq!(
        story(&source, &build(&source, Optimize::O2, Precision::Source, None)),
        "Relu(before) +LayerNormalization(mean centred squares variance padded deviation unit scaled y)"
    );

    let nodes = vec![
        Node::new("Relu", &["x"], &["before"]),
        Node::new("Conv", &["before", "kernel"], &["conv"]),
        Node::new("BatchNormalization", &["conv", "w", "w", "w", "w"], &["norm"]),
    ];
    let source = model_of(nodes, &x(&[1, 2, 3, 3]), named([("kernel", ones(&[2, 2, 1, 1])), ("w", ones(&[2]))]), 17);
    assert_eq!(story(&source, &build(&source, Optimize::O1, Precision::Source, None)), "Relu(before) +Conv(conv norm)");
}

#[test]
fn a_merged_node_keeps_its_id_and_comes_from_every_duplicate() {
    let mut nodes = ["a", "b", "c"].map(|name| Node::new("Abs", &["x"], &[name])).to_vec();
    nodes.push(Node::new("Sum", &["a", "b", "c"], &["y"]));
    let source = model_of(nodes, &x(&[2]), named([]), 17);
    let built = build(&source, Optimize::O1, Precision::Source, None);
    assert_eq!(story(&source, &built), "Abs(a b c) Sum(y)");
    assert_eq!(ids(&built), [NodeId::Source(0), NodeId::Source(3)]);
}

#[test]
fn an_expansion_comes_from_the_node_expanded_and_a_respelt_node_stays_itself() {
    let nodes = vec![Node::new("Mish", &["x"], &["mish"]), Node::new("ReduceMax", &["mish", "axes"], &["y"])];
    let source = model_of(nodes, &x(&[2]), named([("axes", Tensor::i64s(&[1], vec![0]))]), 18);
    let expanded = "+Softplus(mish) +Tanh(mish) +Mul(mish)";
    let older = build(&source, Optimize::None, Precision::Source, Some(17));
    assert_eq!(story(&source, &older), format!("{expanded} ReduceMax(y)"));
    assert_eq!(story(&source, &for_cpu(&source, &x(&[2]))), format!("{expanded} +Identity(mish) ReduceMax(y)"));
}

#[test]
fn what_a_dtype_adds_comes_from_the_nodes_that_it_serves() {
    let nodes = vec![
        Node::new("MatMul", &["x", "w"], &["q"]),
        Node::new("MatMul", &["x", "w"], &["k"]),
        Node::new("Pow", &["q", "k"], &["y"]),
    ];
    let source = model_of(nodes, &x(&[1, 2]), named([("w", ones(&[2, 2]))]), 17);
    let told = |dtype| story(&source, &build(&source, Optimize::None, dtype, None));
    let product = |of: &str| format!("+Mul({of}) +MatMulInteger({of}) +Cast({of}) +Mul({of})");
    assert_eq!(told(Precision::Int8), format!("+DynamicQuantizeLinear(q k) {} {} Pow(y)", product("q"), product("k")));
    assert_eq!(told(Precision::Fp16), "+Cast(q k) MatMul(q) +Cast(q) MatMul(k) +Cast(k) Pow(y)");
    assert_eq!(told(Precision::Bf16), "+Cast(q k) MatMul(q) MatMul(k) Pow(y)");

    let nodes = vec![Node::new("Abs", &["x"], &["a"]), Node::new("Neg", &["a"], &["y"])];
    let half = model_of(nodes, &named([("x", ones(&[2]).cast(DType::F16))]), named([]), 17);
    assert_eq!(story(&half, &build(&half, Optimize::None, Precision::Fp32, None)), "+Cast(a) Abs(a) Neg(y) +Cast(y)");
}

#[test]
fn an_inlined_branch_keeps_its_nodes() {
    let branch = |nodes: Vec<Node>, output: &str| Graph {
        nodes,
        outputs: vec![ValueInfo::fixed(output, DType::F32, &[2])],
        ..Graph::default()
    };
    let told = |condition: f64| {
        let choice = Node::new("If", &["flag"], &["y"])
            .with("then_branch", branch(vec![Node::new("Abs", &["x"], &["abs"])], "abs"))
            .with("else_branch", branch(vec![Node::new("Neg", &["w"], &["neg"])], "neg"));
        let weights = named([("flag", Tensor::scalar(DType::Bool, condition)), ("w", ones(&[2]))]);
        let source = model_of(vec![choice], &x(&[2]), weights, 17);
        story(&source, &build(&source, Optimize::O1, Precision::Source, None))
    };
    assert_eq!(told(1.0), "Abs(abs)");
    assert_eq!(told(0.0), "+Identity(y)");
}

#[test]
fn a_shader_comes_from_the_nodes_whose_work_it_does() {
    let told = |nodes: Vec<Node>, shape: &[usize]| {
        let source = model_of(nodes, &x(shape), named([("w", Tensor::f32s(&[2, 1], vec![2.0, 3.0]))]), 17);
        let mut lowered = crate::lower_support::session_for_gpu(&source, &x(shape)).unwrap();
        lowered.graph.nodes.retain(|node| node.op != "Reshape");
        story(&source, &lowered)
    };
    let softmax = vec![Node::new("Tanh", &["x"], &["t"]), Node::new("Softmax", &["t"], &["y"])];
    assert_eq!(told(softmax, &[2, 4]), "+Tanh(t) +ReduceMax(y) +Sub(y) +Exp(y) +ReduceSum(y) +Div(y)");
    let affine = vec![Node::new("Mul", &["x", "w"], &["scaled"]), Node::new("Add", &["scaled", "w"], &["y"])];
    assert_eq!(told(affine, &[2, 1 << 13]), "+Conv(scaled y)");
    assert_eq!(told(vec![Node::new("Celu", &["x"], &["y"])], &[4]), "+Elu(y)");
    assert_eq!(told(vec![Node::new("Flatten", &["x"], &["y"])], &[2, 4]), "+Conv(y)");
}

#[test]
fn a_cut_module_holds_the_source_s_own_nodes() {
    let Fixture { model, inputs, .. } = fixture("zoo/bert");
    let path = "encoder.layer.1";
    let whole = traced(&model, &inputs);
    let cutter = Cutter::new(&model, &whole);
    let kept =
        trace(&model, &inputs, &TraceOptions { keep: &cutter.boundary(&[path.into()]), ..TraceOptions::default() })
            .unwrap()
            .kept;
    let layer = cutter.cut(path, &kept).unwrap().model;
    let by_name: HashMap<&str, NodeId> = model.graph.all_nodes().map(|node| (node.label(), node.id())).collect();
    assert!(layer.graph.all_nodes().all(|node| by_name[node.label()] == node.id()));
    assert_accounted_for(&model, &build(&layer, Optimize::O2, Precision::Int8, Some(20)), path);
}

/// Sets that were copied and not shared would hold 50 million ids here.
#[test]
fn many_fusions_of_one_much_merged_node_stay_linear() {
    const COUNT: usize = 7_000;
    let duplicates = (0..COUNT).map(|at| Node::new("Erf", &["scaled"], &[&format!("erf{at}")]));
    let gate = [Node::new("Add", &["erf0", "one"], &["gate"]), Node::new("Mul", &["x", "gate"], &["gated"])];
    let gelus = (0..COUNT).map(|at| Node::new("Mul", &["gated", "half"], &[&format!("gelu{at}")]));
    let mut nodes: Vec<Node> = [Node::new("Mul", &["x", "root"], &["scaled"])]
        .into_iter()
        .chain(duplicates)
        .chain(gate)
        .chain(gelus)
        .collect();
    nodes.push(Node {
        inputs: nodes.iter().map(|node| node.output(0).into()).collect(),
        ..Node::new("Sum", &[], &["y"])
    });
    let scalar = |value: f64| Tensor::scalar(DType::F32, value);
    let weights = named([("root", scalar(0.5_f64.sqrt())), ("one", scalar(1.0)), ("half", scalar(0.5))]);
    let mut source = model_of(nodes, &x(&[2]), weights, 20);
    // As outputs, they do not merge too.
    source.graph.outputs.extend((0..COUNT).map(|at| ValueInfo::fixed(&format!("gelu{at}"), DType::F32, &[2])));
    let built = build(&source, Optimize::O2, Precision::Source, None);
    let fused: Vec<&Node> = built.graph.nodes.iter().filter(|node| node.op == "Gelu").collect();
    assert_eq!((fused.len(), fused[0].provenance.origins().len()), (COUNT, COUNT + 4));
}

#[test]
fn a_deep_graph_s_waypoints_come_from_the_nodes_that_they_mark() {
    let feeds = named([("0", ones(&[1]))]);
    let chain = (0..20_000).map(|at: usize| Node::new("Tanh", &[&at.to_string()], &[&(at + 1).to_string()]));
    let source = model_of(chain.collect(), &feeds, named([]), 17);
    let lowered = for_cpu(&build(&source, Optimize::O2, Precision::Source, Some(20)), &feeds);
    assert_accounted_for(&source, &lowered, "a chain");
    assert_eq!(ids(&lowered)[..20_000], ids(&source));
    assert_eq!(SourceNodes::of(&source.graph).labels(&lowered.graph.nodes[20_000]), ["1000"]);
}
