//! The page. Views read state, state calls the lab, and the host is the browser as the lab needs it.
#![cfg(target_arch = "wasm32")]

mod host;
mod state;
mod views;

pub fn mount() {
    console_error_panic_hook::set_once();
    wasm_bindgen_futures::spawn_local(async {
        host::browser::isolate().await;
        // index.html's own copy of the empty screen.
        leptos::prelude::document().body().inspect(|body| body.replace_children_with_node_0());
        leptos::mount::mount_to_body(views::App);
    });
}
