//! What the workbench is doing, and what went wrong.

use contract::config::Runtime;
use contract::protocol::FailureKind;
use leptos::prelude::*;

use crate::workbench::{State, Workbench};
use crate::{benchmark, fetch, simulate};

#[component]
pub fn StatusBar() -> impl IntoView {
    let workbench = Workbench::get();
    let doing = move || match (workbench.state.get(), workbench.progress.get().0) {
        (State::Idle, _) => "No model yet".into(),
        (State::Ready, _) => "Ready to run".into(),
        (State::Done, _) => "Done".into(),
        (State::Error, _) => "Stopped by an error".into(),
        (_, doing) => doing + "…",
    };
    let share = Memo::new(move |_| workbench.progress.read().1);
    let log_open = RwSignal::new(false);
    view! {
        <footer class="status-bar">
            {move || log_open.get().then(|| view! { <pre class="log" tabindex="0">{move || workbench.log.read().join("\n")}</pre> })}
            <div class="row">
                <span class="status" role="status" data-testid="status" data-state=move || workbench.state.get().to_string()>{doing}</span>
                // An indeterminate bar would animate, and take a core from the engine.
                <progress aria-label="Progress" hidden=move || share.get().is_none() value=move || share.get().unwrap_or(0.0)></progress>
                <span class="grow"></span>
                <button data-testid="cancel" disabled=move || !workbench.is_busy() on:click=move |_| workbench.cancel()>"Cancel"</button>
                <button class="quiet" aria-expanded=move || log_open.get().to_string() on:click=move |_| log_open.set(!log_open.get())>"Log"</button>
            </div>
        </footer>
    }
}

#[component]
pub fn ErrorBanner() -> impl IntoView {
    let workbench = Workbench::get();
    let use_onnxruntime = move |_| {
        workbench.set("runtime", "onnxruntime");
        benchmark::start(workbench);
    };
    let use_defaults = move |_| {
        workbench.config_errors.set(Vec::new());
        workbench.settle();
        if workbench.model.read().is_none() && workbench.config.read().model.is_some() {
            fetch::start(workbench);
        }
    };
    move || {
        let failure = workbench.error.get()?;
        let another_runtime_may_work =
            failure.kind == FailureKind::Engine && workbench.config.read_untracked().runtime == Runtime::Rust;
        let offer = another_runtime_may_work.then(
            || view! { <button data-testid="try-onnxruntime" on:click=use_onnxruntime>"Try ONNX Runtime"</button> },
        );
        let next_step = another_runtime_may_work
            .then_some(" Check the sizes and values under Inputs, or try ONNX Runtime, which has more operators.");
        let message = format!("{}.{}", failure.message.trim_end_matches('.'), next_step.unwrap_or_default());
        Some(view! {
            <div class="banner bad page-wide" role="alert">
                <p class="grow" data-testid="error">{message}</p>
                {offer}
                {(!workbench.waiting.read().is_empty()).then(|| view! { <label for="files" class="button">"Add data files…"</label> })}
                {(!workbench.config_errors.read().is_empty()).then(|| view! { <button on:click=use_defaults>"Use the default"</button> })}
                <simulate::Offer />
                <button class="quiet" on:click=move |_| workbench.settle()>"Dismiss"</button>
            </div>
        }.into_any())
    }
}
