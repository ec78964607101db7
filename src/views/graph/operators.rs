//! The table of operators, by node or by type, with their sum beside the whole.

use std::sync::Arc;

use contract::format::count;
use contract::protocol::diagram::Key;
use contract::reports::{OperatorRole, OperatorTime, Report};
use contract::settings::{Artifact, Device};
use lab::{Export, export};
use leptos::prelude::*;
use results::operators::{self, Column};
use strum::VariantArray;

use super::pane::{Pane, link};
use crate::host::browser;
use crate::state::Workbench;
use crate::views::widgets::{ROWS_AT_ONCE, button, chip, hint, more_rows};

#[derive(Clone, Copy, PartialEq)]
enum Listing {
    Nodes,
    Types,
    /// The nodes of the box that is selected in the graph.
    Selection,
    /// On WebGPU: what ran on the CPU, and the copies.
    OffTheGpu,
}

pub fn table_card(report: Arc<Report>, pane: Option<Pane>) -> AnyView {
    let listing = RwSignal::new(Listing::Nodes);
    let column = RwSignal::new(Column::Time);
    let selected = Memo::new(move |_| {
        pane.and_then(|pane| Some(pane.get().details.read().as_ref()?.operators.clone())).unwrap_or_default()
    });
    let chip = move |label: &str, id: &str, own: Listing| {
        chip(label.into(), id.into(), Signal::derive(move || listing.get() == own), move || listing.set(own))
    };
    let is_divided = report.placement.is_some_and(|placement| placement.on_cpu > 0);
    let sum = operators::sum_line(&report);
    let method = operators::method(&report);
    let placement = report.placement;
    let report = StoredValue::new(report);
    // The files have all the steps of a workload.
    let workbench = Workbench::get();
    let save_csv = move || {
        let Some(whole) = untrack(|| workbench.report()) else { return };
        let name = format!("{}.operators.csv", results::names::stem(&whole.model));
        browser::save(&name, &browser::text_blob(&operators::to_csv(&whole.operators)));
    };
    let save_trace = move || {
        let trace =
            untrack(|| workbench.model_state().shown_run()).and_then(|run| export(&run, None, Artifact::Trace).ok());
        if let Some(Export { name, text: Some(text), .. }) = trace {
            browser::save(&name, &browser::text_blob(&text));
        }
    };
    let never = Signal::stored(false);
    view! {
        <section class="card module-table operators">
            <div class="row">
                <h2>"Operators"</h2>
                <div class="row grow">
                    {chip("By node", "operators-by-node", Listing::Nodes)}
                    {chip("By type", "operators-by-type", Listing::Types)}
                    {pane.map(|_| chip("In the selection", "operators-selected", Listing::Selection))}
                    {is_divided.then(|| chip("On the CPU, and copies", "operators-on-cpu", Listing::OffTheGpu))}
                </div>
                {button("CSV", "download-operators-csv", never, save_csv)}
                {button("Perfetto trace", "download-trace", never, save_trace)}
            </div>
            <p data-testid="operator-sum">{sum}" "{placement.map(|found| found.to_string())}</p>
            {move || table(&report.read_value(), listing.get(), column, selected, pane)}
            {hint(method)}
        </section>
    }
    .into_any()
}

fn table(
    report: &Arc<Report>,
    listing: Listing,
    column: RwSignal<Column>,
    selected: Memo<Vec<usize>>,
    pane: Option<Pane>,
) -> AnyView {
    let sum_ms = report.operator_profile.as_ref().map_or(0.0, |profile| profile.sum_ms);
    let is_by_type = listing == Listing::Types;
    let on_gpu = report.device.uses_gpu();
    let source = StoredValue::new((report.clone(), is_by_type.then(|| operators::by_type(&report.operators))));
    let with_rows = move |read: &mut dyn FnMut(&[OperatorTime])| {
        source.with_value(|(report, types)| read(types.as_ref().unwrap_or(&report.operators)))
    };
    let order = Memo::new(move |_| {
        let mut order = Vec::new();
        with_rows(&mut |rows| {
            order = operators::sorted(rows, column.get());
            match listing {
                Listing::Selection => selected.with(|selected| order.retain(|at| selected.binary_search(at).is_ok())),
                Listing::OffTheGpu => {
                    order.retain(|&at| rows[at].device == Device::Cpu || rows[at].role == OperatorRole::Copy)
                }
                Listing::Nodes | Listing::Types => {}
            }
        });
        order
    });
    let limit = RwSignal::new(ROWS_AT_ONCE);
    // The selection's first row shows however far down it is.
    let shown = move || {
        let is_selected = |at: &&usize| !is_by_type && selected.read().binary_search(at).is_ok();
        let order = order.read();
        let (first, rest) = order.split_at(limit.get().min(order.len()));
        let lifted = rest.iter().find(is_selected).filter(|_| !first.iter().any(|at| is_selected(&at)));
        Vec::from_iter(lifted.into_iter().chain(first).copied())
    };
    let row = move |at: usize| {
        let mut row = OperatorTime::default();
        with_rows(&mut |rows| row.clone_from(&rows[at]));
        let is_selected = move || !is_by_type && selected.read().binary_search(&at).is_ok();
        let name = link(pane.filter(|_| !row.sources.is_empty()), row.name.clone(), Key::Node(row.name.clone()));
        view! { <tr class:selected=is_selected><th scope="row">{name}</th>{cells(&row, is_by_type, on_gpu, sum_ms)}</tr> }
    };
    let heading = move |&own: &Column| {
        let sort = move || (column.get() == own).then_some("descending");
        view! { <th scope="col" aria-sort=sort><button on:click=move |_| column.set(own)>{own.to_string()}</button></th> }
    };
    let plain = |title: &'static str| view! { <th scope="col" class="words">{title}</th> };
    view! {
        <div class="scroll" tabindex="0" role="group" aria-label="Operators">
            <table data-testid="operators">
                <thead><tr>
                    {(if is_by_type { ["Operator", "Kernels"] } else { ["Node", "Operator"] }).map(plain)}
                    {on_gpu.then(|| plain("Device"))}
                    {Column::VARIANTS.iter().map(heading).collect_view()}
                    {plain(if is_by_type { "Shapes of the slowest" } else { "Shapes" })}
                </tr></thead>
                <tbody><For each=shown key=|&at| at children=row /></tbody>
            </table>
        </div>
        {move || order.read().is_empty().then(|| hint("Select a box in the graph that has a kernel."))}
        {more_rows(limit, Signal::derive(move || order.read().len()))}
    }
    .into_any()
}

fn cells(row: &OperatorTime, is_by_type: bool, on_gpu: bool, sum_ms: f64) -> AnyView {
    let kind = match (row.joined, row.sources.len()) {
        _ if is_by_type => count(row.kernels() as u64),
        (Some(kernels), _) => format!("{} × {}", count(kernels as u64), row.op),
        (None, nodes @ 2..) => format!("{} ({nodes} nodes)", row.op),
        (None, _) => row.op.clone(),
    };
    let device = match (row.role, row.device) {
        (OperatorRole::Copy, _) => "copy",
        (_, Device::Webgpu) => "GPU",
        (OperatorRole::Shape, _) => "CPU, shapes",
        (OperatorRole::Work, _) => "CPU, work",
    };
    let words = |text: String, title: Option<String>| view! { <td class="words" title=title>{text}</td> };
    let figure = |&column: &Column| {
        let share = column.value(row, sum_ms).filter(|_| column == Column::Share);
        let bar = share.map(|share| format!("--share:{:.1}%", share * 100.0));
        view! { <td style=bar class:share=share.is_some()>{column.text(row, sum_ms)}</td> }
    };
    let fused = (row.sources.len() > 1).then(|| row.sources.join("\n"));
    let figures = Column::VARIANTS.iter().map(figure).collect_view();
    (words(kind, fused), on_gpu.then(|| words(device.into(), None)), figures, words(row.shapes.clone(), None))
        .into_any()
}
