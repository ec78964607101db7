//! What the workbench is doing, and what went wrong.

use contract::settings::{Precision, Runtime};
use leptos::prelude::*;

use super::picking::choose_files;
use crate::state::{Activity, Recovery, State, Workbench};

#[component]
pub fn StatusBar() -> impl IntoView {
    let workbench = Workbench::get();
    let activity = workbench.activity;
    let doing = move || match (activity.state.get(), activity.progress.get().0) {
        (State::Idle, _) => "No model yet".into(),
        (State::Ready, _) => "Ready to run".into(),
        (State::Done, _) => "Done".into(),
        (State::Error, _) => "Stopped by an error".into(),
        (_, doing) => doing + "…",
    };
    let share = Memo::new(move |_| activity.progress.read().1);
    let log_open = RwSignal::new(false);
    view! {
        <footer class="status-bar">
            {move || log_open.get().then(|| view! { <pre class="log" tabindex="0">{move || activity.log.read().join("\n")}</pre> })}
            <div class="row">
                <span class="status" role="status" data-testid="status" data-state=move || activity.state.get().to_string()>{doing}</span>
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
        workbench.set("runtime", &Runtime::Onnxruntime.to_string());
        workbench.run_changed(|_| {});
    };
    let use_defaults = move |_| {
        workbench.model_state().refused.set(Vec::new());
        workbench.dismiss();
        workbench.open_linked();
    };
    move || {
        let problem = workbench.activity.problem.get()?;
        let may_run_elsewhere =
            problem.failure.is_the_engines() && untrack(|| workbench.config()).runtime == Runtime::Rust;
        let recovery = match problem.recovery {
            Some(Recovery::AddData) => view! { <button on:click=choose_files>"Add data files…"</button> }.into_any(),
            Some(Recovery::Round(files)) => {
                let button = |dtype: Precision| {
                    let files = files.clone();
                    view! { <button data-testid=format!("convert-to-{dtype}") on:click=move |_| workbench.open_rounded(files.clone(), dtype)>{format!("Convert to {dtype}")}</button> }
                };
                [Precision::Int8, Precision::Q4].map(button).into_any()
            }
            Some(Recovery::Refetch(model)) if model.refusal.offers_simulation() => {
                let simulate = move |_| workbench.simulate((*model).clone());
                view! { <button type="button" data-testid="simulate" on:click=simulate>"Simulate it instead"</button> }
                    .into_any()
            }
            _ if may_run_elsewhere => {
                view! { <button data-testid="try-onnxruntime" on:click=use_onnxruntime>"Try ONNX Runtime"</button> }
                    .into_any()
            }
            _ => ().into_any(),
        };
        Some(view! {
            <div class="banner bad page-wide" role="alert">
                <p class="grow" data-testid="error">{problem.failure.to_string()}</p>
                {recovery}
                {(!workbench.model_state().refused.read().is_empty()).then(|| view! { <button on:click=use_defaults>"Use the default"</button> })}
                <button class="quiet" on:click=move |_| workbench.dismiss()>"Dismiss"</button>
            </div>
        }.into_any())
    }
}

#[component]
pub fn Remarks() -> impl IntoView {
    let Activity { remarks, link_remarks, .. } = Workbench::get().activity;
    let clear = move |_| [remarks, link_remarks].iter().for_each(|lines| lines.set(Vec::new()));
    move || {
        let lines = Some([link_remarks.get(), remarks.get()].concat()).filter(|lines| !lines.is_empty())?;
        Some(view! {
            <div class="banner note page-wide" role="status">
                <div class="grow" data-testid="remarks">{lines.into_iter().map(|line| view! { <p>{line}</p> }).collect_view()}</div>
                <button class="quiet" on:click=clear>"OK"</button>
            </div>
        })
    }
}
