//! The field for a Hub id or a URL, with the choice of file and the token.

use contract::format;
use hub::{Hub, RELAY, Variant};
use lab::state::Action;
use lab::{Address, Repo, Unfetched};
use leptos::ev::SubmitEvent;
use leptos::prelude::*;

use super::fields::returning_to;
use crate::host::browser::page_url;
use crate::state::{Recovery, Workbench};

#[component]
pub fn HubField() -> impl IntoView {
    let workbench = Workbench::get();
    let text = Memo::new(move |_| workbench.loading.read().typed().to_string());
    let load = move |event: SubmitEvent| {
        event.prevent_default();
        workbench.act(Action::Load);
    };
    let choice = Memo::new(move |_| {
        let of_refused = refused(workbench).and_then(|model| Some((model.address, model.repo?)));
        let of_model =
            workbench.model_state().model().and_then(|model| Some((model.address.clone(), model.repo.clone()?)));
        // While a model of this repo is loaded, the list names the file that Run would measure.
        let is_loaded =
            |(_, repo): &(Address, Repo)| of_model.as_ref().is_some_and(|(_, own)| own.identity.id == repo.identity.id);
        [of_refused.filter(|refused| !is_loaded(refused)), of_model]
            .into_iter()
            .flatten()
            .find(|(_, repo)| !repo.variants.is_empty())
    });
    view! {
        <form class="hub" on:submit=load>
            <div class="row">
                <input type="text" class="grow" aria-label="Hugging Face id or URL" placeholder="e.g. Xenova/all-MiniLM-L6-v2"
                    spellcheck="false" autocapitalize="off" data-testid="hub-id" prop:value=text on:input=move |event| workbench.act(Action::Type(event_target_value(&event))) />
                <button type="submit" data-testid="hub-load">"Load"</button>
            </div>
            {move || choice.get().map(|(address, repo)| files(workbench, address, repo))}
            {move || workbench.config().hub.map(|hub| named_hub(workbench, hub))}
            <TokenField />
        </form>
    }
}

/// The model that was refused, for as long as its error or its simulation is on show.
fn refused(workbench: Workbench) -> Option<Unfetched> {
    match workbench.activity.recovery() {
        Some(Recovery::Refetch(model)) => Some(*model),
        _ => workbench.model_state().unfetched().map(|model| Unfetched::clone(model)),
    }
}

fn wants_token(workbench: Workbench) -> bool {
    refused(workbench).is_some_and(|model| model.refusal.concerns_token())
}

fn files(workbench: Workbench, address: Address, Repo { identity: repo, variants }: Repo) -> impl IntoView {
    let option = |variant: &Variant| {
        let size = variant.bytes.map(|bytes| format!(", {}", format::bytes(bytes))).unwrap_or_default();
        let label = format!("{}{size} ({})", variant.precision, format::file_name(&variant.path));
        view! { <option value=variant.path.clone() selected={Some(&variant.path) == repo.file.as_ref()}>{label}</option> }
    };
    let part = |variants: &[Variant]| {
        view! { <optgroup label=variants[0].part.clone()>{variants.iter().map(option).collect_view()}</optgroup> }
    };
    let choose =
        move |event| workbench.act(Action::Pick(Address { file: Some(event_target_value(&event)), ..address.clone() }));
    let list = returning_to(workbench, repo.file.clone());
    view! {
        <select node_ref=list aria-label="File of the repo" data-testid="hub-file" on:change=choose>
            {repo.file.is_none().then(|| view! { <option selected disabled>"Choose a file"</option> })}
            {variants.chunk_by(|a, b| a.part == b.part).map(part).collect_view()}
        </select>
    }
}

fn named_hub(workbench: Workbench, hub: String) -> impl IntoView {
    view! {
        <div class="row" data-testid="hub-address">
            <span class="hint name">{format!("Hub: {hub}")}</span>
            <button type="button" class="quiet" on:click=move |_| workbench.use_default_hub()>"Use Hugging Face"</button>
        </div>
    }
}

#[component]
fn TokenField() -> impl IntoView {
    let workbench = Workbench::get();
    let hub = workbench.hub;
    let is_wanted = Memo::new(move |_| wants_token(workbench));
    let secret = RwSignal::new(String::new());
    let is_set = move || workbench.has_token();
    // What was typed for one Hub is not left in a field that now speaks for another.
    Effect::new(move || {
        hub.track();
        secret.set(String::new());
    });
    let enter = move |event| {
        secret.set(event_target_value(&event));
        workbench.enter_token(&secret.get_untracked());
    };
    let clear = move |_| {
        secret.set(String::new());
        workbench.enter_token("");
    };
    let destination = move || match hub.get() {
        _ if !secret.read().is_empty() && !is_set() => "That is no token: one has no spaces or accents.".into(),
        hub if hub == Hub::default() => "It goes only to huggingface.co, and is never stored.".into(),
        hub if hub == Hub::named(Some(RELAY), &page_url()) => {
            "It goes through this page's own server to Hugging Face, and is never stored.".into()
        }
        hub => format!(
            "It goes to {}, which the link named and is not Hugging Face. Enter only a token made for it.",
            hub.address()
        ),
    };
    view! {
        <details class="hub-token" open=is_wanted>
            <summary>{move || if is_set() { "Access token (set)" } else { "Access token" }}</summary>
            <div class="row">
                <input type="password" class="grow" aria-label="Access token" placeholder=move || if is_set() { "•••••••• (set)" } else { "hf_…" } autocomplete="off"
                    data-testid="hub-token" prop:value=secret on:input=enter />
                <button type="submit">"Use"</button>
                <button type="button" class="quiet" data-testid="clear-token" hidden=move || !is_set() on:click=clear>"Clear"</button>
            </div>
            <p class="hint" data-testid="hub-token-hint">{destination}</p>
        </details>
    }
}
