//! Small pieces that several panels use.

use std::time::Duration;

use leptos::prelude::*;
use results::table::Cell;

/// A longer table is for export, and would block the page's thread.
const TABLE_ROWS: usize = 500;

/// The first row is the header.
#[component]
pub fn Table(#[prop(into)] label: String, rows: Vec<Vec<String>>) -> impl IntoView {
    let left_out = rows.len().saturating_sub(TABLE_ROWS + 1);
    let mut rows = rows.into_iter();
    let header = rows.next().unwrap_or_default().into_iter().map(|title| view! { <th scope="col">{title}</th> });
    let row = |cells: Vec<String>| view! { <tr>{cells.into_iter().map(|cell| view! { <td>{cell}</td> }).collect_view()}</tr> };
    view! {
        <div class="scroll" tabindex="0" role="group" aria-label=label>
            <table>
                <thead><tr>{header.collect_view()}</tr></thead>
                <tbody>{rows.take(TABLE_ROWS).map(row).collect_view()}</tbody>
            </table>
            {(left_out > 0).then(|| view! { <p class="hint">{format!("{left_out} more rows are in the report.")}</p> })}
        </div>
    }
    .into_any()
}

/// A header and rows, for [`Table`].
pub fn rows<const N: usize>(header: [&str; N], body: impl IntoIterator<Item = [String; N]>) -> Vec<Vec<String>> {
    std::iter::once(header.map(String::from)).chain(body).map(Vec::from).collect()
}

/// The same, from an export's.
pub fn shown(rows: Vec<Vec<Cell>>) -> Vec<Vec<String>> {
    rows.iter().map(|row| row.iter().map(ToString::to_string).collect()).collect()
}

pub fn card(title: &str, content: impl IntoView + 'static) -> AnyView {
    view! { <section class="card"><h2>{title.to_string()}</h2>{content.into_any()}</section> }.into_any()
}

/// Names and their values.
pub fn facts(pairs: Vec<(impl Into<String>, String)>) -> AnyView {
    let pair = |(name, value): (String, String)| view! { <dt>{name}</dt><dd>{value}</dd> };
    view! { <dl class="facts">{pairs.into_iter().map(|(name, value)| pair((name.into(), value))).collect_view()}</dl> }
        .into_any()
}

/// One of a row of choices.
pub fn chip(label: String, id: String, is_chosen: Signal<bool>, choose: impl Fn() + 'static) -> AnyView {
    let choose: Box<dyn Fn()> = Box::new(choose);
    view! { <button class="chip" data-testid=id aria-pressed=move || is_chosen.get().to_string() on:click=move |_| choose()>{label}</button> }
        .into_any()
}

pub fn button(label: &'static str, id: &'static str, disabled: Signal<bool>, act: impl Fn() + 'static) -> AnyView {
    let act: Box<dyn Fn()> = Box::new(act);
    view! { <button data-testid=id disabled=disabled on:click=move |_| act()>{label}</button> }.into_any()
}

/// Rows are drawn so many at a time, since more would block the page's thread.
pub const ROWS_AT_ONCE: usize = 60;

/// Goes under a table that shows the first `limit` of its `total` rows.
pub fn more_rows(limit: RwSignal<usize>, total: Signal<usize>) -> AnyView {
    let label = move || format!("Show more of the {} rows", contract::format::count(total.get() as u64));
    view! { <button class="quiet" data-testid="more-rows" hidden=move || total.get() <= limit.get() on:click=move |_| *limit.write() += ROWS_AT_ONCE>{label}</button> }
        .into_any()
}

pub fn hint(text: impl Into<String>) -> AnyView {
    view! { <p class="hint">{text.into()}</p> }.into_any()
}

pub fn copy_button(label: &'static str, text: Signal<String>) -> AnyView {
    let outcome = RwSignal::new(None);
    let copy = move |_| {
        let clipboard = Some(window().navigator().clipboard()).filter(|clipboard| !clipboard.is_undefined());
        let written = clipboard
            .map(|clipboard| wasm_bindgen_futures::JsFuture::from(clipboard.write_text(&text.get_untracked())));
        wasm_bindgen_futures::spawn_local(async move {
            let copied = if let Some(written) = written { written.await.is_ok() } else { false };
            outcome.try_set(Some(if copied { "Copied" } else { "The browser refused" }));
            set_timeout(move || _ = outcome.try_set(None), Duration::from_secs(2));
        });
    };
    view! { <button type="button" class="quiet" on:click=copy>{move || outcome.get().unwrap_or(label)}</button> }
        .into_any()
}
