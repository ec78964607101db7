//! Latency and throughput against a size, and latency against what it costs.

use contract::format::{duration, number};
use contract::reports::{Purpose, Sweep};
use leptos::prelude::*;
use results::sweep::{Curve, TradeOff, by_error, by_file_size, curves, size_axes};

use crate::views::chart::{Axis, Chart, Mark, Plot, Tone};
use crate::views::widgets::rows;

const HEIGHT: u32 = 260;
/// The share of a plot's height that a line of its legend takes.
const LEGEND_LINE: f64 = 0.075;

/// A title, a plot, and the table behind it.
type Figure = (String, Plot, Vec<Vec<String>>);

pub fn charts(sweep: &Sweep) -> Option<AnyView> {
    let (_, _, first, _) = sweep.measured().next().filter(|_| sweep.purpose != Purpose::Compare)?;
    let mut figures = Vec::new();
    for axis in size_axes(sweep) {
        let curves = curves(sweep, &axis);
        let size = axis.strip_prefix("dim.").unwrap_or(&axis);
        figures.push(against_size("Latency", size, "ms", &curves, |point| point.1));
        figures.push(against_size("Throughput", size, &first.inputs.unit, &curves, |point| point.2));
    }
    figures.extend(against_cost(sweep, "error", "share of the largest output", 1.0, &by_error(sweep)));
    figures.extend(against_cost(sweep, "file size", "MB", 1e-6, &by_file_size(sweep)));
    let chart = |(title, plot, table): Figure| {
        let plot = Plot { stamp: stamp(sweep), ..plot };
        view! { <Chart title plot=Signal::stored(plot) table=Signal::stored(table) height=HEIGHT /> }
    };
    Some(view! { <div class="cards wide">{figures.into_iter().map(chart).collect_view()}</div> }.into_any())
}

pub fn stamp(sweep: &Sweep) -> String {
    let on_software = sweep.cells.iter().filter_map(|cell| cell.report.as_ref()).any(|report| {
        report.device.uses_gpu() && report.environment.adapter.as_ref().is_some_and(|adapter| adapter.software)
    });
    if on_software { "WebGPU is a software adapter" } else { "" }.into()
}

/// Makes room for `lines` above the data, and writes them there.
fn add_legend(plot: &mut Plot, lines: Vec<(String, Tone)>) {
    plot.y.range.end /= 1.0 - LEGEND_LINE * lines.len() as f64;
    let place = |at: usize| (0.0, plot.y.range.end * (1.0 - LEGEND_LINE * (at as f64 + 0.5)));
    let labels: Vec<Mark> =
        lines.into_iter().enumerate().map(|(at, (text, tone))| Mark::Label(place(at), text, tone)).collect();
    plot.marks.extend(labels);
}

fn against_size(what: &str, size: &str, unit: &str, curves: &[Curve], value: fn(&(f64, f64, f64)) -> f64) -> Figure {
    let all = || curves.iter().flat_map(|curve| curve.points.iter().map(move |point| (curve, point.0, value(point))));
    let tip = |(curve, x, y): (&Curve, f64, f64)| {
        ((x, y), format!("{}\n{size} {x}: {} {unit}", curve.label, number(y)).trim().into())
    };
    let mut plot = Plot {
        x: Axis::from_zero(size, all().map(|(_, x, _)| x)).whole(),
        y: Axis::from_zero(unit, all().map(|(.., y)| y)),
        tips: all().map(tip).collect(),
        ..Plot::default()
    };
    for (curve, &tone) in curves.iter().zip(Tone::SERIES.iter().cycle()) {
        let points: Vec<(f64, f64)> = curve.points.iter().map(|point| (point.0, value(point))).collect();
        plot.marks.extend([Mark::Line(points.clone(), tone), Mark::Dots(points, 3, tone)]);
    }
    let legend = match curves.len() {
        1 => Vec::new(),
        count if count <= Tone::SERIES.len() => {
            curves.iter().map(|curve| format!("● {}", curve.label)).zip(Tone::SERIES).collect()
        }
        count => vec![(format!("{count} curves: hover to tell them apart"), Tone::Muted)],
    };
    add_legend(&mut plot, legend);
    let table = rows(["Cell", size, unit], all().map(|(curve, x, y)| [curve.label.clone(), x.to_string(), number(y)]));
    (format!("{what} against {size}"), plot, table)
}

fn against_cost(sweep: &Sweep, cost: &str, unit: &str, scale: f64, points: &[TradeOff]) -> Option<Figure> {
    points.get(1)?;
    let at = |point: &TradeOff| (point.cost * scale, point.latency_ms);
    let label = |point: &TradeOff| sweep.cells[point.cell].label();
    let of = |is_best: bool| points.iter().filter(|point| point.is_best == is_best).map(at).collect::<Vec<_>>();
    let mut front = of(true);
    front.sort_by(|a, b| a.0.total_cmp(&b.0));
    let tip =
        |point: &TradeOff| format!("{}\n{}, {cost} {}", label(point), duration(point.latency_ms), number(at(point).0));
    let mut plot = Plot {
        x: Axis::from_zero(format!("{cost} ({unit})"), points.iter().map(|point| at(point).0)),
        y: Axis::from_zero("ms", points.iter().map(|point| point.latency_ms)),
        marks: vec![
            Mark::Dots(of(false), 3, Tone::Muted),
            Mark::Line(front.clone(), Tone::Good),
            Mark::Dots(front, 5, Tone::Good),
        ],
        tips: points.iter().map(|point| (at(point), tip(point))).collect(),
        ..Plot::default()
    };
    // Points that nearly coincide share one label.
    let mut labels: Vec<((f64, f64), String)> = Vec::new();
    for point in points {
        let (x, y) = at(point);
        let name = (point.cell + 1).to_string();
        let near = |other: &(f64, f64)| {
            (other.0 - x).abs() < plot.x.range.end * 0.06 && (other.1 - y).abs() < plot.y.range.end * 0.07
        };
        match labels.iter_mut().find(|(other, _)| near(other)) {
            Some((_, names)) => *names = format!("{names}, {name}"),
            None => labels.push(((x, y), format!(" {name}"))),
        }
    }
    plot.marks.extend(labels.into_iter().map(|(place, names)| Mark::Label(place, names, Tone::Text)));
    let sized = if size_axes(sweep).is_empty() { "" } else { " at the first size" };
    add_legend(&mut plot, vec![(format!("● best trade-offs{sized}; numbers are the table's"), Tone::Good)]);
    let row = |point: &TradeOff| {
        [label(point), duration(point.latency_ms), number(at(point).0), if point.is_best { "yes" } else { "" }.into()]
    };
    Some((
        format!("Latency against {cost}"),
        plot,
        rows(["Cell", "Latency", unit, "Best trade-off"], points.iter().map(row)),
    ))
}
