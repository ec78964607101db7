use contract::protocol::builder::BuilderRequest;

use crate::fake::*;
use crate::fixtures::*;

#[test]
fn the_headline_and_the_whole_carry_none_of_the_profilers_cost() {
    let plain = Fake::usual().report("device=cpu");
    let report = Fake::usual().report("device=cpu&operators=1");
    assert_eq!(
        (&report.samples_ms, &report.memory, kinds(&report.warnings)),
        (&plain.samples_ms, &plain.memory, vec!["profiler-overhead"])
    );
    let profile = report.operator_profile.unwrap();
    assert_eq!(
        (Some(profile.whole_ms), profile.sum_ms, profile.runs),
        (plain.latency_ms.p50, 2.0 * profile.whole_ms, 10)
    );
    assert!(plain.operators.is_empty() && report.operators.len() == 2 && report.placement.is_none());
}

#[test]
fn every_benchmark_of_onnx_runtime_on_webgpu_counts_its_nodes_on_the_cpu() {
    let report = Fake::usual().report("device=webgpu&runtime=onnxruntime");
    assert_eq!(report.placement.map(|found| (found.on_cpu, found.nodes)), Some((1, 2)));
    assert!(kinds(&report.warnings).contains(&"work-on-cpu") && report.operators.is_empty());
    assert_eq!(Fake::usual().report("device=webgpu").placement, None);
}

#[test]
fn a_profile_that_fails_leaves_the_benchmark_whole() {
    let builder_crashes = |request: &BuilderRequest, _| matches!(request, BuilderRequest::Attribute(_));
    let setups = [
        Setup { engine_fault: |at| (at.runs > 25).then_some(Fault::WrongOutputs), ..Setup::default() },
        Setup { engine_fault: |at| (at.runs > 25).then_some(Fault::Crash), ..Setup::default() },
        Setup { builder_crashes, ..Setup::default() },
    ];
    for setup in setups {
        let report = Fake::new(setup).report("device=cpu&operators=1&warmup=3&reference=rten");
        assert_eq!((kinds(&report.warnings), report.samples_ms.len()), (vec!["operators-failed"], 20));
        assert!(report.operators.is_empty() && report.check.failure().is_none());
    }
}

#[test]
fn the_start_of_an_error_is_sought_only_where_there_may_be_one() {
    let is_sought = |query: &str| kinds(&Fake::usual().report(query).warnings).contains(&"not-located");
    assert_eq!(["operators=1", "dtype=int8", "operators=1&dtype=int8"].map(is_sought), [false, false, true]);
}

#[test]
fn the_first_nan_is_found() {
    let report = dropped(&["modules/first-nan.onnx"]).report("operators=1&value.x=-1..1");
    assert_eq!(report.divergence.unwrap().first_nan.unwrap().node, "/root/Sqrt");
}

#[test]
fn the_overflowing_node_of_an_fp16_file_is_found() {
    let report = dropped(&["modules/overflow-fp16.onnx"]).report("operators=1");
    let found = report.divergence.unwrap().first_overflow.unwrap();
    assert!(found.node == "/layers.2/dense/MatMul" && found.figure.unwrap() > 65504.0, "{found:?}");
}
