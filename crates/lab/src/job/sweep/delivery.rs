//! Which of a sweep's cells have their first answer timed, and are tried on other builds of ONNX Runtime.

use contract::protocol::Failure;
use contract::settings::{EngineKind, OrtTarget, SearchGoal};

use super::{Loaded, SweepRun};
use crate::analysis::{delivery, works_on};
use crate::trial::Trial;

/// Where the first answer chooses the winner. One load can be a fifth off.
const DECIDING_LOADS: usize = 3;

impl SweepRun<'_> {
    /// Of each cell. A search measures only what can decide it, and leaves the rest for its winners.
    pub(super) async fn measure_delivery(&self, trial: &mut Trial) -> Result<(), Failure> {
        let Some(limits) = self.limits else { return delivery::measure(trial).await };
        if limits.goal == SearchGoal::FirstAnswer {
            trial.time_first_answer(DECIDING_LOADS).await;
        }
        let required = trial.config.must_work_on.clone();
        works_on::check(trial, &required).await
    }

    pub(super) async fn measure_winner(&mut self, Loaded { cell, trial }: &mut Loaded) -> Result<(), Failure> {
        delivery::measure(trial).await?;
        // Its folder and its code for Transformers.js are offered only after a run on that library's build.
        let ort = trial.placement().ort;
        let has_config = trial.parts[0].model.source.as_ref().is_some_and(|source| source.has_config());
        if has_config && trial.engine() == EngineKind::unlowered() && !ort.is_of_transformers() {
            works_on::check(trial, &[OrtTarget { ort: ort.for_transformers(), device: Some(trial.device()) }]).await?;
        }
        self.sweep.cells[*cell].report.iter_mut().for_each(|report| trial.delivery.add_to(report));
        self.known.entry(*cell).and_modify(|(_, known)| known.clone_from(&trial.delivery));
        Ok(())
    }
}
