//! Keeps the keyboard's place through a job, which disables or replaces the button that started it.

use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use crate::state::Workbench;

pub fn keep(workbench: Workbench) {
    let last = StoredValue::new_local(None::<HtmlElement>);
    window_event_listener(leptos::ev::focusin, move |event| {
        last.set_value(event.target().and_then(|target| target.dyn_into().ok()))
    });
    let restore = move || {
        let is_lost = document()
            .active_element()
            .is_none_or(|active| active.tag_name() == "BODY" || active.has_attribute("disabled"));
        let Some(last) = last.get_value().filter(|_| is_lost) else { return };
        let run = || document().query_selector("[data-testid=run]").ok()??.dyn_into().ok();
        let usable = Some(last).filter(|last| last.is_connected() && !last.has_attribute("disabled"));
        usable.or_else(run).inspect(|element| _ = element.focus());
    };
    // Once the buttons have been enabled again.
    let after_a_job = move |&is_busy: &bool, _: Option<&bool>, _| {
        if !is_busy {
            set_timeout(restore, std::time::Duration::ZERO);
        }
    };
    Effect::watch(move || workbench.is_busy(), after_a_job, false);
}

/// Past the settings, to the downloads or else to the tabs.
pub fn to_results(_: leptos::ev::MouseEvent) {
    let find = |selector: &str| document().query_selector(selector).ok()??.dyn_into::<HtmlElement>().ok();
    find(".downloads a").or_else(|| find(".tab-bar [aria-current]")).inspect(|element| _ = element.focus());
}
