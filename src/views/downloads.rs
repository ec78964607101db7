//! The outcome of the last job, and its files.

use contract::reports::Outcome;
use contract::settings::{Artifact, Runtime};
use lab::{Export, export};
use leptos::prelude::*;
use results::names::stem;

use super::saved::noun;
use crate::host::browser::{ObjectUrl, blob_of, text_blob};
use crate::state::{JobView, Workbench};

#[component]
pub fn Downloads() -> impl IntoView {
    let workbench = Workbench::get();
    move || {
        let model_state = workbench.model_state();
        // A sweep that is under way has exports of its own.
        let last = model_state.last().filter(|_| workbench.activity.live_sweep.read().is_none())?;
        // A sweep leaves the last benchmark on show, and its files with it.
        let earlier = model_state.shown_run().filter(|run| !std::rc::Rc::ptr_eq(run, &last));
        let earlier = earlier.map(
            |run| view! { <span class="hint">"The earlier run"</span>{links(workbench, &run, "download-earlier")} },
        );
        Some(
            view! { <div class="row downloads"><span class="hint">"Download"</span>{links(workbench, &last, "download")}{earlier}</div> },
        )
    }
}

pub fn json_name(outcome: &Outcome) -> String {
    format!("{}.{}.json", stem(outcome.model()), noun(outcome).to_lowercase())
}

fn links(workbench: Workbench, job_view: &JobView, id: &str) -> AnyView {
    let link = |what: &str, label: &'static str, name: String, url: &ObjectUrl| {
        view! { <a data-testid=format!("{id}-{what}") download=name href=url.0.clone()>{label}</a> }
    };
    let outcome = &job_view.outcome;
    let named = workbench.history.entry_of(&job_view.outcome);
    // The addresses last as long as this view does.
    let json =
        StoredValue::new(ObjectUrl::new(&text_blob(&named.as_ref().map_or(outcome, |entry| &entry.outcome).to_json())));
    let mut links = vec![link("report", noun(outcome), json_name(outcome), &json.read_value())];
    for (artifact, label) in
        [(Artifact::Model, "Built model"), (Artifact::Inputs, "Inputs"), (Artifact::Outputs, "Outputs")]
    {
        let Ok(Export { name, file: Some(file), .. }) = export(job_view, None, artifact) else { continue };
        let url = StoredValue::new(ObjectUrl::new(blob_of(&file)));
        links.push(link(&artifact.to_string(), label, name, &url.read_value()));
    }
    // Any other model's folder is offered by a search, whose winner ran on Transformers.js's runtime.
    let is_converted = outcome.report().is_some_and(|report| report.model.converted.is_some());
    let folder = export(job_view, None, Artifact::Transformers).ok().filter(|_| is_converted);
    let folder = folder.map(|folder| folder_button(workbench, folder, format!("{id}-transformers"), "quiet"));
    (links, folder, kit_button(workbench, job_view, None, format!("{id}-kit"), "quiet")).into_any()
}

pub fn folder_button(workbench: Workbench, folder: Export, id: String, class: &'static str) -> AnyView {
    let save = move |_| workbench.save(folder.clone());
    view! { <button class=class data-testid=id title="A zip of the folder that Transformers.js loads" disabled=move || workbench.is_busy() on:click=save>"For Transformers.js"</button> }.into_any()
}

/// For a result on the Rust CPU engine.
pub fn kit_button(
    workbench: Workbench,
    job_view: &JobView,
    runtime: Option<Runtime>,
    id: String,
    class: &'static str,
) -> Option<AnyView> {
    let kit = export(job_view, runtime, Artifact::Kit).ok()?;
    let title =
        "A folder that runs this build in your own page as it ran here: the engine, a small module and an example";
    let save = move |_| workbench.save(kit.clone());
    Some(view! { <button class=class data-testid=id title=title disabled=move || workbench.is_busy() on:click=save>"With its engine"</button> }.into_any())
}
