use contract::protocol::builder::BuilderRequest;
use contract::reports::{CheckStatus, Remedy, State};
use contract::settings::{Device, EngineKind, Precision};

use crate::fake::*;

fn crashing(builder_crashes: fn(&BuilderRequest, bool) -> bool) -> Fake {
    Fake::new(Setup { builder_crashes, ..Setup::default() })
}

#[test]
fn a_crash_of_rten_in_the_builder_never_stops_onnx_runtime() {
    let crashes: [fn(&BuilderRequest, bool) -> bool; 3] = [
        |request, is_traced| is_traced && matches!(request, BuilderRequest::Bind(_)),
        |request, is_traced| is_traced && matches!(request, BuilderRequest::Build(_)),
        |request, is_traced| is_traced && matches!(request, BuilderRequest::CheckOutputs(_)),
    ];
    for (crash, device) in crashes.into_iter().flat_map(|crash| [(crash, Device::Cpu), (crash, Device::Webgpu)]) {
        let report = crashing(crash).report(&format!("runtime=onnxruntime&device={device}"));
        assert_eq!((report.device, report.check.status, report.samples_ms.len()), (device, CheckStatus::Unchecked, 20));
        assert_eq!(kinds(&report.warnings), ["no-trace", "work-on-cpu"][..if device == Device::Cpu { 1 } else { 2 }]);
    }
}

#[test]
fn what_needs_the_trace_says_so_and_gives_way_to_what_does_not() {
    let fake = crashing(|request, is_traced| is_traced && matches!(request, BuilderRequest::Bind(_)));
    let report = fake.report("");
    assert_eq!(report.engine, EngineKind::Onnxruntime);
    assert!(report.fallback.unwrap().starts_with("rten needs a trace of the model"));
    let profile = fake.report("runtime=onnxruntime&module=a");
    assert!(
        profile.latency_ms.p50.is_some() && profile.modules[0].problem().unwrap().starts_with("Modules need a trace")
    );
}

#[test]
fn a_failed_run_blames_the_inputs_only_if_the_trace_did_not_run_on_them() {
    let failing = || Setup { engine_fault: |_| Some(Fault::Error), ..Setup::default() };
    let traced = Fake::new(failing()).failure("device=cpu");
    assert_eq!((traced.remedy(), traced.is_the_engines()), (Some(Remedy::OtherBuild), false));
    let builder_crashes = |request: &BuilderRequest, is_traced| is_traced && matches!(request, BuilderRequest::Bind(_));
    let untraced = Fake::new(Setup { builder_crashes, ..failing() }).failure("device=cpu&runtime=onnxruntime");
    assert_eq!((untraced.remedy(), untraced.is_the_engines()), (Some(Remedy::OtherInputs), false));
}

#[test]
fn a_builder_that_always_crashes_ends_the_job() {
    let failure = crashing(|request, _| matches!(request, BuilderRequest::Build(_))).failure("runtime=onnxruntime");
    assert!(failure.cause().starts_with("The worker that reads and builds models crashed"), "{failure}");
}

#[test]
fn a_crash_over_one_build_costs_the_others_neither_their_trace_nor_their_baseline() {
    let for_wonnx = crashing(
        |request, _| matches!(request, BuilderRequest::Build(build) if build.target.engine == EngineKind::Wonnx),
    );
    let report = for_wonnx.report("");
    assert_eq!((report.engine, report.check.status), (EngineKind::Rten, CheckStatus::Passed));

    let fake = crashing(|request, is_traced| {
        is_traced && matches!(request, BuilderRequest::Build(build) if build.target.export.dtype == Precision::Fp16)
    });
    let sweep = fake.sweep("job=sweep&vary.runtime=rust,onnxruntime&vary.dtype=source,fp16,int8");
    let checks: Vec<_> = sweep.cells.iter().map(|cell| Some(cell.report.as_ref()?.check.status.to_string())).collect();
    let expected = [Some("passed"), None, Some("passed"), Some("passed"), Some("unchecked"), Some("passed")];
    assert_eq!(checks.iter().map(Option::as_deref).collect::<Vec<_>>(), expected);
    assert!(matches!(sweep.cells[1].state, State::Failed(_)));
    assert!(sweep.cells[2..].iter().all(|cell| cell.against.is_some_and(|margin| margin.cell == 0)));
}
