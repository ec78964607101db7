//! The outcome of the last job, and its files.

use contract::reports::{Outcome, Report};
use lab::host::File;
use leptos::prelude::*;
use results::names::{built_model, stem};

use super::saved::noun;
use crate::host::browser::{ObjectUrl, text_blob};
use crate::state::{JobView, Workbench};

#[component]
pub fn Downloads() -> impl IntoView {
    let workbench = Workbench::get();
    move || {
        let model_state = workbench.model_state();
        let last = model_state.last()?;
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
    // It lasts as long as this view does.
    let json =
        StoredValue::new(ObjectUrl::new(&text_blob(&named.as_ref().map_or(outcome, |entry| &entry.outcome).to_json())));
    let mut links = vec![link("report", noun(outcome), json_name(outcome), &json.read_value())];
    let run = job_view.files.as_ref().zip(job_view.report.as_ref());
    if let Some((files, report)) = run {
        let stem = stem(&report.model);
        links.push(link("model", "Built model", built_model(report), &files.model));
        links.push(link("inputs", "Inputs", format!("{stem}.inputs.npz"), &files.inputs));
        links.push(link("outputs", "Outputs", format!("{stem}.outputs.npz"), &files.outputs));
    }
    let kit = run.and_then(|(files, report)| kit_button(workbench, &files.build, report, format!("{id}-kit"), "quiet"));
    (links, kit).into_any()
}

/// For a result on the Rust CPU engine.
pub fn kit_button(
    workbench: Workbench,
    build: &File,
    report: &Report,
    id: String,
    class: &'static str,
) -> Option<AnyView> {
    let (build, report) = results::kit::applies_to(report).then(|| (build.clone(), report.clone()))?;
    let title =
        "A folder that runs this build in your own page as it ran here: the engine, a small module and an example";
    let save = move |_| workbench.save_with_engine(build.clone(), report.clone());
    Some(view! { <button class=class data-testid=id title=title disabled=move || workbench.is_busy() on:click=save>"With its engine"</button> }.into_any())
}
