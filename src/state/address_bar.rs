//! The job lives in the page's query, so that a link reproduces it.

use contract::job::{Job, JobKind};
use leptos::prelude::*;

use super::study::Study;
use crate::host::browser;

const REMEMBERED_CONFIG: &str = "config.v1";
/// What the form offers for B, unless a link has said.
const USUAL_CHANGE: &str = "dtype=int8";

/// From the URL, or from the last visit if the URL has no query.
pub fn read() -> Study {
    let (mut job, refused) = match window().location().search().unwrap_or_default().as_str() {
        "" => (Job::from_query(&browser::recall::<String>(REMEMBERED_CONFIG).unwrap_or_default()).0, Vec::new()),
        query => Job::from_query(query),
    };
    if job.kind != JobKind::Compare {
        job.against = USUAL_CHANGE.into();
    }
    // The history's state outlasts a reload, and a link has none.
    let set_for = window().history().and_then(|history| history.state()).ok().and_then(|state| state.as_string());
    Study::without_model(job, refused, set_for)
}

pub fn write(study: &Study) {
    // A bad parameter stays in the address bar, where the user can correct it.
    if study.refused.read().is_empty() {
        let job = study.job.read();
        browser::remember(REMEMBERED_CONFIG, &job.config.remembered().to_query());
        let (set_for, link) = (study.set_for.as_deref().into(), browser::link_to(&job.to_query()));
        _ = window().history().and_then(|history| history.replace_state_with_url(&set_for, "", Some(&link)));
    }
}
