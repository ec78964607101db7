//! Each kernel's rate against what its arithmetic and its memory traffic allow on this machine.

use contract::format::{duration, number};
use contract::reports::{OperatorTime, Report, WarningKind};
use leptos::prelude::*;
use results::operators::{Column, by_type, sorted};

use crate::views::chart::{Axis, Chart, Mark, Plot, Tone};
use crate::views::widgets::{hint, rows};

const MOST_DOTS: usize = 200;
const NAMED_TYPES: usize = 4;

pub fn chart(report: &Report) -> Option<AnyView> {
    let profile = report.operator_profile.as_ref()?;
    let Some(peaks) = profile.peaks else {
        return Some(hint("There is no roofline, since the peaks could not be measured. The log says why."));
    };
    let rates =
        |row: &OperatorTime| Some((row.flops? as f64 / row.bytes.filter(|&bytes| bytes > 0)? as f64, row.gflops()?));
    let slowest = sorted(&report.operators, Column::Time).into_iter().map(|at| &report.operators[at]);
    let own =
        slowest.filter(|row| row.device == report.device && row.joined.is_none() && row.ms > profile.sum_ms / 5000.0);
    let kernels = Vec::from_iter(own.filter_map(|row| Some((row, rates(row)?))).take(MOST_DOTS));
    let longest = kernels.first()?.0.ms;
    let at = |(intensity, rate): (f64, f64)| (intensity.log10(), rate.log10());
    let ridge = at((peaks.gflops / peaks.gigabytes_per_second, peaks.gflops));
    let points = || {
        kernels
            .iter()
            .map(|&(_, rates)| at(rates))
            .chain([(ridge.0 - 0.5, ridge.1 - 0.5), (ridge.0 + 0.5, ridge.1 + 0.2)])
    };
    let x = Axis::log("FLOPs per byte", points().map(|at| at.0));
    let y = Axis::log("GFLOP/s", points().map(|at| at.1));

    let slope = (ridge.0 - x.range.start).min(ridge.1 - y.range.start);
    let mut marks =
        vec![Mark::Line(vec![(ridge.0 - slope, ridge.1 - slope), ridge, (x.range.end, ridge.1)], Tone::Text)];
    let mut types = by_type(&Vec::from_iter(kernels.iter().map(|&(row, _)| row.clone())));
    types.truncate(NAMED_TYPES);
    let tone = |op: &str| Tone::SERIES[types.iter().position(|own| own.op == op).unwrap_or(NAMED_TYPES)];
    let dot = |&(row, rates): &(&OperatorTime, _)| {
        Mark::Dots(vec![at(rates)], 2 + (4.0 * (row.ms / longest).sqrt()) as i32, tone(row.kind()))
    };
    marks.extend(kernels.iter().map(dot));
    let line =
        |place: usize| (x.range.start, y.range.end - (y.range.end - y.range.start) * 0.06 * (place as f64 + 0.5));
    marks.extend(
        types.iter().enumerate().map(|(place, own)| Mark::Label(line(place), format!("● {}", own.op), tone(&own.op))),
    );

    let describe = |&(row, (intensity, rate)): &(&OperatorTime, (f64, f64))| {
        [row.name.clone(), row.op.clone(), duration(row.ms), number(intensity), number(rate)]
    };
    let tip = |kernel| {
        let [name, op, ms, _, rate] = describe(kernel);
        (at(kernel.1), format!("{name}\n{op}: {ms}, {rate} GFLOP/s"))
    };
    let stamp = report.warning(WarningKind::SoftwareAdapter).map(|_| "software adapter".into()).unwrap_or_default();
    let plot = Plot { tips: kernels.iter().map(tip).collect(), x, y, marks, stamp };
    let table = rows(["Node", "Operator", "Time", "FLOPs per byte", "GFLOP/s"], kernels.iter().map(describe));
    let note = format!(
        "The roof is what this engine reached here in fp32: {} GFLOP/s in a product of {side} × {side} matrices, and {} GB/s in a \
         sum of large tensors. A kernel in 8 or 16 bits, or one whose data stays in a cache, can lie above it, as can any if the machine was busy just then.",
        number(peaks.gflops),
        number(peaks.gigabytes_per_second),
        side = peaks.side
    );
    let chart = view! { <Chart title="Roofline" plot=Signal::stored(plot) table=Signal::stored(table) height=300 /> };
    Some(view! { <div class="with-note" data-testid="roofline">{chart}{hint(note)}</div> }.into_any())
}
