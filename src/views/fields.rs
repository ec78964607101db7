//! Fields that are bound to the job by their URL parameter's name.

use std::fmt::Display;

use leptos::prelude::*;

use crate::state::Workbench;

pub fn select<T: Display>(label: &'static str, parameter: &'static str, choices: &[T]) -> AnyView {
    select_of(label, parameter, choices.iter().map(|choice| (choice.to_string(), choice.to_string())).collect())
}

/// Each choice is a value, and its text.
pub fn select_of(label: &'static str, parameter: &'static str, choices: Vec<(String, String)>) -> AnyView {
    let workbench = Workbench::get();
    let option = move |(choice, text): (String, String)| {
        let value = choice.clone();
        view! { <option value=value prop:selected=move || workbench.model_state().job.read().get(parameter) == choice>{text}</option> }
    };
    view! {
        <label class="field">
            <span>{label}</span>
            <select name=parameter on:change=move |event| workbench.set(parameter, &event_target_value(&event))>
                {choices.into_iter().map(option).collect_view()}
            </select>
        </label>
    }
    .into_any()
}

/// For a list whose choice loads a model. When that is cancelled or fails, it goes back to the one that is `loaded`.
pub fn returning_to(workbench: Workbench, loaded: Option<String>) -> NodeRef<leptos::html::Select> {
    let list = NodeRef::<leptos::html::Select>::new();
    Effect::new(move || {
        if let (Some(list), Some(loaded), false) = (list.get(), &loaded, workbench.is_busy()) {
            list.set_value(loaded);
        }
    });
    list
}

pub fn input(label: impl Into<String>, parameter: impl Into<String>, placeholder: Signal<String>) -> AnyView {
    let workbench = Workbench::get();
    let label = label.into();
    let parameter = StoredValue::new(parameter.into());
    let refused = Memo::new(move |_| {
        workbench.model_state().refused.read().iter().find(|e| e.name == *parameter.read_value()).cloned()
    });
    let value = Memo::new(move |_| workbench.model_state().typed_value(&parameter.read_value()));
    view! {
        <label class="field">
            <span title=label.clone()>{label.clone()}</span>
            <input
                type="text"
                spellcheck="false"
                name=parameter.get_value()
                placeholder=placeholder
                prop:value=value
                aria-invalid=move || refused.read().is_some().to_string()
                on:change=move |event| workbench.set(&parameter.get_value(), &event_target_value(&event))
            />
            {move || refused.get().map(|error| view! { <small class="refused">{error.advice_in_page()}</small> })}
        </label>
    }
    .into_any()
}

/// For several lines.
pub fn text_area(label: &'static str, parameter: &'static str, placeholder: &'static str) -> AnyView {
    let workbench = Workbench::get();
    view! {
        <textarea rows="3" name=parameter aria-label=label placeholder=placeholder prop:value=move || workbench.model_state().job.read().get(parameter)
            on:change=move |event| workbench.set(parameter, &event_target_value(&event)) />
    }
    .into_any()
}

pub fn switch(label: &'static str, parameter: &'static str, explanation: &'static str) -> AnyView {
    let workbench = Workbench::get();
    view! {
        <label class="switch" title=explanation>
            <input
                type="checkbox"
                name=parameter
                prop:checked=move || workbench.model_state().job.read().get(parameter) == "1"
                on:change=move |event| workbench.set(parameter, &event_target_checked(&event).to_string())
            />
            {label}
        </label>
    }
    .into_any()
}
