//! A workload's check. Each part has passed its own on one inference, and a loop is then held to the same builds on
//! ONNX Runtime's CPU with its optimizer off.

use contract::protocol::Failure;
use contract::protocol::builder::{BuildFile, CompareTensors};
use contract::reports::{Check, CheckStatus};
use contract::settings::{Config, Device, EngineKind};
use runner::calls::{Feed, Load, RunWorkload};
use runner::workload::WorkloadRun;
use runner::{LoadOptions, Optimizer};

use super::Manner;
use crate::host::File;
use crate::runners::{Placement, Runners};
use crate::trial::Trial;

/// Where a part's own check gave none.
const USUAL_TOLERANCE: f64 = 1e-2;
/// A stream's error builds up in its state, so it is allowed this many times that of one chunk.
const BUILD_UP: f64 = 10.0;
const LOOSEST: f64 = 0.5;

/// What the reference gave, which holds as long as the engine gives the same tokens.
#[derive(Clone, Default)]
pub(super) struct Reference {
    tokens: Vec<i64>,
    answer: Option<Result<(WorkloadRun, Option<File>), Failure>>,
}

fn fail(check: &mut Check, reason: String) {
    check.status = CheckStatus::Failed;
    check.reason = Some(reason);
}

impl Trial {
    pub async fn check_work(&mut self) -> Result<(), Failure> {
        if self.work().is_pipeline() {
            self.check_with(None, None).await?;
            for other in self.work.iter_mut().flat_map(|work| &mut work.others) {
                other.check_with(None, None).await?;
            }
        }
        self.join_checks();
        let is_its_own_reference = self.report.engine == EngineKind::unlowered()
            && self.report.device == Device::Cpu
            && self.options.optimizer == Optimizer::Off;
        let is_beyond_it = is_its_own_reference || self.parts().any(|part| part.build.built.is_random);
        if !(self.work().is_pipeline() || self.work().manner == Manner::Source || is_beyond_it)
            && self.report.check.failure().is_none()
        {
            let (checked, ms) = self.lab.timed(self.against_reference()).await?;
            self.report.phases_ms.check += ms;
            self.report.check = checked.0;
            self.report.generation.iter_mut().for_each(|generation| generation.near_ties = checked.1);
        }
        Ok(())
    }

    /// The worst of the parts' checks.
    fn join_checks(&mut self) {
        let mut joined = self.report.check.clone();
        for (member, part) in self.work().members.iter().zip(self.parts()).skip(1) {
            let own = &part.report.check;
            if own.status != CheckStatus::Passed && joined.status != CheckStatus::Failed {
                joined.status = own.status;
                joined.reason = own.reason.as_ref().map(|reason| format!("{}: {reason}", member.name));
            }
            for (worst, error) in
                [(&mut joined.engine_error, &own.engine_error), (&mut joined.build_error, &own.build_error)]
            {
                *worst =
                    worst.iter().chain(error).max_by(|a, b| a.relative_error.total_cmp(&b.relative_error)).cloned();
            }
            joined.tolerance = joined.tolerance.into_iter().chain(own.tolerance).reduce(f64::max);
        }
        self.report.check = joined;
    }

    /// With the number of near ties.
    async fn against_reference(&self) -> Result<(Check, usize), Failure> {
        let work = self.work();
        let mut check = self.report.check.clone();
        let tokens = work.last_tokens();
        let known = work.reference.borrow().clone();
        let answer = match known.answer.filter(|_| known.tokens == tokens) {
            Some(answer) => answer,
            None => self.play_on_reference(tokens.clone()).await,
        };
        work.reference.replace(Reference { tokens, answer: Some(answer.clone()) });
        let tolerance = check.tolerance.unwrap_or(USUAL_TOLERANCE);
        let outputs = work.outputs.borrow().clone();
        let mut near_ties = 0;
        match (answer, outputs) {
            (Err(failure), _) => {
                let reason = format!("One inference was checked, but not the whole loop. {}", failure.cause());
                check.status = CheckStatus::Unchecked;
                check.reason = Some(reason);
            }
            (Ok((_, Some(right))), Some(outputs)) => {
                let compare_tensors = CompareTensors { tolerance: (tolerance * BUILD_UP).min(LOOSEST) };
                let found = self.build.builder.ask(compare_tensors, vec![right, outputs]).await?.check;
                found
                    .failure()
                    .into_iter()
                    .for_each(|reason| fail(&mut check, format!("Over the whole stream: {reason}")));
                check.engine_error = found.engine_error;
            }
            // Each of two logits may be off by the tolerance.
            (Ok((played, _)), _) => match played.gaps.iter().position(|&gap| gap > 2.0 * tolerance) {
                Some(at) => fail(
                    &mut check,
                    format!("New token {} is not the one that the reference chooses, and is no near tie.", at + 1),
                ),
                None => near_ties = played.gaps.iter().filter(|&&gap| gap > 0.0).count(),
            },
        }
        Ok((check, near_ties))
    }

    /// A generation is fed this engine's `tokens`, so that a near tie does not lead the two apart.
    async fn play_on_reference(&self, tokens: Vec<i64>) -> Result<(WorkloadRun, Option<File>), Failure> {
        self.lab.step("Running the reference");
        let config = Config { runtime: EngineKind::unlowered().row().runtime, ..self.report.config.clone() };
        let placement = Placement::new(&config, Device::Cpu, &self.report.environment);
        let runner = Runners::default().get(&self.lab.host, placement).await?;
        let mut slots = Vec::new();
        for Trial { build, report, .. } in self.parts() {
            let files = if report.engine == placement.engine {
                build.engine_files().await?
            } else {
                vec![build.file(BuildFile::Standard).await?]
            };
            let slot = runner
                .call(Load(LoadOptions { optimizer: Optimizer::Off, ..LoadOptions::default() }), files)
                .await?
                .0
                .slot;
            runner.call(Feed { slot }, vec![build.file(BuildFile::EngineFeeds).await?]).await?;
            slots.push(slot);
        }
        let play = RunWorkload { slot: slots[0], forced: Some(tokens), pauses_at: None };
        self.set_up_on(&runner, slots, &self.work().plot.cue).await?;
        runner.call(play, Vec::new()).await
    }
}
