//! Says when what is on show is a saved outcome, an outdated one or one that was not kept, and which model a job would run on.

use contract::reports::Outcome;
use contract::settings::JobKind;
use leptos::prelude::*;

use crate::host::browser;
use crate::state::{ModelState, Standing, Tab, Workbench};

pub fn noun(outcome: &Outcome) -> &'static str {
    match outcome.kind() {
        JobKind::Benchmark => "Report",
        JobKind::Compare => "Comparison",
        JobKind::Sweep => "Sweep",
        JobKind::Best => "Search",
    }
}

fn describe(outcome: &Outcome) -> String {
    format!("saved {} of {}", noun(outcome).to_lowercase(), outcome.model().name)
}

/// The model that Run would use comes first.
pub fn heading(model_state: &ModelState) -> Option<String> {
    match (model_state.name(), model_state.saved.get().map(|saved| describe(&saved.outcome))) {
        (Some(name), Some(saved)) => Some(format!("{name} (showing a {saved})")),
        (None, Some(saved)) => Some(format!("A {saved}")),
        (name, None) => name.map(String::from),
    }
}

#[component]
pub fn SavedBanner() -> impl IntoView {
    let workbench = Workbench::get();
    move || {
        let model_state = workbench.model_state();
        let outcome = &model_state.saved.get()?.outcome;
        let is_its_model = model_state.model().is_some_and(|model| model.opened.hash == outcome.model().hash);
        let running = match model_state.name() {
            None => "Open a model to run anything.".into(),
            Some(_) if is_its_model => "Run and Compare use the same model, with the settings as they are now.".into(),
            Some(name) => format!("Run and Compare use another model: {name}."),
        };
        let text =
            format!("This is a {}, from {}. {running}", describe(outcome), browser::local_time(outcome.created()));
        Some(view! {
            <div class="banner note" data-testid="saved">
                <p class="grow">{text}</p>
                <button data-testid="close-saved" disabled=move || workbench.is_busy() on:click=move |_| workbench.close_saved()>"Close it"</button>
            </div>
        })
    }
}

#[component]
pub fn NotKeptBanner() -> impl IntoView {
    let workbench = Workbench::get();
    move || {
        let last = workbench.model_state().last()?;
        let Standing::NotKept(error) = workbench.history.entry_of(&last.outcome)?.standing else { return None };
        let text = format!(
            "This result was not kept in the history, since {error}. Download it before you leave, or make room under Cache."
        );
        Some(view! { <div class="banner warn" data-testid="not-kept"><p>{text}</p></div> })
    }
}

#[component]
pub fn OutdatedBanner() -> impl IntoView {
    let workbench = Workbench::get();
    let changes = Memo::new(move |_| {
        let model_state = workbench.model_state();
        let result = match workbench.tab.get() {
            Tab::Compare => model_state.shown_sweep(),
            Tab::Cache => None,
            _ => model_state.shown_run(),
        };
        Some(model_state.changes_since(&*result.filter(|_| !workbench.is_busy())?))
            .filter(|changes| !changes.is_empty())
    });
    move || {
        let changes = contract::format::first_few(changes.get()?, 6).join(", ");
        let text = format!("This result is older than these changes: {changes}. Run again to measure them.");
        Some(view! { <div class="banner warn outdated" role="status" data-testid="outdated"><p>{text}</p></div> })
    }
}
