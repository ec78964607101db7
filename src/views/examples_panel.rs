//! The user's examples, and the settings that their kind has.

use contract::format::{count, first_few};
use contract::reports::{Data, Port};
use contract::settings::{ImageChannels, ImageFit, JudgeOn, Modality, Pooling, Task, is_of_examples};
use leptos::prelude::*;
use strum::VariantArray;

use super::fields::{input, select};
use super::picking::ExampleInputs;
use super::widgets::hint;
use crate::state::Workbench;

const IMAGE_SETTINGS: [&str; 5] = ["image-fit", "image-channels", "image-scale", "image-mean", "image-std"];
/// The usual recipes, with a value for each of those settings.
const RECIPES: [(&str, [&str; 5]); 5] = [
    ("Default", [""; 5]),
    ("ImageNet", ["crop", "rgb", "1/255", "0.485,0.456,0.406", "0.229,0.224,0.225"]),
    ("YOLO", ["letterbox", "rgb", "1/255", "0", "1"]),
    ("−1 to 1", ["stretch", "rgb", "1/255", "0.5", "0.5"]),
    ("BGR, 0 to 255", ["letterbox", "bgr", "1", "0", "1"]),
];

#[component]
pub fn ExamplesPanel() -> impl IntoView {
    let workbench = Workbench::get();
    let modality = Memo::new(move |_| Some(workbench.model_state().model()?.clues(&workbench.config()).modality));
    let takes_text = Memo::new(move |_| {
        let model_state = workbench.model_state();
        model_state.model().is_some_and(|model| model.reads_text()) && modality.get() != Some(Modality::Vision)
            || !model_state.typed.read().is_empty()
    });
    let typing = move || {
        takes_text.get().then(|| {
            view! {
                <textarea
                    rows="3"
                    spellcheck="false"
                    data-testid="typed-examples"
                    aria-label="Examples, one on each line"
                    placeholder="Type or paste examples, one on each line. For a pair: query ||| passage"
                    prop:value=move || workbench.model_state().typed.get()
                    on:change=move |event| workbench.type_examples(event_target_value(&event))
                />
            }
        })
    };
    let panel = move || {
        view! {
            <fieldset data-testid="examples">
                <legend>"Examples"</legend>
                {move || brought(workbench, modality.get().unwrap_or_default())}
                {typing}
                <ExampleInputs />
                {settings(workbench)}
                {select("Task", "task", Task::VARIANTS)}
                {task_settings(workbench)}
                {select("Judge on", "judge", JudgeOn::VARIANTS)}
            </fieldset>
        }
    };
    let has_model = Memo::new(move |_| modality.get().is_some());
    move || has_model.get().then(|| panel().into_any())
}

fn brought(workbench: Workbench, modality: Modality) -> AnyView {
    let model_state = workbench.model_state();
    if model_state.examples.read().is_empty() {
        return hint(match modality {
            Modality::Text if model_state.model().is_some_and(|model| model.reads_text()) => {
                "By default it is judged on built-in sentences. Drop a .txt, .csv or .jsonl file to use your own."
            }
            Modality::Text => "Drop the model's tokenizer.json to judge it on sentences, or an .npz of token ids.",
            Modality::Vision => "Drop or paste images, or a folder of them, to judge it on what it really sees.",
            Modality::Audio => "Drop sound files, or a folder of them, to judge it on what it really hears.",
            Modality::Auto => "Drop .npz, .npy or input_0.pb files to judge it on your own tensors.",
        });
    }
    let names = first_few(model_state.files.read().iter().map(|file| file.path.clone()), 2).join(", ");
    let files = (!names.is_empty()).then(|| {
        view! { <div class="row"><span class="name grow">{names}</span><button class="quiet" on:click=move |_| workbench.remove_examples()>"Remove"</button></div> }
    });
    let refused = |text: String| view! { <p class="refused">{text}</p> }.into_any();
    let found = model_state.survey.get().map(|survey| {
        let dataset_info = match survey {
            Ok(survey) => survey.dataset_info,
            Err(reason) => return refused(reason),
        };
        let labelled = if dataset_info.labelled > 0 {
            format!(", {} with a label", count(dataset_info.labelled as u64))
        } else {
            String::new()
        };
        let left_out = first_few(dataset_info.left_out.iter().map(|line| format!("Left out: {line}")), 3);
        view! {
            <p data-testid="examples-found">{dataset_info.data.counted(dataset_info.count)}{labelled}</p>
            <p class="hint" class:is-guess=dataset_info.is_guessed>{dataset_info.preprocessing}</p>
            {left_out.into_iter().map(refused).collect_view()}
        }
        .into_any()
    });
    (files, found).into_any()
}

/// Those that this model's outputs call for. Whatever is set keeps its field.
fn task_settings(workbench: Workbench) -> impl IntoView {
    let calls_for = move |name: &'static str, fits: fn(&[Port]) -> bool| {
        Memo::new(move |_| {
            let is_set = workbench.config().settings().iter().any(|(own, _)| own == name);
            is_set || workbench.model_state().model().is_some_and(|model| fits(&model.opened.summary.outputs))
        })
    };
    let has_several = calls_for("outputs", |outputs| outputs.len() > 1);
    let has_tokens = calls_for("pooling", |outputs| outputs.iter().any(data::agreement::may_be_pooled));
    (
        move || has_several.get().then(|| input("Outputs to judge", "outputs", Signal::derive(|| "all".to_string()))),
        move || has_tokens.get().then(|| select("Pooling", "pooling", Pooling::VARIANTS)),
    )
}

/// Whatever is set keeps its field, so that it can be cleared.
fn settings(workbench: Workbench) -> impl IntoView {
    let default_of = move |name: &'static str| {
        Signal::derive(move || {
            let defaults =
                workbench.model_state().survey.get().and_then(Result::ok).unwrap_or_default().dataset_info.defaults;
            defaults.into_iter().find(|(own, _)| own == name).map(|(_, value)| value).unwrap_or_default()
        })
    };
    let field = move |label: &'static str, name: &'static str| input(label, name, default_of(name));
    let group = move |data: Data, mark: &'static str, fields: Box<dyn Fn() -> AnyView + Send>| {
        let is_shown = Memo::new(move |_| {
            let model_state = workbench.model_state();
            let has_columns = |path: &str| data != Data::Text || !path.to_lowercase().ends_with("txt");
            let has_kind = model_state
                .files
                .read()
                .iter()
                .any(|file| data::examples::kind(&file.path) == Some(data) && has_columns(&file.path));
            let refused: Vec<String> = model_state.refused.read().iter().map(|error| error.name.clone()).collect();
            has_kind
                || workbench
                    .config()
                    .settings()
                    .into_iter()
                    .map(|(name, _)| name)
                    .chain(refused)
                    .any(|name| is_of_examples(&name) && name.contains(mark))
        });
        move || is_shown.get().then(&fields)
    };
    let recipe = move |(label, values): (&'static str, [&'static str; 5])| {
        let choose =
            move |_| IMAGE_SETTINGS.into_iter().zip(values).for_each(|(name, value)| workbench.set(name, value));
        view! { <button class="chip" on:click=choose>{label}</button> }
    };
    let of_images = move || {
        view! {
            <div class="row" role="group" aria-label="Usual recipes">{RECIPES.into_iter().map(recipe).collect_view()}</div>
            {vec![
                field("Height × width", "image-size"),
                select("Fit", "image-fit", ImageFit::VARIANTS),
                select("Channels", "image-channels", ImageChannels::VARIANTS),
                field("Scale", "image-scale"),
                field("Mean", "image-mean"),
                field("Std", "image-std"),
            ]}
        }
        .into_any()
    };
    let columns = [("Text column", "text-column"), ("Pair column", "pair-column"), ("Label column", "label-column")];
    (
        group(Data::Images, "image-", Box::new(of_images)),
        group(Data::Sound, "sample-rate", Box::new(move || field("Sample rate, Hz", "sample-rate"))),
        group(
            Data::Text,
            "-column",
            Box::new(move || Vec::from(columns.map(|(label, name)| field(label, name))).into_any()),
        ),
    )
}
