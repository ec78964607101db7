//! Why a profile is simulated, what it was made from, and the form that corrects it.

use contract::format;
use contract::reports::simulate::{Family, Guess, Part, Simulation, parameter_count};
use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use predict::{Correction, parse_count};
use strum::VariantArray;

use super::widgets::{Table, copy_button, rows};
use crate::state::Workbench;

/// At the top of the Benchmark tab. A saved report has its explanation too, but nothing to correct.
#[component]
pub fn SimulationPanel() -> impl IntoView {
    let workbench = Workbench::get();
    move || {
        let model_state = workbench.model_state();
        let made = workbench.report().and_then(|report| report.simulation.clone());
        let model = model_state.unfetched().filter(|_| model_state.saved.read().is_none());
        let (reason, guess) = match (&made, &model) {
            (Some(made), _) => (made.reason.clone(), Some(made.guess.clone())),
            (None, Some(model)) => (model.reason(), untrack(|| model.corrected(&workbench.config())).ok()),
            (None, None) => return None,
        };
        let command =
            model.and_then(|model| Some(model.repo.as_ref()?.identity.clone())).filter(|hub| hub.file.is_none());
        // Without a listing, the repo may or may not have an ONNX file.
        let lead_in = command
            .as_ref()
            .filter(|hub| hub.commit.is_none())
            .map(|_| " If the repo has no ONNX file, this makes one:");
        let command = command.map(|hub| Signal::derive(move || results::optimum::command(&workbench.config(), &hub)));
        Some(view! {
            <section class="card simulation" data-testid="simulation">
                <h2>"Simulated, not measured"</h2>
                <p data-testid="simulation-reason">{reason}{lead_in}</p>
                {command.map(|command| view! { <div class="row"><pre class="grow">{command}</pre>{copy_button("Copy", command)}</div> })}
                <p data-testid="simulation-basis">{basis(guess.as_ref())}</p>
                {model.map(|model| correction(workbench, model.guess.clone()))}
                {made.map(parts)}
            </section>
        }.into_any())
    }
}

fn basis(guess: Option<&Guess>) -> String {
    let Some(Guess { architecture, basis, encoder_only, .. }) = guess else {
        return "Its name says too little. Give its family and size, and this machine's time will be predicted.".into();
    };
    let scope = if *encoder_only { " Only its encoder is simulated." } else { "" };
    format!("From {}. {architecture}.{scope}", basis.label())
}

fn parts(simulation: Simulation) -> impl IntoView {
    let row = |part: Part| {
        [part.name, format::duration(part.stand_in_ms), format::number(part.times), format::duration(part.predicted_ms)]
    };
    let rows = rows(["Part", "Its stand-in took", "Scaled by", "Simulated"], simulation.parts.into_iter().map(row));
    view! {
        <details>
            <summary>{format!("Stand-ins with random weights, timed here in {}", format::duration(simulation.elapsed_ms))}</summary>
            <Table label="Stand-ins" rows />
        </details>
    }
}

/// Each field follows the others: a size picks a typical depth and width, and those give the size.
fn correction(workbench: Workbench, guess: Option<Guess>) -> impl IntoView {
    let linked = untrack(|| workbench.config()).simulate.and_then(|text| text.parse().ok());
    // `None` while the size that was typed is no size.
    let correction = RwSignal::new(Some(linked.unwrap_or_else(Correction::default)));
    let draft = Memo::new(move |_| correction.get()?.apply(guess.as_ref()));
    let is_unknown = draft.read_untracked().is_none();
    let family = RwSignal::new(draft.get_untracked().map(|model| model.family).unwrap_or_default());
    let resize = move |parameters: Option<u64>| {
        correction.set(parameters.map(|count| Correction { sized: Some((family.get_untracked(), count)), shape: None }))
    };
    let has_shape = move || family.get().is_transformer() && draft.read().is_some();
    let choose = move |event| {
        family.set(event_target_value(&event).parse().unwrap_or_default());
        resize(draft.get_untracked().map(|model| model.parameters()));
    };
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        workbench.correct_guess(correction.get_untracked());
    };
    let shape = move |label: &'static str, index: usize| {
        let sizes = move || draft.get().map(|model| [model.layers, model.block.width]);
        let change = move |event| {
            let size = event_target_value(&event).parse().ok().filter(|&size| size > 0);
            if let (Some(earlier), Some(mut sizes), Some(size)) = (correction.get_untracked(), untrack(sizes), size) {
                sizes[index] = size;
                correction.set(Some(Correction { shape: Some(sizes), ..earlier }));
            }
        };
        view! {
            // It keeps its room, or Simulate would move from under the click that ends an edit.
            <label style:visibility=move || if has_shape() { "visible" } else { "hidden" }>
                <span>{label}</span>
                // A hidden field would still be validated, and stop the form.
                <input type="number" min="1" disabled=move || !has_shape() prop:value=move || sizes().map(|sizes| sizes[index].to_string()) on:change=change />
            </label>
        }
    };
    let option = move |&choice: &Family| view! { <option value=choice.to_string() selected={choice == family.get_untracked()}>{choice.label()}</option> };
    view! {
        <details open=is_unknown>
            <summary>{if is_unknown { "Family and size" } else { "Correct the architecture" }}</summary>
            <form on:submit=submit>
                <label><span>"Family"</span><select on:change=choose>{Family::VARIANTS.iter().map(option).collect_view()}</select></label>
                <label>
                    <span>"Parameters"</span>
                    <input type="text" placeholder="135M" required on:change=move |event| resize(parse_count(&event_target_value(&event)))
                        prop:value=move || draft.get().map(|model| parameter_count(model.parameters())).unwrap_or_default() />
                </label>
                {shape("Layers", 0)}
                {shape("Width", 1)}
                <button type="submit">"Simulate"</button>
            </form>
        </details>
    }
}
