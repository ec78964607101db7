//! Past runs, each a report under its own key in local storage, so that two tabs never overwrite each other's.

use std::sync::Arc;

use contract::outcome::Outcome;
use contract::report::Report;
use leptos::prelude::*;

use crate::host::browser;

const PREFIX: &str = "run.v1.";

#[derive(Clone, Copy)]
pub struct History {
    /// Newest first.
    pub runs: RwSignal<Vec<Arc<Report>>>,
    /// Whether the browser refused to store the last run.
    pub unsaved: RwSignal<bool>,
}

fn key(report: &Report) -> String {
    format!("{PREFIX}{}", report.created)
}

impl History {
    pub fn load() -> Self {
        let storage = browser::local_storage();
        let stored = storage.iter().flat_map(|storage| {
            let keys = (0..storage.length().unwrap_or(0)).filter_map(|at| storage.key(at).ok()?);
            keys.filter(|key| key.starts_with(&browser::stored_name(PREFIX)))
                .filter_map(|key| storage.get_item(&key).ok()?)
        });
        let mut runs: Vec<Arc<Report>> =
            stored.filter_map(|json| Outcome::from_json(&json).ok()?.report().cloned()).map(Arc::new).collect();
        runs.sort_by(|a, b| b.created.cmp(&a.created));
        Self { runs: RwSignal::new(runs), unsaved: RwSignal::new(false) }
    }

    /// Replaces the run that was made at the same moment, if there is one.
    pub fn add(self, report: &Report) {
        self.unsaved.set(!browser::remember(&key(report), report));
        self.runs.update(|runs| {
            runs.retain(|run| run.created != report.created);
            runs.insert(runs.partition_point(|run| run.created > report.created), report.clone().into());
        });
    }

    pub fn remove(self, report: &Report) {
        browser::local_storage().inspect(|storage| _ = storage.remove_item(&browser::stored_name(&key(report))));
        self.runs.update(|runs| runs.retain(|run| run.created != report.created));
    }
}
