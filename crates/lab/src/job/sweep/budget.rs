//! Where no build meets the limits, spends `max-mb` on the layers of a 4-bit one. It tries a few sizes up to that, which
//! show what each megabyte buys.

use contract::reports::{Cell, Layer, MOST_CELLS, Ranking, State, StorageChoice};
use contract::settings::{BLOCK_PARAMETERS, BLOCK_SIZES, KeepAs, Storage};

use super::SweepRun;
use super::admission::Limits;
use super::allocation::Allocator;
use super::mixing::Measure;

/// How far each build is from the smallest that there could be, towards the budget.
const SIZES_TRIED: [f64; 3] = [0.35, 0.7, 1.0];
/// The largest blocks save about a quarter of a file at most.
const SMALLEST_SHARE: f64 = 0.75;

impl SweepRun<'_> {
    /// The first 4-bit build on the runtime of `last` that a budget can be spent on.
    pub(super) fn budget_base(&self, last: usize, limits: Limits) -> Option<usize> {
        let most_bytes = limits.most_bytes()?;
        let suits = |&at: &usize| {
            let cell = &self.sweep.cells[at];
            let export = &cell.config.export;
            let is_plain = export.keep.is_none()
                && export.block_sizes.is_empty()
                && cell.variant().is_none()
                && cell.setting("rounding") != Some("nearest");
            let may_fit = cell
                .report
                .as_ref()
                .is_some_and(|own| own.build.file_bytes as f64 * SMALLEST_SHARE < most_bytes as f64);
            let is_judged =
                matches!(cell.state, State::Dropped(_)) && cell.quality().is_some_and(|quality| quality.real);
            export.precision().row().storage == Some(Storage::Int4) && is_plain && may_fit && is_judged
        };
        let has_winner = self.sweep.measured().any(|(cell, ..)| self.runtime(cell) == self.runtime(last));
        (0..=last).filter(|&cell| !has_winner && self.runtime(cell) == self.runtime(last)).find(suits)
    }

    /// After `last`, the last cell of its runtime.
    pub(super) async fn add_budget_builds(&mut self, last: usize, limits: Limits) -> Option<()> {
        let base = self.budget_base(last, limits)?;
        let calibrated = Cell { mixed_from: Some(base), ..self.calibrated(base) };
        let mut measured = calibrated.clone();
        measured.config.export.keep_as = KeepAs::Int8Weights;
        let rankings = self.rankings(base, &measured, Measure::Sensitivity).await;
        let all = rankings.iter().flat_map(|ranking| ranking.layers.iter().map(move |layer| (ranking, layer)));
        let layers = Vec::from_iter(all.filter(|(_, layer)| layer.choices.len() > 1 && !layer.name.is_empty()));
        let allocator = Allocator(layers.iter().map(|(_, layer)| *layer).collect());
        let others = self.sweep.cells[base].report.as_ref()?.build.file_bytes.saturating_sub(allocator.usual_bytes());
        // With every layer in 8 bits, it would be int8-weights.
        let most = limits.most_bytes()?.saturating_sub(others).min(allocator.most_bytes().checked_sub(1)?);
        let fewest = allocator.fewest_bytes();
        let room = most.checked_sub(fewest)?;
        let mut cells = Vec::from(SIZES_TRIED.map(|share| {
            stored_as(calibrated.clone(), &layers, &allocator.within(fewest + (share * room as f64) as u64))
        }));
        cells.dedup_by(|a, b| a.settings == b.settings);
        cells.drain(..(self.sweep.cells.len() + cells.len()).saturating_sub(MOST_CELLS).min(cells.len()));
        self.sweep.cells.splice(last + 1..last + 1, cells);
        Some(())
    }
}

/// It names only the layers that are not stored as they would be unasked.
fn stored_as(mut cell: Cell, layers: &[(&Ranking, &Layer)], chosen: &[StorageChoice]) -> Cell {
    let sizes = BLOCK_SIZES.into_iter().map(Some).zip(BLOCK_PARAMETERS);
    for (block, parameter) in [(None, "keep")].into_iter().chain(sizes) {
        let is_changed = |((_, layer), choice): &(&(&Ranking, &Layer), &StorageChoice)| {
            choice.block == block && layer.choices[0].block != block
        };
        for ((ranking, layer), _) in layers.iter().zip(chosen).filter(is_changed) {
            cell.add_to_list(&ranking.parameter(parameter), &layer.name);
        }
        if block.is_none() && chosen.iter().any(|choice| choice.block.is_none()) {
            cell.set("keep-as", &KeepAs::Int8Weights.to_string());
        }
    }
    cell
}
