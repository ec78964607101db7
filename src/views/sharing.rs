//! Copy link, and the same link as a QR code for a phone.

use leptos::prelude::*;
use results::qr::QrCode;

use super::widgets::{copy_button, hint};
use crate::host::browser::link_to;
use crate::state::Workbench;

#[component]
pub fn ShareLink() -> impl IntoView {
    let workbench = Workbench::get();
    let link = Signal::derive(move || link_to(&workbench.model_state().query_to_share()));
    let is_open = RwSignal::new(false);
    let copied = move |_| {
        workbench.link_copied();
        is_open.set(true);
    };
    let panel = move || {
        view! {
            <div class="qr" data-testid="qr" role="group" aria-label="The link as a QR code">
                {move || code(&link.get())}
                <button class="quiet" on:click=move |_| is_open.set(false)>"Hide"</button>
            </div>
        }
    };
    view! { <span on:click=copied>{copy_button("Copy link", link)}</span>{move || is_open.get().then(panel)} }
        .into_any()
}

fn code(link: &str) -> AnyView {
    let Some(QrCode { side, path }) = QrCode::of(link) else {
        return hint("This link is too long for a QR code. Send it as text.");
    };
    let host = window().location().hostname().unwrap_or_default();
    let advice = if ["localhost", "127.0.0.1", "[::1]"].contains(&host.as_str()) {
        "This address leads to the device that opens it, so a phone will not find this page. Share the link from a hosted copy."
    } else {
        "Scan it, press Run, and send back the Report. Reports that are dropped here together make one table."
    };
    view! {
        <svg viewBox=format!("0 0 {side} {side}") shape-rendering="crispEdges" role="img" aria-label="QR code"><path d=path /></svg>
        {hint(advice)}
    }
    .into_any()
}
