use contract::protocol::Failure;
use contract::reports::{Adapter, CheckStatus, Remedy};
use contract::settings::{Device, EngineKind};
use runner::Optimizer;

use crate::fake::*;

#[test]
fn whatever_goes_wrong_on_webgpu_ends_on_the_cpu_with_the_reason() {
    let faulty = |engine_fault| Setup { engine_fault, ..Setup::default() };
    let cases = [
        (Setup { adapter: None, ..Setup::default() }, "", "WebGPU is not available: there is none."),
        // The builder's answer is still on its way when this call is dropped.
        (Setup { missing_role: "wonnx", ..Setup::default() }, "", "The worker of wonnx could not be loaded (404)."),
        (Setup::default(), "runtime=onnxruntime&dtype=fp16", "onnxruntime needs shader-f16"),
        (faulty(|at| at.webgpu.then_some(Fault::Error)), "", "wonnx failed: on cue."),
        (
            faulty(|at| at.webgpu.then_some(Fault::Crash)),
            "runtime=onnxruntime",
            "The worker of onnxruntime crashed (on cue).",
        ),
        (faulty(|at| at.webgpu.then_some(Fault::WrongOutputs)), "", "wonnx failed the output check. Output \"y\""),
        (
            faulty(|at| (at.webgpu && at.runs > 9).then_some(Fault::Error)),
            "",
            "wonnx went wrong while it was timed. wonnx failed",
        ),
        (
            faulty(|at| (at.webgpu && at.runs > 9).then_some(Fault::WrongOutputs)),
            "",
            "wonnx went wrong while it was timed. Output",
        ),
    ];
    for (setup, query, reason) in cases {
        let fake = Fake::new(setup.without_first_answer());
        let report = fake.report(&format!("device=webgpu&{query}"));
        assert!(report.fallback.as_ref().is_some_and(|fallback| fallback.starts_with(reason)), "{:?}", report.fallback);
        assert_eq!(
            (report.device, report.check.status, report.samples_ms.len()),
            (Device::Cpu, CheckStatus::Passed, 20)
        );
        assert!(report.latency_ms.min >= Some(INFERENCE_MS) && report.gpu_floor_ms.is_none(), "{reason}");
        // An fp16 build has a copy that rounds as fp16 does.
        assert_eq!(fake.most_workers.get(), 2 + usize::from(query.contains("fp16")), "{reason}");
    }
}

#[test]
fn auto_takes_a_hardware_adapter_and_leaves_a_software_one() {
    let hardware = Fake::usual().report("");
    assert_eq!((hardware.engine, hardware.threads, hardware.fallback), (EngineKind::Wonnx, 1, None));
    let adapter = Some(Adapter { software: true, ..Adapter::default() });
    let fake = Fake::new(Setup { adapter, ..Setup::default() });
    let auto = fake.report("");
    let asked = fake.report("device=webgpu");
    assert_eq!((auto.engine, &auto.fallback, kinds(&auto.warnings)), (EngineKind::Rten, &None, vec!["auto-cpu"]));
    assert_eq!((asked.engine, kinds(&asked.warnings)), (EngineKind::Wonnx, vec!["software-adapter"]));
}

#[test]
fn a_refusal_is_not_tried_again_on_the_cpu() {
    let fake = Fake::usual();
    assert_eq!(fake.failure("device=webgpu&dtype=bf16"), Failure::Refused("No bf16.".into(), None));
    assert_eq!(fake.requests.take().iter().filter(|request| *request == "Build").count(), 1);
}

#[test]
fn without_threads_it_runs_on_one_and_says_why() {
    let setups =
        [Setup { missing_role: "rten-threads", ..Setup::default() }, Setup { isolated: false, ..Setup::default() }];
    for (setup, words) in setups.into_iter().zip(["did not start", "not cross-origin isolated"]) {
        let report = Fake::new(setup).report("device=cpu");
        assert_eq!((report.threads, kinds(&report.warnings)), (1, vec!["one-thread"]));
        assert!(report.warnings[0].message().contains(words));
    }
}

#[test]
fn what_fails_with_the_optimizer_is_tried_without() {
    let faults: [fn(&Moment) -> Option<Fault>; 3] = [
        |at| (at.optimizer != Optimizer::Off).then_some(Fault::WrongOutputs),
        |at| (at.optimizer != Optimizer::Off).then_some(Fault::Error),
        |at| (at.optimizer != Optimizer::Off).then_some(Fault::Crash),
    ];
    for engine_fault in faults {
        let report = Fake::new(Setup { engine_fault, ..Setup::default() }).report("device=cpu");
        assert_eq!((report.engine, report.engine_optimize), (EngineKind::Rten, Some(Optimizer::Off)));
        assert_eq!((report.check.status, kinds(&report.warnings)), (CheckStatus::Passed, vec!["optimizer-off"]));
    }
}

#[test]
fn a_benchmark_leaves_a_faulty_rten_for_onnx_runtime_and_a_sweep_does_not() {
    let engine_fault = |at: &Moment| (at.target.engine == EngineKind::Rten).then_some(Fault::WrongOutputs);
    let fake = Fake::new(Setup { engine_fault, ..Setup::default() });
    let report = fake.report("device=cpu");
    assert_eq!((report.engine, report.check.status), (EngineKind::Onnxruntime, CheckStatus::Passed));
    assert!(report.fallback.unwrap().starts_with("rten failed the output check."));
    let cells = fake.sweep("job=sweep&vary.runtime=rust,onnxruntime").cells;
    assert!(cells[0].report.as_ref().is_none_or(|report| report.engine == EngineKind::Rten));
}

#[test]
fn a_model_that_no_engine_has_room_for_is_refused_before_it_is_traced() {
    let fake = Fake::usual();
    assert_eq!(fake.failure("model=a/huge&device=cpu").remedy(), Some(Remedy::FewerWeights));
    assert_eq!(fake.requests.take(), ["Parse", "Open"]);
    assert_eq!(fake.report("model=a/huge&device=cpu&dtype=int8").check.status, CheckStatus::Passed);
}
