//! The Graph tab: the model's graph, and what was measured of its operators.

mod canvas;
mod errors;
mod operators;
mod painting;
mod pairing;
mod pane;
mod roofline;

use std::sync::Arc;
use std::time::Duration;

use contract::reports::{Outcome, Report, WarningKind};
use leptos::prelude::*;
use results::operators::findings;

use super::widgets::{card, hint};
use super::workloads::StepPicker;
use crate::state::Workbench;
use pane::Pane;

#[component]
pub fn GraphTab() -> impl IntoView {
    let workbench = Workbench::get();
    Effect::new(move || workbench.keep_drawn());
    let explorer = untrack(|| workbench.explorer());
    let pane = explorer.map(Pane::new);
    // Out of sight, nothing would stop it for a job.
    on_cleanup(move || untrack(|| workbench.explorer()).iter().for_each(|explorer| explorer.pause()));
    let is_its_model = Memo::new(move |_| {
        pane.is_some_and(|pane| workbench.profile().is_none_or(|report| report.model.hash == pane.get().hash))
    });
    let pane = move || pane.filter(|_| is_its_model.get());
    let graph = move || match (pane(), untrack(|| workbench.profile())) {
        (Some(pane), _) => (start_card(workbench), canvas::graph_card(pane)).into_any(),
        (None, Some(report)) if report.simulated => hint("A simulated profile has no graph."),
        (None, Some(_)) if untrack(|| workbench.shown_step()).is_some() => {
            hint("Open this step's file to see its graph.")
        }
        (None, Some(_)) => hint("Load this report's model to see its graph."),
        (None, None) => view! { <p class="empty">"Load a model to see its graph."</p> }.into_any(),
    };
    let above = move || workbench.profile().map(|report| summary(workbench, &report));
    let below = move || {
        let report = workbench.profile()?;
        let pane = pane();
        let in_turn = |turn: u64, draw: fn(Workbench, Arc<Report>, Option<Pane>) -> Option<AnyView>| {
            let report = report.clone();
            later(turn, move || draw(workbench, report.clone(), pane))
        };
        let timed = report.operator_profile.is_some().then(|| {
            [
                in_turn(2, |_, report, pane| Some(operators::table_card(report, pane))),
                in_turn(3, |_, report, _| roofline::chart(&report)),
                in_turn(4, |workbench, report, pane| {
                    Some(pairing::card_of(report.clone(), other_profiles(workbench, &report), pane))
                }),
            ]
        });
        let errors = in_turn(1, |workbench, report, pane| {
            let others = other_profiles(workbench, &report);
            errors::cards(workbench, &report, &Vec::from_iter(others.iter().filter_map(|other| other.report())), pane)
        });
        Some((errors, timed))
    };
    (view! { <StepPicker /> }, above, graph, below)
}

/// In a task of its own, since together the cards of a large model would block the page.
fn later(turn: u64, draw: impl Fn() -> Option<AnyView> + Send + 'static) -> AnyView {
    let is_due = RwSignal::new(false);
    set_timeout(move || _ = is_due.try_set(true), Duration::from_millis(turn));
    (move || is_due.get().then(|| untrack(&draw))).into_any()
}

fn start_card(workbench: Workbench) -> AnyView {
    let text = "Runs a benchmark, and then times each operator in runs of its own. For a lossy build or a failed check, it also finds where the error starts.";
    view! {
        <div class="row">
            <button class="primary" data-testid="profile-operators" disabled=move || workbench.is_busy() on:click=move |_| workbench.run_operators()>"Time the operators"</button>
            <p class="hint grow">{text}</p>
        </div>
    }
    .into_any()
}

/// Of the same model, newest first.
fn other_profiles(workbench: Workbench, report: &Report) -> Vec<Arc<Outcome>> {
    let is_one = |other: &Report| {
        other.model.hash == report.model.hash && other.created != report.created && other.operator_profile.is_some()
    };
    let outcomes = workbench.history.standing().into_iter();
    outcomes.filter(|outcome| outcome.report().is_some_and(is_one)).collect()
}

fn summary(workbench: Workbench, report: &Report) -> AnyView {
    let others = untrack(|| other_profiles(workbench, report));
    let found = findings(report, &Vec::from_iter(others.iter().filter_map(|other| other.report())));
    let shown = [
        WarningKind::SoftwareAdapter,
        WarningKind::ProfilerOverhead,
        WarningKind::OperatorsFailed,
        WarningKind::NotLocated,
    ];
    let warnings = shown.into_iter().filter_map(|kind| Some(report.warning(kind)?.message().to_string()));
    let warnings =
        warnings.chain(report.fallback.as_ref().map(|reason| format!("{} {reason}", report.fallen_back_to())));
    let warnings = warnings.map(|text| view! { <p class="banner warn">{text}</p> }).collect_view();
    let findings = (!found.is_empty()).then(|| {
        let list = view! { <ul data-testid="findings">{found.into_iter().map(|text| view! { <li>{text}</li> }).collect_view()}</ul> };
        card("Findings", (list, hint(results::runs::run_line(report))))
    });
    (warnings, findings).into_any()
}
