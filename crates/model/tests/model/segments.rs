//! A build in segments gives what it gives whole: with our own kernels, in several of wonnx's sessions, and split.

use contract::settings::Kernels;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use runner::plan::Kind;
use runner::{Engine, LoadOptions};
use tensor::Tensors;
use workbench_model::graph::{Model, Node, ValueInfo};
use workbench_model::lower::segments::Segmented;
use workbench_model::lower::{cpu as for_cpu, gpu};
use workbench_model::rewrite::PassLog;

use crate::lower_support::{for_gpu, run_lowered, run_segments};
use crate::support::{Fixture, assert_close, fixture, fixtures_in, model_of, named, noise, traced};

fn lowered(model: &Model, feeds: &Tensors, kernels: Kernels) -> Segmented {
    let trace = for_cpu::needs_shapes(model).then(|| traced(model, feeds));
    for_cpu::segmented(model, trace.as_ref(), kernels, &mut PassLog::default()).unwrap()
}

fn run(segmented: &Segmented, feeds: &Tensors) -> Result<Tensors, runner::EngineError> {
    let mut engine = cpu::load(segmented.encode().concat(), &LoadOptions::default(), || 0.0)?;
    feeds.iter().try_for_each(|(name, feed)| engine.feed(name, feed))?;
    pollster::block_on(engine.run())?;
    engine.outputs().into_iter().map(|name| Ok((name.clone(), pollster::block_on(engine.read(&name))?))).collect()
}

#[test]
fn our_kernels_take_every_layer_that_is_theirs_and_change_no_answer() {
    let mut tuned = Vec::new();
    for name in ["zoo", "architectures", "operators", "odd-files"].into_iter().flat_map(fixtures_in) {
        let Fixture { model, inputs, outputs, tolerance } = fixture(&name);
        let segmented = lowered(&model, &inputs, Kernels::Tuned);
        assert_close(&run(&segmented, &inputs).unwrap(), &outputs, tolerance, &name);
        assert_eq!(lowered(&model, &inputs, Kernels::Stock).segments.len(), 1);
        let is_theirs = |node: &&Node| {
            let filters = model.graph.weights.get(node.input(1)).map(|filters| &filters.shape[..]);
            let groups = node.int("group").filter(|&groups| groups > 1 && node.op == "Conv");
            node.op == "MatMulInteger"
                || groups.zip(filters).is_some_and(|(groups, shape)| shape[..2] == [groups as usize, 1])
        };
        assert!(segmented.count(Kind::Tuned) >= model.graph.nodes.iter().filter(is_theirs).count(), "{name}");
        tuned.extend((segmented.count(Kind::Tuned) > 0).then_some(name));
    }
    assert!(
        ["zoo/bert-int8", "zoo/mobilenetv2-opset13"].iter().all(|name| tuned.contains(&name.to_string())),
        "{tuned:?}"
    );
}

#[test]
fn a_layer_leaves_out_what_another_node_needs_and_refuses_an_input_that_does_not_fit() {
    let mut rng = Pcg64::seed_from_u64(0);
    let feeds = named([("x", noise(&mut rng, &[1, 3, 6]))]);
    let conv =
        |input, output| Node::new("Conv", &[input, "w"], &[output]).with("group", 3).with("kernel_shape", vec![2]);
    let nodes = vec![
        Node::new("Relu", &["x"], &["shared"]),
        conv("shared", "shown"),
        Node::new("Relu", &["shown"], &["between"]),
        conv("between", "a"),
        Node::new("Relu", &["a"], &["b"]),
        conv("b", "c"),
        Node::new("Add", &["c", "along"], &["d"]),
        Node::new("Concat", &["d", "shared"], &["y"]).with("axis", 2),
    ];
    let mut model =
        model_of(nodes, &feeds, named([("w", noise(&mut rng, &[3, 1, 2])), ("along", noise(&mut rng, &[3]))]), 17);
    model
        .graph
        .outputs
        .extend(["shown", "x", "along"].map(|name| ValueInfo { name: name.into(), ..ValueInfo::default() }));
    model.graph.inputs[0].shape = None;
    let segmented = lowered(&model, &feeds, Kernels::Tuned);
    assert_eq!(segmented.count(Kind::Tuned), 3);
    assert_close(&run(&segmented, &feeds).unwrap(), &traced(&model, &feeds).outputs, 1e-6, "tuned");
    for shape in [&[1, 4, 6][..], &[1, 3, 1], &[3]] {
        let error = run(&segmented, &named([("x", noise(&mut rng, shape))])).unwrap_err();
        assert_eq!(error.to_string(), format!("a convolution of 3 channels cannot take a tensor of shape {shape:?}"));
    }
}

#[test]
fn a_graph_too_deep_for_one_session_is_cut_where_little_passes() {
    let Fixture { model, inputs, outputs, .. } = fixture("pieces/deep");
    let lowered = for_gpu(&model, &inputs).unwrap();
    let sessions = lowered.segmented.count(Kind::Wonnx);
    assert!(sessions > 1 && lowered.segmented.read_backs() <= sessions + 1, "{sessions}");
    assert_close(&run_lowered(&lowered, &inputs), &outputs, 1e-3, "deep");
}

#[test]
fn a_split_has_only_what_wonnx_cannot_run_on_the_cpu() {
    for (name, op) in [("pieces/top-k", "TopK"), ("pieces/loop", "Loop"), ("zoo/bert-int8", "DynamicQuantizeLinear")] {
        let Fixture { model, inputs, outputs, tolerance } = fixture(name);
        let gpu::Lowered { segmented, division, .. } =
            gpu::split(&traced(&model, &inputs), gpu::Shaders::Stock, &mut PassLog::default()).unwrap().unwrap();
        let division = division.unwrap();
        assert_eq!(division.reasons[0].op, op);
        assert!(division.on_cpu == 1 || name.ends_with("int8"), "{division:?}");
        assert_close(&run_segments(&segmented, inputs), &outputs, tolerance, name);
    }
    let Fixture { model, inputs, .. } = fixture("zoo/bert");
    assert!(gpu::split(&traced(&model, &inputs), gpu::Shaders::Stock, &mut PassLog::default()).unwrap().is_none());
}

#[test]
fn what_follows_a_loop_that_values_may_end_stays_on_the_cpu() {
    let Fixture { mut model, inputs, .. } = fixture("pieces/loop");
    let body = model.graph.nodes.iter_mut().flat_map(Node::subgraphs_mut).next().unwrap();
    body.nodes[0] = Node::new("Less", &["least", "most"], &["still"]);
    let extremes = [("ReduceMin", "least"), ("ReduceMax", "most")];
    body.nodes.splice(..0, extremes.map(|(op, name)| Node::new(op, &["sum"], &[name]).with("keepdims", 0)));
    let trace = traced(&model, &inputs);
    let gpu::Lowered { segmented, division, .. } =
        gpu::split(&trace, gpu::Shaders::Stock, &mut PassLog::default()).unwrap().unwrap();
    assert_eq!(division.map(|own| (own.on_cpu, own.reasons.len())), Some((4, 1)));
    assert_close(&run_segments(&segmented, inputs), &trace.outputs, 1e-5, "loop");
}
