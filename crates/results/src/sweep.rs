//! A sweep as tables, curves and words.

use contract::format::number;
use contract::reports::{Cell, Quality, Report, State, Sweep, settings_label};
use contract::settings::is_size;
use indexmap::IndexMap;
use stats::{Comparison, NOISE_BAND, Verdict};

use crate::table;

/// The cells that differ only in the size along one axis, smallest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Curve {
    pub label: String,
    /// The size, the latency in milliseconds, and the throughput.
    pub points: Vec<(f64, f64, f64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TradeOff {
    pub cell: usize,
    pub latency_ms: f64,
    pub cost: f64,
    /// Whether no other cell that does the same work is as good in both, and better in one beyond the noise.
    pub is_best: bool,
}

fn throughput(report: &Report, latency_ms: f64) -> f64 {
    report.inputs.items_per_run as f64 * 1000.0 / latency_ms
}

/// The settings that are sizes and were measured at more than one value.
pub fn size_axes(sweep: &Sweep) -> Vec<String> {
    let names = sweep.cells.iter().take(1).flat_map(|cell| &cell.settings).map(|(name, _)| name);
    names.filter(|name| is_size(name) && curves(sweep, name).iter().any(|c| c.points.len() > 1)).cloned().collect()
}

pub fn curves(sweep: &Sweep, axis: &str) -> Vec<Curve> {
    let mut curves: IndexMap<String, Vec<(f64, f64, f64)>> = IndexMap::new();
    for (_, cell, report, ms) in sweep.measured() {
        let points =
            curves.entry(settings_label(cell.settings.iter().filter(|(name, _)| name != axis), "")).or_default();
        points.extend(cell.setting(axis).and_then(|size| Some((size.parse().ok()?, ms, throughput(report, ms)))));
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    curves.into_iter().map(|(label, points)| Curve { label, points }).collect()
}

pub fn by_error(sweep: &Sweep) -> Vec<TradeOff> {
    trade_offs(sweep, |index, _| sweep.cells[index].error)
}

pub fn by_file_size(sweep: &Sweep) -> Vec<TradeOff> {
    trade_offs(sweep, |_, report| Some(report.build.file_bytes as f64))
}

/// Among the cells that do the same work as the first, since less work is no better trade.
fn trade_offs(sweep: &Sweep, cost: impl Fn(usize, &Report) -> Option<f64>) -> Vec<TradeOff> {
    let shapes = |report: &Report| report.inputs.inputs.iter().map(|input| input.shape.clone()).collect::<Vec<_>>();
    let work = sweep.measured().next().map(|(_, _, report, _)| shapes(report));
    let alike = sweep.measured().filter(|(_, _, report, _)| Some(shapes(report)) == work);
    let points: Vec<_> = alike.filter_map(|(cell, _, report, ms)| Some((cell, ms, cost(cell, report)?))).collect();
    let mark = |&(cell, latency_ms, cost): &(usize, f64, f64)| {
        let beats = |&(_, ms, other): &(usize, f64, f64)| {
            (other < cost && ms <= latency_ms) || (other <= cost && ms * NOISE_BAND < latency_ms)
        };
        TradeOff { cell, latency_ms, cost, is_best: !points.iter().any(beats) }
    };
    points.iter().map(mark).collect()
}

/// Such as "1.20 × (1.17 to 1.24)".
pub fn figures(comparison: &Comparison) -> String {
    let Comparison { ratio, interval: (low, high), .. } = *comparison;
    format!("{} × ({} to {})", number(ratio), number(low), number(high))
}

/// The latency and the throughput of a cell that was timed. One that misses a limit was.
pub fn speed(sweep: &Sweep, index: usize) -> Option<(f64, f64)> {
    let cell = Some(&sweep.cells[index]).filter(|cell| matches!(cell.state, State::Measured | State::Dropped(_)))?;
    let ms = sweep.latency_ms(index)?;
    Some((ms, throughput(cell.report.as_ref()?, ms)))
}

pub fn first_visit_ms(cell: &Cell) -> Option<f64> {
    Some(cell.report.as_ref()?.first_answer_ms?.first_visit)
}

/// What became of a cell, in words.
pub fn fate(sweep: &Sweep, index: usize) -> String {
    match (&sweep.cells[index].state, sweep.margin(index)) {
        (State::Measured, Some(margin)) => {
            let verdict = margin.comparison.verdict;
            let other = margin.cell + 1;
            let link = match verdict {
                Verdict::Faster | Verdict::Slower => "than",
                Verdict::Same => "as",
                Verdict::Unclear => "from",
            };
            format!("{verdict} {link} #{other}: {} its time", figures(&margin.comparison))
        }
        (State::Measured, None) => "baseline".into(),
        (State::Waiting, _) => "waiting".into(),
        (State::Running, _) => "running".into(),
        (State::Cancelled, _) => "cancelled".into(),
        (State::Dropped(reason), _) => format!("Dropped. {reason}"),
        (State::Failed(reason), _) => format!("Failed. {reason}"),
    }
}

/// A header, and a row for each cell.
pub fn table(sweep: &Sweep) -> Vec<Vec<table::Cell>> {
    let header = [
        "#",
        "cell",
        "ran on",
        "arithmetic",
        "median ms",
        "throughput",
        "unit",
        "error",
        "built MB",
        "outcome",
        "agreement",
        "judged on",
        "gzipped MB",
        "first visit ms",
        "KL divergence",
    ];
    let row = |(index, cell): (usize, &Cell)| {
        let report = cell.report.as_ref();
        let (ms, throughput) = speed(sweep, index).unzip();
        vec![
            (index + 1).to_string().into(),
            cell.label().into(),
            report.map(Report::where_it_ran).into(),
            report.map(|report| report.build.arithmetic.as_str()).into(),
            ms.into(),
            throughput.into(),
            report.map(|report| report.inputs.unit.as_str()).into(),
            cell.error.into(),
            report.map(|report| report.build.file_bytes as f64 / 1e6).into(),
            fate(sweep, index).into(),
            cell.quality().and_then(|quality| quality.agreement).into(),
            cell.quality().map(Quality::judged_on).into(),
            report.and_then(|report| report.build.gzip_bytes).map(|bytes| bytes as f64 / 1e6).into(),
            first_visit_ms(cell).into(),
            cell.quality().and_then(|quality| quality.details.kl_divergence).into(),
        ]
    };
    std::iter::once(header.map(Into::into).into()).chain(sweep.cells.iter().enumerate().map(row)).collect()
}
