//! The page's frame: the empty screen, the config beside the tabs, and the status bar.

mod benchmark_tab;
mod cache_tab;
mod config_panel;
mod downloads;
mod history_panel;
mod inputs_panel;
mod landing;
mod latency_charts;
mod model_tab;
mod picking;
mod source_panel;
mod status;
pub mod widgets;

use leptos::prelude::*;
use strum::VariantArray;

use crate::workbench::{Tab, Workbench};
use crate::{fetch, modules, simulate, sweeps};

#[component]
pub fn App() -> impl IntoView {
    let workbench = Workbench::provide();
    fetch::provide(workbench);
    sweeps::provide();
    if workbench.checked_config().is_ok_and(|config| config.model.is_some()) {
        fetch::start(workbench);
    }
    let dragging = picking::accept_drops(workbench);
    let subject = Memo::new(move |_| {
        let shown = workbench.report.read().as_ref().map(|report| report.model.name.clone());
        shown.or_else(|| workbench.model.read().as_ref().map(|model| model.name.clone()))
    });
    Effect::new(move || {
        document().set_title(&subject.get().map_or("ONNX Workbench".into(), |name| format!("{name} · ONNX Workbench")))
    });
    // History and the cache are worth a look without a model.
    let is_open = Memo::new(move |_| {
        subject.read().is_some() || simulate::is_active(workbench) || workbench.tab.get() != Tab::Benchmark
    });
    // The download starts at once, but its failure matters only when there is something to show.
    Effect::new(move || {
        let needed = is_open.get();
        wasm_bindgen_futures::spawn_local(async move {
            if let (Err(failure), true) = (workbench.deferred().await, needed) {
                workbench.tab.set(Tab::Benchmark);
                workbench.fail(failure);
            }
        });
    });
    let is_shown = Memo::new(move |_| is_open.get() && workbench.deferred.read().is_some());
    let content = move || match (is_shown.get(), workbench.deferred.get_untracked()) {
        (true, Some(deferred)) => (deferred.workspace)(workbench),
        _ => landing::Landing().into_any(),
    };
    view! {
        <header class="top">
            <img src="icon.svg" alt="" width="22" height="22" />
            <h1>"ONNX Workbench"</h1>
            <span class="subject grow">{subject}</span>
            <picking::FileInput />
        </header>
        <main>
            <status::ErrorBanner />
            {content}
        </main>
        <status::StatusBar />
        <div class="drop-veil" hidden=move || !dragging.get()>"Drop to open"</div>
    }
}

/// Only `deferred` may name this, or the empty page would have to download it.
pub fn workspace(workbench: Workbench) -> AnyView {
    let tab_button = move |&tab: &Tab| {
        let current = move || (workbench.tab.get() == tab).then_some("page");
        view! { <button aria-current=current data-testid=format!("tab-{tab}").to_lowercase() on:click=move |_| workbench.tab.set(tab)>{tab.to_string()}</button> }
    };
    let tab = Memo::new(move |_| workbench.tab.get());
    let content = move || match tab.get() {
        Tab::Benchmark => benchmark_tab::BenchmarkTab().into_any(),
        Tab::Modules => modules::ModulesTab().into_any(),
        Tab::Model => model_tab::ModelTab().into_any(),
        Tab::Compare => (sweeps::SweepPanel(), history_panel::HistoryPanel()).into_any(),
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
                <benchmark_tab::FailedCheck />
                {content}
            </div>
        </div>
    }
    .into_any()
}
