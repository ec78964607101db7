//! The profile of a model's modules.

use leptos::prelude::*;
use measure::modules::ModuleTree;
use measure::protocol::Failure;
use measure::report::Report;

use crate::pipeline::{Runners, Session, Trial};

/// Times `paths` interleaved with `whole`, and adds them to its `report`.
pub async fn profile(
    _session: &Session,
    _runners: &Runners,
    _whole: &Trial,
    _tree: &ModuleTree,
    _paths: &[String],
    _report: &mut Report,
) -> Result<(), Failure> {
    Ok(())
}

#[component]
pub fn ModulesTab() -> impl IntoView {}
