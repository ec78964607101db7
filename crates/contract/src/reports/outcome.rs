//! What a job gives, and its JSON.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use stats::Verdict;
use strum::VariantArray;

use crate::reports::{Gate, ModelIdentity, Report, SCHEMA, Sweep};
use crate::settings::{JobKind, Runtime};

/// No outcome comes near this, and the page's own thread has to read it.
const LARGEST_BYTES: u64 = 100_000_000;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Outcome {
    /// Of a benchmark, a module profile or a simulation.
    Report(Box<Report>),
    /// Of a comparison, a sweep or a search.
    Sweep(Box<Sweep>),
}

#[derive(Debug, thiserror::Error)]
pub enum OutcomeError {
    #[error("This JSON is not a report from this page ({0}). Choose an .onnx file, or a saved report in UTF-8.")]
    NotAnOutcome(String),
    #[error("This JSON is a list of records, and no report. Bring it as examples.")]
    Records,
    #[error("This JSON is too large to be a report from this page. Choose an .onnx file.")]
    TooLarge,
    #[error("This report has schema {0}, and this page reads up to {SCHEMA}. Use a newer page.")]
    Newer(u32),
    #[error("It could not be read ({0}). If it was changed or moved, choose it again.")]
    Unreadable(String),
}

impl From<Report> for Outcome {
    fn from(report: Report) -> Self {
        Self::Report(report.into())
    }
}

impl From<Sweep> for Outcome {
    fn from(sweep: Sweep) -> Self {
        Self::Sweep(sweep.into())
    }
}

/// The fields that follow from the rest, ahead of it.
#[derive(Serialize)]
struct Headed<'a> {
    job: String,
    #[serde(flatten)]
    verdict: Option<Compared>,
    #[serde(skip_serializing_if = "Option::is_none")]
    winners: Option<BTreeMap<String, Option<usize>>>,
    #[serde(flatten)]
    rest: &'a Outcome,
}

#[derive(Serialize)]
struct Compared {
    verdict: Option<Verdict>,
    ratio: Option<f64>,
    interval: Option<(f64, f64)>,
}

impl Outcome {
    pub fn kind(&self) -> JobKind {
        match self {
            Self::Report(_) => JobKind::Benchmark,
            Self::Sweep(sweep) => sweep.kind(),
        }
    }

    /// As its JSON has it.
    fn job_name(&self) -> String {
        match self {
            Self::Report(report) if report.generation.is_some() => "generate".into(),
            Self::Report(report) if report.stream.is_some() => "stream".into(),
            _ => self.kind().to_string(),
        }
    }

    /// A benchmark's report, or that of a search's winner.
    pub fn report(&self) -> Option<&Report> {
        self.chosen(None).map(|(_, report)| report)
    }

    /// The same, of that runtime's winner if one is named, and with a winner's cell.
    pub fn chosen(&self, runtime: Option<Runtime>) -> Option<(Option<usize>, &Report)> {
        match self {
            Self::Report(report) => Some((None, report)),
            Self::Sweep(sweep) => {
                let best =
                    runtime.map_or(sweep.recommendation.as_ref(), |runtime| sweep.recommendation_for(runtime))?;
                Some((Some(best.cell), sweep.cells.get(best.cell)?.report.as_ref()?))
            }
        }
    }

    /// The run that its gates are about, with its cell: a benchmark's, B's in a comparison, or a search's winner.
    pub fn gated(&self, runtime: Option<Runtime>) -> Option<(Option<usize>, &Report)> {
        match self.sweep().filter(|sweep| sweep.kind() == JobKind::Compare) {
            Some(comparison) => Some((Some(1), comparison.cells.get(1)?.report.as_ref()?)),
            None => self.chosen(runtime),
        }
    }

    pub fn gates_mut(&mut self) -> &mut Vec<Gate> {
        match self {
            Self::Report(report) => &mut report.gates,
            Self::Sweep(sweep) => &mut sweep.gates,
        }
    }

    pub fn sweep(&self) -> Option<&Sweep> {
        if let Self::Sweep(sweep) = self { Some(sweep) } else { None }
    }

    pub fn model(&self) -> &ModelIdentity {
        match self {
            Self::Report(report) => &report.model,
            Self::Sweep(sweep) => &sweep.model,
        }
    }

    pub fn created(&self) -> &str {
        match self {
            Self::Report(report) => &report.created,
            Self::Sweep(sweep) => &sweep.created,
        }
    }

    /// Tells it from every other, and sorts by time. Copies of one outcome share it, whatever their names.
    pub fn key(&self) -> String {
        format!("{} {} {}", self.created(), self.job_name(), self.model().hash)
    }

    /// What the user called it.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Report(report) => report.name.as_deref(),
            Self::Sweep(sweep) => sweep.name.as_deref(),
        }
    }

    /// A blank name is none.
    pub fn named(mut self, name: Option<&str>) -> Self {
        *match &mut self {
            Self::Report(report) => &mut report.name,
            Self::Sweep(sweep) => &mut sweep.name,
        } = name.map(str::trim).filter(|name| !name.is_empty()).map(String::from);
        self
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.headed()).expect("an outcome is plain data")
    }

    pub fn to_compact_json(&self) -> String {
        serde_json::to_string(&self.headed()).expect("an outcome is plain data")
    }

    fn headed(&self) -> Headed<'_> {
        let job = self.job_name();
        match self {
            Self::Report(_) => Headed { job, verdict: None, winners: None, rest: self },
            Self::Sweep(rest) => {
                let found = rest.comparison();
                let verdict = (rest.kind() == JobKind::Compare).then(|| Compared {
                    verdict: found.map(|found| found.verdict),
                    ratio: found.map(|found| found.ratio),
                    interval: found.map(|found| found.interval),
                });
                let of_runtime =
                    |&runtime: &Runtime| (runtime.to_string(), rest.recommendation_for(runtime).map(|best| best.cell));
                let winners = verdict.is_none().then(|| Runtime::VARIANTS.iter().map(of_runtime).collect());
                Headed { job, verdict, winners, rest: self }
            }
        }
    }

    /// Refuses a file before it is read.
    pub fn admit(bytes: u64) -> Result<(), OutcomeError> {
        if bytes > LARGEST_BYTES { Err(OutcomeError::TooLarge) } else { Ok(()) }
    }

    /// A list, as a job on several devices gives.
    pub fn list_to_json(outcomes: &[Self]) -> String {
        serde_json::to_string_pretty(&Vec::from_iter(outcomes.iter().map(Self::headed)))
            .expect("an outcome is plain data")
    }

    /// Of a file that holds one outcome, or a list of them.
    pub fn all_from_json(text: &str) -> Result<Vec<Self>, OutcomeError> {
        #[derive(Deserialize)]
        struct Marked {
            #[serde(rename = "schema")]
            _schema: u32,
        }
        if !text.trim_start().starts_with('[') {
            return Ok(vec![Self::from_json(text)?]);
        }
        // Nothing is held of a list until each item is known to be an outcome.
        serde_json::from_str::<Vec<Marked>>(text).ok().filter(|list| !list.is_empty()).ok_or(OutcomeError::Records)?;
        let list: Vec<serde_json::Value> = serde_json::from_str(text).unwrap_or_default();
        list.iter().map(|one| Self::from_json(&one.to_string())).collect()
    }

    pub fn from_json(text: &str) -> Result<Self, OutcomeError> {
        #[derive(Deserialize)]
        struct Marks {
            schema: Option<u32>,
            latency_ms: Option<IgnoredAny>,
            purpose: Option<IgnoredAny>,
        }
        let refuse = |error: serde_json::Error| OutcomeError::NotAnOutcome(error.to_string());
        match serde_json::from_str(text).map_err(refuse)? {
            Marks { schema: Some(newer), .. } if newer > SCHEMA => Err(OutcomeError::Newer(newer)),
            Marks { purpose: Some(_), .. } => Self::of_saved_sweep(serde_json::from_str(text).map_err(refuse)?),
            Marks { schema: Some(_), latency_ms: Some(_), .. } => {
                Ok(serde_json::from_str::<Report>(text).map_err(refuse)?.into())
            }
            _ => Err(OutcomeError::NotAnOutcome("it has neither a latency nor cells".into())),
        }
    }

    fn of_saved_sweep(mut sweep: Sweep) -> Result<Self, OutcomeError> {
        if sweep.cells.is_empty() || !sweep.is_sound() {
            return Err(OutcomeError::NotAnOutcome("its cells do not fit together".into()));
        }
        // A sweep with no schema has its model, its time and its configs in the cells' reports alone.
        if sweep.schema == 0 {
            for cell in &mut sweep.cells {
                cell.config = cell.report.as_ref().map(|report| report.config.clone()).unwrap_or_default();
            }
            if let Some(first) = sweep.cells.iter().find_map(|cell| cell.report.as_ref()) {
                sweep.model = first.model.clone();
                sweep.created = first.created.clone();
            }
            sweep.schema = SCHEMA;
        }
        Ok(sweep.into())
    }
}
