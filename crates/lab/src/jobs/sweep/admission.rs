//! Whether a cell's time may stand beside the others'.

use contract::config::Device;
use contract::format;
use contract::precision::Precision;
use contract::report::Report;
use contract::spec::Optimize;
use contract::sweep::{Cell, Purpose, State};

/// A difference this small is rounding in fp32.
const FAITHFUL: f64 = 1e-4;

/// How far a run's outputs are from the source's. An engine that really computes in fp16 loses more than the build's
/// weights do.
pub(super) fn error(report: &Report) -> Option<f64> {
    let engine_error = report.check.engine_error.as_ref().map_or(0.0, |error| error.relative_error);
    report.check.build_error.as_ref().map(|error| error.relative_error.max(engine_error))
}

/// What becomes of the cell, if it is not to be timed or believed.
pub(super) fn refusal(cell: &Cell, report: &Report, purpose: Purpose) -> Option<State> {
    let mismatch = report.check.build_error.as_ref().and_then(|error| error.mismatch.as_deref());
    let wrong = report.check.failure().or(mismatch).map(|reason| format!("Its outputs are wrong. {reason}"));
    match (not_as_labelled(cell, report).or(wrong), purpose) {
        (Some(reason), _) => Some(State::Failed(reason)),
        (None, Purpose::FindBest { error_limit }) => over_limit(cell, error_limit).map(State::Dropped),
        (None, _) => None,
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
