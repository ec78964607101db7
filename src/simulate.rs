//! A simulated profile, for a model that cannot be fetched.

use leptos::prelude::*;
use measure::config::Config;
use measure::protocol::Failure;

use crate::workbench::{State, Workbench};

/// Whether Run simulates. It is tracked.
pub fn is_active(_workbench: Workbench) -> bool {
    false
}

pub async fn run(_workbench: Workbench, _config: Config) -> Result<State, Failure> {
    Ok(State::Idle)
}

/// At the top of the Benchmark tab.
#[component]
pub fn SimulationPanel() -> impl IntoView {}

/// Beside an error's message.
#[component]
pub fn Offer() -> impl IntoView {}
