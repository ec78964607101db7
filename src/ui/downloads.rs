//! The files of the run on show.

use contract::files::file_name;
use leptos::prelude::*;

use crate::browser::{ObjectUrl, text_blob};
use crate::workbench::Workbench;

#[component]
pub fn Downloads() -> impl IntoView {
    let workbench = Workbench::get();
    let report_url =
        Memo::new(move |_| workbench.report.get().map(|report| ObjectUrl::new(&text_blob(&report.to_json()))));
    move || {
        let report = workbench.report.get()?;
        let name = file_name(&report.model.name);
        let stem =
            name.rsplit_once('.').filter(|(_, end)| end.eq_ignore_ascii_case("onnx")).map_or(name, |(stem, _)| stem);
        let link = |id: &str, label: &'static str, ending: &str, url: &ObjectUrl| {
            view! { <a data-testid=format!("download-{id}") download=format!("{stem}{ending}") href=url.0.clone()>{label}</a> }
        };
        let mut links = vec![link("report", "Report", ".report.json", report_url.read().as_ref()?)];
        if let Some(files) = &*workbench.run_files.read() {
            let export = &report.config.export;
            links.push(link(
                "model",
                "Built model",
                &format!(".{}-{}.onnx", export.optimize, report.build.stored),
                &files.model,
            ));
            links.push(link("inputs", "Inputs", ".inputs.npz", &files.inputs));
            links.push(link("outputs", "Outputs", ".outputs.npz", &files.outputs));
        }
        Some(view! { <div class="row downloads"><span class="hint">"Download"</span>{links}</div> })
    }
}
