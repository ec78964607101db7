//! Works through a sweep's cells with two engines alive at most: the next cell's, and the one it is interleaved with.

use super::{Cell, Margin, Purpose, Recommendation, State, Sweep};
use crate::check::CheckStatus;
use crate::compare::{Comparison, Goal, Interleaving, Verdict};
use crate::config::Device;
use crate::format;
use crate::precision::Precision;
use crate::protocol::{Failure, FailureKind};
use crate::report::{Report, Throughput};
use crate::spec::Optimize;
use crate::stats::{self, Latency};

/// A search aims to end within this many inferences of its first build, builds and loads included.
const SEARCH_INFERENCES: f64 = 800.0;
/// For a model so small that starting an engine outlasts its inferences.
const SHORTEST_SEARCH_MS: f64 = 20_000.0;
const COMPARISON_MS: f64 = 30_000.0;
const CELL_MS: f64 = 8_000.0;
/// A difference this small is rounding in fp32.
const FAITHFUL: f64 = 1e-4;

/// A build that is loaded, warm and checked.
pub struct Prepared<E> {
    /// Dropping it ends the engine.
    pub engine: E,
    /// With a few samples. Its build error is against the loaded model, even where it was built from another file.
    pub report: Report,
}

/// Where cells are built and timed.
// A page has one thread, so the futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait Lab {
    type Engine;

    async fn prepare(&self, cell: &Cell) -> Result<Prepared<Self::Engine>, Failure>;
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
    let mut session = Session { started: lab.now(), lab, sweep };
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
        let prepared = self.lab.prepare(&self.sweep.cells[index]).await;
        let Some(Prepared { engine, report }) = self.survive(index, prepared)? else { return Ok(None) };
        let (cell, check) = (&mut self.sweep.cells[index], &report.check);
        // An engine that really computes in fp16 loses more than the build's weights do.
        let engine_error = check.engine_error.as_ref().map_or(0.0, |error| error.relative_error);
        cell.error = check.build_error.as_ref().map(|error| error.relative_error.max(engine_error));
        let mismatch = check.build_error.as_ref().and_then(|error| error.mismatch.as_ref());
        let wrong = check.reason.as_ref().filter(|_| check.status == CheckStatus::Failed).or(mismatch);
        let refusal = match (wrong, self.sweep.purpose) {
            (Some(reason), _) => Some(State::Failed(format!("Its outputs are wrong. {reason}"))),
            (None, Purpose::FindBest { error_limit }) => over_limit(cell, error_limit).map(State::Dropped),
            (None, _) => None,
        };
        let refusal = not_as_labelled(cell, &report).map(State::Failed).or(refusal);
        cell.report = Some(report);
        let Some(state) = refusal else { return Ok(Some(Loaded { cell: index, engine })) };
        cell.state = state;
        Ok(None)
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
            let prepared = self.lab.prepare(&self.sweep.cells[cell]).await;
            let Some(Prepared { engine, .. }) = self.survive(cell, prepared)? else { continue };
            let comparison = self.interleave([&Loaded { cell, engine }, best], Goal::Measure, 0).await?;
            margins.extend(comparison.map(|comparison| Margin { cell, comparison }));
        }
        let stands = self.sweep.cells[best.cell].state == State::Measured;
        self.sweep.recommendation = stands.then_some(Recommendation { cell: best.cell, margins });
        Ok(())
    }
}

/// A cell that fell back from what its label says would put one engine's time under another's name.
fn not_as_labelled(cell: &Cell, report: &Report) -> Option<String> {
    let other_threads = cell.setting("threads").and(cell.config.threads).filter(|&asked| asked != report.threads);
    let fallback =
        report.fallback.clone().filter(|_| cell.setting("device").is_some() && cell.config.device == Device::Webgpu);
    fallback
        .or(other_threads.map(|asked| format!("It cannot use {asked} threads: it ran as {}.", report.where_it_ran())))
}

/// Why a cell cannot be recommended. Where the error cannot be measured, only a build that loses nothing can be.
fn over_limit(cell: &Cell, limit: f64) -> Option<String> {
    let export = &cell.config.export;
    let lossless = cell.variant().is_none() && export.optimize <= Optimize::O2 && export.dtype == Precision::Source;
    match cell.error {
        Some(error) if error <= limit || (lossless && error < FAITHFUL) => None,
        Some(error) => Some(format!("Its error, {}, is over the limit of {limit}.", format::number(error))),
        None => (!lossless).then(|| "Its error cannot be measured on this model.".into()),
    }
}
