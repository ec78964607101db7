//! Past outcomes as lines of a list, and several runs as one table.

use contract::format::{counted, duration};
use contract::reports::{Outcome, Purpose, Quality, Report, Sweep, Throughput};

use crate::sweep::figures;
use crate::table::Cell;

/// What was run: the model, where, which build, and at which sizes.
pub fn subject_line(outcome: &Outcome) -> String {
    let first_cell = || outcome.sweep()?.cells.iter().find_map(|cell| cell.report.as_ref());
    let mut parts = vec![outcome.model().label()];
    if let Some(run) = outcome.report().or_else(first_cell) {
        parts.extend([run.where_it_ran(), run.optimized_as(), run.build.arithmetic.clone(), run.shapes()]);
        parts.extend((!run.modules.is_empty()).then(|| format!("{} modules", run.modules.len())));
        parts.extend((!run.operators.is_empty()).then(|| "operators timed".into()));
    }
    parts.retain(|part| !part.is_empty());
    parts.join(" · ")
}

/// Where a run was, of which build, at which sizes and on which data.
pub fn run_line(report: &Report) -> String {
    let data = if report.simulated { String::new() } else { crate::quality::data_line(report) };
    let rounding =
        if report.config.export.has_calibrated_rounding() && !report.simulated { "calibrated rounding" } else { "" };
    let parts = [
        report.where_it_ran(),
        report.optimized_as(),
        report.build.arithmetic.clone(),
        rounding.into(),
        report.shapes(),
        data,
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

/// What was found.
pub fn headline(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Report(run) if run.simulated => format!("simulated: about {}", duration(run.latency_ms.mean)),
        Outcome::Report(run) if run.generation.is_some() || run.stream.is_some() => {
            let figures = crate::workloads::figures(run).into_iter().take(2);
            Vec::from_iter(figures.map(|(title, figure, _)| format!("{} {figure}", title.to_lowercase()))).join(", ")
        }
        Outcome::Report(run) => run.mean_ms().map_or("not timed".into(), |ms| format!("mean {}", duration(ms))),
        Outcome::Sweep(sweep) if sweep.is_cancelled() => {
            format!("{}, stopped after {}", sweep_headline(sweep), counted(sweep.finished(), "cell"))
        }
        Outcome::Sweep(sweep) => sweep_headline(sweep),
    }
}

fn sweep_headline(sweep: &Sweep) -> String {
    match (sweep.purpose, sweep.comparison(), sweep.winner()) {
        (_, Some(found), _) => format!("{}: {}, {}", sweep.cells[1].label(), found.verdict, figures(&found)),
        (_, _, Some((_, winner))) => format!("best build: {}", winner.label()),
        (Purpose::Compare, ..) => "a comparison with no verdict".into(),
        (Purpose::FindBest { .. }, ..) => "a search with no winner".into(),
        (Purpose::Sweep, ..) => format!("a sweep of {} cells", sweep.cells.len()),
    }
}

/// The runs of an outcome, under its name: a benchmark's own, a search's winner's, or else each measured cell's.
pub fn reports(outcome: &Outcome) -> Vec<Report> {
    let named = |run: Report| Report { name: outcome.name().map(String::from), ..run };
    let Some(sweep) = outcome.sweep() else { return outcome.report().cloned().map(named).into_iter().collect() };
    let listed = sweep.measured().filter(|(cell, ..)| sweep.winner().is_none_or(|(winner, _)| winner == *cell));
    listed.map(|(_, _, report, ms)| named(at_latency(report, ms))).collect()
}

/// A cell's own samples hold the machine's slow spells, which the sweep's table has taken out.
fn at_latency(report: &Report, median_ms: f64) -> Report {
    let factor = median_ms / stats::median(&report.samples_ms);
    let mut scaled = report.clone().with_samples(report.samples_ms.iter().map(|ms| ms * factor).collect());
    scaled.throughput = Throughput::new(&report.inputs, median_ms);
    if let Some(made) = &mut scaled.generation {
        made.first_token_ms *= factor;
        made.tokens_per_second = made.tokens_per_second.map(|rate| rate / factor);
    }
    scaled.stream.iter_mut().for_each(|stream| stream.p99_ms *= factor);
    scaled
}

/// A header, and a row for each report.
pub fn table(reports: &[Report]) -> Vec<Vec<Cell>> {
    type Column = (&'static str, fn(&Report) -> Cell);
    let columns: [Column; 28] = [
        ("model", |r| r.model.name.as_str().into()),
        ("run", |r| r.name.as_ref().unwrap_or(&r.created).as_str().into()),
        ("kind", |r| if r.simulated { "simulated" } else { "measured" }.into()),
        ("ran on", |r| r.where_it_ran().into()),
        ("optimize", |r| r.optimized_as().into()),
        ("arithmetic", |r| r.build.arithmetic.as_str().into()),
        ("shapes", |r| r.shapes().into()),
        ("mean ms", |r| r.mean_ms().into()),
        ("p50 ms", |r| r.latency_ms.p50.into()),
        ("p95 ms", |r| r.latency_ms.p95.into()),
        ("throughput", |r| r.throughput.value.into()),
        ("unit", |r| r.throughput.unit.as_str().into()),
        ("built MB", |r| (!r.simulated).then_some(r.build.file_bytes as f64 / 1e6).into()),
        ("check", |r| r.check.status.to_string().into()),
        ("build error", |r| r.check.build_error.as_ref().map(|error| error.relative_error).into()),
        ("browser", |r| r.environment.browser.as_str().into()),
        ("model hash", |r| r.model.short_hash().into()),
        ("agreement", |r| r.quality.as_ref().and_then(|quality| quality.agreement).into()),
        ("judged on", |r| r.quality.as_ref().map(Quality::judged_on).into()),
        ("timed on", |r| r.timed_on_words().into()),
        ("adapter", |r| r.environment.adapter.as_ref().map(ToString::to_string).into()),
        ("cores", |r| r.environment.cores.to_string().into()),
        ("first token ms", |r| r.generation.as_ref().map(|made| made.first_token_ms).into()),
        ("decode tokens/s", |r| r.generation.as_ref().and_then(|made| made.tokens_per_second).into()),
        ("real-time factor", |r| r.real_time_factor.into()),
        ("chunk p99 ms", |r| r.stream.as_ref().map(|stream| stream.p99_ms).into()),
        ("first visit ms", |r| r.first_answer_ms.map(|own| own.first_visit).into()),
        ("return visit ms", |r| r.first_answer_ms.map(|own| own.return_visit).into()),
    ];
    let rows = reports.iter().map(|report| columns.iter().map(|(_, cell)| cell(report)).collect());
    std::iter::once(columns.iter().map(|&(title, _)| title.into()).collect()).chain(rows).collect()
}
