//! Several runs as one table.

use contract::report::Report;

use crate::table::Cell;

/// A header, and a row for each report.
pub fn table(reports: &[&Report]) -> Vec<Vec<Cell>> {
    type Column = (&'static str, fn(&Report) -> Cell);
    let columns: [Column; 16] = [
        ("model", |r| r.model.name.as_str().into()),
        ("run", |r| r.name.as_ref().unwrap_or(&r.created).as_str().into()),
        ("kind", |r| if r.simulated { "simulated" } else { "measured" }.into()),
        ("ran on", |r| r.where_it_ran().into()),
        ("optimize", |r| r.config.export.optimize.to_string().into()),
        ("arithmetic", |r| r.build.arithmetic.as_str().into()),
        ("shapes", |r| r.shapes().into()),
        ("mean ms", |r| r.latency_ms.mean.into()),
        ("p50 ms", |r| r.latency_ms.p50.into()),
        ("p95 ms", |r| r.latency_ms.p95.into()),
        ("throughput", |r| r.throughput.value.into()),
        ("unit", |r| r.throughput.unit.as_str().into()),
        ("built MB", |r| (!r.simulated).then_some(r.build.file_bytes as f64 / 1e6).into()),
        ("check", |r| r.check.status.to_string().into()),
        ("build error", |r| r.check.build_error.as_ref().map(|error| error.relative_error).into()),
        ("browser", |r| r.environment.browser.as_str().into()),
    ];
    let rows = reports.iter().map(|report| columns.iter().map(|(_, cell)| cell(report)).collect());
    std::iter::once(columns.iter().map(|&(title, _)| title.into()).collect()).chain(rows).collect()
}
