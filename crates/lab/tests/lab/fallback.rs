use contract::check::CheckStatus;
use contract::config::Device;
use contract::engines::EngineKind;
use contract::failure::Failure;
use contract::report::Adapter;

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
        let fake = Fake::new(setup);
        let report = fake.report(&format!("device=webgpu&{query}"));
        assert!(report.fallback.as_ref().is_some_and(|fallback| fallback.starts_with(reason)), "{:?}", report.fallback);
        assert_eq!(
            (report.device, report.check.status, report.samples_ms.len()),
            (Device::Cpu, CheckStatus::Passed, 20)
        );
        assert!(report.latency_ms.min >= Some(INFERENCE_MS) && report.gpu_floor_ms.is_none(), "{reason}");
        assert_eq!(fake.most_workers.get(), 2, "{reason}");
    }
}

#[test]
fn auto_takes_a_hardware_adapter_and_leaves_a_software_one() {
    let hardware = Fake::usual().report("");
    assert_eq!((hardware.engine, hardware.threads, hardware.fallback), (EngineKind::Wonnx, 1, None));
    let adapter = Some(Adapter { software: true, ..Adapter::default() });
    let fake = Fake::new(Setup { adapter, ..Setup::default() });
    let (auto, asked) = (fake.report(""), fake.report("device=webgpu"));
    assert_eq!((auto.engine, &auto.fallback, kinds(&auto.warnings)), (EngineKind::Rten, &None, vec!["auto-cpu"]));
    assert_eq!((asked.engine, kinds(&asked.warnings)), (EngineKind::Wonnx, vec!["software-adapter"]));
}

#[test]
fn a_refusal_is_not_tried_again_on_the_cpu() {
    let fake = Fake::usual();
    assert_eq!(fake.failure("device=webgpu&dtype=bf16"), Failure::Refused("No bf16.".into()));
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
