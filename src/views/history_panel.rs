//! Past runs: naming, opening, deleting and exporting them, and seeing them side by side.

use std::sync::Arc;

use contract::format::{duration, number};
use contract::outcome::Outcome;
use contract::report::Report;
use leptos::prelude::*;
use results::table::{Cell, to_csv, to_markdown};

use super::widgets::{Table, card, hint};
use crate::host::browser::{self, save, text_blob};
use crate::state::Workbench;

const PAGE_OF_RUNS: usize = 25;

#[component]
pub fn HistoryPanel() -> impl IntoView {
    let workbench = Workbench::get();
    let history = workbench.history;
    let ticked = RwSignal::new(Vec::<String>::new());
    let listed = RwSignal::new(PAGE_OF_RUNS);
    let chosen = move || -> Vec<Arc<Report>> {
        let runs = history.runs.read();
        ticked.read().iter().filter_map(|created| runs.iter().find(|run| run.created == *created).cloned()).collect()
    };
    let export = move |label: &'static str, name: &'static str, write: fn(&[Vec<Cell>]) -> String| {
        let click = move |_| {
            let runs = Some(chosen()).filter(|runs| !runs.is_empty()).unwrap_or_else(|| history.runs.get());
            save(name, &text_blob(&write(&results::runs::table(&runs.iter().map(Arc::as_ref).collect::<Vec<_>>()))));
        };
        view! { <button data-testid=format!("export-{}", label.to_lowercase()) disabled=move || history.runs.read().is_empty() on:click=click>{label}</button> }
    };
    let list = move || {
        history.runs.read().iter().take(listed.get()).map(|run| entry(workbench, run.clone(), ticked)).collect_view()
    };
    let content = view! {
        <div class="row">
            <span class="hint grow">"Tick runs to see them side by side. An export holds the ticked runs, or else all."</span>
            {export("CSV", "runs.csv", to_csv)}
            {export("Markdown", "runs.md", to_markdown)}
        </div>
        {move || history.unsaved.get().then(|| view! { <p class="refused">"The browser would not store the last run, so it lasts until you leave. Download its report, or delete older runs."</p> })}
        <ul class="entries">{list}</ul>
        <button class="quiet" hidden=move || { history.runs.read().len() <= listed.get() } on:click=move |_| *listed.write() += PAGE_OF_RUNS>"Show more"</button>
    };
    (move || side_by_side(&chosen()), card("Past runs", content))
}

fn entry(workbench: Workbench, run: Arc<Report>, ticked: RwSignal<Vec<String>>) -> AnyView {
    let when = browser::local_time(&run.created);
    let mean =
        format!("{}{}", if run.simulated { "simulated: about " } else { "mean " }, duration(run.latency_ms.mean));
    let line = format!(
        "{} · {} · {} · {}",
        run.model.name,
        run.where_it_ran(),
        run.config.export.optimize,
        run.build.arithmetic
    );
    let (name, failed) = (run.name.clone(), run.check.status == contract::check::CheckStatus::Failed);
    let run = StoredValue::new(run);
    let created = move || run.read_value().created.clone();
    let tick = move |event| {
        ticked.write().retain(|other| *other != created());
        ticked.write().extend(event_target_checked(&event).then(created));
    };
    let rename = move |event| {
        let name = Some(event_target_value(&event).trim().to_string()).filter(|name| !name.is_empty());
        workbench.history.add(&Report { name, ..Report::clone(&run.get_value()) });
    };
    let outcome = move || Outcome::from(Report::clone(&run.get_value()));
    let open = move |_| workbench.show_saved(outcome());
    view! {
        <li class="row" data-testid="history-entry">
            <input type="checkbox" aria-label=format!("Compare the run of {when}") prop:checked=move || ticked.read().contains(&created()) on:change=tick />
            <input type="text" aria-label=format!("Name of the run of {when}") placeholder=when.clone() value=name on:change=rename />
            <span class="grow run">{line}</span>
            <b>{mean}</b>
            {failed.then(|| view! { <b class="refused">"wrong outputs"</b> })}
            <button class="quiet" disabled=move || workbench.is_busy() on:click=open>"Open"</button>
            <button class="quiet" on:click=move |_| save("report.json", &text_blob(&outcome().to_json()))>"JSON"</button>
            <button class="quiet" on:click=move |_| workbench.history.remove(&run.get_value())>"Delete"</button>
        </li>
    }
    .into_any()
}

fn side_by_side(runs: &[Arc<Report>]) -> Option<AnyView> {
    let first = runs.first().filter(|_| runs.len() > 1)?;
    let table = results::runs::table(&runs.iter().map(Arc::as_ref).collect::<Vec<_>>());
    let text = |cell: &Cell| match cell {
        Cell::Text(text) => text.clone(),
        Cell::Number(value) => number(*value),
        Cell::Empty => "–".into(),
    };
    let mut rows: Vec<Vec<String>> =
        (0..table[0].len()).map(|column| table.iter().map(|row| text(&row[column])).collect()).collect();
    let ratios = runs.iter().map(|run| format!("{} ×", number(run.latency_ms.mean / first.latency_ms.mean)));
    rows.push(std::iter::once("mean ÷ the first's".into()).chain(ratios).collect());
    let other_machine = runs.iter().any(|run| !run.environment.is_same_machine(&first.environment));
    let content = view! {
        <div class="banner warn" data-testid="not-interleaved">
            <p>"These runs were not interleaved, so the ratio gets no verdict: on a busy machine, identical runs can differ almost twofold. A sweep compares fairly."</p>
            {other_machine.then(|| view! { <p><b>"They also come from different machines or browsers."</b></p> })}
        </div>
        <Table label="Runs side by side" rows />
    };
    Some(card("Side by side", (content, hint("Figures are as each run measured them."))))
}
