//! A report's operators as files for other tools.

use std::collections::HashMap;

use contract::reports::{OperatorTime, Report};
use contract::settings::Device;
use serde_json::json;
use strum::VariantArray;

use super::Column;
use crate::table::{self, Cell};

/// In the order that they ran.
pub fn to_csv(operators: &[OperatorTime]) -> String {
    let has_steps = operators.iter().any(|row| row.step.is_some());
    let mut sums_ms: HashMap<&Option<String>, f64> = HashMap::new();
    operators.iter().for_each(|row| *sums_ms.entry(&row.step).or_default() += row.ms);
    let header = "name,op,module,device,role,shapes,ms,share,FLOPs,bytes,GFLOP/s,kernels,sources";
    let row = |row: &OperatorTime| {
        let texts = [&row.name, &row.op, &row.module, &row.device.to_string(), &row.role.to_string(), &row.shapes];
        let mut cells = Vec::from(texts.map(|text| Cell::from(text.as_str())));
        cells.extend(Column::VARIANTS.iter().map(|column| Cell::from(column.value(row, sums_ms[&row.step]))));
        cells.extend([(row.kernels() as f64).into(), row.sources.join("; ").into()]);
        cells.extend(row.step.clone().map(Cell::from));
        cells
    };
    let header = header.split(',').chain(has_steps.then_some("step")).map(Cell::from).collect();
    table::to_csv(&Vec::from_iter([header].into_iter().chain(operators.iter().map(row))))
}

/// A Chrome trace of one typical run: the kernels end to end, on a track for each device, with their modules on another.
/// Of a workload it has each step once.
pub fn to_trace(report: &Report) -> String {
    const TRACKS: [&str; 4] = ["Modules", "CPU", "GPU", "Steps"];
    let title = format!("{}, {}", report.model.name, report.where_it_ran());
    let mut events = vec![json!({ "ph": "M", "pid": 1, "name": "process_name", "args": { "name": title } })];
    let track =
        |(at, name)| json!({ "ph": "M", "pid": 1, "tid": at + 1, "name": "thread_name", "args": { "name": name } });
    events.extend(TRACKS.iter().take(if report.steps.is_empty() { 3 } else { 4 }).enumerate().map(track));
    // In whole nanoseconds, so that rounding lets no slice overlap the next.
    let nanoseconds = |row: &OperatorTime| (row.ms * 1e6).round();
    let slice = |track: usize, name: &str, start: f64, length: f64| json!({ "ph": "X", "pid": 1, "tid": track + 1, "name": name, "ts": start / 1e3, "dur": length / 1e3 });
    let mut now = 0.0;
    for rows in report.operators.chunk_by(|a, b| a.step == b.step) {
        let length = rows.iter().map(nanoseconds).sum();
        events.extend(rows[0].step.as_ref().map(|step| slice(3, step, now, length)));
        now += length;
    }
    now = 0.0;
    for rows in report.operators.chunk_by(|a, b| (&a.step, &a.module) == (&b.step, &b.module)) {
        let module = Some(&rows[0].module).filter(|module| !module.is_empty());
        events.extend(module.map(|module| slice(0, module, now, rows.iter().map(nanoseconds).sum())));
        for row in rows {
            let mut event = slice(1 + usize::from(row.device == Device::Webgpu), &row.op, now, nanoseconds(row));
            event["cat"] = json!(row.role);
            event["args"] = json!({ "node": row.name, "sources": row.sources, "shapes": row.shapes, "flops": row.flops, "bytes": row.bytes });
            events.push(event);
            now += nanoseconds(row);
        }
    }
    json!({ "traceEvents": events, "displayTimeUnit": "ms" }).to_string()
}
