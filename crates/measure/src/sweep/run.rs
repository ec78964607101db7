//! Works through a sweep's cells with two engines alive at most: the next cell's, and the one it is interleaved with.

use tensor::Tensors;

use super::{Cell, Margin, Purpose, Recommendation, State, Sweep};
use crate::check::{CheckStatus, Difference};
use crate::compare::{Comparison, Goal, Interleaving, Verdict};
use crate::config::Config;
use crate::format;
use crate::inputs::PlannedInput;
use crate::protocol::{Failure, FailureKind};
use crate::report::{Report, Throughput};
use crate::spec::{Optimize, Precision};
use crate::stats::{self, Latency};

/// A search aims to end within this many inferences of its first build, builds and loads included.
const SEARCH_INFERENCES: f64 = 800.0;
/// For a model so small that starting an engine outlasts its inferences.
const SHORTEST_SEARCH_MS: f64 = 20_000.0;
const COMPARISON_MS: f64 = 30_000.0;
const CELL_MS: f64 = 8_000.0;
/// Outputs this near the source's can stand for them, and a difference this small is rounding in fp32.
const FAITHFUL: f64 = 1e-4;

/// A build that is loaded, warm and checked.
pub struct Prepared<E> {
    /// Dropping it ends the engine.
    pub engine: E,
    /// With a few samples.
    pub report: Report,
    pub outputs: Tensors,
    /// Whether it was built from another file than the loaded one, so that its own check says nothing of the source.
    pub is_variant: bool,
}

/// Where cells are built and timed.
// A page has one thread, so the futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait Lab {
    type Engine;

    async fn prepare(&self, config: &Config) -> Result<Prepared<Self::Engine>, Failure>;
    async fn time(&self, engine: &Self::Engine, samples: usize) -> Result<Vec<f64>, Failure>;
    fn now(&self) -> f64;
    /// Called between cells, and never between the blocks of a comparison.
    fn show(&self, sweep: &Sweep);
}

struct Loaded<E> {
    cell: usize,
    engine: E,
}

/// Runs to the end unless a failure says that it was cancelled. Returns the recommended cell's engine.
pub async fn run<L: Lab>(lab: &L, sweep: &mut Sweep) -> Option<L::Engine> {
    let mut session = Session { started: lab.now(), lab, sweep, sources: Vec::new() };
    let best = session.run().await;
    session.sweep.cancel();
    session.show();
    best.ok().flatten()
}

struct Cancelled;

struct Session<'a, L> {
    lab: &'a L,
    sweep: &'a mut Sweep,
    started: f64,
    /// The source's outputs for each set of inputs.
    sources: Vec<(Vec<PlannedInput>, Tensors)>,
}

impl<L: Lab> Session<'_, L> {
    async fn run(&mut self) -> Result<Option<L::Engine>, Cancelled> {
        let searching = matches!(self.sweep.purpose, Purpose::FindBest { .. });
        let goal = if searching { Goal::FindFaster } else { Goal::Measure };
        let mut anchor: Option<Loaded<L::Engine>> = None;
        for cell in 0..self.sweep.cells.len() {
            self.sweep.cells[cell].state = State::Running;
            self.show();
            let Some(next) = self.admit(cell).await? else { continue };
            self.sweep.cells[cell].state = State::Measured;
            let Some(held) = &anchor else {
                anchor = Some(next);
                continue;
            };
            let comparison = self.interleave([held, &next], goal, self.sweep.cells.len() - cell).await;
            let comparison = comparison.inspect_err(|_| self.sweep.cells[cell].state = State::Cancelled)?;
            self.sweep.cells[cell].against = comparison.map(|comparison| Margin { cell: held.cell, comparison });
            let wins = searching && comparison.is_some_and(|comparison| comparison.verdict == Verdict::Faster);
            if wins || self.sweep.cells[held.cell].state != State::Measured {
                anchor = Some(next);
            }
        }
        let Some(best) = anchor.filter(|_| searching) else { return Ok(None) };
        self.show();
        self.recommend(&best).await?;
        Ok(Some(best.engine))
    }

    fn show(&mut self) {
        self.sweep.elapsed_ms = self.lab.now() - self.started;
        self.lab.show(self.sweep);
    }

    /// A failure ends its cell alone.
    fn survive<T>(&mut self, cell: usize, result: Result<T, Failure>) -> Result<Option<T>, Cancelled> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(failure) if failure.kind == FailureKind::Cancelled => Err(Cancelled),
            Err(failure) => {
                self.sweep.cells[cell].state = State::Failed(failure.message);
                Ok(None)
            }
        }
    }

    /// Builds and loads a cell. `None` if it is not to be timed.
    async fn admit(&mut self, index: usize) -> Result<Option<Loaded<L::Engine>>, Cancelled> {
        let prepared = self.lab.prepare(&self.sweep.cells[index].config).await;
        let Some(Prepared { engine, report, outputs, is_variant }) = self.survive(index, prepared)? else {
            return Ok(None);
        };
        let error = self.error_of(&report, outputs, is_variant);
        let cell = &mut self.sweep.cells[index];
        let wrong = report.check.reason.clone().filter(|_| report.check.status == CheckStatus::Failed);
        (cell.error, cell.report) = (error.clone().ok().flatten(), Some(report));
        let refusal = match (wrong.or(error.err()), self.sweep.purpose) {
            (Some(reason), _) => Some(State::Failed(format!("Its outputs are wrong. {reason}"))),
            (None, Purpose::FindBest { error_limit }) => over_limit(cell, is_variant, error_limit).map(State::Dropped),
            (None, _) => None,
        };
        let Some(state) = refusal else { return Ok(Some(Loaded { cell: index, engine })) };
        cell.state = state;
        Ok(None)
    }

    /// The larger of the build's error and what this engine really gave. `Err` for a difference that has no figure.
    fn error_of(&mut self, report: &Report, outputs: Tensors, is_variant: bool) -> Result<Option<f64>, String> {
        // Without one, the model is random or has no reference.
        let Some(own) = &report.check.build_error else { return Ok(None) };
        let source = self.sources.iter().find(|(inputs, _)| *inputs == report.inputs.inputs);
        let seen = source.map(|(_, source)| Difference::between(&outputs, source));
        let known: Vec<&Difference> = seen.iter().chain((!is_variant).then_some(own)).collect();
        if let Some(mismatch) = known.iter().find_map(|difference| difference.mismatch.clone()) {
            return Err(mismatch);
        }
        let error = known.iter().map(|difference| difference.relative_error).reduce(f64::max);
        let engine_error = report.check.engine_error.as_ref().map_or(0.0, |error| error.relative_error);
        if seen.is_none()
            && report.check.status != CheckStatus::Failed
            && error.is_some_and(|e| e + engine_error < FAITHFUL)
        {
            self.sources.push((report.inputs.inputs.clone(), outputs));
        }
        Ok(error)
    }

    /// The time that one of the `left` comparisons may take.
    fn allowance_ms(&self, left: usize) -> f64 {
        match self.sweep.purpose {
            Purpose::Compare => COMPARISON_MS,
            Purpose::Sweep => CELL_MS,
            Purpose::FindBest { .. } => {
                let samples = self.sweep.measured().next().map_or(&[][..], |(_, _, report, _)| &report.samples_ms);
                // By the quickest, so that a slow spell at the start does not stretch the budget.
                let inference_ms = samples.iter().copied().reduce(f64::min).unwrap_or_default();
                let budget = (SEARCH_INFERENCES * inference_ms).max(SHORTEST_SEARCH_MS);
                // Two more shares are kept for the margins.
                ((self.started + budget - self.lab.now()) / (left + 2) as f64).min(COMPARISON_MS)
            }
        }
    }

    /// The second against the first. `None` if either failed.
    async fn interleave(
        &mut self,
        sides: [&Loaded<L::Engine>; 2],
        goal: Goal,
        left: usize,
    ) -> Result<Option<Comparison>, Cancelled> {
        let sample_ms = |report: &Report| stats::median(&report.samples_ms) * report.runs_per_sample.max(1) as f64;
        let sample_ms = sides.map(|side| self.sweep.cells[side.cell].report.as_ref().map_or(0.0, sample_ms));
        let mut turns = Interleaving::new(sample_ms, goal, self.lab.now() + self.allowance_ms(left));
        while let Some((side, samples)) = turns.next(self.lab.now()) {
            let timed = self.lab.time(&sides[side].engine, samples).await;
            let Some(samples) = self.survive(sides[side].cell, timed)? else { return Ok(None) };
            turns.record(side, &samples);
        }
        for (side, loaded) in sides.into_iter().enumerate() {
            if let Some(report) = &mut self.sweep.cells[loaded.cell].report {
                report.samples_ms.extend(turns.samples(side));
                report.latency_ms = Latency::of(&report.samples_ms);
                report.throughput = Throughput::new(&report.inputs, report.latency_ms.mean);
            }
        }
        Ok(turns.comparison())
    }

    async fn recommend(&mut self, best: &Loaded<L::Engine>) -> Result<(), Cancelled> {
        let others = || self.sweep.measured().filter(|&(cell, ..)| cell != best.cell).map(|(cell, .., ms)| (cell, ms));
        let first = others().next().filter(|&(cell, _)| cell < best.cell);
        let runner_up = others().min_by(|a, b| a.1.total_cmp(&b.1)).filter(|&runner_up| Some(runner_up) != first);
        let mut margins = Vec::new();
        for (cell, _) in first.into_iter().chain(runner_up) {
            let prepared = self.lab.prepare(&self.sweep.cells[cell].config).await;
            let Some(Prepared { engine, .. }) = self.survive(cell, prepared)? else { continue };
            let comparison = self.interleave([&Loaded { cell, engine }, best], Goal::Measure, 0).await?;
            margins.extend(comparison.map(|comparison| Margin { cell, comparison }));
        }
        let stands = self.sweep.cells[best.cell].state == State::Measured;
        self.sweep.recommendation = stands.then_some(Recommendation { cell: best.cell, margins });
        Ok(())
    }
}

/// Why a cell cannot be recommended. Where the error cannot be measured, only a build that loses nothing can be.
fn over_limit(cell: &Cell, is_variant: bool, limit: f64) -> Option<String> {
    let export = &cell.config.export;
    let lossless = !is_variant && export.optimize <= Optimize::O2 && export.dtype == Precision::Source;
    match cell.error {
        Some(error) if error <= limit || (lossless && error < FAITHFUL) => None,
        Some(error) => Some(format!("Its error, {}, is over the limit of {limit}.", format::number(error))),
        None => (!lossless).then(|| "Its error cannot be measured on this model.".into()),
    }
}
