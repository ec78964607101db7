//! Where a build's error starts, and how it grows through the model.

use contract::format::{count, number};
use contract::protocol::diagram::Key;
use contract::reports::{Divergence, ErrorPoint, Report, Spot};
use leptos::prelude::*;
use results::operators::{effect_of_keeping, starts};

use super::pane::{Pane, link};
use crate::state::Workbench;
use crate::views::chart::{Axis, Chart, Mark, Plot, Tone};
use crate::views::widgets::{card, hint, rows};

/// Smaller errors are fp32's own rounding, and are drawn here.
const FLOOR: f64 = 1e-7;

pub fn cards(workbench: Workbench, report: &Report, others: &[&Report], pane: Option<Pane>) -> Option<AnyView> {
    let divergence = report.divergence.as_ref()?;
    let can_keep = pane.is_some() && report.config.export.precision().narrows();
    let line = |(text, spot): (String, Option<Spot>)| {
        let actions = spot.map(|Spot { node, keep, .. }| {
            let show = pane.map(|_| link(pane, "Show in the graph".into(), Key::Node(node)));
            (show, (can_keep && !keep.is_empty()).then(|| keep_button(workbench, keep)))
        });
        view! { <li class="row"><p class="grow">{text}</p>{actions}</li> }
    };
    let compared = divergence.points.len();
    let values = divergence.values;
    let thinned = (compared < values).then(|| {
        let [compared, values] = [compared, values].map(|number| count(number as u64));
        hint(format!(
            "There was room to compare {compared} of the {values} values, so an error may start a few nodes sooner."
        ))
    });
    let list = view! { <ul class="entries" data-testid="error-starts">{starts(divergence).into_iter().map(line).collect_view()}</ul> };
    let effect = effect_of_keeping(report, others).map(|text| view! { <p data-testid="keep-effect">{text}</p> });
    let note = format!("From one run of {}, on {}.", report.where_it_ran(), report.timed_on_words());
    Some(
        (
            card("Where the error starts", (effect, list, thinned, hint(note))),
            (compared > 1).then(|| chart(divergence)),
        )
            .into_any(),
    )
}

fn keep_button(workbench: Workbench, name: String) -> AnyView {
    let name = StoredValue::new(name);
    let kept = move || workbench.config().export.keep;
    let is_kept = move || kept().is_some_and(|kept| kept.split(',').any(|own| own.trim() == *name.read_value()));
    let add =
        move |_| workbench.set("keep", &Vec::from_iter(untrack(kept).into_iter().chain([name.get_value()])).join(","));
    let title = format!("Leaves {} out of the conversion, from the next run on", name.read_value());
    view! {
        <button data-testid="keep-module" title=title disabled=is_kept on:click=add>
            {move || if is_kept() { "Kept: run again" } else { "Add to keep" }}
        </button>
    }
    .into_any()
}

fn chart(Divergence { against, limit, points, .. }: &Divergence) -> AnyView {
    let height = |error: f64| error.max(FLOOR).log10();
    let top = points.iter().filter_map(|point| point.error).fold(*limit, f64::max);
    let at = |(place, point): (usize, &ErrorPoint)| ((place + 1) as f64, height(point.error.unwrap_or(3.0 * top)));
    let (finite, broken): (Vec<_>, Vec<_>) = points.iter().enumerate().partition(|(_, point)| point.error.is_some());
    let y =
        Axis::log("error ÷ largest value", points.iter().enumerate().map(|point| at(point).1).chain([height(*limit)]));
    let x = Axis {
        range: 0.0..points.len() as f64 + 1.0,
        ..Axis::from_zero("values, in the order that they are made", []).whole()
    };
    let marks = vec![
        Mark::Line(vec![(0.0, height(*limit)), (x.range.end, height(*limit))], Tone::Second),
        Mark::Line(finite.into_iter().map(at).collect(), Tone::Accent),
        Mark::Dots(broken.into_iter().map(at).collect(), 2, Tone::Bad),
    ];
    let describe =
        |point: &ErrorPoint| [point.node.clone(), point.error.map_or("NaN, infinite or misshapen".into(), number)];
    let tips = points.iter().enumerate().map(|point| (at(point), describe(point.1).join("\n"))).collect();
    let plot = Signal::stored(Plot { x, y, marks, tips, stamp: format!("a departure is over {}", number(*limit)) });
    let table = Signal::stored(rows(["Node", "Error"], points.iter().map(describe)));
    view! { <div data-testid="error-chart"><Chart title=format!("Error against the {against}, by depth") plot table /></div> }.into_any()
}
