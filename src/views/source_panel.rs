//! The loaded model, and the ways to another.

use contract::format;
use contract::settings::HeadChoice;
use lab::LocalFile;
use leptos::prelude::*;
use strum::VariantArray;

use super::fields::{returning_to, select};
use super::hub_field::HubField;
use super::widgets::hint;
use crate::state::Workbench;

/// Shrunk, real architectures with random weights, in `public/samples`.
const SAMPLES: [(&str, &str); 4] =
    [("bert", "BERT"), ("resnet", "ResNet"), ("llama", "Llama"), ("whisper-encoder", "Whisper")];

pub fn samples(workbench: Workbench) -> impl IntoView {
    SAMPLES.map(|(name, label)| {
        view! { <button data-testid=format!("sample-{name}") on:click=move |_| workbench.try_sample(&format!("tiny-{name}.onnx"))>{label}</button> }
    })
}

#[component]
pub fn SourcePanel() -> impl IntoView {
    let workbench = Workbench::get();
    let loaded = move || {
        let model_state = workbench.model_state();
        let model = model_state.model()?;
        let dropped = &model.dropped;
        let size = format::bytes(model.opened.file_bytes);
        let parameters = format::scaled(model.opened.summary.parameters as f64, "");
        let selection = data::files::sort(&LocalFile::paths(dropped), true);
        let models = [selection.models, selection.checkpoints].concat();
        let choose =
            move |event| event_target_value(&event).parse().into_iter().for_each(|at| workbench.open_dropped(at));
        let option = |&at: &usize| view! { <option value=at>{dropped[at].path.clone()}</option> };
        let own = dropped.iter().position(|other| model.is_from(other));
        let list = returning_to(workbench, own.map(|at| at.to_string()));
        let choice = (models.len() > 1).then(|| view! { <select node_ref=list aria-label="Model of the drop" on:change=choose>{models.iter().map(option).collect_view()}</select> });
        let converted = model.converted().map(|converted| {
            view! { <p class="hint" data-testid="converted">{converted.to_string()}</p>{select("Head", "head", HeadChoice::VARIANTS)} }
        });
        Some(view! { <p class="name">{model.name.clone()}</p>{hint(format!("{size}, {parameters} parameters"))}{choice}{converted} }.into_any())
    };
    view! { <fieldset><legend>"Model"</legend>{loaded}<HubField /><details class="samples"><summary>"Tiny samples"</summary><div class="row">{samples(workbench)}</div></details></fieldset> }
}
