//! The empty page.

use lab::Address;
use leptos::prelude::*;

use super::hub_field::HubField;
use crate::state::{Tab, Workbench};

/// Shrunk, real architectures with random weights, in `public/samples`.
const SAMPLES: [(&str, &str); 4] =
    [("bert", "BERT"), ("resnet", "ResNet"), ("llama", "Llama"), ("whisper-encoder", "Whisper")];

#[component]
pub fn Landing() -> impl IntoView {
    let workbench = Workbench::get();
    let sample = move |(file, label): (&'static str, &'static str)| {
        let load = move |_| {
            workbench.set("run", "1");
            workbench.fetch(Address { model: Some(format!("./samples/tiny-{file}.onnx")), ..Address::default() });
        };
        view! { <button data-testid=format!("sample-{file}") on:click=load>{label}</button> }
    };
    view! {
        <div class="landing">
            <div class="drop-zone">
                <h2>"Drop an .onnx model here"</h2>
                <p>"See how fast it runs in this browser, where the time goes, whether it is still right, and which build to ship."</p>
                <label for="files" class="button primary">"Choose files…"</label>
                <p class="hint">"Or paste a Hugging Face id or a URL"</p>
                <HubField />
                <p class="hint">"Or try a tiny sample with random weights"</p>
                <div class="row centred">{SAMPLES.map(sample)}</div>
            </div>
            <p class="hint">"Your files stay on this machine: nothing is uploaded."</p>
            <div class="row centred">
                <button class="quiet" data-testid="tab-compare" on:click=move |_| workbench.tab.set(Tab::Compare)>"Past runs"</button>
                <button class="quiet" data-testid="tab-cache" on:click=move |_| workbench.tab.set(Tab::Cache)>"Cache"</button>
                <a class="button quiet" href="notices.txt">"Licences"</a>
            </div>
        </div>
    }
}
