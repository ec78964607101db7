use contract::reports::{Divergence, NodePlacement, OperatorProfile, OperatorRole, OperatorTime, Report, Spot};
use contract::settings::{Device, Precision};

use super::*;

/// Each is a module, an operator and a time.
fn profile(rows: &[(&str, &str, f64)]) -> Report {
    let row = |&(module, op, ms): &(&str, &str, f64)| OperatorTime {
        name: format!("{module}/{op}"),
        sources: vec![format!("{module}/{op}")],
        module: module.into(),
        op: op.into(),
        device: Device::Cpu,
        flops: Some(2_000_000),
        ms,
        ..OperatorTime::default()
    };
    let sum_ms = rows.iter().map(|row| row.2).sum();
    let operator_profile = Some(OperatorProfile { sum_ms, whole_ms: sum_ms, ..OperatorProfile::default() });
    Report {
        operators: rows.iter().map(row).collect(),
        operator_profile,
        device: Device::Cpu,
        threads: 1,
        ..Report::default()
    }
}

fn slow() -> Report {
    profile(&[("layer.0.up", "MatMul", 3.0), ("layer.0.act", "Gelu", 4.0), ("layer.1.up", "MatMul", 3.0)])
}

#[test]
fn the_findings_name_the_slowest_type_and_what_was_measured_to_help() {
    let mut quick =
        profile(&[("layer.0.up", "MatMul", 1.0), ("layer.0.act", "Gelu", 4.0), ("layer.1.up", "MatMul", 1.0)]);
    quick.config.export.dtype = Precision::Int8;
    assert_eq!(
        findings(&slow(), &[&quick]),
        [
            "MatMul takes the most time: 60.0%, or 6.00 ms in 2 kernels, at 0.667 GFLOP/s.",
            "A run at another time (rten on the CPU, 1 thread, dtype int8, O1) took 6.00 ms against 10.0 ms, and gained most in layer.*.up.",
            "The slowest single kernel is layer.0.act/Gelu (Gelu), with 40.0%, or 4.00 ms.",
        ]
    );
    let mut elsewhere = quick.clone();
    elsewhere.environment.cores = 64;
    let same_build_on_a_quiet_day = Report { config: Default::default(), ..quick };
    assert_eq!(findings(&slow(), &[&elsewhere, &same_build_on_a_quiet_day]).len(), 2);
}

#[test]
fn an_error_and_work_on_the_cpu_come_before_the_rest() {
    let mut report =
        profile(&[("a", "MatMulInteger", 3.0), ("b", "Gather", 1.0), ("c", "MemcpyToHost", 2.0), ("d", "Add", 1.0)]);
    report.operators[1].role = OperatorRole::Shape;
    report.operators[2].role = OperatorRole::Copy;
    report.operators[2].device = Device::Webgpu;
    report.operators[3].device = Device::Webgpu;
    report.placement = Some(NodePlacement::of(&report.operators));
    let spot = Some(Spot { node: "n".into(), op: "Sqrt".into(), ..Spot::default() });
    report.divergence =
        Some(Divergence { first_nan: spot.clone(), first_departure: spot, ..Divergence::default() }.into());
    let on_cpu = "1 of 4 nodes do real work on the CPU, above all MatMulInteger: they take 3.00 ms, and the copies at least 2.00 ms.";
    assert_eq!(findings(&report, &[])[1..], ["The first NaN comes from n (Sqrt).", on_cpu]);
}

#[test]
fn modules_are_paired_at_a_level_with_or_without_their_repeats() {
    let ours = slow();
    let theirs = profile(&[("layer.0.up", "MatMul", 2.5), ("", "Transpose", 1.0)]);
    let paired = |depth, joins| {
        let pairings = Pairing::of([&ours.operators, &theirs.operators], depth, joins);
        Vec::from_iter(pairings.into_iter().map(|pairing| format!("{} {:?}", pairing.module, pairing.ms)))
    };
    assert_eq!(paired(2, false), ["layer.0 [7.0, 2.5]", "layer.1 [3.0, 0.0]", "(in no module) [0.0, 1.0]"]);
    assert_eq!(paired(3, true)[..2], ["layer.*.act [4.0, 0.0]", "layer.*.up [6.0, 2.5]"]);
}

#[test]
fn the_exports_keep_names_as_text_and_lay_the_kernels_end_to_end() {
    let report = profile(&[("=cmd", "MatMul", 0.25), ("=cmd", "Add", 0.5)]);
    assert_eq!(
        to_csv(&report.operators).lines().nth(2),
        Some("'=cmd/Add,Add,'=cmd,cpu,work,,0.5,0.6666666666666666,2000000,,4,1,'=cmd/Add")
    );
    let trace: serde_json::Value = serde_json::from_str(&to_trace(&report)).unwrap();
    let slices = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    let slices = Vec::from_iter(
        slices.map(|event| format!("{} {} {} {}", event["tid"], event["name"], event["ts"], event["dur"])),
    );
    assert_eq!(slices, [r#"1 "=cmd" 0.0 750.0"#, r#"2 "MatMul" 0.0 250.0"#, r#"2 "Add" 250.0 500.0"#]);
}

#[test]
fn where_timing_outweighs_the_work_many_quick_kernels_are_not_called_the_slowest() {
    let mut report =
        profile(&[[("a", "Reshape", 0.011); 1000].as_slice(), &[("b", "FusedConv", 5.0), ("c", "Conv", 3.0)]].concat());
    report.operator_profile.as_mut().unwrap().whole_ms = 9.0;
    assert_eq!(findings(&report, &[])[0], "Conv takes the most time: 8.00 ms in 2 kernels, at 0.500 GFLOP/s.");
}
