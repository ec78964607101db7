//! The queue of cells as it fills, the verdict or the recommendation, and the exports.

use std::rc::Rc;

use contract::format::{bytes, duration, number};
use contract::reports::{Cell, Outcome, Quality, Report, Sweep};
use contract::settings::{Job, JobKind};
use leptos::prelude::*;
use results::engines;
use results::sweep::{fate, first_visit_ms, speed, table};
use results::table::{to_csv, to_markdown};
use results::verdict::{Card, card};

use super::{charts, decisions, limits_chart};
use crate::host::browser::{link_to, save, text_blob};
use crate::state::{JobView, Workbench};
use crate::views::review::review;
use crate::views::widgets::{Table, copy_button, hint, rows};
use crate::views::works_on;

pub fn outcome(workbench: Workbench, job_view: &Rc<JobView>) -> Option<AnyView> {
    let sweep = job_view.outcome.sweep()?;
    let warnings =
        sweep.warnings.iter().map(|warning| view! { <div class="banner warn">{warning.message().to_string()}</div> });
    let with_limits = limits_chart::chart(workbench, sweep);
    let other_charts = if with_limits.is_some() { None } else { charts::charts(sweep) };
    Some(
        (
            warnings.collect_view(),
            headline(sweep),
            decisions::cards(workbench, job_view, sweep),
            with_limits,
            cells(workbench, job_view, sweep),
            tables_of_works_on(workbench, sweep),
            decisions::rankings(sweep),
            other_charts,
            reviews(job_view, sweep),
        )
            .into_any(),
    )
}

fn headline(sweep: &Sweep) -> Option<AnyView> {
    let Card { title, lines } = card(sweep)?;
    let lines = lines.into_iter().map(|line| view! { <p>{line}</p> }).collect_view();
    let engines = engines::table(sweep).map(|table| {
        view! {
            <Table label="Engines" rows=rows(engines::HEADER, table.into_iter()) />
            {hint("Load and first run are of one try. Load includes starting the engine. Download is the engine's files, gzipped.")}
        }
    });
    Some(
        view! { <section class="card verdict" data-testid="verdict"><h2>{title}</h2>{lines}{engines}</section> }
            .into_any(),
    )
}

/// One cell's examples at a time, at first those of the winner, or else of the cell that agrees least.
fn reviews(job_view: &Rc<JobView>, sweep: &Sweep) -> Option<AnyView> {
    let judged: Vec<usize> = (0..sweep.cells.len()).filter(|&cell| job_view.review(Some(cell)).is_some()).collect();
    let agreement = |cell: usize| sweep.cells[cell].quality().and_then(|quality| quality.agreement).unwrap_or(1.0);
    let least = judged.iter().copied().min_by(|&a, &b| agreement(a).total_cmp(&agreement(b)))?;
    let first = sweep.winner().map(|(cell, _)| cell).filter(|cell| judged.contains(cell)).unwrap_or(least);
    let chosen = RwSignal::new(first);
    let job_view = StoredValue::new_local(job_view.clone());
    let option = |&cell: &usize| view! { <option value=cell selected=cell == first>{format!("#{} {}", cell + 1, sweep.cells[cell].label())}</option> };
    let shown = move || {
        let job_view = job_view.get_value();
        let at = chosen.get();
        let sweep = job_view.outcome.sweep()?;
        let cell = &sweep.cells[at];
        let is_gated = job_view.outcome.gated(None).is_some_and(|(gated, _)| gated == Some(at));
        Some(review(
            format!("Agreement of {} with the source", cell.label()),
            cell.quality()?,
            if is_gated { &sweep.gates } else { &[] },
            job_view.review(Some(at)),
        ))
    };
    let choose = move |event| chosen.set(event_target_value(&event).parse().unwrap_or(first));
    let list = view! { <label class="row">"Examples of"<select data-testid="reviewed-cell" on:change=choose>{judged.iter().map(option).collect_view()}</select></label> };
    Some((list, shown).into_any())
}

fn tables_of_works_on(workbench: Workbench, sweep: &Sweep) -> AnyView {
    let card = |(at, report): (usize, &Report)| {
        works_on::card(workbench, format!("#{} ({}) works on", at + 1, sweep.cells[at].label()), report)
    };
    results::works_on::cells_to_show(sweep).into_iter().map(card).collect_view().into_any()
}

/// It runs the job again, and so serves the cells of other files too.
fn works_on_button(workbench: Workbench, sweep: &Sweep) -> Option<AnyView> {
    let (mut again, _) = Job::from_query(&sweep.query);
    let has_own_buttons =
        again.kind == JobKind::Best && sweep.winner().is_none_or(|(_, cell)| cell.variant().is_none());
    (workbench.has_open(&sweep.model) && !has_own_buttons).then_some(())?;
    again.config.works_on = true;
    again.config.rebuild = false;
    let start = move |_| {
        let again = again.clone();
        workbench.run_changed(|job| *job = again)
    };
    Some(view! { <button class="quiet" data-testid="sweep-works-on" title=works_on::WHAT_IT_DOES disabled=move || workbench.is_busy() on:click=start>"Where do they work?"</button> }.into_any())
}

fn cells(workbench: Workbench, job_view: &Rc<JobView>, sweep: &Sweep) -> AnyView {
    let row = |(index, cell): (usize, &Cell)| {
        let report = cell.report.as_ref();
        let speed = speed(sweep, index);
        let or_dash = |text: Option<String>| text.unwrap_or("–".into());
        [
            (index + 1).to_string(),
            cell.label(),
            or_dash(speed.map(|(ms, _)| duration(ms))),
            or_dash(speed.zip(report).map(|((_, rate), report)| format!("{} {}", number(rate), report.inputs.unit))),
            or_dash(first_visit_ms(cell).map(duration)),
            or_dash(cell.error.map(number)),
            or_dash(cell.quality().map(Quality::marked_figure)),
            or_dash(report.map(|report| bytes(report.build.file_bytes))),
            or_dash(report.and_then(|report| report.build.gzip_bytes).map(bytes)),
            fate(sweep, index),
            or_dash(report.map(|report| report.where_it_ran())),
        ]
    };
    let header = [
        "#",
        "Cell",
        "Latency",
        "Throughput",
        "First answer",
        "Error",
        "Agreement",
        "File",
        "Gzipped",
        "Outcome",
        "Ran on",
    ];
    let export = |label: &'static str, name: &'static str, write: fn(&Outcome) -> String| {
        let job_view = job_view.clone();
        let id = format!("sweep-{}", label.to_lowercase());
        view! { <button class="quiet" data-testid=id on:click=move |_| save(name, &text_blob(&write(&job_view.outcome)))>{label}</button> }
    };
    let ending = if sweep.is_cancelled() { ", cancelled" } else { "" };
    let title =
        format!("{} of {} cells, {}{ending}", sweep.finished(), sweep.cells.len(), duration(sweep.elapsed_ms.round()));
    view! {
        <section class="card cells" data-testid="sweep-cells">
            <div class="row">
                <h2 class="grow">{title}</h2>
                {works_on_button(workbench, sweep)}
                {copy_button("Link to this job", Signal::stored(link_to(&sweep.query)))}
                {export("JSON", "sweep.json", Outcome::to_json)}
                {export("CSV", "sweep.csv", |outcome| to_csv(&outcome.sweep().map(table).unwrap_or_default()))}
                {export("Markdown", "sweep.md", |outcome| to_markdown(&outcome.sweep().map(table).unwrap_or_default()))}
            </div>
            <Table label="Cells" rows=rows(header, sweep.cells.iter().enumerate().map(row)) />
            {hint("Latency is the baseline's median times each cell's interleaved ratio, so that a slow spell counts against none. First answer is for a first visit, with a computed download. Error is from the source's outputs, as a share of their largest value. Agreement is with its answers.")}
        </section>
    }
    .into_any()
}
