//! Whether a cell's time may stand beside the others'.

use contract::format;
use contract::reports::{Cell, Purpose, Quality, Report, State, USUAL_LEAST_AGREEMENT, WRONG_OUTPUTS};
use contract::settings::{self, Job, JobKind, Optimize, Precision, SearchGoal};

/// A difference this small is rounding in fp32.
const FAITHFUL: f64 = 1e-4;
const USUAL_ERROR_LIMIT: f64 = 0.01;

/// How far a run's outputs are from the source's. An engine that really computes in fp16 loses more than the build's
/// weights do.
pub(super) fn error(report: &Report) -> Option<f64> {
    let engine_error = report.check.engine_error.as_ref().map_or(0.0, |error| error.relative_error);
    report.check.build_error.as_ref().map(|error| error.relative_error.max(engine_error))
}

/// What becomes of the cell, if it is not to be timed or believed.
pub(super) fn refusal(cell: &Cell, report: &Report, limits: Option<Limits>) -> Option<State> {
    let mismatch = report.check.build_error.as_ref().and_then(|error| error.mismatch.as_deref());
    let wrong = report.check.failure().or(mismatch).map(|reason| format!("{WRONG_OUTPUTS} {reason}"));
    let dropped = || limits?.refusal(cell, report).map(State::Dropped);
    not_as_labelled(cell, report).or(wrong).map(State::Failed).or_else(dropped)
}

/// A cell that fell back from what its label says would put one engine's time under another's name.
fn not_as_labelled(cell: &Cell, report: &Report) -> Option<String> {
    let other_threads = cell.setting("threads").and(cell.config.threads).filter(|&asked| asked != report.threads);
    let fallback =
        report.fallback.clone().filter(|_| cell.setting("device").is_some() && cell.config.device.uses_gpu());
    fallback
        .or(other_threads.map(|asked| format!("It cannot use {asked} threads: it ran as {}.", report.where_it_ran())))
}

/// What a build must meet to be recommended.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    error: Option<f64>,
    agreement: Option<f64>,
    /// Those beside the agreement.
    gates: settings::Limits,
    max_mb: Option<f64>,
    pub goal: SearchGoal,
}

impl Limits {
    /// `None` for a job that recommends nothing.
    pub fn of(job: &Job) -> Option<Self> {
        (job.kind == JobKind::Best).then_some(Self {
            error: job.error_limit,
            agreement: job.config.limits.min_agreement,
            gates: settings::Limits { min_agreement: None, ..job.config.limits },
            max_mb: job.max_mb,
            goal: job.goal,
        })
    }

    pub fn purpose(self) -> Purpose {
        Purpose::FindBest {
            error_limit: self.error.unwrap_or(USUAL_ERROR_LIMIT),
            min_agreement: self.least_agreement(),
            goal: self.goal,
            max_mb: self.max_mb,
        }
    }

    pub fn size_counts(self) -> bool {
        self.goal.favours_small_files() || self.max_mb.is_some()
    }

    pub fn most_bytes(self) -> Option<u64> {
        self.max_mb.map(|most| (most * 1e6) as u64)
    }

    pub fn too_large(self, bytes: u64) -> Option<String> {
        let most = self.max_mb.filter(|most| bytes as f64 > most * 1e6)?;
        Some(format!("Its {} is over the budget of {most} MB.", format::bytes(bytes)))
    }

    /// An error limit that is set alone decides alone.
    pub fn least_agreement(self) -> Option<f64> {
        self.agreement.or(self.error.is_none().then_some(USUAL_LEAST_AGREEMENT))
    }

    /// Why a cell cannot be recommended. What cannot be measured is allowed only a build that loses nothing.
    fn refusal(self, cell: &Cell, report: &Report) -> Option<String> {
        let quality = report.quality.as_ref();
        // One synthetic input shows too little for its agreement to decide, unless the user has asked for a loss.
        let decides = quality.is_some_and(|quality| quality.real)
            || self.agreement.is_some()
            || !self.gates.is_empty()
            || self.size_counts();
        let error_limit = self.error.or((!decides).then_some(USUAL_ERROR_LIMIT));
        let by_error = error_limit.and_then(|limit| match cell.error {
            Some(error) => {
                (error > limit).then(|| format!("Its error, {}, is over the limit of {limit}.", format::number(error)))
            }
            None => Some("Its error cannot be measured on this model.".into()),
        });
        let by_agreement = || too_low(quality, self.least_agreement()?);
        let by_gates = || results::gates::of_run(self.gates, report).into_iter().find(|gate| !gate.passed);
        let by_loss =
            by_error.or_else(by_agreement).or_else(|| Some(by_gates()?.reason)).filter(|_| !is_faithful(cell));
        let elsewhere = results::works_on::gate(report).filter(|gate| !gate.passed).map(|gate| gate.reason);
        let all = self.too_large(report.build.file_bytes).into_iter().chain(by_loss).chain(elsewhere);
        all.reduce(|earlier, next| format!("{earlier} {next}"))
    }
}

pub(super) fn is_faithful(cell: &Cell) -> bool {
    let export = &cell.config.export;
    let lossless = cell.variant().is_none()
        && cell.config.work == cell.config.work.unbuilt()
        && export.optimize <= Optimize::O2
        && export.dtype == Precision::Source;
    lossless && cell.error.is_none_or(|error| error < FAITHFUL)
}

/// Whether two reports are of one file, in one place. A level that finds nothing to rewrite adds nothing to the last.
pub(super) fn are_same_build(a: &Report, b: &Report) -> bool {
    let made_by = |report: &Report| {
        let passes = report.build.passes.iter().filter(|pass| pass.rewrites > 0);
        passes.map(|pass| (pass.before, pass.after, pass.rewrites)).collect::<Vec<_>>()
    };
    let place = |report: &Report| {
        (report.engine, report.ort(), report.device, report.threads, report.engine_optimize, report.kernels)
    };
    // Another rounding leaves every size as it is.
    let rounding = |report: &Report| report.config.export.in_effect().rounding;
    let is_same_build = rounding(a) == rounding(b)
        && a.build.file_bytes == b.build.file_bytes
        && !a.build.passes.is_empty()
        && made_by(a) == made_by(b);
    a.model.hash == b.model.hash && place(a) == place(b) && is_same_build
}

fn too_low(quality: Option<&Quality>, least: f64) -> Option<String> {
    let Some(quality) = quality else { return Some("Its agreement cannot be measured on this model.".into()) };
    if let Some(reason) = quality.too_few() {
        return Some(reason);
    }
    // Noise holds nothing to find, so there the tensors have to speak for the answers.
    let of_tensors = quality.details.tensor_agreement.filter(|_| !quality.real);
    let Some(agreement) = quality.agreement.or(of_tensors) else {
        return Some("The source finds nothing in the examples, so no agreement can be shown.".into());
    };
    let figure = contract::reports::format_shortfall(agreement, least)?;
    Some(format!("Its agreement, {figure} on {}, is under {least}.", quality.judged_on()))
}
