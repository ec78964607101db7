//! The offer of a whole workload, and what one came to: its text, its steps and its parts.

use contract::format::duration;
use contract::reports::{Report, StepProfile, WarningKind};
use contract::settings::Workload;
use leptos::prelude::*;
use results::workloads::{NO_GLUE, parts, step_title, texts};

use super::chart::{Axis, Chart, Mark, Plot, Tone};
use super::latency_charts::extremes;
use super::widgets::{Table, card, chip, hint, rows, shown};
use crate::state::Workbench;

#[component]
pub fn Offers() -> impl IntoView {
    let workbench = Workbench::get();
    let offer = move |workload: Workload| {
        let (label, why) = match workload {
            Workload::Generate => {
                ("Generate text", "This model generates. Time the real loop: the first token, and those after it.")
            }
            Workload::Stream => {
                ("Run as a stream", "This model has a state. Time a whole sound through it, chunk by chunk.")
            }
            _ => (
                "Time as a pipeline",
                "Other models came with this one. If they run one after another, time them as one.",
            ),
        };
        view! {
            <div class="row race">
                <button data-testid=format!("offer-{workload}") disabled=move || workbench.is_busy() on:click=move |_| workbench.run_workload(workload)>{label}</button>
                <span class="hint grow">{why}</span>
            </div>
        }
    };
    let offered = Memo::new(move |_| {
        let ran = workbench.report().map(|report| report.config.work.workload);
        let suited = workbench.model_state().model().map(|model| lab::suited(model)).unwrap_or_default();
        Vec::from_iter(suited.into_iter().filter(|&workload| Some(workload) != ran))
    });
    move || offered.get().into_iter().map(offer).collect_view()
}

/// Chooses which of a workload's steps the Modules and Graph tabs show.
#[component]
pub fn StepPicker() -> impl IntoView {
    let workbench = Workbench::get();
    let of_step = move |(at, step): (usize, &StepProfile)| {
        let name = step.name.clone();
        let choose = move || workbench.model_state().chosen_step.set(Some(name.clone()));
        let is_shown = Signal::derive(move || workbench.shown_step() == Some(at));
        chip(step_title(step), format!("step-{}", step.name), is_shown, choose)
    };
    move || {
        let report = workbench.report()?;
        let failures = report.warnings.iter().filter(|warning| warning.is(WarningKind::StepFailed));
        let failures =
            failures.map(|warning| view! { <p class="banner warn">{warning.message().to_string()}</p> }).collect_view();
        let chips = (!report.steps.is_empty()).then(|| {
            view! { <div class="row" role="group" aria-label="Steps" data-testid="steps">{report.steps.iter().enumerate().map(of_step).collect_view()}</div> }
        });
        Some((failures, chips))
    }
}

fn text_card(title: &str, text: impl IntoView + 'static) -> AnyView {
    card(title, view! { <p class="generated" data-testid="generated">{text}</p> })
}

/// Until the run has a report of its own.
#[component]
pub fn LiveText() -> impl IntoView {
    let activity = Workbench::get().activity;
    let is_live = Memo::new(move |_| activity.text.read().is_some() && activity.live.read().is_none());
    move || is_live.get().then(|| text_card("Text", move || activity.text.get()))
}

pub fn results(report: &Report) -> AnyView {
    let texts = texts(report).into_iter().map(|(title, text)| text_card(title, text)).collect_view();
    let parts = parts(report).map(|parts| {
        let table = view! { <div data-testid="parts"><Table label="Parts" rows=shown(parts) /></div> };
        card("Parts", (table, report.generation.is_none().then(|| hint(NO_GLUE))))
    });
    let of_tokens = report.generation.as_ref().filter(|made| made.steps_ms.len() > 1).map(|made| {
        let points = (made.first_context + 1..).zip(&made.steps_ms[1..]).map(|(context, &ms)| (context as f64, ms));
        steps("Each step against the context", "tokens in the context", points.collect(), None)
    });
    let of_chunks = report.stream.as_ref().filter(|stream| !stream.chunks_ms.is_empty()).map(|stream| {
        let points = stream.chunks_ms.iter().enumerate().map(|(at, &ms)| ((at + 1) as f64, ms));
        steps("Each chunk of the last run", "chunk", points.collect(), Some(stream.chunk_ms))
    });
    let cards = (report.generation.is_some() || report.stream.is_some())
        .then(|| view! { <div class="cards">{texts}{of_tokens}{of_chunks}</div> });
    (cards, parts).into_any()
}

fn steps(title: &'static str, across: &'static str, all: Vec<(f64, f64)>, deadline_ms: Option<f64>) -> AnyView {
    let points = extremes(&all);
    let mut x = Axis::from_zero(across, points.iter().map(|point| point.0)).whole();
    let y = Axis::from_zero("ms", points.iter().map(|point| point.1));
    x.range.start = all.first().map_or(0.0, |first| first.0 - 1.0);
    let mut marks = vec![
        Mark::Line(points.clone(), Tone::Accent),
        Mark::Dots(points.clone(), if points.len() > 100 { 1 } else { 3 }, Tone::Accent),
    ];
    marks.extend(
        deadline_ms
            .filter(|ms| y.range.contains(ms))
            .map(|ms| Mark::Line(vec![(x.range.start, ms), (x.range.end, ms)], Tone::Bad)),
    );
    let tips = points.iter().map(|&point| (point, format!("{across} {}: {}", point.0, duration(point.1)))).collect();
    let stamp = deadline_ms.map(|ms| format!("The deadline is {}", duration(ms))).unwrap_or_default();
    let table = rows([across, "Time"], all.iter().map(|(at, ms)| [at.to_string(), duration(*ms)]));
    view! { <Chart title plot=Signal::stored(Plot { x, y, marks, tips, stamp }) table=Signal::stored(table) /> }
        .into_any()
}
