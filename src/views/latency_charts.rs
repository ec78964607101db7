//! Latency and throughput, drawn as the samples arrive.

use std::sync::Arc;

use contract::format::{duration, number};
use contract::reports::Report;
use contract::settings::USUAL_ITERATIONS;
use leptos::prelude::*;
use stats::histogram;

use super::chart::{Axis, Chart, Mark, Plot, Scale, Tone};
use super::widgets::rows;

/// More points than a canvas has pixels are drawn as each stretch's fastest and slowest.
const STRETCHES: usize = 400;

#[component]
pub fn LatencyCharts(report: Signal<Arc<Report>>) -> impl IntoView {
    let chart = move |title: &str, plot: fn(&Report) -> Plot, table: fn(&Report) -> Vec<Vec<String>>| {
        view! { <Chart title plot=Signal::derive(move || plot(&report.get())) table=Signal::derive(move || table(&report.get())) /> }
    };
    let simulated = Memo::new(move |_| report.read().simulated);
    let charts = move || {
        let distribution = (!simulated.get()).then(|| chart("Latency distribution", distribution, bin_rows));
        (chart("Latency per run", latency, run_rows), distribution, chart("Throughput", throughput, run_rows))
    };
    view! { <div class="charts">{charts}</div> }
}

fn rate(report: &Report, ms: f64) -> f64 {
    if ms > 0.0 { report.throughput.items_per_run as f64 * 1000.0 / ms } else { 0.0 }
}

fn latency(report: &Report) -> Plot {
    per_run(report, "ms", Tone::Accent, &|ms| ms)
}

fn throughput(report: &Report) -> Plot {
    per_run(report, &report.throughput.unit, Tone::Good, &|ms| rate(report, ms))
}

pub fn extremes(all: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let of_stretch = |stretch: &[(f64, f64)]| {
        let by_value = |a: &&(f64, f64), b: &&(f64, f64)| a.1.total_cmp(&b.1);
        let mut ends: Vec<(f64, f64)> =
            stretch.iter().min_by(by_value).into_iter().chain(stretch.iter().max_by(by_value)).copied().collect();
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        ends.dedup();
        ends
    };
    all.chunks(all.len().div_ceil(STRETCHES).max(1)).flat_map(of_stretch).collect()
}

fn per_run(report: &Report, unit: &str, tone: Tone, value: &dyn Fn(f64) -> f64) -> Plot {
    let mean = value(report.latency_ms.mean);
    if let Some((low, high)) = report.latency_range_ms.map(|(low, high)| (value(low), value(high))) {
        return Plot {
            x: Axis::from_zero(unit, [low, high]),
            y: Axis { range: 0.0..1.0, ..Axis::default() },
            marks: vec![
                Mark::Bar((low, 0.35), (high, 0.65), 0.35, Tone::Second),
                Mark::Line(vec![(mean, 0.25), (mean, 0.75)], Tone::Second),
            ],
            tips: vec![((mean, 0.5), format!("simulated: about {} {unit}", number(mean)))],
            stamp: "SIMULATED".into(),
        };
    }
    let all: Vec<(f64, f64)> =
        report.samples_ms.iter().enumerate().map(|(at, &ms)| (at as f64 + 1.0, value(ms))).collect();
    let points = extremes(&all);
    let last = all.len().max(report.config.iterations.unwrap_or(if report.config.work.is_whole() {
        1
    } else {
        USUAL_ITERATIONS
    })) as f64
        + 0.5;
    let y = Axis::from_zero(unit, points.iter().map(|point| point.1));
    let mut marks = vec![
        Mark::Line(points.clone(), tone),
        Mark::Dots(points.clone(), if points.len() > 100 { 1 } else { 3 }, tone),
    ];
    if !points.is_empty() {
        marks.insert(0, Mark::Line(vec![(0.0, mean), (last, mean)], Tone::Muted));
    }
    let tips = points.iter().map(|&point| (point, format!("run {}: {} {unit}", point.0, number(point.1)))).collect();
    Plot {
        x: Axis { label: "run (the grey line is the mean)".into(), range: 0.0..last, scale: Scale::Whole },
        y,
        marks,
        tips,
        stamp: String::new(),
    }
}

fn distribution(report: &Report) -> Plot {
    let bins = histogram(&report.samples_ms);
    let (low, high) = bins.first().zip(bins.last()).map_or((0.0, 1.0), |(first, last)| (first.0, last.1));
    let y = Axis::from_zero("runs", bins.iter().map(|bin| bin.2 as f64 * 1.15)).whole();
    let bar = |&(from, to, count): &(f64, f64, usize)| {
        Mark::Bar((from, 0.0), (to - (to - from) * 0.06, count as f64), 0.85, Tone::Accent)
    };
    let mut marks: Vec<Mark> = bins.iter().map(bar).collect();
    for (name, ms, height) in [("p50", report.latency_ms.p50, 0.96), ("p95", report.latency_ms.p95, 0.86)] {
        let top = y.range.end * height;
        marks.extend(ms.iter().flat_map(|&ms| {
            [Mark::Line(vec![(ms, 0.0), (ms, top)], Tone::Second), Mark::Label((ms, top), name.into(), Tone::Second)]
        }));
    }
    let tip = |&(from, to, count): &(f64, f64, usize)| {
        (((from + to) / 2.0, count as f64), format!("{count} from {} to {}", duration(from), duration(to)))
    };
    let margin = (high - low) * 0.08;
    let x = Axis { label: "ms".into(), range: (low - margin).max(0.0)..high + margin, scale: Scale::Plain };
    Plot { x, y, marks, tips: bins.iter().map(tip).collect(), stamp: String::new() }
}

fn run_rows(report: &Report) -> Vec<Vec<String>> {
    let row = |name: String, ms: f64| [name, duration(ms), number(rate(report, ms))];
    let range = report
        .latency_range_ms
        .into_iter()
        .flat_map(|(low, high)| [("low", low), ("likely", report.latency_ms.mean), ("high", high)]);
    let runs = report.samples_ms.iter().enumerate().map(|(at, &ms)| row((at + 1).to_string(), ms));
    rows(
        ["Run", "Latency", &report.throughput.unit],
        range.map(|(name, ms)| row(format!("simulated, {name}"), ms)).chain(runs),
    )
}

fn bin_rows(report: &Report) -> Vec<Vec<String>> {
    rows(
        ["From", "To", "Runs"],
        histogram(&report.samples_ms)
            .into_iter()
            .map(|(from, to, count)| [duration(from), duration(to), count.to_string()]),
    )
}
