//! Where a quantised build is small enough and loses too much, tries it with calibrated rounding, and then with its
//! costliest layers kept in a higher precision.

use contract::reports::{Cell, MOST_CELLS, Ranking, State, Warning};
use contract::settings::{KeepAs, Precision, SearchGoal, Storage};

use super::SweepRun;
use super::admission::Limits;
use super::cells::setting;

/// How the layers of a build are measured.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Measure {
    /// To find the fewest to keep for this agreement.
    Ranking(f64),
    /// To spend a size budget on them.
    Sensitivity,
}

impl SweepRun<'_> {
    pub(super) fn calibrated(&self, cell: usize) -> Cell {
        let mut calibrated = self.sweep.cells[cell].unrun();
        calibrated.set("rounding", "calibrated");
        calibrated
    }

    /// Whether another cell is the same with calibrated rounding, and so the better one to go on from.
    fn is_superseded(&self, cell: usize) -> bool {
        let twin = self.calibrated(cell).config;
        twin != self.sweep.cells[cell].config
            && self.sweep.cells.iter().any(|other| other.config == twin && other.quality().is_some())
    }

    /// As [`SweepRun::add_mixed_build`]. A rounding that the user varies stays as it is.
    pub(super) fn add_calibrated_build(&mut self, last: usize, limits: Limits) {
        let is_open = |cell: &Cell| cell.setting("rounding").is_none() && cell.config.export.may_calibrate_rounding();
        let suits = |cell: usize| self.loses_too_much(cell, limits) && is_open(&self.sweep.cells[cell]);
        let base = self.most_promising_miss(last, limits, suits);
        if let Some(cell) = base.map(|base| self.calibrated(base)).filter(|_| self.sweep.cells.len() < MOST_CELLS) {
            self.sweep.cells.insert(last + 1, cell);
        }
    }

    /// Adds a cell after `last`, the last of its runtime, if one is worth trying.
    pub(super) async fn add_mixed_build(&mut self, last: usize, limits: Limits) {
        let cells = &self.sweep.cells;
        let (base, tried) = match cells[last].mixed_from {
            Some(base) if self.misses_agreement_alone(last, limits) => {
                (base, cells.iter().filter(|cell| cell.mixed_from == Some(base)).count())
            }
            Some(_) => return,
            None => {
                // A budget is spent on those instead.
                let has_budget = self.budget_base(last, limits).is_some();
                let is_left =
                    |cell: usize| has_budget && cells[cell].config.export.dtype.row().storage == Some(Storage::Int4);
                let suits = |cell: usize| {
                    self.misses_agreement_alone(cell, limits) && !is_left(cell) && !self.is_superseded(cell)
                };
                let Some(base) = self.most_promising_miss(last, limits, suits) else { return };
                (base, 0)
            }
        };
        let mut cell = Cell { mixed_from: Some(base), ..cells[base].unrun() };
        let may_be_small = limits.size_counts()
            && cell.config.export.dtype.is_coarser_than_weights()
            && self.weights_alone_agree(limits);
        if may_be_small && cell.config.export.keep.is_none() {
            cell.config.export.keep_as = KeepAs::Int8Weights;
        }
        let rankings = self.rankings(base, &cell, Measure::Ranking(limits.least_agreement().unwrap_or_default())).await;
        if rankings.iter().all(|ranking| ranking.kept.len() <= tried) || self.sweep.cells.len() >= MOST_CELLS {
            return;
        }
        cell.settings.retain(|(name, _)| name != "keep-as");
        for ranking in rankings {
            // Where the examples ask for all of a part's layers, all but the cheapest is the nearest that can be built.
            let count = ranking
                .kept
                .get(tried)
                .or(ranking.kept.last())
                .copied()
                .unwrap_or(ranking.layers.len().saturating_sub(1));
            if count > 0 {
                cell.add_to_list(&ranking.parameter("keep"), &ranking.keep(count));
            }
        }
        let keep_as = cell.config.export.keep_as;
        cell.settings.extend((keep_as != KeepAs::Source).then(|| setting("keep-as", &keep_as.to_string())));
        self.sweep.cells.insert(last + 1, cell);
    }

    /// Whether it fits, and has missed a limit on real examples.
    fn loses_too_much(&self, cell: usize, limits: Limits) -> bool {
        let cell = &self.sweep.cells[cell];
        let fits = cell.report.as_ref().is_some_and(|report| limits.too_large(report.build.file_bytes).is_none());
        matches!(cell.state, State::Dropped(_))
            && fits
            && cell.quality().is_some_and(|quality| quality.real && quality.examples > 1)
    }

    fn misses_agreement_alone(&self, cell: usize, limits: Limits) -> bool {
        let agreement = self.sweep.cells[cell].quality().and_then(|quality| quality.agreement);
        self.loses_too_much(cell, limits)
            && agreement.zip(limits.least_agreement()).is_some_and(|(own, least)| own < least)
    }

    fn most_promising_miss(&self, last: usize, limits: Limits, suits: impl Fn(usize) -> bool) -> Option<usize> {
        let is_ours = |&cell: &usize| {
            let own = &self.sweep.cells[cell];
            own.variant().is_none()
                && own.config.export.dtype.is_quantised()
                && self.runtime(cell) == self.runtime(last)
        };
        let cost = |cell: usize| match limits.goal {
            SearchGoal::Speed => self.sweep.latency_ms(cell).unwrap_or(f64::MAX),
            SearchGoal::Size | SearchGoal::FirstAnswer => {
                self.sweep.cells[cell].report.as_ref().map_or(f64::MAX, |report| report.build.file_bytes as f64)
            }
        };
        let missed = (0..=last).filter(is_ours).filter(|&cell| suits(cell));
        let eligible = self.sweep.measured().filter(|&(cell, ..)| self.runtime(cell) == self.runtime(last));
        let to_beat = eligible.map(|(cell, ..)| cost(cell)).fold(f64::INFINITY, f64::min);
        // Keeping layers only adds to its cost.
        let hopeful = missed.filter(|&cell| cost(cell) < to_beat);
        let first = (0..=last).find(|&cell| self.runtime(cell) == self.runtime(last));
        let unquantised = match limits.goal {
            SearchGoal::Speed => first.map_or(0.0, cost),
            SearchGoal::Size | SearchGoal::FirstAnswer => self.loader.file_bytes() as f64,
        };
        // A few layers hold most of the loss, so the share to keep grows more slowly than the share to undo.
        let once_mixed = |cell: usize| {
            let agreement = self.sweep.cells[cell].quality().and_then(|quality| quality.agreement).unwrap_or_default();
            let to_undo = (limits.least_agreement().unwrap_or_default() - agreement) / (1.0 - agreement);
            cost(cell) + to_undo.powi(2) * (unquantised - cost(cell)).max(0.0)
        };
        hopeful.min_by(|&a, &b| once_mixed(a).total_cmp(&once_mixed(b)))
    }

    /// Whether 8-bit weights were seen to be fine enough for the layers that are kept.
    fn weights_alone_agree(&self, limits: Limits) -> bool {
        let of_weights = self.sweep.cells.iter().filter(|cell| cell.config.export.dtype == Precision::Int8Weights);
        of_weights
            .filter_map(|cell| cell.quality()?.agreement)
            .any(|agreement| Some(agreement) >= limits.least_agreement())
    }

    /// It is measured once for each build, whichever runtime asks.
    pub(super) async fn rankings(&mut self, base: usize, mixed: &Cell, measure: Measure) -> Vec<Ranking> {
        let build = (mixed.config.export.clone(), mixed.config.work.clone(), measure);
        if let Some((_, rankings)) = self.rankings.iter().find(|(known, _)| *known == build) {
            return rankings.clone();
        }
        let start = self.lab.now();
        self.lab.step(format!("Measuring the layers of {}", mixed.label()));
        let ranked = match measure {
            Measure::Ranking(least) => self.loader.rank(&mixed.config, least).await,
            Measure::Sensitivity => self.loader.measure_sensitivity(&mixed.config).await,
        };
        self.ranking_ms += self.lab.now() - start;
        let ranked = ranked
            .map_err(|failure| self.sweep.warnings.push(Warning::NotRanked(failure.shareable().to_string()).into()));
        let rankings = Vec::from_iter(ranked.into_iter().flatten().map(|ranking| Ranking { cell: base, ..ranking }));
        let mut shown = rankings.clone();
        shown.iter_mut().flat_map(|ranking| &mut ranking.layers).for_each(|layer| layer.choices.clear());
        self.sweep.rankings.extend(shown);
        self.rankings.push((build, rankings.clone()));
        rankings
    }
}
