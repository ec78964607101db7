//! A build in segments gives what it gives whole: in several of wonnx's sessions, and split.

use runner::plan::Kind;
use workbench_model::graph::Node;
use workbench_model::lower::gpu;
use workbench_model::rewrite::PassLog;

use crate::lower_support::{for_gpu, run_lowered, run_segments};
use crate::support::{Fixture, assert_close, fixture, traced};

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
