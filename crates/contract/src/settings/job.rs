//! A job is data, with a URL form, so that a link, the page and a test all ask in the same words.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::query::pairs;
use super::{Config, Device, Limits, Runtime, Scope, Setting, Workload, belongs_to_a_model, has_scope, to_query};

/// What to find out. Any job takes any workload. A module profile is a benchmark with `module` set, and a simulation is one of a model that cannot be fetched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum JobKind {
    #[default]
    Benchmark,
    Compare,
    Sweep,
    Best,
}

impl JobKind {
    /// Whether it sets several cells against each other.
    pub fn is_interleaved(self) -> bool {
        self != Self::Benchmark
    }
}

/// What a search is after, among the builds that meet its limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum SearchGoal {
    #[default]
    Speed,
    Size,
    /// The least time to the first answer, on a first visit.
    FirstAnswer,
}

impl SearchGoal {
    pub fn favours_small_files(self) -> bool {
        self != Self::Speed
    }
}

/// It keeps the settings of the other kinds too, as a form does. They are in neither its query nor its work.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub kind: JobKind,
    pub config: Config,
    /// B's changes to A, as a query.
    pub against: String,
    /// The values to try for each parameter, in the order of the cells. An empty `file` is the loaded one.
    pub vary: IndexMap<String, Vec<String>>,
    /// For the best build, as a share of an output's largest value.
    pub error_limit: Option<f64>,
    pub goal: SearchGoal,
    pub max_mb: Option<f64>,
}

impl Job {
    /// The same job, whose config says what one timed run is.
    pub fn resolved(&self) -> Self {
        let mut job = self.clone();
        job.config.work.workload = match self.kind {
            JobKind::Benchmark => self.config.implied_workload(&[Workload::Pipeline]),
            _ => self.config.implied_workload(&[Workload::Generate, Workload::Stream, Workload::Pipeline]),
        };
        if self.kind == JobKind::Sweep {
            job.config.limits = Limits::default();
            job.config.must_work_on.clear();
        }
        job
    }

    /// Makes it another kind of job on the same workload.
    pub fn turn_into(&mut self, kind: JobKind) {
        if !self.kind.is_interleaved() {
            *self = self.resolved();
        }
        self.kind = kind;
    }

    pub fn changes(&self) -> Vec<Setting> {
        pairs(&self.against).collect()
    }

    /// Each parameter that it varies, with its values.
    pub fn varied(&self) -> impl Iterator<Item = (&str, &[String])> {
        let is_used = |name: &str| self.check_use(&format!("vary.{name}"), "").is_ok();
        let all = self.vary.iter().map(|(name, values)| (name.as_str(), values.as_slice()));
        all.filter(move |(name, values)| !values.is_empty() && is_used(name))
    }

    /// A sweep of `config` over every runtime on each of `devices`.
    pub fn race_of_engines(config: Config, devices: &[Device]) -> Self {
        let vary = [
            ("device".into(), devices.iter().map(Device::to_string).collect()),
            ("runtime".into(), Runtime::VARIANTS.iter().map(Runtime::to_string).collect()),
        ];
        let config =
            Config { rebuild: false, works_on: false, ..config.without(|name| has_scope(name, Scope::BenchmarkOnly)) };
        Self { kind: JobKind::Sweep, config, vary: vary.into(), ..Self::default() }
    }

    /// The same job with nothing that [belongs to a model](belongs_to_a_model).
    pub fn for_any_model(&self) -> Self {
        let mut job = self.clone();
        job.vary.retain(|name, _| !belongs_to_a_model(name));
        job.max_mb = None;
        job.against = to_query(self.changes().into_iter().filter(|(name, _)| !belongs_to_a_model(name)));
        job.config = self.config.without(belongs_to_a_model);
        job
    }
}
