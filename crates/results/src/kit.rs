//! The description of a build, which the module in its folder reads: see `public/kit`.

use contract::reports::{Fill, PlannedInput, Port, Report};
use contract::settings::{Device, Lowering, Values};
use serde_json::json;
use tensor::DType;

use crate::names::built_model;
use crate::shipping::inputs_to_hand_out;

/// Whether the folder could reproduce that result: one inference of one file, on the Rust CPU engine.
pub fn applies_to(report: &Report) -> bool {
    let is_alone = report.parts.is_empty() && !report.config.work.is_whole();
    report.engine.row().lowering == Lowering::Cpu && report.device == Device::Cpu && is_alone && !report.simulated
}

pub fn folder(report: &Report) -> String {
    built_model(report).trim_end_matches(".onnx").into()
}

fn type_name(dtype: DType) -> &'static str {
    match (dtype, dtype.on_cpu()) {
        (DType::I64, _) => "int64",
        (DType::Bool, _) => "bool",
        (_, DType::I32) => "int32",
        (_, DType::I8) => "int8",
        (_, DType::U8) => "uint8",
        _ => "float32",
    }
}

/// With `is_fixed` the build runs only at the sizes that were timed.
pub fn description(report: &Report, load: &runner::LoadOptions, is_fixed: bool) -> String {
    let input = |PlannedInput { name, dtype, shape, fill }: &PlannedInput| {
        // What the user brought is theirs, so only a setting such as a sample rate is passed on.
        let fill = match fill {
            Fill::Values(Values::List(list)) => list.first().copied(),
            Fill::Values(Values::Range(low, _)) => Some(*low),
            _ => None,
        };
        let fill = fill.unwrap_or(1.0);
        json!({ "name": name, "type": type_name(*dtype), "dims": shape, "fill": if dtype.is_float() { fill } else { fill.trunc() } })
    };
    let output = |port: &Port| json!({ "name": port.name, "type": type_name(port.dtype) });
    let description = json!({
        "name": folder(report),
        "inputs": Vec::from_iter(inputs_to_hand_out(report).iter().map(input)),
        "outputs": Vec::from_iter(report.model.summary.outputs.iter().map(output)),
        "isFixed": is_fixed,
        "load": load,
        "timed": { "ms": report.latency_ms.p50, "threads": report.threads },
    });
    format!("{description:#}")
}
