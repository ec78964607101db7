//! Compare, sweep and best. Two builds are loaded at most: the next cell's, and the one that it is interleaved with.

mod admission;
mod allocation;
mod budget;
mod candidates;
mod cells;
mod delivery;
mod loader;
mod mixing;
mod reloading;
mod search;

use std::collections::HashMap;
use std::rc::Rc;

use contract::protocol::Failure;
use contract::reports::{Cell, Margin, Purpose, Ranking, SCHEMA, State, Sweep, Warning};
use contract::settings::{BuildOptions, Config, Job, JobKind, WorkloadSettings};
use stats::schedule::{Rounds, Schedule};
use stats::{Comparison, Goal, Replication};

use crate::host::{Event, Lab};
use crate::parts::worded;
use crate::source::{Examples, Model};
use crate::trial::{Agreement, Delivery, FailedTrial, RunFiles, Trial, sample, warm_up, warnings};
use crate::workload::Reviewed;
use admission::Limits;
pub use cells::cell_count;
use loader::CellLoader;
use mixing::Measure;

/// Enough for a cell that is left with no other. The rest come from interleaving.
const FIRST_SAMPLES: usize = 3;

/// Its winners and reviews come with their cells.
pub(crate) struct Swept {
    pub sweep: Sweep,
    pub winners: Vec<(usize, RunFiles)>,
    pub reviews: Vec<(usize, Rc<Reviewed>)>,
}

/// If it is dropped, `if_cancelled` gets what it has measured.
pub(crate) async fn run<'a>(
    lab: &'a Lab,
    model: &'a Rc<Model>,
    examples: &'a Examples,
    job: &'a Job,
    if_cancelled: impl FnOnce(Swept) + 'a,
) -> Result<Swept, Failure> {
    let own_file = model.hub().and_then(|repo| repo.file.as_deref()).unwrap_or(&model.name);
    let loader = CellLoader::open(lab, model, examples, &job.config).await?;
    let (purpose, cells) = cells::plan(job, own_file, &loader.context(&job.config)).map_err(Failure::refused)?;
    let sweep = Sweep {
        schema: SCHEMA,
        created: lab.host.timestamp(),
        query: job.to_query(),
        model: model.identity(),
        warnings: left_out(&job.config).into_iter().chain(warnings::idle_work(&job.config)).map(Into::into).collect(),
        purpose,
        cells,
        ..Sweep::default()
    };
    let limits = Limits::of(job);
    let skips_duplicates = job.kind == JobKind::Best && candidates::are_usual(job);
    let mut run = SweepRun {
        lab,
        loader,
        sweep,
        limits,
        skips_duplicates,
        known: HashMap::new(),
        rankings: Vec::new(),
        ranking_ms: 0.0,
        turn: None,
        winners: Vec::new(),
        if_cancelled: Some(Box::new(if_cancelled)),
    };
    match limits {
        Some(limits) => run.search(limits).await,
        None => run.time_each().await,
    }
    run.if_cancelled = None;
    Ok(run.finish())
}

fn left_out(config: &Config) -> Option<Warning> {
    let names = config.for_benchmarks_alone();
    (!names.is_empty()).then_some(Warning::NotInterleaved(names))
}

struct SweepRun<'a> {
    lab: &'a Lab,
    loader: CellLoader<'a>,
    sweep: Sweep,
    limits: Option<Limits>,
    /// Whether a cell is left out if its build is an earlier one's.
    skips_duplicates: bool,
    /// A cell is scored, gzipped and tried elsewhere once, though it may be loaded again.
    known: HashMap<usize, (Agreement, Delivery)>,
    /// By the build. Empty where it could not be measured.
    rankings: Vec<((BuildOptions, WorkloadSettings, Measure), Vec<Ranking>)>,
    ranking_ms: f64,
    /// The cell that is being tried.
    turn: Option<usize>,
    winners: Vec<(usize, RunFiles)>,
    /// `None` once it has ended.
    if_cancelled: Option<Box<dyn FnOnce(Swept) + 'a>>,
}

struct Loaded {
    cell: usize,
    trial: Trial,
}

impl Drop for SweepRun<'_> {
    fn drop(&mut self) {
        if let Some(keep) = self.if_cancelled.take().filter(|_| self.sweep.has_a_result()) {
            self.sweep.cancel();
            keep(self.finish());
        }
    }
}

impl SweepRun<'_> {
    fn finish(&mut self) -> Swept {
        self.note_conditions();
        let reviews =
            self.known.iter().filter_map(|(&cell, (agreement, _))| Some((cell, agreement.review()?))).collect();
        Swept { sweep: std::mem::take(&mut self.sweep), winners: std::mem::take(&mut self.winners), reviews }
    }

    /// Times each cell beside the first that runs.
    async fn time_each(&mut self) {
        let mut anchor: Option<Loaded> = None;
        for cell in 0..self.sweep.cells.len() {
            let Some(mut next) = self.admit(cell).await else { continue };
            if let Some(mut held) = self.revived(anchor.take()).await {
                let comparison = self.interleave([&mut held, &mut next], Goal::Measure, 0).await;
                self.sweep.cells[cell].against = comparison.map(|comparison| Margin { cell: held.cell, comparison });
                anchor = Some(held).filter(|held| self.stands(held.cell));
            }
            self.end_turn(cell);
            anchor = anchor.or(self.stands(cell).then_some(next));
        }
    }

    fn end_turn(&mut self, cell: usize) {
        self.turn = None;
        if self.sweep.cells[cell].state == State::Running {
            self.sweep.cells[cell].state = State::Measured;
        }
        self.show();
    }

    /// Whether it can be timed. One that misses a limit can, so that its miss can be weighed.
    fn stands(&self, cell: usize) -> bool {
        matches!(self.sweep.cells[cell].state, State::Running | State::Measured | State::Dropped(_))
    }

    fn note_conditions(&mut self) {
        self.sweep.elapsed_ms = self.lab.now() - self.lab.began_ms;
        warnings::note_hidden_tab(self.lab, &mut self.sweep.warnings);
    }

    fn show(&mut self) {
        self.note_conditions();
        self.lab.send(Event::Cells(self.sweep.clone().into()));
    }

    /// A failure ends its cell alone.
    fn survive<T>(&mut self, cell: usize, result: Result<T, Failure>) -> Option<T> {
        let cell = &mut self.sweep.cells[cell];
        let fail = |failure: Failure| {
            let failure = worded(failure, self.lab, &cell.config, &self.sweep.model.summary);
            cell.state = State::Failed(failure.to_string());
            cell.remedy = failure.remedy();
        };
        result.map_err(Failure::shareable).map_err(fail).ok()
    }

    async fn load(&mut self, cell: usize) -> Option<Loaded> {
        let trial = self.loader.load(&self.sweep.cells[cell]).await;
        self.tell("");
        let mut trial = self.survive(cell, trial)?;
        if let Some(known) = self.known.get(&cell) {
            (trial.agreement, trial.delivery) = known.clone();
        }
        Some(Loaded { cell, trial })
    }

    fn tell(&self, detail: &str) {
        let done = self.sweep.finished();
        let all = self.sweep.cells.len();
        let doing = match self.turn {
            Some(cell) => format!("Cell {} of {all}: {}", cell + 1, self.sweep.cells[cell].label()),
            None => "Measuring the margins".into(),
        };
        self.lab.progress(doing + detail, Some(done as f64 / all as f64));
    }

    /// A trial cannot be checked once its builder has crashed over another cell, and so is loaded again.
    async fn revived(&mut self, held: Option<Loaded>) -> Option<Loaded> {
        let cell = held.as_ref()?.cell;
        match held.filter(|held| !held.trial.has_lost_a_builder()) {
            None => self.load(cell).await,
            held => held,
        }
    }

    /// `None` if the cell is not to be interleaved.
    async fn admit(&mut self, cell: usize) -> Option<Loaded> {
        let listed = self.sweep.cells[cell].variant().and_then(|file| self.loader.listed_bytes(file));
        let too_large = listed.and_then(|bytes| self.limits?.too_large(bytes));
        self.turn = Some(cell);
        self.sweep.cells[cell].state = too_large.map_or(State::Running, State::Dropped);
        self.show();
        (self.sweep.cells[cell].state == State::Running).then_some(())?;
        let mut loaded = self.load(cell).await?;
        let own = loaded.trial.report_so_far(Vec::new());
        let is_same =
            |other: &Cell| other.report.as_ref().is_some_and(|report| admission::are_same_build(report, &own));
        if let Some(same) = self.sweep.cells.iter().position(is_same).filter(|_| self.skips_duplicates) {
            self.sweep.cells[cell].state = State::Dropped(format!("It is the same file as #{}.", same + 1));
            return None;
        }
        let measured = loaded.trial.measure_gzipped().await;
        self.survive(cell, measured)?;
        let warmed_up = warm_up(self.lab, &mut [&mut loaded.trial], self.lab.budgets().warm_up_ms).await;
        self.survive(cell, warmed_up.map_err(Failure::from))?;
        // Now, since the workers that come next leave the browser compiling for a while after they end.
        let taken = self.take_samples(&mut [&mut loaded], &mut Rounds::exactly(FIRST_SAMPLES)).await?;
        if loaded.trial.check.failure().is_none() {
            self.loader.score(&mut loaded.trial, &self.sweep.cells[cell]).await;
            let measured = self.measure_delivery(&mut loaded.trial).await;
            self.survive(cell, measured)?;
            self.tell("");
        }
        self.known.insert(cell, (loaded.trial.agreement.clone(), loaded.trial.delivery.clone()));
        self.record([&mut loaded], taken).await?;
        Some(loaded)
    }

    /// Returns the samples if every cell still stands.
    async fn sample(&mut self, mut sides: [&mut Loaded; 2], schedule: &mut impl Schedule) -> Option<Vec<Vec<f64>>> {
        let taken = self.take_samples(&mut sides, schedule).await?;
        self.record(sides, taken).await
    }

    async fn take_samples<const N: usize>(
        &mut self,
        sides: &mut [&mut Loaded; N],
        schedule: &mut impl Schedule,
    ) -> Option<Vec<Vec<f64>>> {
        let mut trials = sides.each_mut().map(|side| &mut side.trial);
        let mut taken = Vec::new();
        match sample(self.lab, &mut trials, schedule, &mut taken, async |_, _| {}).await {
            Ok(()) => Some(taken),
            Err(FailedTrial { side, failure }) => self.survive(sides[side].cell, Err(failure)),
        }
    }

    /// Adds the samples to each cell's report, and returns them if every cell still stands.
    async fn record<const N: usize>(&mut self, sides: [&mut Loaded; N], taken: Vec<Vec<f64>>) -> Option<Vec<Vec<f64>>> {
        for (side, samples) in sides.iter().zip(&taken) {
            let earlier = self.sweep.cells[side.cell].report.as_ref().map_or(&[][..], |report| &report.samples_ms);
            let report = side.trial.report([earlier, samples].concat()).await;
            let report = self.survive(side.cell, report)?;
            let cell = &mut self.sweep.cells[side.cell];
            let is_first = cell.report.is_none();
            if is_first {
                cell.error = admission::error(&report);
            }
            let refusal = admission::refusal(cell, &report, self.limits);
            // Earlier cells' latencies rest on this one's samples, which spoiled ones must not join.
            if is_first || !matches!(refusal, Some(State::Failed(_))) {
                cell.report = Some(report);
            }
            cell.state = refusal.unwrap_or(cell.state.clone());
        }
        sides.iter().all(|side| self.stands(side.cell)).then_some(taken)
    }

    /// The time that one of the `left` comparisons may take.
    fn allowance_ms(&self, left: usize) -> f64 {
        let budgets = self.lab.budgets();
        match self.sweep.purpose {
            Purpose::Compare => budgets.comparison_ms,
            Purpose::Sweep => budgets.cell_ms,
            Purpose::FindBest { .. } => {
                let first = self.sweep.cells.iter().find_map(|cell| cell.report.as_ref());
                let samples = first.map_or(&[][..], |report| &report.samples_ms);
                // By the quickest, so that a slow spell at the start does not stretch the budget.
                let inference_ms = samples.iter().copied().reduce(f64::min).unwrap_or_default();
                let judged = self.sweep.cells.iter().filter_map(|cell| Some(cell.report.as_ref()?.phases_ms.judge));
                let timing_ms = (budgets.search_inferences * inference_ms).max(budgets.shortest_search_ms);
                let budget = timing_ms + judged.sum::<f64>() + self.ranking_ms;
                // Two more shares are kept for the margins.
                ((self.lab.began_ms + budget - self.lab.now()) / (left + 2) as f64).min(budgets.comparison_ms)
            }
        }
    }

    /// The second against the first. `None` if either failed.
    async fn interleave(&mut self, [a, b]: [&mut Loaded; 2], goal: Goal, left: usize) -> Option<Comparison> {
        let mut replication = Replication::new(goal, self.lab.now(), self.allowance_ms(left));
        while let Some(load) = replication.next_load(self.lab.now()) {
            self.tell(&format!(", load {}", load + 1));
            let sample_ms = match reloading::reload(self.lab, &mut [&mut a.trial, &mut b.trial], load % 2).await {
                Ok(sample_ms) => sample_ms,
                Err(FailedTrial { side, failure }) => return self.survive([a.cell, b.cell][side], Err(failure)),
            };
            let mut turns = replication.turns(sample_ms, self.lab.now());
            let taken = self.sample([a, b], &mut turns).await?;
            replication.replicates.extend(turns.replicate(&taken));
        }
        replication.comparison()
    }

    /// As [`SweepRun::interleave`], but once, and on the loads that they have.
    async fn quick_compare(&mut self, [a, b]: [&mut Loaded; 2], left: usize) -> Option<Comparison> {
        let sample_ms = reloading::match_samples(&mut [&mut a.trial, &mut b.trial]);
        let mut turns =
            Replication::new(Goal::Measure, self.lab.now(), self.allowance_ms(left)).turns(sample_ms, self.lab.now());
        let taken = self.sample([a, b], &mut turns).await?;
        turns.replicate(&taken).map(Comparison::of_one_load)
    }
}
