//! The job lives in the page's query, so that a link reproduces it.

use contract::settings::{Config, Job, JobKind};
use leptos::prelude::*;
use serde::{Deserialize, Serialize};

use super::model_state::ModelState;
use crate::host::browser;

const REMEMBERED_CONFIG: &str = "config.v1";
/// What the form offers for B, unless a link has said.
const USUAL_CHANGE: &str = "dtype=int8";

/// From the URL, or from the last visit if the URL has no query.
pub fn read() -> ModelState {
    let (mut job, refused) = match window().location().search().unwrap_or_default().as_str() {
        "" => {
            let (config, _) = Config::from_query(&browser::recall::<String>(REMEMBERED_CONFIG).unwrap_or_default());
            (Job { config: config.remembered(), ..Job::default() }, Vec::new())
        }
        query => Job::from_query(query),
    };
    if job.kind != JobKind::Compare {
        job.against = USUAL_CHANGE.into();
    }
    let mut model_state = ModelState::without_model(job, refused, None);
    if let Some(mark) = mark() {
        model_state.step = mark.step;
        model_state.set_for = mark.set_for;
    }
    model_state
}

/// What the page notes beside its address in the browser's history. It outlasts a reload, and a link has none.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    pub step: f64,
    set_for: Option<String>,
}

pub fn mark() -> Option<Mark> {
    serde_json::from_str(&window().history().and_then(|history| history.state()).ok()?.as_string()?).ok()
}

/// Starts a new step, which [`write`] then fills.
pub fn push() {
    _ = window().history().and_then(|history| history.push_state(&wasm_bindgen::JsValue::NULL, ""));
}

pub fn write(model_state: &ModelState) {
    // A bad parameter stays in the address bar, where the user can correct it.
    if model_state.refused.read().is_empty() {
        let job = model_state.job.read();
        browser::remember(REMEMBERED_CONFIG, &job.config.remembered().to_query());
        let mark = serde_json::to_string(&Mark { step: model_state.step, set_for: model_state.set_for.clone() })
            .unwrap_or_default();
        let link = browser::link_to(&job.to_query());
        _ = window().history().and_then(|history| history.replace_state_with_url(&mark.into(), "", Some(&link)));
    }
}
