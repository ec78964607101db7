//! The loaded model, and the ways to another.

use contract::{files, format};
use leptos::prelude::*;

use super::widgets::hint;
use crate::fetch::HubField;
use crate::loading::{open_one_of, paths};
use crate::workbench::Workbench;

#[component]
pub fn SourcePanel() -> impl IntoView {
    let workbench = Workbench::get();
    let loaded = move || {
        let model = workbench.model.get()?;
        let (size, parameters) =
            (format::bytes(model.opened.file_bytes), format::scaled(model.opened.summary.parameters as f64, ""));
        let models = files::sort(&paths(&model.dropped), true).models;
        let choose = move |event| {
            if let (Some(model), Ok(at)) = (workbench.model.get_untracked(), event_target_value(&event).parse()) {
                open_one_of(workbench, model.dropped.clone(), at);
            }
        };
        let option = |&at: &usize| view! { <option value=at selected=model.dropped[at].blob == model.file>{model.dropped[at].path.clone()}</option> };
        let choice = (models.len() > 1).then(|| view! { <select aria-label="Model of the drop" on:change=choose>{models.iter().map(option).collect_view()}</select> });
        Some(view! { <p class="name">{model.name.clone()}</p>{hint(format!("{size}, {parameters} parameters"))}{choice} }.into_any())
    };
    view! { <fieldset><legend>"Model"</legend>{loaded}<HubField /></fieldset> }
}
