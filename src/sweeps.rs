//! Sweeps, interleaved comparisons, and the search for the best build.

use leptos::prelude::*;

/// Called once, inside the app, for state that must outlive the tab.
pub fn provide() {}

/// At the top of the Compare tab.
#[component]
pub fn SweepPanel() -> impl IntoView {}
