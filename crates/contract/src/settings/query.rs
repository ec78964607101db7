//! A job as URL parameters. The page's form and the command's flags set it by the same names.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::syntax::{Field, choice, join};
use super::{Config, Job, JobKind, Ort, PARAMETERS, Parameter, Runtime, Scope, Workload, has_scope};

/// A parameter's name, and a value for it.
pub type Setting = (String, String);

/// The values of `job`. The last two are spellings of a benchmark.
pub const JOB_NAMES: [&str; 6] = ["benchmark", "compare", "sweep", "best", "generate", "stream"];

const OTHER_TOOLS_WORDS: [(&str, &str); 4] = [
    ("precision quantize quantized", "dtype"),
    ("backend provider ep", "device"),
    ("iters repeat repeats", "iterations"),
    ("seq sequence tokens", "dim.sequence_length"),
];

#[derive(Clone, Debug, Default, PartialEq, thiserror::Error)]
#[error("The parameter {name} cannot be \"{value}\": {}.", self.advice_in_page())]
pub struct ConfigError {
    pub name: String,
    pub value: String,
    pub advice: String,
    /// Those that take it, where the job is at fault.
    pub needs_job: &'static [JobKind],
}

impl ConfigError {
    pub fn new(name: &str, value: &str, advice: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into(), advice: advice.into(), needs_job: &[] }
    }

    pub fn advice_in_page(&self) -> String {
        self.advice_with(|job| format!("job={job}"))
    }

    /// `spelled` gives a job as the user asks for it.
    pub fn advice_with(&self, spelled: impl Fn(&str) -> String) -> String {
        let jobs = Vec::from_iter(self.needs_job.iter().map(|job| format!(" {}", spelled(&job.to_string()))));
        format!("{}{}", self.advice, jobs.join(" or"))
    }
}

pub(super) fn pairs(query: &str) -> impl Iterator<Item = Setting> {
    form_urlencoded::parse(query.trim().trim_start_matches('?').as_bytes()).into_owned()
}

pub fn to_query(settings: impl IntoIterator<Item = Setting>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(settings).finish()
}

impl Job {
    /// A bad parameter keeps its default, and is returned as an error. So is one that this kind of job does not use.
    pub fn from_query(query: &str) -> (Self, Vec<ConfigError>) {
        let mut job = Self::default();
        let (kinds, others): (Vec<_>, Vec<_>) = pairs(query).partition(|(name, _)| name == "job");
        let mut errors = Vec::from_iter(kinds.iter().filter_map(|(name, value)| job.set(name, value).err()));
        let spelled = job.spelled_workload();
        for (name, value) in others {
            errors.extend(job.check_use(&name, &value).and_then(|()| job.set(&name, &value)).err());
        }
        errors.extend(job.heed_runtime(query).err());
        let work = &mut job.config.work;
        work.workload = spelled.filter(|_| work.workload != Workload::Inference).unwrap_or(work.workload);
        (job, errors)
    }

    /// `runtime=rust` is the default, so only the query tells whether it was asked for. A search then keeps to it.
    fn heed_runtime(&mut self, query: &str) -> Result<(), ConfigError> {
        let given = |wanted: &str| pairs(query).filter(|(name, _)| name == wanted).last().map(|(_, value)| value);
        if given("runtime").is_none_or(|runtime| runtime.trim().parse() != Ok(Runtime::Rust)) {
            return Ok(());
        }
        if let Some(ort) = given("ort").filter(|ort| ort.trim().parse().is_ok_and(|ort: Ort| !ort.is_auto())) {
            return Err(ConfigError::new(
                "ort",
                &ort,
                "it is for ONNX Runtime, and the runtime is rust. Leave one out",
            ));
        }
        if self.kind == JobKind::Best && !self.vary.contains_key("ort") {
            self.vary.entry("runtime".into()).or_insert(vec![Runtime::Rust.to_string()]);
        }
        Ok(())
    }

    /// The parameters that it uses, and that differ from their defaults.
    pub fn to_query(&self) -> String {
        let is_spelled = |name: &str| name == "workload" && self.spelled_workload().is_some();
        to_query(self.settings().filter(|(name, value)| self.check_use(name, value).is_ok() && !is_spelled(name)))
    }

    /// Every parameter that differs from its default.
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        PARAMETERS.iter().flat_map(|row| {
            let default = row.default_value();
            let changed =
                (row.entries)(self).into_iter().filter(move |(_, value)| row.family().is_some() || *value != default);
            changed.map(|(name, value)| (row.name.replace("NAME", &name), value))
        })
    }

    /// A parameter as [`Job::set`] reads it; empty when it is not set.
    pub fn get(&self, name: &str) -> String {
        let Some((row, wanted)) = Parameter::find(name) else { return String::new() };
        (row.entries)(self).into_iter().find(|(own, _)| own == wanted).map(|(_, value)| value).unwrap_or_default()
    }

    /// An empty value means the default. Links pick up parameters that are not ours, so only a misspelling is an error.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), ConfigError> {
        let assigned = match (Parameter::find(name), value.trim()) {
            (Some((row, own)), "") => (row.assign)(self, own, &row.default_value()),
            (Some((row, own)), text) => (row.assign)(self, own, text),
            (None, _) => misspelling(name).map_or(Ok(()), Err),
        };
        let is_one_number = value.matches(',').count() == 1 && value.replace(',', "").trim().parse::<f64>().is_ok();
        let comma = if is_one_number { ", with no comma between its digits" } else { "" };
        assigned.map_err(|advice| ConfigError::new(name, value, advice + comma))
    }

    /// Refuses a parameter that a job of this kind has no use for.
    pub(super) fn check_use(&self, name: &str, value: &str) -> Result<(), ConfigError> {
        let of_row = |scope: &Scope| if let Scope::ForJobs(jobs) = scope { Some(*jobs) } else { None };
        let (advice, jobs): (&str, &[JobKind]) = match name.strip_prefix("vary.") {
            Some(varied) if self.kind == JobKind::Best && has_scope(varied, Scope::OfInputs) => {
                ("builds race on the same inputs, so it needs", &[JobKind::Sweep])
            }
            _ => (
                "it needs",
                Parameter::find(name).and_then(|(row, _)| row.scopes.iter().find_map(of_row)).unwrap_or(&[]),
            ),
        };
        let is_used = jobs.is_empty() || jobs.contains(&self.kind);
        is_used.then_some(()).ok_or_else(|| ConfigError { needs_job: jobs, ..ConfigError::new(name, value, advice) })
    }

    /// Holds what a form wrote into the fields to the rules of a link.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let mut used = self.settings().filter(|(name, value)| self.check_use(name, value).is_ok());
        used.try_for_each(|(name, value)| Self::default().set(&name, &value))
    }

    /// The workload that `job` names in place of "benchmark".
    fn spelled_workload(&self) -> Option<Workload> {
        let workload = self.config.work.workload;
        (self.kind == JobKind::Benchmark && matches!(workload, Workload::Generate | Workload::Stream))
            .then_some(workload)
    }

    /// A note for each parameter of `query` that is none of ours, and that is neither refused nor a tracker's.
    pub fn ignored(query: &str) -> Vec<String> {
        let is_trackers = |name: &str| name.starts_with("utm_") || name.ends_with("clid") || name == "ref";
        let is_ignored =
            |name: &String| Parameter::find(name).is_none() && !is_trackers(name) && misspelling(name).is_none();
        let note = |name: String| {
            let meant = probably_meant(&name).map(|meant| format!(" Did you mean {meant}?")).unwrap_or_default();
            format!("The link's parameter {name} is not one of this page's, and was ignored.{meant}")
        };
        pairs(query).map(|(name, _)| name).filter(is_ignored).map(note).collect()
    }
}

/// As for a [`Job`], without the parameters that are the job's own.
impl Config {
    fn in_a_job(&self) -> Job {
        Job { config: self.clone(), ..Job::default() }
    }

    pub fn from_query(query: &str) -> (Self, Vec<ConfigError>) {
        let (job, errors) = Job::from_query(query);
        (job.config, errors)
    }

    pub fn to_query(&self) -> String {
        to_query(self.settings())
    }

    pub fn settings(&self) -> Vec<Setting> {
        self.in_a_job().settings().filter(|(name, _)| name != "job").collect()
    }

    pub fn get(&self, name: &str) -> String {
        self.in_a_job().get(name)
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), ConfigError> {
        let mut job = self.in_a_job();
        job.set(name, value).map(|()| *self = job.config)
    }

    /// The same, with the default for each parameter that `resets`.
    pub fn without(&self, resets: impl Fn(&str) -> bool) -> Self {
        let mut config = self.clone();
        self.settings().iter().filter(|(name, _)| resets(name)).for_each(|(name, _)| _ = config.set(name, ""));
        config
    }

    /// The names of the parameters that are set, each with what `read` finds in one of its scopes.
    pub fn scoped<T>(&self, read: impl Fn(Scope) -> Option<T>) -> Vec<(String, T)> {
        let found = |name: &str| Parameter::find(name)?.0.scopes.iter().copied().find_map(&read);
        self.settings().into_iter().filter_map(|(name, _)| found(&name).map(|found| (name, found))).collect()
    }
}

fn plain_names() -> impl Iterator<Item = &'static str> {
    PARAMETERS.iter().filter(|row| row.family().is_none()).map(|row| row.name)
}

/// The advice, if `name` is nearly one of ours.
fn misspelling(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    let is_near = |known: &&str| strsim::osa_distance(known, &name) <= usize::from(known.len() > 4);
    let of_vary = (name.split('.').next() == Some("vary")).then_some("vary.PARAMETER");
    of_vary.or(plain_names().find(is_near)).map(|known| format!("there is no such parameter; write {known}"))
}

fn probably_meant(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase().replace('_', "-");
    let has_word = |word: &str| format!("-{name}-").contains(&format!("-{word}-"));
    let by_other_tools = OTHER_TOOLS_WORDS.iter().find(|(words, _)| words.split(' ').any(has_word));
    let within = plain_names().filter(|known| has_word(known)).max_by_key(|known| known.len());
    let likeness = |known: &&str| strsim::jaro_winkler(known, &name);
    let alike = plain_names().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|known| likeness(known) > 0.85);
    by_other_tools.map(|&(_, ours)| ours).or(within).or(alike)
}

/// Refuses a setting by which one cell may not differ from another.
fn check_varied(name: &str, value: &str) -> Result<(), String> {
    // The source that a cell is judged against has the same files.
    if !has_scope(name, Scope::Varied) || (name.starts_with("part.") && name.ends_with(".file")) {
        return Err(format!("\"{name}\" cannot be compared; change one of {}", names_with(&[Scope::Varied])));
    }
    Config::default().set(name, value).map_err(|error| format!("{name} cannot be \"{value}\"; {}", error.advice))
}

/// With commas, those that have any of these scopes.
pub fn names_with(scopes: &[Scope]) -> String {
    let rows = PARAMETERS.iter().filter(|row| scopes.iter().any(|scope| row.scopes.contains(scope)));
    join(&Vec::from_iter(rows.map(|row| row.name)), ", ")
}

pub(super) fn job_name() -> Field<Job> {
    let values = format!("one of {}", JOB_NAMES.join(", "));
    let name = |job: &Job| job.spelled_workload().map_or(job.kind.to_string(), |workload| workload.to_string());
    Field {
        values: values.clone(),
        entries: Box::new(move |job| vec![(String::new(), name(job))]),
        assign: Box::new(move |job, _, text| {
            match (text.parse(), text.parse()) {
                (Ok(JobKind::Benchmark), _) if job.spelled_workload().is_some() => {
                    job.config.work.workload = Workload::Auto
                }
                (Ok(kind), _) => job.kind = kind,
                (_, Ok(workload @ (Workload::Generate | Workload::Stream))) => {
                    job.kind = JobKind::Benchmark;
                    job.config.work.workload = workload;
                }
                _ => return Err(format!("use {values}")),
            }
            Ok(())
        }),
    }
}

/// A field of a config whose value, once it is set, decides another's.
fn linked<T: 'static>(
    syntax: impl Into<Field<T>>,
    field: fn(&mut Config) -> &mut T,
    follow: fn(&mut Config),
) -> Field<Config> {
    let Field { values, entries, assign } = syntax.into();
    Field {
        values,
        entries: Box::new(move |config| entries(field(&mut config.clone()))),
        assign: Box::new(move |config, name, text| assign(field(config), name, text).map(|()| follow(config))),
    }
}

pub(super) fn runtime() -> Field<Config> {
    linked(choice(), |config| &mut config.runtime, |config| config.ort = config.ort_in_use())
}

pub(super) fn ort() -> Field<Config> {
    let follow = |config: &mut Config| {
        if !config.ort.is_auto() {
            config.runtime = Runtime::Onnxruntime;
        }
    };
    linked(choice(), |config| &mut config.ort, follow)
}

pub(super) fn changes() -> Field<String> {
    Field {
        values: "a query, as in dtype=int8&threads=1, which a link has to encode".into(),
        entries: Box::new(|against| vec![(String::new(), against.clone())]),
        assign: Box::new(|against, _, text| {
            pairs(text).try_for_each(|(name, value)| check_varied(&name, &value)).map(|()| *against = text.into())
        }),
    }
}

pub(super) fn varied() -> Field<IndexMap<String, Vec<String>>> {
    Field {
        values: "values with commas, as in source,int8".into(),
        entries: Box::new(|vary| vary.iter().map(|(name, values)| (name.clone(), values.join(","))).collect()),
        assign: Box::new(|vary, name, text| {
            let values = text.split(',').map(str::trim).filter(|value| !value.is_empty() || name == "file");
            values.clone().try_for_each(|value| check_varied(name, value))?;
            match text {
                "" => vary.shift_remove(name),
                _ => vary.insert(name.into(), values.map(String::from).collect()),
            };
            Ok(())
        }),
    }
}

pub(super) fn of_parts() -> Field<BTreeMap<String, BTreeMap<String, String>>> {
    const OWN: [Scope; 2] = [Scope::OfBuild, Scope::OfInputs];
    Field {
        values: "as for that parameter".into(),
        entries: Box::new(|parts| {
            let all = parts.iter().flat_map(|(part, own)| own.iter().map(move |setting| (part, setting)));
            all.map(|(part, (name, value))| (format!("{part}.{name}"), value.clone())).collect()
        }),
        assign: Box::new(|parts, name, text| {
            let advice = || format!("write part.NAME. and then one of file, calls, {}", names_with(&OWN));
            let (part, name) = name.split_once('.').filter(|(part, _)| !part.is_empty()).ok_or_else(advice)?;
            match name {
                "calls" => (Field::from(super::syntax::whole(1..=10_000).or("")).assign)(&mut None, "", text)?,
                "file" => {}
                _ if !OWN.iter().any(|&scope| has_scope(name, scope)) => return Err(advice()),
                _ => Config::default().set(name, text).map_err(|error| error.advice)?,
            }
            let own = parts.entry(part.into()).or_default();
            _ = if text.is_empty() { own.remove(name) } else { own.insert(name.into(), text.into()) };
            parts.retain(|_, own| !own.is_empty());
            Ok(())
        }),
    }
}
