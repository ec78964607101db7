//! The page. It never parses, builds or runs a model: workers do.
#![cfg(target_arch = "wasm32")]

mod benchmark;
mod browser;
mod chart;
mod deferred;
mod fetch;
mod history;
mod link;
mod loading;
mod modules;
mod pipeline;
mod simulate;
mod store;
mod sweeps;
mod ui;
mod workbench;

pub fn mount() {
    console_error_panic_hook::set_once();
    wasm_bindgen_futures::spawn_local(async {
        browser::isolate().await;
        leptos::mount::mount_to_body(ui::App);
    });
}
