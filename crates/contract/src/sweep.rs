//! Several configs of one model, each interleaved with another so that their times can be compared.
//!
//! A comparison is a sweep of two cells. "Find the best build" is a sweep in which the fastest so far is the one to beat.

mod grid;
mod run;
#[cfg(test)]
mod tests;
mod views;

use serde::Serialize;

use crate::compare::Comparison;
use crate::config::Config;
use crate::report::Report;
use crate::stats;
pub use grid::{Grid, MOST_CELLS};
pub use run::{Lab, Prepared, run};
pub use views::{Curve, TradeOff};

/// A parameter of the page's query, and a value for it.
pub type Setting = (String, String);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    Compare,
    Sweep,
    /// The limit is a share of an output's largest value.
    FindBest {
        error_limit: f64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Waiting,
    Running,
    Measured,
    /// Left out of the search, untimed, and why.
    Dropped(String),
    Failed(String),
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cell {
    /// What sets it apart from the other cells.
    pub settings: Vec<Setting>,
    #[serde(skip)]
    pub config: Config,
    pub state: State,
    pub report: Option<Report>,
    /// How far its outputs are from the source's, as a share of an output's largest value.
    pub error: Option<f64>,
    pub against: Option<Margin>,
}

/// A cell's time over that of the cell which it was interleaved with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Margin {
    pub cell: usize,
    #[serde(flatten)]
    pub comparison: Comparison,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Recommendation {
    pub cell: usize,
    /// Against the first cell and the runner-up. They are measured afresh, since a winner has often had some luck.
    pub margins: Vec<Margin>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sweep {
    pub purpose: Purpose,
    pub cells: Vec<Cell>,
    pub recommendation: Option<Recommendation>,
    pub elapsed_ms: f64,
}

impl Cell {
    /// Such as "dtype int8, batch 4".
    pub fn label(&self) -> String {
        label(&self.settings, "as configured")
    }

    /// The other file of the model's repo that it is built from.
    pub fn variant(&self) -> Option<&str> {
        self.setting("file").filter(|file| !file.is_empty())
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }
}

fn label<'a>(settings: impl IntoIterator<Item = &'a Setting>, if_none: &str) -> String {
    let word = |(name, value): &Setting| match name.as_str() {
        "file" if value.is_empty() => "the loaded file".into(),
        "file" => value.rsplit('/').next().unwrap_or(value).into(),
        "optimize" if value != "none" => value.clone(),
        "device" | "runtime" => value.clone(),
        "dtype" if value != "source" => value.clone(),
        _ => {
            format!("{} {}", name.strip_prefix("dim.").unwrap_or(name), if value.is_empty() { "unset" } else { value })
        }
    };
    let words: Vec<String> = settings.into_iter().map(word).collect();
    if words.is_empty() { if_none.into() } else { words.join(", ") }
}

impl Sweep {
    /// A cell's median latency with the machine's slow spells taken out: the median of the cell that it was
    /// interleaved with, times their ratio.
    pub fn latency_ms(&self, index: usize) -> Option<f64> {
        let cell = &self.cells[index];
        match cell.against {
            Some(margin) => Some(self.latency_ms(margin.cell)? * margin.comparison.ratio),
            None => cell.report.as_ref().map(|report| stats::median(&report.samples_ms)).filter(|&ms| ms > 0.0),
        }
    }

    /// Each measured cell with its index, report and latency.
    pub fn measured(&self) -> impl Iterator<Item = (usize, &Cell, &Report, f64)> {
        let cells = self.cells.iter().enumerate().filter(|(_, cell)| cell.state == State::Measured);
        cells.filter_map(|(index, cell)| Some((index, cell, cell.report.as_ref()?, self.latency_ms(index)?)))
    }

    pub fn finished(&self) -> usize {
        self.cells.iter().filter(|cell| !matches!(cell.state, State::Waiting | State::Running)).count()
    }

    /// What was measured so far stays.
    pub fn cancel(&mut self) {
        let unfinished = self.cells.iter_mut().filter(|cell| matches!(cell.state, State::Waiting | State::Running));
        unfinished.for_each(|cell| cell.state = State::Cancelled);
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a sweep is plain data")
    }
}
