//! The page. Views read state, state calls the lab, and the host is the browser as the lab needs it.
#![cfg(target_arch = "wasm32")]

mod headless;
mod host;
mod state;
mod views;

use futures::future::{Either, select};
use gloo_timers::future::TimeoutFuture;

const HISTORY_PATIENCE_MS: u32 = 1000;

pub fn mount() {
    console_error_panic_hook::set_once();
    wasm_bindgen_futures::spawn_local(async {
        host::browser::isolate().await;
        host::browser::make_room_for_blobs();
        let cli_client = host::cli_client::CliClient::find().await;
        if let Some(cli_client) = cli_client.clone().filter(|cli_client| !cli_client.request.is_for_a_person) {
            return headless::run(cli_client).await;
        }
        let history = state::History::new();
        // Storage that never answers must not keep the page from showing.
        let (loading, loaded) = futures::FutureExt::remote_handle(history.load());
        wasm_bindgen_futures::spawn_local(loading);
        if let Either::Right((_, loaded)) = select(loaded, TimeoutFuture::new(HISTORY_PATIENCE_MS)).await {
            loaded.forget();
        }
        // index.html's own copy of the empty screen.
        leptos::prelude::document().body().inspect(|body| body.replace_children_with_node_0());
        leptos::mount::mount_to_body(move || views::app(history, cli_client));
    });
}
