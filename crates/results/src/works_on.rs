//! Where a build works: as a table, in sentences, and as a gate.

use contract::format::duration;
use contract::reports::{Gate, Report, Sweep, Works, WorksOn};
use contract::settings::{Device, JobKind, OrtTarget, short_version};

pub const HEADER: [&str; 6] = ["You ship", "ONNX Runtime", "Device", "Result", "Time", "Why"];

fn device_name(device: Device) -> &'static str {
    if device.uses_gpu() { "WebGPU" } else { "CPU" }
}

fn place(row: &WorksOn) -> String {
    format!("{} on {}", row.ort.title(), if row.device.uses_gpu() { "WebGPU" } else { "the CPU" })
}

/// Its reason and its node.
pub fn cause(row: &WorksOn) -> String {
    let node = row.node.as_ref().map(|node| format!("The first node to depart is {node}."));
    Vec::from_iter(row.reason.clone().into_iter().chain(node)).join(" ")
}

fn why(row: &WorksOn) -> String {
    let fix = row.fix.as_ref().map(|(name, value)| format!(" Set {name} to {value}."));
    cause(row) + &fix.unwrap_or_default()
}

pub fn sentence(row: &WorksOn) -> String {
    format!("{}: {}. {}", place(row), row.status, why(row)).trim_end().into()
}

/// Under [`HEADER`].
pub fn cells(report: &Report, row: &WorksOn) -> [String; 6] {
    let is_software = row.device.uses_gpu() && report.environment.adapter.as_ref().is_some_and(|own| own.software);
    [
        row.ort.title().into(),
        short_version(&row.version).into(),
        format!("{}{}", device_name(row.device), if is_software { " (software)" } else { "" }),
        row.status.to_string(),
        row.p50_ms.map_or("–".into(), duration),
        why(row),
    ]
}

/// What goes under the table.
pub fn note(report: &Report) -> String {
    let of_adapter = match &report.environment.adapter {
        None => " This browser has no WebGPU, so that was not tried.",
        Some(adapter) if adapter.software && report.works_on.iter().any(|row| row.device.uses_gpu()) => {
            " A software adapter's times say nothing about a GPU."
        }
        Some(_) => "",
    };
    format!("Each row was given the file that you download. To compare times closely, vary ort in a sweep.{of_adapter}")
}

/// Those that have a table. Of a search, only the winners: a table of any other says why it was dropped, as its row does.
pub fn cells_to_show(sweep: &Sweep) -> Vec<(usize, &Report)> {
    let is_shown = |at: usize| sweep.kind() != JobKind::Best || sweep.recommendations().any(|best| best.cell == at);
    let reports = sweep.cells.iter().enumerate().filter_map(|(at, cell)| Some((at, cell.report.as_ref()?)));
    reports.filter(|&(at, report)| is_shown(at) && !report.works_on.is_empty()).collect()
}

/// `None` unless `must-work-on` is set. Its value is the number of places where the build is not known to be right.
pub fn gate(report: &Report) -> Option<Gate> {
    let targets = &report.config.must_work_on;
    let rows_of = |target: &OrtTarget| {
        let has_webgpu = target.ort.served().is_none_or(|build| build.has_webgpu());
        let is_meant = |row: &&WorksOn| row.ort == target.ort && target.includes(row.device, has_webgpu);
        Vec::from_iter(report.works_on.iter().filter(is_meant))
    };
    let untried = targets.iter().filter(|target| rows_of(target).is_empty());
    let untried = untried.map(|target| format!("{target} could not be tried in this browser."));
    let rows = Vec::from_iter(targets.iter().flat_map(rows_of));
    let faults = rows.iter().filter(|row| row.status != Works::Right).map(|row| sentence(row));
    let faults = Vec::from_iter(faults.chain(untried));
    let reason = match faults.is_empty() {
        true => format!("The outputs are right with {}.", Vec::from_iter(rows.into_iter().map(place)).join(", ")),
        false => faults.join(" "),
    };
    let value = Some(faults.len() as f64);
    (!targets.is_empty()).then(|| Gate {
        name: "must-work-on".into(),
        limit: 0.0,
        value,
        passed: faults.is_empty(),
        reason,
    })
}
