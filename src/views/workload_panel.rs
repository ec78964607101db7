//! The settings of a generation, a stream or a pipeline, for the models that suit one.

use contract::settings::{USUAL_NEW_TOKENS, Workload};
use data::workloads::{parts, streaming};
use lab::Model;
use leptos::prelude::*;
use strum::VariantArray;

use super::fields::{input, select, switch, text_area};
use super::widgets::hint;
use crate::state::Workbench;

/// A link can set the others.
const MOST_FIELDS: usize = 40;

#[component]
pub fn WorkloadPanel() -> impl IntoView {
    let workbench = Workbench::get();
    let chosen = Memo::new(move |_| workbench.model_state().job.read().resolved().config.work.workload);
    move || {
        let model_state = workbench.model_state();
        let model = model_state.model()?;
        let chosen = chosen.get();
        let mut shown = lab::suited(model);
        shown.extend((!shown.contains(&chosen)).then_some(chosen));
        let settings = untrack(|| workbench.config()).work;
        let fields = |workload: Workload| match workload {
            Workload::Generate => Some(generation(model)),
            Workload::Stream => Some(stream(model)),
            // They are many, and a drop of several models is more often a choice among them.
            Workload::Pipeline => Some(if chosen == workload { pipeline(model, &settings) } else { ().into_any() }),
            Workload::Auto | Workload::Inference => None,
        };
        let fields = Some(Vec::from_iter(shown.into_iter().filter_map(fields))).filter(|fields| !fields.is_empty())?;
        Some(view! { <fieldset><legend>"Workload"</legend>{select("One run is", "workload", Workload::VARIANTS)}{fields}</fieldset> }.into_any())
    }
}

fn field(label: impl Into<String>, parameter: impl Into<String>, placeholder: impl ToString) -> AnyView {
    input(label, parameter, Signal::stored(placeholder.to_string()))
}

fn generation(model: &Model) -> AnyView {
    let neighbours = [vec![model.path()], model.dropped_models(), model.listed_models()].concat();
    let is_a_pair = [parts::ENCODER, parts::DECODER]
        .map(|part| parts::beside(model.path(), part, &neighbours))
        .iter()
        .all(Option::is_some);
    let hears = model.clues(&Default::default()).words.iter().any(|word| data::inputs::mentions(word, &["whisper"]));
    let precision = |part: &str| field(format!("dtype of {part}"), format!("part.{part}.dtype"), "as below");
    view! {
        {text_area("Prompt", "prompt", "A prompt. With none, your examples or a built-in one are used")}
        {field("New tokens", "max-new-tokens", USUAL_NEW_TOKENS)}
        {hears.then(|| field("Language", "language", "auto"))}
        {switch("No chat template", "raw-prompt", "Gives the prompt to the model as it is")}
        {is_a_pair.then(|| [parts::ENCODER, parts::DECODER].map(precision))}
    }
    .into_any()
}

fn stream(model: &Model) -> AnyView {
    let inputs = model.inputs();
    let found = streaming::pairs(&inputs, &model.opened.summary.outputs, &Default::default()).unwrap_or_default();
    let window =
        data::inputs::synthetic(&inputs, &Default::default()).ok().and_then(|plan| streaming::window(&inputs, &plan));
    let state = |name: &String| {
        field(format!("{name} is fed by"), format!("state.{name}"), found.get(name).map_or("none", String::as_str))
    };
    let states = inputs.iter().skip(1).chain(inputs.first().filter(|first| found.contains_key(&first.name)));
    let length = match window {
        Some((_, overlap)) => field("Overlap, samples", "overlap", overlap),
        None => field("A chunk's ms", "chunk-ms", "needed"),
    };
    let states = states.take(MOST_FIELDS).map(|port| state(&port.name)).collect_view();
    (states, length, hint("Each state is fed by an output of the last chunk.")).into_any()
}

fn pipeline(model: &Model, settings: &contract::settings::WorkloadSettings) -> AnyView {
    let brought = [vec![model.path()], model.dropped_models()].concat();
    let members = match parts::of_pipeline(settings, &brought, &model.listed_models()) {
        Ok(members) => members,
        Err(error) => return view! { <p class="refused">{error.to_string()}</p> }.into_any(),
    };
    let workbench = Workbench::get();
    let part = |member: &parts::PartSpec| {
        let name = member.name.clone();
        let path = member.path.clone();
        // Its inputs are known once it has been opened.
        let axes = Memo::new(move |_| {
            let part = workbench
                .report()
                .and_then(|report| report.parts.iter().find(|part| path.ends_with(&part.file)).cloned());
            part.map(|part| part.inputs).unwrap_or_default()
        });
        let shape = move |(input, shape): (String, Vec<usize>)| {
            field(format!("Shape of {input}"), format!("part.{name}.shape.{input}"), contract::format::shape(&shape))
        };
        view! {
            <div role="group" aria-label=member.name.clone()>
                <p class="name">{member.name.clone()}</p>
                {field("Calls per item", format!("part.{}.calls", member.name), 1)}
                {field("Precision", format!("part.{}.dtype", member.name), "as below")}
                {move || axes.get().into_iter().take(MOST_FIELDS).map(shape.clone()).collect_view()}
            </div>
        }
    };
    (
        members.iter().take(MOST_FIELDS).map(part).collect_view(),
        hint("After a first run, each part's shapes can be set here."),
    )
        .into_any()
}
