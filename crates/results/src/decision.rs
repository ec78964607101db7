//! What a search came to on each runtime: the build to ship, or the nearest misses.

use std::ops::Range;

use contract::format::{bytes, count, duration, number, percent};
use contract::reports::{Cell, Layer, Margin, Purpose, Ranking, Recommendation, Report, State, Sweep, settings_label};
use contract::settings::{Config, Group, Ort, Parameter, Runtime, SearchGoal};
use strum::VariantArray;

use crate::sweep::{figures, speed};
use crate::verdict::{Card, agreement};

const MISSES_SHOWN: usize = 3;
const NEAR_BUDGET: f64 = 1.3;
const OTHER_BUILDS: &str =
    "Transformers.js uses this runtime, in builds that take other times. Set ort to search on one.";

pub struct Decision {
    pub runtime: Runtime,
    pub winner: Option<usize>,
    pub card: Card,
}

/// A cell with all three figures.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub cell: usize,
    pub runtime: Runtime,
    pub megabytes: f64,
    pub agreement: f64,
    pub latency_ms: f64,
    pub is_eligible: bool,
    pub is_winner: bool,
}

pub fn runtime_name(config: &Config) -> &'static str {
    match (config.runtime, config.ort) {
        (Runtime::Rust, _) => "the Rust engines",
        (Runtime::Onnxruntime, Ort::Auto) => "ONNX Runtime Web",
        (Runtime::Onnxruntime, Ort::Own) => "your own ONNX Runtime Web",
        (Runtime::Onnxruntime, ort) => ort.title(),
    }
}

/// A cell's label, without the runtime.
pub fn build_label(cell: &Cell) -> String {
    settings_label(cell.settings.iter().filter(|(name, _)| name != "runtime"), "as configured")
}

/// Such as "23.0 MB (15.9 MB gzipped)".
pub fn size(report: &Report) -> String {
    let gzipped = report.build.gzip_bytes.map(|packed| format!(" ({} gzipped)", bytes(packed)));
    bytes(report.build.file_bytes) + &gzipped.unwrap_or_default()
}

/// What the search was after, in a sentence.
pub fn brief(sweep: &Sweep) -> Option<String> {
    let Purpose::FindBest { error_limit, min_agreement, goal, max_mb } = sweep.purpose else { return None };
    let faithful = min_agreement
        .map_or(format!("an error within {error_limit}"), |least| format!("an agreement of at least {least}"));
    let budget = max_mb.map(|most| format!(", in {most} MB or less")).unwrap_or_default();
    let others = sweep.cells.first().map(|cell| cell.config.settings()).unwrap_or_default().into_iter();
    let others = others.filter(|(name, _)| {
        name != "min-agreement" && Parameter::find(name).is_some_and(|(row, _)| row.group == Group::Gates)
    });
    let others: String = others.map(|(name, limit)| format!(", {name} {limit}")).collect();
    let best = match goal {
        SearchGoal::Speed => "fastest build",
        SearchGoal::Size => "smallest build",
        SearchGoal::FirstAnswer => "build that answers soonest on a first visit,",
    };
    Some(format!("The {best} with {faithful}{others}{budget}."))
}

/// For each runtime that has finished. Those with a winner come first.
pub fn decisions(sweep: &Sweep) -> Vec<Decision> {
    let decide = |runtime: Runtime| {
        let best = sweep.recommendation_for(runtime);
        let mut card = best.map_or_else(|| missed(sweep, runtime), |best| recommended(sweep, best))?;
        let is_undecided = |cell: &Cell| cell.config.runtime == runtime && cell.config.ort.is_auto();
        let is_undecided = runtime == Runtime::Onnxruntime && sweep.cells.iter().any(is_undecided);
        card.lines.extend(is_undecided.then(|| OTHER_BUILDS.into()));
        Some(Decision { runtime, winner: best.map(|best| best.cell), card })
    };
    let first_cell = |runtime: Runtime| sweep.cells.iter().position(|cell| cell.config.runtime == runtime);
    let raced = Runtime::VARIANTS.iter().copied().filter(|&runtime| first_cell(runtime).is_some());
    let mut decisions: Vec<Decision> = raced.filter_map(decide).collect();
    decisions.sort_by_key(|decision| (decision.winner.is_none(), first_cell(decision.runtime)));
    decisions
}

fn recommended(sweep: &Sweep, best: &Recommendation) -> Option<Card> {
    let cell = &sweep.cells[best.cell];
    let (ms, _) = speed(sweep, best.cell)?;
    let report = cell.report.as_ref()?;
    let error = cell.error.map_or("not measurable".into(), number);
    let headline = format!("{} · {} · error {error} · {}", duration(ms), size(report), report.where_it_ran());
    let margins = best.margins.iter().map(|Margin { cell, comparison }| {
        let other = build_label(&sweep.cells[*cell]);
        let figures = figures(comparison);
        format!("It takes {figures} the time of #{} ({other}): {}.", cell + 1, comparison.verdict)
    });
    let alone = best.margins.is_empty().then(|| "No other build was left to race against.".into());
    let held_out = cell.quality().filter(|quality| quality.set_aside > 0).map(|quality| {
        format!("It was tuned on {}, and judged on the others.", quality.data.counted(quality.set_aside))
    });
    let first_answer = crate::first_answer::summary(report).map(|summary| format!("Its first answer takes {summary}."));
    let lines = [headline].into_iter().chain(agreement("Its", cell)).chain(held_out).chain(first_answer);
    let lines = lines.chain(margins).chain(alone).collect();
    Some(Card { title: format!("Ship {} on {}", build_label(cell), runtime_name(&cell.config)), lines })
}

/// `None` while one of the runtime's cells may still win.
fn missed(sweep: &Sweep, runtime: Runtime) -> Option<Card> {
    let Purpose::FindBest { error_limit, min_agreement, max_mb, .. } = sweep.purpose else { return None };
    let own = || sweep.cells.iter().enumerate().filter(|(_, cell)| cell.config.runtime == runtime);
    own().all(|(_, cell)| matches!(cell.state, State::Dropped(_) | State::Failed(_))).then_some(())?;
    // By how many times it would have to shrink, and its loss too.
    let distance = |cell: &Cell| {
        let size =
            max_mb.zip(cell.report.as_ref()).map_or(1.0, |(most, report)| report.build.file_bytes as f64 / 1e6 / most);
        let loss = match min_agreement {
            Some(least) => (1.0 - cell.quality()?.agreement?) / (1.0 - least).max(f64::EPSILON),
            None => cell.error? / error_limit.max(f64::EPSILON),
        };
        Some(size.max(1.0) * loss.max(1.0))
    };
    // Under a budget, the truest build that fits is always worth considering.
    let builds = Vec::from_iter(candidates(sweep).into_iter().filter(|build| build.runtime == runtime));
    let fitting = Vec::from_iter(builds.into_iter().filter(|build| max_mb.is_some_and(|most| build.megabytes <= most)));
    let truest = first_pick(sweep, &fitting);
    let mut misses: Vec<(f64, usize, String)> = own()
        .filter_map(|(index, cell)| {
            let (State::Dropped(reason), (ms, _)) = (&cell.state, speed(sweep, index)?) else { return None };
            let size = size(cell.report.as_ref()?);
            let agreement = cell.quality().map_or("–".into(), crate::quality::with_divergence);
            let figures = format!("{}, {size}, agreement {agreement}", duration(ms));
            Some((
                distance(cell).unwrap_or(f64::MAX),
                index,
                format!("#{} ({}): {figures}. {reason}", index + 1, build_label(cell)),
            ))
        })
        .collect();
    misses.sort_by(|a, b| a.0.total_cmp(&b.0));
    if let Some(at) = misses.iter().position(|miss| Some(miss.1) == truest).filter(|&at| at >= MISSES_SHOWN) {
        misses.swap(at, MISSES_SHOWN - 1);
    }
    let lead = if misses.is_empty() {
        "No build ran. The table says why."
    } else {
        "Loosen a limit to get one of the nearest misses:"
    };
    let lines = [lead.into()].into_iter().chain(misses.into_iter().take(MISSES_SHOWN).map(|(.., line)| line)).collect();
    Some(Card { title: format!("No build can be recommended on {}", runtime_name(&own().next()?.1.config)), lines })
}

pub fn candidates(sweep: &Sweep) -> Vec<Candidate> {
    let candidate = |(index, cell): (usize, &Cell)| {
        Some(Candidate {
            cell: index,
            runtime: cell.config.runtime,
            megabytes: cell.report.as_ref()?.build.file_bytes as f64 / 1e6,
            agreement: cell.quality()?.agreement?,
            latency_ms: speed(sweep, index)?.0,
            is_eligible: cell.state == State::Measured,
            is_winner: sweep.recommendations().any(|best| best.cell == index),
        })
    };
    sweep.cells.iter().enumerate().filter_map(candidate).collect()
}

/// Where a size budget was spent, the megabytes around it. A chart that went from zero to the source's size would hide
/// the differences between its builds.
pub fn sizes_near_budget(sweep: &Sweep, builds: &[Candidate]) -> Option<Range<f64>> {
    let Purpose::FindBest { max_mb: Some(most), .. } = sweep.purpose else { return None };
    sweep.cells.iter().find(|cell| cell.mixed_from.is_some() && cell.config.export.has_calibrated_rounding())?;
    let near = builds.iter().map(|build| build.megabytes).filter(|&size| size <= NEAR_BUDGET * most);
    Some(0.95 * near.clone().reduce(f64::min)?..1.08 * near.reduce(f64::max)?)
}

/// The winner, or else the truest build that fits.
pub fn first_pick(sweep: &Sweep, builds: &[Candidate]) -> Option<usize> {
    let Purpose::FindBest { max_mb, .. } = sweep.purpose else { return None };
    let standing = |build: &Candidate| (build.is_winner, max_mb.is_none_or(|most| build.megabytes <= most));
    Some(builds.iter().max_by(|a, b| standing(a).cmp(&standing(b)).then(a.agreement.total_cmp(&b.agreement)))?.cell)
}

/// The builds that no smaller one agrees as well as, the smallest first.
pub fn frontier(builds: &[Candidate]) -> Vec<&Candidate> {
    let mut by_size = Vec::from_iter(builds);
    by_size.sort_by(|a, b| a.megabytes.total_cmp(&b.megabytes).then(b.agreement.total_cmp(&a.agreement)));
    let mut best = f64::NEG_INFINITY;
    by_size.retain(|build| {
        let is_better = build.agreement > best;
        best = best.max(build.agreement);
        is_better
    });
    by_size
}

pub const RANKING_HEADER: [&str; 4] = ["Layer", "Share of the error", "Weights", "Kept by"];

/// The costliest layer first.
pub fn ranking_rows(sweep: &Sweep, ranking: &Ranking) -> Vec<[String; 4]> {
    let total: f64 = ranking.layers.iter().map(|layer| layer.error).sum();
    let dtype = sweep.cells[ranking.cell].config.export.dtype;
    let mixed = || {
        sweep
            .cells
            .iter()
            .enumerate()
            .filter(|(_, cell)| cell.mixed_from.is_some() && cell.config.export.dtype == dtype)
    };
    let row = |layer: &Layer| {
        let keeps = |cell: &Cell| cell.config.get(&ranking.parameter("keep")).split(',').any(|name| name == layer.name);
        let kept_by: Vec<String> =
            mixed().filter(|(_, cell)| keeps(cell)).map(|(index, _)| format!("#{}", index + 1)).collect();
        [
            layer.name.clone(),
            percent(layer.error / total.max(f64::MIN_POSITIVE)),
            count(layer.parameters),
            kept_by.join(", "),
        ]
    };
    ranking.layers.iter().map(row).collect()
}
