//! What is stored, and deletion.

use contract::format;
use contract::reports::cache::{Entry, StoreError, by_model};
use leptos::prelude::*;
use wasm_bindgen_futures::spawn_local;

use super::widgets::{card, hint};
use crate::host::browser;
use crate::host::store::{Folder, cap_bytes};
use crate::state::Workbench;

const CAPS: [u64; 6] = [100_000_000, 500_000_000, 1_000_000_000, 4_000_000_000, 10_000_000_000, 50_000_000_000];

#[component]
pub fn CacheTab() -> impl IntoView {
    let workbench = Workbench::get();
    let listing = RwSignal::new(Ok(Vec::new()));
    let apply = move |doomed: Vec<String>, cap: Option<u64>| {
        spawn_local(async move {
            let change = async {
                let store = Folder::open().await?;
                futures::future::join_all(doomed.iter().map(|key| store.remove(key))).await;
                if let Some(cap) = cap {
                    store.set_cap(cap).await;
                }
                Ok::<_, StoreError>(store.list().await)
            };
            listing.try_set(change.await);
        });
    };
    Effect::watch(move || workbench.activity.state.get(), move |_, _, _| apply(Vec::new(), None), true);
    let delete = move |label: &'static str, entries: &[Entry]| {
        let keys: Vec<String> = entries.iter().map(|entry| entry.key.clone()).collect();
        view! { <button class="quiet" disabled=keys.is_empty() on:click=move |_| apply(keys.clone(), None)>{label}</button> }
    };
    let size = |entries: &[Entry]| format::bytes(entries.iter().map(|entry| entry.bytes).sum());
    let group = move |(model, entries): (String, Vec<Entry>)| {
        let row = |entry: &Entry| {
            view! {
                <li class="row" data-testid="cache-entry" data-key=entry.key.clone()>
                    <span class="grow">{entry.label.clone()}</span>
                    <span class="hint">{browser::local_time(entry.last_used)}</span>
                    <span>{format::bytes(entry.bytes)}</span>
                    {delete("Delete", std::slice::from_ref(entry))}
                </li>
            }
        };
        let list = view! { <ul class="entries">{entries.iter().map(row).collect_view()}</ul>{delete("Delete all of this model", &entries)} };
        card(&format!("{model} · {}", size(&entries)), list)
    };
    move || match listing.get() {
        Err(reason) => card("Cache", hint(format!("Nothing can be cached, since {reason}. Runs work all the same."))),
        Ok(entries) => {
            let option =
                |cap: u64| view! { <option value=cap selected=cap == cap_bytes()>{format::bytes(cap)}</option> };
            let overview = view! {
                <div class="row">
                    <p class="grow">{format!("{} in downloads and builds. Past the cap, the least recently used go first.", size(&entries))}</p>
                    <label>"Cap "<select on:change=move |event| apply(Vec::new(), event_target_value(&event).parse().ok())>{CAPS.map(option)}</select></label>
                    {delete("Delete everything", &entries)}
                </div>
            };
            (card("Cache", overview), by_model(entries).into_iter().map(group).collect_view()).into_any()
        }
    }
}
