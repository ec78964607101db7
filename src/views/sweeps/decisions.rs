//! A search's card for each runtime, the ways to take its winner away, and the layers that were ranked.

use std::rc::Rc;

use contract::reports::{Cell, Ranking, Sweep};
use contract::settings::{Artifact, Runtime, Setting};
use lab::{Export, export};
use leptos::prelude::*;
use results::decision::{Decision, RANKING_HEADER, brief, build_label, decisions, ranking_rows};
use results::shipping::summary;

use crate::host::browser::{ObjectUrl, blob_of};
use crate::state::{JobView, Workbench};
use crate::views::downloads::{folder_button, kit_button};
use crate::views::widgets::{Table, copy_button, hint, rows};
use crate::views::works_on;

pub fn cards(workbench: Workbench, job_view: &Rc<JobView>, sweep: &Sweep) -> Option<AnyView> {
    let card = |(at, decision): (usize, Decision)| {
        let id = |name: &str| if at == 0 { name.to_string() } else { format!("other-{name}") };
        let actions = actions(workbench, job_view, sweep, &decision, &id);
        let lines = decision.card.lines.into_iter().map(|line| view! { <p>{line}</p> }).collect_view();
        view! { <section class="card verdict" data-testid=id("verdict")><h2>{decision.card.title}</h2>{lines}{actions}</section> }
    };
    let cards = decisions(sweep).into_iter().enumerate().map(card).collect_view();
    Some(view! { <p class="run-line">{brief(sweep)?}</p><div class="cards wide decisions">{cards}</div> }.into_any())
}

fn actions(
    workbench: Workbench,
    job_view: &JobView,
    sweep: &Sweep,
    decision: &Decision,
    id: &dyn Fn(&str) -> String,
) -> Option<AnyView> {
    let winner = decision.winner?;
    let cell = &sweep.cells[winner];
    let report = cell.report.as_ref()?;
    let runtime = Some(decision.runtime);
    let artifact = |artifact: Artifact| export(job_view, runtime, artifact).ok();
    let download = artifact(Artifact::Model).and_then(|Export { name, file, .. }| {
        // It lasts as long as this view does.
        let url = StoredValue::new(ObjectUrl::new(blob_of(&file?)));
        Some(view! { <a class="button primary" data-testid=id("download-best") download=name href=url.read_value().0.clone()>"Download this build"</a> })
    });
    // Transformers.js runs no other engine.
    let folder = artifact(Artifact::Transformers).filter(|_| decision.runtime == Runtime::Onnxruntime);
    let in_layout = folder.clone().map(|folder| folder_button(workbench, folder, id("download-layout"), ""));
    let kit = kit_button(workbench, job_view, runtime, id("download-best-kit"), "");
    let texts = [
        ("Code for ONNX Runtime Web", "snippet-onnxruntime", artifact(Artifact::Snippet).and_then(|code| code.text)),
        ("Code for Transformers.js", "snippet-transformers", folder.and_then(|folder| folder.snippet)),
        ("Summary for a pull request", "summary", summary(sweep, decision)),
    ];
    let texts = texts.into_iter().filter_map(|(title, name, text)| {
        let text = text?;
        Some(view! { <details><summary>{title}</summary><pre data-testid=id(name)>{text.clone()}</pre>{copy_button("Copy", Signal::stored(text))}</details> })
    });
    let warnings =
        report.warnings.iter().map(|warning| view! { <li>{warning.message().to_string()}</li> }).collect_view();
    let view = view! {
        <ul class="hint" data-testid=id("winner-warnings")>{warnings}</ul>
        <div class="row">{download}{kit}{in_layout}{adopt_button(workbench, sweep, cell)}{works_on::button(workbench, report, id("check-works-on"))}</div>
        {texts.collect_view()}
    };
    Some(view.into_any())
}

/// `None` for a cell of another file.
pub fn settings_to_adopt(workbench: Workbench, sweep: &Sweep, cell: &Cell) -> Option<Vec<Setting>> {
    cell.variant().is_none().then(|| cell.settings_to_adopt(workbench.has_open(&sweep.model)))
}

fn adopt_button(workbench: Workbench, sweep: &Sweep, cell: &Cell) -> Option<AnyView> {
    let settings = settings_to_adopt(workbench, sweep, cell)?;
    let adopt = move |_| settings.iter().for_each(|(name, value)| workbench.set(name, value));
    Some(view! { <button on:click=adopt>"Use these settings"</button> }.into_any())
}

pub fn rankings(sweep: &Sweep) -> AnyView {
    let card = |ranking: &Ranking| {
        let how = format!(
            "It lost too much, so each layer was quantised alone, on {} of the examples. A mixed build keeps the costliest in a higher precision.",
            ranking.examples
        );
        view! {
            <section class="card" data-testid="layer-ranking">
                <h2>{format!("What each layer{} costs in {}", ranking.part.as_ref().map(|part| format!(" of {part}")).unwrap_or_default(), build_label(&sweep.cells[ranking.cell]))}</h2>
                <Table label="Layers, the costliest first" rows=rows(RANKING_HEADER, ranking_rows(sweep, ranking)) />
                {hint(how)}
            </section>
        }
    };
    sweep.rankings.iter().map(card).collect_view().into_any()
}
