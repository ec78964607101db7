//! Sweeps, interleaved comparisons, and the search for the best build.

mod charts;
mod decisions;
mod form;
mod limits_chart;
mod outcome;

use leptos::prelude::*;

use crate::state::Workbench;

/// At the top of the Compare tab.
#[component]
pub fn SweepPanel() -> impl IntoView {
    let workbench = Workbench::get();
    let form = move || workbench.model_state().model().map(|_| form::form(workbench));
    (form, move || workbench.shown_sweep().and_then(|job_view| outcome::outcome(workbench, &job_view)))
}
