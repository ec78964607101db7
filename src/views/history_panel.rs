//! Past runs: naming, opening, deleting and exporting them, and seeing them side by side.

use std::sync::Arc;

use contract::format::number;
use contract::reports::{Outcome, Report};
use leptos::prelude::*;
use results::runs;
use results::table::{Cell, to_csv, to_markdown};

use super::downloads::json_name;
use super::widgets::{Table, card, hint};
use crate::host::browser::{self, save, text_blob};
use crate::state::{Entry, History, Standing, Workbench};

fn reports_of(outcomes: &[Arc<Outcome>]) -> Vec<Report> {
    outcomes.iter().flat_map(|outcome| runs::reports(outcome)).collect()
}

#[component]
pub fn HistoryPanel() -> impl IntoView {
    let workbench = Workbench::get();
    let history = workbench.history;
    let export = move |label: &'static str, name: &'static str, write: fn(&[Vec<Cell>]) -> String| {
        let click = move |_| {
            let chosen = history.chosen();
            wasm_bindgen_futures::spawn_local(async move {
                let outcomes = if chosen.is_empty() { history.all().await } else { chosen };
                save(name, &text_blob(&write(&runs::table(&reports_of(&outcomes)))));
            });
        };
        view! { <button data-testid=format!("export-{}", label.to_lowercase()) disabled=move || history.entries.read().is_empty() on:click=click>{label}</button> }
    };
    // Rows are keyed, so that what is typed in one never passes to another.
    let rows = move || history.entries.get().into_iter().rev();
    let row = move |(key, entry): (String, Entry)| match entry.standing {
        Standing::Deleted => deleted_row(history, key, &entry.outcome),
        _ => run_row(workbench, key, entry),
    };
    let content = view! {
        <div class="row">
            <span class="hint grow">"Tick runs to see them side by side. An export holds the ticked runs, or else all."</span>
            {export("CSV", "runs.csv", to_csv)}
            {export("Markdown", "runs.md", to_markdown)}
        </div>
        <ul class="entries"><For each=rows key=|(key, entry)| (key.clone(), entry.standing == Standing::Deleted) children=row /></ul>
        <button class="quiet" hidden=move || !history.has_more.get() on:click=move |_| history.show_more()>"Show more"</button>
    };
    (move || side_by_side(&reports_of(&history.chosen())), card("Past runs", content))
}

/// The second click of a double click lands on whatever the first has put there.
fn on_first_click(act: impl Fn()) -> impl Fn(web_sys::MouseEvent) {
    move |event| {
        if event.detail() <= 1 {
            act();
        }
    }
}

fn deleted_row(history: History, key: String, outcome: &Outcome) -> AnyView {
    let what = outcome.name().map_or_else(|| browser::local_time(outcome.created()), String::from);
    let undo = on_first_click(move || history.restore(key.clone()));
    view! {
        <li class="row" data-testid="history-deleted">
            <span class="grow hint">{format!("Deleted: {what} · {}", runs::subject_line(outcome))}</span>
            <button class="quiet" on:click=undo>"Undo"</button>
        </li>
    }
    .into_any()
}

fn run_row(workbench: Workbench, key: String, first: Entry) -> AnyView {
    let ticked = workbench.history.ticked;
    let history = workbench.history;
    let key = StoredValue::new(key);
    let when = browser::local_time(first.outcome.created());
    let line = runs::subject_line(&first.outcome);
    let headline = runs::headline(&first.outcome);
    let is_wrong = first.outcome.report().is_some_and(|report| report.check.failure().is_some());
    let entry = Signal::derive(move || history.entries.read().get(&*key.read_value()).unwrap_or(&first).clone());
    let name = Memo::new(move |_| entry.get().outcome.name().unwrap_or_default().to_string());
    let tick = move |event| {
        ticked.write().retain(|other| *other != *key.read_value());
        ticked.write().extend(event_target_checked(&event).then(|| key.get_value()));
    };
    let download =
        move |_| entry.with(|Entry { outcome, .. }| save(&json_name(outcome), &text_blob(&outcome.to_json())));
    let delete = on_first_click(move || history.delete(key.get_value()));
    view! {
        <li class="row" data-testid="history-entry">
            <input type="checkbox" aria-label=format!("Compare the run of {when}") prop:checked=move || ticked.read().contains(&key.read_value()) on:change=tick />
            <input type="text" aria-label=format!("Name of the run of {when}") placeholder=when.clone() prop:value=name
                on:change=move |event| history.rename(key.get_value(), event_target_value(&event)) />
            <span class="grow run">{line}</span>
            <b>{headline}</b>
            {is_wrong.then(|| view! { <b class="refused">"wrong outputs"</b> })}
            {move || matches!(entry.get().standing, Standing::NotKept(_)).then(|| view! { <b class="refused">"not kept"</b> })}
            <button class="quiet" disabled=move || workbench.is_busy() on:click=move |_| workbench.show_saved(Outcome::clone(&entry.get().outcome))>"Open"</button>
            <button class="quiet" on:click=download>"JSON"</button>
            <button class="quiet" on:click=delete>"Delete"</button>
        </li>
    }
    .into_any()
}

fn side_by_side(runs: &[Report]) -> Option<AnyView> {
    let first = runs.first().filter(|_| runs.len() > 1)?;
    let table = runs::table(runs);
    let mut rows: Vec<Vec<String>> =
        (0..table[0].len()).map(|column| table.iter().map(|row| row[column].to_string()).collect()).collect();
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
