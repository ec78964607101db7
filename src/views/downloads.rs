//! The outcome of the last job, and its files.

use contract::format::file_name;
use leptos::prelude::*;

use super::saved::noun;
use crate::host::browser::{ObjectUrl, text_blob};
use crate::state::{Finding, Workbench};

#[component]
pub fn Downloads() -> impl IntoView {
    let workbench = Workbench::get();
    move || {
        let study = workbench.study();
        let last = study.saved.get().or_else(|| study.latest.get())?;
        // A sweep leaves the last benchmark on show, and its files with it.
        let earlier = study.shown_run().filter(|run| !std::rc::Rc::ptr_eq(run, &last));
        let earlier =
            earlier.map(|run| view! { <span class="hint">"The earlier run"</span>{links(&run, "download-earlier")} });
        Some(
            view! { <div class="row downloads"><span class="hint">"Download"</span>{links(&last, "download")}{earlier}</div> },
        )
    }
}

fn links(finding: &Finding, id: &str) -> AnyView {
    let name = file_name(&finding.outcome.model().name);
    let stem = name.rsplit_once('.').filter(|(_, end)| end.eq_ignore_ascii_case("onnx")).map_or(name, |(stem, _)| stem);
    let link = |what: &str, label: &'static str, ending: &str, url: &ObjectUrl| {
        view! { <a data-testid=format!("{id}-{what}") download=format!("{stem}.{ending}") href=url.0.clone()>{label}</a> }
    };
    // It lasts as long as this view does.
    let json = StoredValue::new(ObjectUrl::new(&text_blob(&finding.outcome.to_json())));
    let label = noun(&finding.outcome);
    let mut links = vec![link("report", label, &format!("{}.json", label.to_lowercase()), &json.read_value())];
    if let Some((files, report)) = finding.files.as_ref().zip(finding.report.as_ref()) {
        let ending = format!("{}-{}.onnx", report.config.export.optimize, report.build.stored);
        links.push(link("model", "Built model", &ending, &files.model));
        links.push(link("inputs", "Inputs", "inputs.npz", &files.inputs));
        links.push(link("outputs", "Outputs", "outputs.npz", &files.outputs));
    }
    links.into_any()
}
