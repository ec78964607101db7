//! Whether an outcome passes. What was not measured never does.

use contract::format::number;
use contract::reports::{Outcome, Purpose, Report, State, Sweep, WRONG_OUTPUTS, WarningKind, format_shortfall};
use results::sweep::figures;

use crate::exit::Exit;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gates {
    pub max_slowdown_percent: Option<f64>,
    pub min_agreement: Option<f64>,
}

pub(crate) struct Ruling {
    pub exit: Exit,
    pub text: String,
}

fn passed(text: String) -> Ruling {
    Ruling { exit: Exit::Success, text }
}

fn failed(text: impl Into<String>) -> Ruling {
    Ruling { exit: Exit::NotPassed, text: text.into() }
}

impl Gates {
    /// One of those that are set.
    pub fn flag(self) -> Option<&'static str> {
        self.max_slowdown_percent.map(|_| "max-slowdown").or(self.min_agreement.map(|_| "min-agreement"))
    }

    pub fn rule(self, outcome: &Outcome) -> Vec<Ruling> {
        let (mut rulings, runs): (Vec<Ruling>, Vec<Option<&Report>>) = match outcome {
            Outcome::Report(report) => (of_checks(report), vec![Some(report)]),
            Outcome::Sweep(sweep) => (of_cells(sweep), sweep.cells.iter().map(|cell| cell.report.as_ref()).collect()),
        };
        if self.flag().is_none() {
            return rulings;
        }
        let has_failed = rulings.iter().any(|ruling| ruling.exit != Exit::Success);
        let unmeasured = has_failed
            .then(|| "the run did not succeed".into())
            .or_else(|| runs.iter().find_map(|run| not_as_asked((*run)?)));
        if let Some(why) = unmeasured {
            rulings.push(failed(format!("No gate can pass, since {why}.")));
            return rulings;
        }
        rulings.extend(self.max_slowdown_percent.map(|percent| of_slowdown(outcome.sweep(), percent)));
        rulings.extend(self.min_agreement.map(|least| of_agreement(runs.last().copied().flatten(), least)));
        rulings
    }
}

fn not_as_asked(run: &Report) -> Option<String> {
    let is_elsewhere =
        run.engine.row().runtime != run.config.runtime || (run.config.device.uses_gpu() && !run.device.uses_gpu());
    let elsewhere = || is_elsewhere.then(|| format!("it ran as {}, which was not asked for", run.where_it_ran()));
    run.simulated.then(|| "this profile is simulated".into()).or_else(elsewhere)
}

fn of_checks(report: &Report) -> Vec<Ruling> {
    let of_modules = report.modules.iter().map(|module| (format!("The outputs of {}", module.path), &module.check));
    let checks = [("The outputs".into(), &report.check)].into_iter().chain(of_modules);
    checks
        .filter_map(|(whose, check)| {
            Some(failed(format!("{whose} are wrong, so do not trust the time. {}", check.failure()?)))
        })
        .collect()
}

fn of_cells(sweep: &Sweep) -> Vec<Ruling> {
    if matches!(sweep.purpose, Purpose::FindBest { .. }) {
        let has_run = sweep.cells.iter().any(|cell| !matches!(cell.state, State::Failed(_)));
        let exit = if has_run { Exit::NotPassed } else { Exit::RunFailed };
        return Vec::from_iter(
            sweep.winner().is_none().then(|| Ruling { exit, text: "No build meets the limits.".into() }),
        );
    }
    let ruling = |(at, cell): (usize, &contract::reports::Cell)| {
        let State::Failed(reason) = &cell.state else { return None };
        let exit = if reason.starts_with(WRONG_OUTPUTS) { Exit::NotPassed } else { Exit::RunFailed };
        let reason = crate::remedies::of_cell(reason, cell.remedy);
        Some(Ruling { exit, text: format!("{} ({}): {reason}", crate::render::mark(sweep, at), cell.label()) })
    };
    sweep.cells.iter().enumerate().filter_map(ruling).collect()
}

/// The estimate decides. Asking it of the whole interval would pass any slowdown on a noisy machine, or fail every run.
fn of_slowdown(sweep: Option<&Sweep>, percent: f64) -> Ruling {
    let Some(found) = sweep.and_then(Sweep::comparison) else { return failed("The slowdown could not be measured.") };
    let most = 1.0 + percent / 100.0;
    let (low, high) = found.interval;
    let doubt = if (low..high).contains(&most) {
        " The limit is inside the interval, so another run may decide otherwise."
    } else {
        ""
    };
    let change =
        format!("{}% {}", number((found.ratio - 1.0).abs() * 100.0), if found.ratio < 1.0 { "less" } else { "more" });
    let text = format!("B takes {change} time than A, {}. The limit is {percent}%.{doubt}", figures(&found));
    if found.ratio <= most { passed(text) } else { failed(text) }
}

fn of_agreement(run: Option<&Report>, least: f64) -> Ruling {
    let Some((run, quality)) = run.and_then(|run| Some((run, run.quality.as_ref()?))) else {
        return failed("The agreement could not be measured on this model.");
    };
    if run.warning(WarningKind::NotJudged).is_some() {
        return failed("The examples could not be judged.");
    }
    let judged_on = quality.judged_on();
    let Some(agreement) = quality.agreement else {
        return failed(format!(
            "The source finds nothing in {judged_on}, so no agreement can be shown. Bring other --examples."
        ));
    };
    let advice = if quality.real { "" } else { " That says little of real data: add --examples." };
    match format_shortfall(agreement, least) {
        Some(figure) => failed(format!("The agreement is {figure} on {judged_on}, which is under {least}.{advice}")),
        None => passed(format!("The agreement is {} on {judged_on}. The limit is {least}.{advice}", quality.figure())),
    }
}
