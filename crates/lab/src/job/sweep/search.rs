//! Finds the best build for each runtime. One cell is held at a time: the leader, or with none any that can set the pace.

use contract::reports::{Margin, Recommendation, State, Warning, WarningKind};
use contract::settings::{Runtime, SearchGoal};
use stats::{Goal, Verdict};

use super::admission::{Limits, is_faithful};
use super::{Loaded, SweepRun};
use crate::trial::{RunFiles, Trial};

/// Files whose sizes are this near count as equal.
const SAME_SIZE: f64 = 1.01;
/// The same, for the times to the first answer.
const SAME_WAIT: f64 = 1.03;
/// A runner-up that takes so much longer than the winner needs no second measuring.
const PLAIN_TO_SEE: f64 = 1.3;

/// What is tried next on a runtime whose cells have all been tried.
#[derive(Clone, Copy)]
enum Refinement {
    Rounding,
    Mixing,
    Budget,
}

/// The ratio of what the goal counts, unless that is speed or the two are as good, so that speed decides.
fn by_goal(goal: SearchGoal, next: &Trial, held: &Trial) -> Option<f64> {
    let bytes = |trial: &Trial| trial.parts.iter().map(|part| part.build.built.record.file_bytes as f64).sum::<f64>();
    let first_visit = |trial: &Trial| Some(trial.delivery.first_answer.as_ref()?.as_ref().ok()?.0.first_visit);
    let (ratio, same) = match goal {
        SearchGoal::Speed => return None,
        SearchGoal::Size => (bytes(next) / bytes(held), SAME_SIZE),
        SearchGoal::FirstAnswer => (first_visit(next)? / first_visit(held)?, SAME_WAIT),
    };
    (ratio.max(1.0 / ratio) > same).then_some(ratio)
}

impl SweepRun<'_> {
    pub(super) async fn search(&mut self, limits: Limits) {
        let mut held = None;
        let mut cell = 0;
        let mut refinement = Some(Refinement::Rounding);
        while cell < self.sweep.cells.len() {
            if let Some(next) = self.admit(cell).await {
                held = self.challenge(held, next, limits.goal).await;
            }
            let runtime = self.runtime(cell);
            let is_last = |run: &Self| cell + 1 == run.sweep.cells.len() || run.runtime(cell + 1) != runtime;
            while let Some(next) = refinement.filter(|_| is_last(self)) {
                refinement = self.refine(cell, next, limits).await;
            }
            if is_last(self) {
                refinement = Some(Refinement::Rounding);
            }
            if is_last(self) && held.as_ref().is_some_and(|held| self.leads(held.cell, runtime)) {
                held = self.recommend(held).await;
            }
            cell += 1;
        }
        let is_synthetic = |(cell, _): &(usize, RunFiles)| {
            self.sweep.cells[*cell].report.as_ref()?.warning(WarningKind::SyntheticOnly).cloned()
        };
        self.sweep.warnings.extend(self.winners.iter().find_map(is_synthetic));
    }

    /// It may add cells after `last`. Returns what to try after those.
    async fn refine(&mut self, last: usize, refinement: Refinement, limits: Limits) -> Option<Refinement> {
        let count = self.sweep.cells.len();
        match refinement {
            Refinement::Rounding => {
                self.add_calibrated_build(last, limits);
                Some(Refinement::Mixing)
            }
            Refinement::Mixing => {
                self.add_mixed_build(last, limits).await;
                Some(if self.sweep.cells.len() > count { Refinement::Mixing } else { Refinement::Budget })
            }
            Refinement::Budget => {
                self.add_budget_builds(last, limits).await;
                None
            }
        }
    }

    pub(super) fn runtime(&self, cell: usize) -> Runtime {
        self.sweep.cells[cell].config.runtime
    }

    fn leads(&self, cell: usize, runtime: Runtime) -> bool {
        self.runtime(cell) == runtime && matches!(self.sweep.cells[cell].state, State::Running | State::Measured)
    }

    /// Times `next` beside the cell that is held, and returns the one to hold from now on.
    async fn challenge(&mut self, held: Option<Loaded>, mut next: Loaded, goal: SearchGoal) -> Option<Loaded> {
        let runtime = self.runtime(next.cell);
        let mut held = self.revived(held).await;
        let mut wins = false;
        if let Some(held) = &mut held {
            let by_goal = by_goal(goal, &next.trial, &held.trial);
            let left = self.sweep.cells.len() - next.cell;
            let is_contest = self.leads(held.cell, runtime) && self.leads(next.cell, runtime) && by_goal.is_none();
            let mut comparison = self.quick_compare([held, &mut next], left).await;
            if is_contest && comparison.is_some_and(|comparison| comparison.verdict == Verdict::Unclear) {
                comparison = self.interleave([held, &mut next], Goal::FindFaster, left).await;
            }
            self.sweep.cells[next.cell].against = comparison.map(|comparison| Margin { cell: held.cell, comparison });
            let is_faster = comparison.is_some_and(|comparison| comparison.verdict == Verdict::Faster);
            wins = by_goal.map_or(is_faster, |ratio| ratio < 1.0);
        }
        self.end_turn(next.cell);
        let Some(held) = held.filter(|held| self.stands(held.cell)) else {
            return Some(next).filter(|next| self.stands(next.cell));
        };
        let takes_over = self.leads(next.cell, runtime) && (wins || !self.leads(held.cell, runtime));
        Some(if takes_over { next } else { held })
    }

    /// Returns the winner again, for the next runtime's first cell to be timed beside.
    async fn recommend(&mut self, best: Option<Loaded>) -> Option<Loaded> {
        let mut best = best?;
        let others = || {
            let rivals = self
                .sweep
                .measured()
                .filter(|&(cell, ..)| cell != best.cell && self.runtime(cell) == self.runtime(best.cell));
            rivals.map(|(cell, .., ms)| (cell, ms))
        };
        // The first is what the user has now, though it may miss a limit.
        let first = (0..best.cell).find(|&cell| {
            self.runtime(cell) == self.runtime(best.cell) && self.sweep.latency_ms(cell).is_some() && self.stands(cell)
        });
        let is_near =
            |ms: f64| first.is_none() || self.sweep.latency_ms(best.cell).is_some_and(|own| ms < own * PLAIN_TO_SEE);
        let runner_up =
            others().min_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(cell, ms)| Some(cell) != first && is_near(ms));
        let mut margins = Vec::new();
        for cell in first.into_iter().chain(runner_up.map(|(cell, _)| cell)) {
            let Some(mut other) = self.load(cell).await else { continue };
            best = self.revived(Some(best)).await?;
            let left = self.sweep.cells.len() - self.sweep.finished();
            let comparison = self.interleave([&mut other, &mut best], Goal::Measure, left).await;
            margins.extend(comparison.map(|comparison| Margin { cell, comparison }));
        }
        let mut best = self.revived(Some(best)).await.filter(|best| self.stands(best.cell))?;
        let measured = self.measure_winner(&mut best).await;
        self.survive(best.cell, measured)?;
        let files = best.trial.files().await;
        let files = self.survive(best.cell, files)?;
        self.winners.push((best.cell, files));
        let cell = &mut self.sweep.cells[best.cell];
        if !is_faithful(cell) && !cell.quality().is_some_and(|quality| quality.real) {
            cell.report.iter_mut().for_each(|report| report.warnings.push(Warning::SyntheticOnly.into()));
            best.trial.warnings.push(Warning::SyntheticOnly);
        }
        self.sweep.recommend(Recommendation { cell: best.cell, margins });
        self.show();
        Some(best)
    }
}
