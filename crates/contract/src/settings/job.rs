//! A job is data, with a URL form, so that a link, the page and a test all ask in the same words.

#[cfg(test)]
mod tests;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::settings::{Config, ConfigError, Device, ExampleSettings, Runtime, Workload, WorkloadSettings, misspelling};

/// A module profile is a benchmark with `module` set, and a simulation is one of a model that cannot be fetched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum JobKind {
    #[default]
    Benchmark,
    Compare,
    Sweep,
    Best,
    Generate,
    Stream,
}

impl JobKind {
    /// Whether it sets several cells against each other.
    pub fn is_interleaved(self) -> bool {
        matches!(self, Self::Compare | Self::Sweep | Self::Best)
    }
}

/// What a search is after, among the builds that meet its limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum SearchGoal {
    #[default]
    Speed,
    Size,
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
    pub min_agreement: Option<f64>,
    pub goal: SearchGoal,
    pub max_mb: Option<f64>,
}

/// A parameter of the page's query, and a value for it.
pub type Setting = (String, String);

/// The parameters that are written with a dot and a name of the user's, as in `dim.height`.
pub const FAMILIES: [&str; 6] = ["dim", "shape", "value", "state", "part", "vary"];
const OWN_PARAMETERS: [&str; 6] = ["job", "against", "error-limit", "min-agreement", "goal", "max-mb"];
const BUILDS_OR_RUNS: [&str; 13] = [
    "device",
    "kernels",
    "runtime",
    "dtype",
    "optimize",
    "engine-optimize",
    "opset",
    "fix-axes",
    "keep",
    "keep-as",
    "threads",
    "file",
    "phase",
];
const OTHER_TOOLS_WORDS: [(&str, &str); 4] = [
    ("precision quantize quantized", "dtype"),
    ("backend provider ep", "device"),
    ("iters repeat repeats", "iterations"),
    ("seq sequence tokens", "dim.sequence_length"),
];

/// Whether the parameter sets the size of an axis.
pub fn is_size(name: &str) -> bool {
    name == "batch" || name == "context" || name.starts_with("dim.")
}

pub(crate) fn is_input(name: &str) -> bool {
    is_size(name) || name.starts_with("shape.") || name.starts_with("value.")
}

/// Whether the parameter means something for one model only.
pub fn belongs_to_a_model(name: &str) -> bool {
    let name = name.strip_prefix("vary.").unwrap_or(name);
    is_input(name)
        || ExampleSettings::has(name)
        || WorkloadSettings::has(name)
        || ["model", "file", "revision", "module", "keep", "keep-as", "max-mb", "simulate", "modality", "phase"]
            .contains(&name)
}

/// `None` where it is not set.
fn limit(text: &str, most: f64) -> Result<Option<f64>, ()> {
    let number = || text.parse().ok().filter(|number| (0.0..=most).contains(number)).ok_or(());
    (!text.is_empty()).then(number).transpose()
}

fn pairs(query: &str) -> impl Iterator<Item = Setting> {
    form_urlencoded::parse(query.trim().trim_start_matches('?').as_bytes()).into_owned()
}

/// The advice, unless one cell may differ from another by this setting.
fn unfit_for_a_cell((name, value): &Setting) -> Option<String> {
    // The source that a cell is judged against has the same files.
    let is_of_a_part = name.starts_with("part.") && !name.ends_with(".file");
    if !BUILDS_OR_RUNS.contains(&name.as_str()) && !is_input(name) && !is_of_a_part {
        let names = BUILDS_OR_RUNS.join(", ");
        return Some(format!("\"{name}\" cannot be compared; change {names}, batch or dim.NAME"));
    }
    Config::default().set(name, value).err().map(|error| format!("{name} cannot be \"{value}\"; {}", error.advice))
}

fn probably_meant<'a>(name: &str, known: &'a [String]) -> Option<&'a str> {
    let name = name.to_lowercase().replace('_', "-");
    let by_other_tools =
        OTHER_TOOLS_WORDS.iter().find(|(words, _)| words.split(' ').any(|word| name.split('-').any(|own| own == word)));
    let within = || {
        known.iter().filter(|known| format!("-{name}-").contains(&format!("-{known}-"))).max_by_key(|known| known.len())
    };
    let likeness = |known: &&String| strsim::jaro_winkler(known, &name);
    let alike =
        || known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|known| likeness(known) > 0.85);
    by_other_tools.map(|&(_, ours)| ours).or_else(|| within().or_else(alike).map(String::as_str))
}

impl Job {
    /// The name of every parameter but those of the [`FAMILIES`].
    pub fn parameters() -> Vec<String> {
        let of_config = Config::default().parameters().into_iter().map(|(name, _)| name);
        of_config.chain(OWN_PARAMETERS.map(String::from)).collect()
    }

    /// A bad parameter keeps its default, and is returned as an error. So is one that this kind of job does not use.
    pub fn from_query(query: &str) -> (Self, Vec<ConfigError>) {
        let mut job = Self::default();
        let mut errors = Vec::new();
        let (kinds, others): (Vec<_>, Vec<_>) = pairs(query).partition(|(name, _)| name == "job");
        for (name, value) in kinds.into_iter().chain(others) {
            let refusal = match job.unused(&name) {
                Some(advice) => Some(ConfigError { name, value, advice: advice.into() }),
                None => job.set(&name, &value).err(),
            };
            errors.extend(refusal);
        }
        (job, errors)
    }

    /// A note for each parameter of `query` that is none of ours, and that is neither refused nor a tracker's.
    pub fn ignored(query: &str) -> Vec<String> {
        let known = Self::parameters();
        let is_ours = |name: &str| {
            known.iter().any(|known| known == name)
                || name.split_once('.').is_some_and(|(family, _)| FAMILIES.contains(&family))
        };
        let is_trackers = |name: &str| name.starts_with("utm_") || name.ends_with("clid") || name == "ref";
        let ignored = pairs(query)
            .filter(|(name, value)| !is_ours(name) && !is_trackers(name) && Self::default().set(name, value).is_ok());
        let note = |(name, _): Setting| {
            let meant =
                probably_meant(&name, &known).map(|meant| format!(" Did you mean {meant}?")).unwrap_or_default();
            format!("The link's parameter {name} is not one of this page's, and was ignored.{meant}")
        };
        ignored.map(note).collect()
    }

    /// The parameters that it uses, and that differ from their defaults.
    pub fn to_query(&self) -> String {
        let changed = self.own_parameters().filter(|(name, value)| *value != Self::default().get(name));
        let own = form_urlencoded::Serializer::new(String::new()).extend_pairs(changed).finish();
        [own, self.config.to_query()].join("&").trim_matches('&').into()
    }

    /// Those that it uses, beside its config's.
    fn own_parameters(&self) -> impl Iterator<Item = Setting> {
        let varied = self.vary.keys().map(|name| format!("vary.{name}"));
        let used =
            OWN_PARAMETERS.map(String::from).into_iter().chain(varied).filter(|name| self.unused(name).is_none());
        used.map(|name| (self.get(&name), name)).map(|(value, name)| (name, value))
    }

    /// Why a job of this kind has no use for the parameter.
    fn unused(&self, name: &str) -> Option<&'static str> {
        match (name, name.strip_prefix("vary."), self.kind) {
            ("against", _, kind) if kind != JobKind::Compare => Some("it needs job=compare"),
            ("error-limit" | "min-agreement" | "goal" | "max-mb", _, kind) if kind != JobKind::Best => {
                Some("it needs job=best")
            }
            (_, Some(_), kind) if !matches!(kind, JobKind::Sweep | JobKind::Best) => {
                Some("it needs job=sweep or job=best")
            }
            (_, Some(varied), JobKind::Best) if is_input(varied) || varied == "phase" => {
                Some("builds race on the same inputs, so it needs job=sweep")
            }
            _ => None,
        }
    }

    /// A parameter as [`Job::set`] reads it; empty when it is not set.
    pub fn get(&self, name: &str) -> String {
        match (name, name.strip_prefix("vary.")) {
            ("job", _) => self.kind.to_string(),
            ("against", _) => self.against.clone(),
            ("error-limit", _) => self.error_limit.map(|limit| limit.to_string()).unwrap_or_default(),
            ("min-agreement", _) => self.min_agreement.map(|least| least.to_string()).unwrap_or_default(),
            ("goal", _) => self.goal.to_string(),
            ("max-mb", _) => self.max_mb.map(|most| most.to_string()).unwrap_or_default(),
            (_, Some(varied)) => self.vary.get(varied).map(|values| values.join(",")).unwrap_or_default(),
            _ => self.config.get(name),
        }
    }

    /// An empty value means the default.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), ConfigError> {
        let refuse = |advice: String| ConfigError { name: name.into(), value: value.into(), advice };
        let text = if value.trim().is_empty() { Self::default().get(name) } else { value.trim().into() };
        match (name, name.strip_prefix("vary.")) {
            ("job", _) => {
                self.kind = text
                    .parse()
                    .map_err(|_| refuse("use one of benchmark, compare, sweep, best, generate, stream".into()))?;
            }
            ("against", _) => {
                pairs(&text)
                    .find_map(|change| unfit_for_a_cell(&change))
                    .map_or(Ok(()), |advice| Err(refuse(advice)))?;
                self.against = text;
            }
            ("error-limit", _) => {
                self.error_limit =
                    limit(&text, f64::MAX).map_err(|()| refuse("use a number from 0 up, such as 0.01".into()))?;
            }
            ("min-agreement", _) => {
                self.min_agreement =
                    limit(&text, 1.0).map_err(|()| refuse("use a number from 0 to 1, such as 0.99".into()))?;
            }
            ("goal", _) => self.goal = text.parse().map_err(|_| refuse("use one of speed, size".into()))?,
            ("max-mb", _) => {
                let most = limit(text.to_lowercase().trim_end_matches("mb").trim_end(), f64::MAX).ok();
                let most = most.filter(|most| most.map_or(text.is_empty(), |most| most > 0.0));
                self.max_mb = most.ok_or_else(|| refuse("use a number of megabytes, such as 25".into()))?;
            }
            (_, Some(varied)) if text.is_empty() => _ = self.vary.shift_remove(varied),
            (_, Some(varied)) => {
                let values = text.split(',').map(str::trim).filter(|value| !value.is_empty() || varied == "file");
                let values: Vec<String> = values.map(String::from).collect();
                let unfit = values.iter().find_map(|value| unfit_for_a_cell(&(varied.into(), value.clone())));
                unfit.map_or(Ok(()), |advice| Err(refuse(advice)))?;
                self.vary.insert(varied.into(), values);
            }
            _ => {
                let own = OWN_PARAMETERS.into_iter().chain(["vary"]);
                match misspelling(name.split('.').next().unwrap_or(name), own) {
                    Some(advice) => return Err(refuse(advice.replace("write vary", "write vary.PARAMETER"))),
                    None => self.config.set(name, value)?,
                }
            }
        }
        Ok(())
    }

    /// Holds what a form wrote into the fields to the rules of a link.
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.own_parameters().try_for_each(|(name, value)| Self::default().set(&name, &value))
    }

    /// The same job, whose config says what one timed run is.
    pub fn resolved(&self) -> Self {
        let mut job = self.clone();
        let work = &self.config.work;
        job.config.work.workload = match self.kind {
            JobKind::Generate => Workload::Generate,
            JobKind::Stream => Workload::Stream,
            JobKind::Benchmark => work.implied(&[Workload::Pipeline]),
            _ => work.implied(&[Workload::Generate, Workload::Stream, Workload::Pipeline]),
        };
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
        let is_used = |name: &str| self.unused(&format!("vary.{name}")).is_none();
        let all = self.vary.iter().map(|(name, values)| (name.as_str(), values.as_slice()));
        all.filter(move |(name, values)| !values.is_empty() && is_used(name))
    }

    /// A sweep of `config` over every runtime on each of `devices`.
    pub fn race_of_engines(config: Config, devices: &[Device]) -> Self {
        let vary = [
            ("device".into(), devices.iter().map(Device::to_string).collect()),
            ("runtime".into(), Runtime::VARIANTS.iter().map(Runtime::to_string).collect()),
        ];
        let config = Config { rebuild: false, ..config.for_interleaving() };
        Self { kind: JobKind::Sweep, config, vary: vary.into(), ..Self::default() }
    }

    /// The same job with nothing that [belongs to a model](belongs_to_a_model).
    pub fn for_any_model(&self) -> Self {
        let mut job = self.clone();
        job.vary.retain(|name, _| !belongs_to_a_model(name));
        job.max_mb = None;
        if matches!(job.kind, JobKind::Generate | JobKind::Stream) {
            job.kind = JobKind::Benchmark;
        }
        let general = self.changes().into_iter().filter(|(name, _)| !belongs_to_a_model(name));
        job.against = form_urlencoded::Serializer::new(String::new()).extend_pairs(general).finish();
        let Config { hub, operators, rebuild, ignore_cache, run, .. } = job.config.clone();
        Self { config: Config { hub, operators, rebuild, ignore_cache, run, ..job.config.remembered() }, ..job }
    }
}
