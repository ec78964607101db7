//! The table of modules, and the same grouped by operator.

use std::collections::HashSet;

use contract::reports::Naming;
use leptos::prelude::*;
use results::modules::{Column, OperatorGroup, Profile, Sort};

use super::selection::Modules;
use crate::views::widgets::{ROWS_AT_ONCE, Table, chip, hint, more_rows, rows};

pub fn table_card(modules: Modules) -> AnyView {
    let by_operator = RwSignal::new(false);
    let chip = move |label: &str, id: &str, value: bool| {
        chip(label.into(), id.into(), Signal::derive(move || by_operator.get() == value), move || {
            by_operator.set(value)
        })
    };
    view! {
        <section class="card module-table">
            <div class="row">{chip("By module", "by-module", false)}{chip("By operator", "by-operator", true)}</div>
            {move || if by_operator.get() { operator_table(&modules.profile.read_value()) } else { module_table(modules) }}
        </section>
    }
    .into_any()
}

fn operator_table(profile: &Profile) -> AnyView {
    let row = |group: OperatorGroup| {
        let figure = |column: Column, value: Option<f64>| value.map(|value| column.format(value)).unwrap_or_default();
        [
            group.operators,
            format!("{} of {}", group.timed, group.modules),
            figure(Column::P50, group.ms),
            figure(Column::Share, group.share),
            figure(Column::Parameters, Some(group.parameters as f64)),
            figure(Column::Flops, group.flops.map(|flops| flops as f64)),
            figure(Column::Gflops, group.gflops),
        ]
    };
    let header = ["Operators", "Modules timed", "Sum of p50", "Share", "Parameters", "FLOPs", "GFLOP/s"];
    let table = rows(header, profile.by_operator().into_iter().map(row));
    let note = "The innermost modules, grouped by the operators that do their arithmetic. Profile the whole model to time them all.";
    view! { <div data-testid="operator-table"><Table label="Modules by operator" rows=table /></div>{hint(note)} }
        .into_any()
}

fn module_table(modules: Modules) -> AnyView {
    let Modules { profile, search, .. } = modules;
    let sort = RwSignal::new(None::<Sort>);
    let unfolded = RwSignal::new(profile.read_value().unfolded());
    let shown = Memo::new(move |_| profile.read_value().rows(sort.get(), &search.read(), &unfolded.read()));
    let is_tree = Memo::new(move |_| sort.get().is_none() && search.read().trim().is_empty());
    let columns = profile.read_value().columns();
    let has_run = profile.read_value().has_results();
    let heading = move |&column: &Column| {
        let order = move || {
            let sort = sort.get().filter(|sort| sort.column == column)?;
            Some(if sort.ascending { "ascending" } else { "descending" })
        };
        let click = move |_| sort.set(Sort::after_click(sort.get(), column));
        view! { <th scope="col" aria-sort=order><button on:click=click>{column.to_string()}</button></th> }
    };
    let headings = columns.iter().map(heading).collect_view();
    let children = profile.read_value().tree.children();
    let row = move |(index, is_tree): (usize, bool)| {
        let fold = is_tree.then(|| fold_button(modules, index, !children[index].is_empty(), unfolded));
        module_row(modules, index, fold, &columns, has_run)
    };
    let limit = RwSignal::new(ROWS_AT_ONCE);
    let keys =
        move || shown.get().into_iter().take(limit.get()).map(|index| (index, is_tree.get())).collect::<Vec<_>>();
    let note = move || shown.read().is_empty().then(|| hint("No module matches."));
    view! {
        <div class="scroll" tabindex="0" role="group" aria-label="Modules">
            <table data-testid="module-table">
                <thead><tr><th scope="col">"Module"</th>{headings}{has_run.then(|| view! { <th scope="col">"Check"</th><th scope="col">"Cache"</th> })}</tr></thead>
                <tbody><For each=keys key=|&key| key children=row /></tbody>
            </table>
        </div>
        {note}
        {more_rows(limit, Signal::derive(move || shown.read().len()))}
    }
    .into_any()
}

fn fold_button(modules: Modules, index: usize, has_children: bool, unfolded: RwSignal<HashSet<usize>>) -> AnyView {
    let tree = &modules.profile.read_value().tree;
    let indent = format!("margin-left:{}px", tree.depth(index) * 14);
    if !has_children {
        return view! { <span class="fold" style=indent></span> }.into_any();
    }
    let toggle = move |_| unfolded.update(|unfolded| _ = unfolded.remove(&index) || unfolded.insert(index));
    let label = format!("Inside {}", tree.modules[index].label());
    let is_open = move || unfolded.read().contains(&index).to_string();
    view! { <button class="fold" style=indent aria-label=label aria-expanded=is_open on:click=toggle></button> }
        .into_any()
}

fn module_row(modules: Modules, index: usize, fold: Option<AnyView>, columns: &[Column], has_run: bool) -> AnyView {
    let profile = modules.profile.read_value();
    let module = &profile.tree.modules[index];
    let result = profile.result(index);
    let name = if fold.is_some() { profile.tree.name(index) } else { module.label() }.to_string();
    let is_chosen = move || modules.chosen.read().contains(&index).to_string();
    let cell = |&column: &Column| {
        let share = profile.share(index).filter(|_| column == Column::Share);
        let bar = share.map(|share| format!("--share:{:.1}%", share.min(1.0) * 100.0));
        view! { <td style=bar class:share=share.is_some()>{column.text(&profile, index)}</td> }.into_any()
    };
    let cells = match result.and_then(|result| result.problem()) {
        Some(problem) => {
            let span = columns.len() + 2;
            let class = if module.idle { "problem hint" } else { "problem refused" };
            vec![view! { <td colspan=span class=class>{problem.to_string()}</td> }.into_any()]
        }
        None => {
            let check = result.map(|result| (result.check.status.to_string(), result.check.reason.clone()));
            let cache = result.map(|result| (result.cache.state.to_string(), Some(result.cache.key.clone())));
            let word = |(text, title): (String, Option<String>)| view! { <td title=title>{text}</td> }.into_any();
            let words = [check, cache].into_iter().filter(|_| has_run).map(Option::unwrap_or_default).map(word);
            columns.iter().map(cell).chain(words).collect()
        }
    };
    view! {
        <tr data-path=module.path.clone()>
            <th scope="row">
                {fold}
                <button title=module.label().to_string() aria-pressed=is_chosen on:click=move |_| modules.choose(index)>{name}</button>
                <span class="hint">{if profile.tree.naming == Naming::NarrowPoints { Some(module.holds()) } else { module.class.clone() }}</span>
            </th>
            {cells}
        </tr>
    }
    .into_any()
}
