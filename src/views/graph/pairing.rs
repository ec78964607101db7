//! This profile beside another of the same model, by module.

use std::sync::Arc;

use contract::format::{duration, number};
use contract::protocol::diagram::Key;
use contract::reports::{Outcome, Report};
use leptos::prelude::*;
use results::operators::{Pairing, caveat, profile_line};

use super::pane::{Pane, link};
use crate::host::browser;
use crate::views::widgets::{ROWS_AT_ONCE, card, hint};

const TITLE: &str = "Side by side";

/// `others` are profiles of the same model.
pub fn card_of(report: Arc<Report>, others: Vec<Arc<Outcome>>, pane: Option<Pane>) -> AnyView {
    let profiles = Vec::from_iter(others.iter().filter_map(|other| other.report()));
    if profiles.is_empty() {
        return card(
            TITLE,
            hint("Time the operators of another build, or on another engine, to set the two side by side."),
        );
    }
    let first = profiles.iter().position(|other| profile_line(other) != profile_line(&report)).unwrap_or(0);
    let option = |(at, other): (usize, &&Report)| {
        view! { <option value=at selected=at == first>{format!("{} ({})", profile_line(other), browser::local_time(&other.created))}</option> }
    };
    let options = profiles.iter().enumerate().map(option).collect_view();
    let has_repeats = Pairing::has_repeats(&report.operators);
    let first_depth = Pairing::first_depth(&report.operators);
    let chosen = RwSignal::new(first);
    let depth = RwSignal::new(first_depth);
    let joins_repeats = RwSignal::new(has_repeats);
    let level = |own: usize| view! { <option value=own selected=own == first_depth>{format!("Level {own}")}</option> };
    let levels = (1..=Pairing::deepest(&report.operators)).map(level).collect_view();
    let choose = |signal: RwSignal<usize>| move |event| signal.set(event_target_value(&event).parse().unwrap_or(0));
    let table =
        move || Some(table(&report, others.get(chosen.get())?.report()?, depth.get(), joins_repeats.get(), pane));
    let content = view! {
        <div class="row">
            <select class="grow" data-testid="pair-with" aria-label="The other profile" on:change=choose(chosen)>{options}</select>
            <select data-testid="pair-level" aria-label="Level of modules" on:change=choose(depth)>{levels}</select>
            <label class="switch"><input type="checkbox" checked=has_repeats on:change=move |event| joins_repeats.set(event_target_checked(&event)) />"Add up repeats"</label>
        </div>
        {table}
    };
    card(TITLE, content)
}

fn table(own: &Report, other: &Report, depth: usize, joins_repeats: bool, pane: Option<Pane>) -> AnyView {
    let mut pairings = Pairing::of([&own.operators, &other.operators], depth, joins_repeats);
    let all =
        Pairing { module: "All".into(), ms: [0, 1].map(|side| pairings.iter().map(|pairing| pairing.ms[side]).sum()) };
    let left_out = pairings.len().saturating_sub(ROWS_AT_ONCE);
    pairings.truncate(ROWS_AT_ONCE);
    let row = |pairing: &Pairing, pane: Option<Pane>| {
        let name =
            link(pane.filter(|_| pairing.is_one_module()), pairing.module.clone(), Key::Module(pairing.module.clone()));
        let [ours, theirs] = pairing.ms;
        let gain = pairing.gain();
        let change = format!("{}{}", if gain > 0.0 { "−" } else { "+" }, duration(gain.abs()));
        let ratio = if ours > 0.0 && theirs > 0.0 { number(theirs / ours) } else { String::new() };
        view! { <tr><th scope="row">{name}</th>{[duration(ours), duration(theirs), change, ratio].map(|text| view! { <td>{text}</td> })}</tr> }
    };
    let headings = ["Module", "This run", "The other", "Its change", "Other ÷ this"]
        .map(|title| view! { <th scope="col">{title}</th> });
    let rest = if left_out > 0 { format!(" {left_out} modules that differ less are left out.") } else { String::new() };
    let note = format!(
        "This run is {}. The two ran at different times, so a difference of 20% may be the machine's: Compare settles that.{rest}",
        profile_line(own)
    );
    view! {
        {caveat(own, other).map(|text| view! { <p class="banner warn">{text}</p> })}
        <div class="scroll module-table" tabindex="0" role="group" aria-label=TITLE>
            <table data-testid="side-by-side">
                <thead><tr>{headings}</tr></thead>
                <tbody>{row(&all, None)}{pairings.iter().map(|pairing| row(pairing, pane)).collect_view()}</tbody>
            </table>
        </div>
        {hint(note)}
    }
    .into_any()
}
