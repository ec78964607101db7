//! Whether an outcome passes its checks and its gates.

use contract::reports::{Gate, Outcome, Purpose, Report, State, Sweep, WRONG_OUTPUTS};
use contract::settings::Limits;
use results::gates;

use crate::exit::Exit;

/// Those of a benchmark or a comparison. A search has met its limits by itself.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gates {
    pub max_slowdown_percent: Option<f64>,
    pub limits: Limits,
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
    pub fn is_empty(self) -> bool {
        self.max_slowdown_percent.is_none() && self.limits.is_empty()
    }

    /// It lists its gates in `outcome` too. With none, it gives those that a saved outcome has.
    pub fn rule(self, outcome: &mut Outcome) -> Vec<Ruling> {
        let mut rulings = match outcome {
            Outcome::Report(report) => of_checks(report),
            Outcome::Sweep(sweep) => of_cells(sweep),
        };
        if !self.is_empty() {
            let slowdown = self.max_slowdown_percent.map(|percent| gates::of_slowdown(outcome, percent));
            *outcome.gates_mut() = slowdown.into_iter().chain(gates::of(outcome, self.limits)).collect();
        }
        // A search has said already whether a build meets its limits.
        if !outcome.sweep().is_some_and(|sweep| matches!(sweep.purpose, Purpose::FindBest { .. })) {
            let ruling = |gate: &Gate| if gate.passed { passed(gate.reason.clone()) } else { failed(&gate.reason) };
            rulings.extend(outcome.gates_mut().iter().map(ruling));
            // One cause can fail them all.
            rulings.dedup_by(|a, b| a.text == b.text);
        }
        rulings
    }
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
            (sweep.winner().is_none() && !sweep.is_cancelled())
                .then(|| Ruling { exit, text: "No build meets the limits.".into() }),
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
