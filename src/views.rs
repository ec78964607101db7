//! Views of the state. This file is the frame: the empty screen or the workspace, between the header and the status bar.

mod benchmark_tab;
mod cache_tab;
mod chart;
mod config_panel;
mod devices;
mod downloads;
mod examples_panel;
mod fields;
mod first_answer;
mod focus;
mod graph;
mod history_panel;
mod hub_field;
mod inputs_panel;
mod landing;
mod latency_charts;
mod model_tab;
mod modules;
mod picking;
mod review;
mod saved;
mod sharing;
mod simulation_panel;
mod source_panel;
mod status;
mod sweeps;
mod widgets;
mod workload_panel;
mod workloads;
mod works_on;

use leptos::prelude::*;
use strum::VariantArray;

use crate::host::cli_client::CliClient;
use crate::state::{History, Tab, Workbench};

pub fn app(history: History, cli_client: Option<CliClient>) -> impl IntoView {
    let workbench = Workbench::provide(history, cli_client.clone());
    match cli_client.filter(|cli_client| cli_client.request.has_files()) {
        Some(cli_client) => workbench.open_ordered(cli_client),
        None => workbench.open_linked(),
    }
    focus::keep(workbench);
    let dragging = picking::accept_drops(workbench);
    picking::accept_pastes(workbench);
    let subject = Memo::new(move |_| saved::heading(&workbench.model_state()));
    Effect::new(move || {
        document().set_title(&subject.get().map_or("ONNX Workbench".into(), |name| format!("{name} · ONNX Workbench")))
    });
    // History and the cache are worth a look without a model.
    let is_open = Memo::new(move |_| subject.read().is_some() || workbench.tab.get() != Tab::Benchmark);
    view! {
        <header class="top">
            {move || is_open.get().then(|| view! { <button class="skip" data-testid="skip-to-results" on:click=focus::to_results>"Skip to the results"</button> })}
            <img src="icon.svg" alt="" width="22" height="22" />
            <h1>"ONNX Workbench"</h1>
            <span class="subject grow" data-testid="subject">{subject}</span>
            <picking::FileInput />
        </header>
        <div class="notices"><status::ErrorBanner /><status::Remarks /></div>
        <main>
            {move || if is_open.get() { workspace(workbench) } else { landing::Landing().into_any() }}
        </main>
        <status::StatusBar />
        <div class="drop-veil" hidden=move || !dragging.get()>"Drop to open"</div>
    }
}

fn workspace(workbench: Workbench) -> AnyView {
    let tab_button = move |&tab: &Tab| {
        let current = move || (workbench.tab.get() == tab).then_some("page");
        view! { <button aria-current=current data-testid=format!("tab-{tab}").to_lowercase() on:click=move |_| workbench.tab.set(tab)>{tab.to_string()}</button> }
    };
    let tab = Memo::new(move |_| workbench.tab.get());
    let content = move || match tab.get() {
        Tab::Benchmark => benchmark_tab::BenchmarkTab().into_any(),
        Tab::Modules => modules::ModulesTab().into_any(),
        Tab::Graph => graph::GraphTab().into_any(),
        Tab::Model => model_tab::ModelTab().into_any(),
        Tab::Compare => (devices::DevicesPanel(), sweeps::SweepPanel(), history_panel::HistoryPanel()).into_any(),
        Tab::Cache => cache_tab::CacheTab().into_any(),
    };
    view! {
        <div class="workspace">
            <config_panel::ConfigPanel />
            <div class="results">
                <div class="tab-bar">
                    <nav aria-label="Results">{Tab::VARIANTS.iter().map(tab_button).collect_view()}</nav>
                    <downloads::Downloads />
                </div>
                <saved::SavedBanner />
                <saved::NotKeptBanner />
                <benchmark_tab::FailedCheck />
                // Keyed, or a field would keep what was typed into it for the last model.
                <For each=move || [workbench.model_state().step.to_bits()] key=|&step| step children=move |_| content />
                <saved::OutdatedBanner />
            </div>
        </div>
    }
    .into_any()
}
