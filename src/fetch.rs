//! Models from the Hub and from URLs.

use leptos::prelude::*;
use measure::protocol::Failure;

use crate::loading::{self, LoadedModel};
use crate::pipeline::{Builder, timed};
use crate::workbench::{State, Workbench};

/// Called once, inside the app and before anything is loaded.
pub fn provide(_workbench: Workbench) {}

/// Loads what the config's `model`, `file` and `revision` name.
pub fn start(workbench: Workbench) {
    workbench.start(State::Loading, async move {
        let url = workbench.config.read_untracked().model.clone().unwrap_or_default();
        let download = async { gloo_net::http::Request::get(&url).send().await?.binary().await };
        let (bytes, download_ms) = timed(download).await.map_err(Failure::refused)?;
        let file: web_sys::Blob = wasm_bindgen::JsCast::unchecked_into(port::blob(&[bytes]));
        let builder = Builder::spawn()?;
        builder.parse(&file).await?;
        let (opened, read_ms) = timed(builder.open(&[])).await?;
        let model = LoadedModel {
            name: url,
            file,
            data: vec![],
            opened,
            read_ms,
            download_ms: Some(download_ms),
            hub: None,
            dropped: vec![],
        };
        loading::adopt(workbench, builder, model, None).await
    });
}

/// The field for a Hub id or a URL, with the token and the choice of file.
#[component]
pub fn HubField() -> impl IntoView {
    let workbench = Workbench::get();
    let text = RwSignal::new(workbench.config.read_untracked().model.clone().unwrap_or_default());
    let submit = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        workbench.set("model", &text.get_untracked());
        start(workbench);
    };
    view! {
        <form class="row" on:submit=submit>
            <input type="text" class="grow" aria-label="Hugging Face id or URL" placeholder="Xenova/all-MiniLM-L6-v2" data-testid="hub-id" bind:value=text />
            <button type="submit">"Load"</button>
        </form>
    }
}
