//! The empty page.

use leptos::prelude::*;

use super::hub_field::HubField;
use super::picking::choose_files;
use super::source_panel::samples;
use crate::state::{Tab, Workbench};

#[component]
pub fn Landing() -> impl IntoView {
    let workbench = Workbench::get();
    view! {
        <div class="landing">
            <div class="drop-zone">
                <h2>"Drop an .onnx model, or a checkpoint's folder"</h2>
                <p>"See how fast it runs in this browser, where the time goes, whether it is still right, and which build to ship."</p>
                <button class="primary" on:click=choose_files>"Choose files…"</button>
                <p class="hint">"Or paste a Hugging Face id or a URL"</p>
                <HubField />
                <p class="hint">"Or try a tiny sample with random weights"</p>
                <div class="row centred">{samples(workbench)}</div>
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
