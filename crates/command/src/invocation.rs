//! From arguments to a job, and to what Node has to do about it. A flag that cannot take effect is an error.

use std::path::Path;

use clap::ArgMatches;
use contract::protocol::command::{Save, SaveForm};
use contract::settings::{
    Artifact, ConfigError, Group, JOB_NAMES, Job, JobKind, Limits, Ort, PARAMETERS, Runtime, Workload, to_query,
};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::document::{Colours, visible_lines};
use crate::exit::{Exit, Printed};
use crate::flags::{self, CONVERT, FOREIGN, Format, subcommand_of};
use crate::gates::Gates;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    #[default]
    Run,
    Serve,
    Report,
    ListCache,
    ClearCache,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub action: Action,
    /// For a report, its files.
    pub models: Vec<String>,
    pub examples: Vec<String>,
    pub outputs: Vec<String>,
    pub save: Option<String>,
    pub cache_dir: Option<String>,
    pub browser: Option<String>,
    pub browser_args: Vec<String>,
    pub headed: bool,
    pub webdrivers: Vec<String>,
    /// None, or one for each endpoint.
    pub capabilities: Vec<Map<String, Value>>,
    pub site_url: Option<String>,
    pub port: Option<u16>,
    pub timeout: Option<u32>,
    pub quiet: bool,
}

#[derive(Debug, Default)]
pub struct Invocation {
    pub plan: Plan,
    pub(crate) job: Job,
    /// The value of `HF_ENDPOINT`.
    pub(crate) usual_hub: Option<String>,
    /// The folder of the user's copy of ONNX Runtime Web.
    pub(crate) own_ort: Option<String>,
    pub(crate) gates: Gates,
    pub(crate) save: Option<Save>,
    pub(crate) format: Format,
    pub(crate) top_k: Option<u32>,
    pub(crate) colours: Colours,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Misuse {
    #[error("--{0} cannot take effect: {1}.")]
    Idle(String, String),
    #[error("--{} cannot be \"{}\": {}.", .0.name, .0.value, .0.advice)]
    Value(#[from] ConfigError),
    #[error(
        "Name a model: an .onnx file, a folder with one or with a checkpoint, a Hub id or a URL, as in -m Xenova/all-MiniLM-L6-v2."
    )]
    NoModel,
    #[error(
        "{0} takes {1}, and was given {2:?}. Put a path that has spaces in quotes. To time more models side by side, use sweep."
    )]
    TooManyModels(String, &'static str, Vec<String>),
    #[error("compare needs a second model, or B's changes to A, as in --against dtype=int8.")]
    NothingToCompare,
}

pub(crate) fn idle(flag: &str, why: impl Into<String>) -> Misuse {
    Misuse::Idle(flag.into(), why.into())
}

fn bad_value(flag: &str, value: &str, advice: &str) -> Misuse {
    ConfigError::new(flag, value, advice).into()
}

/// A subcommand that lacks a flag has no value for it.
struct Flags<'a>(&'a ArgMatches);

impl Flags<'_> {
    fn one<T: Clone + Send + Sync + 'static>(&self, name: &str) -> Option<T> {
        self.0.try_get_one(name).ok().flatten().cloned()
    }

    fn all(&self, name: &str) -> Vec<String> {
        self.0.try_get_many(name).into_iter().flatten().flatten().cloned().collect()
    }

    fn has(&self, name: &str) -> bool {
        self.0.try_contains_id(name).is_ok_and(|known| known)
            && self.0.value_source(name) == Some(clap::parser::ValueSource::CommandLine)
    }

    /// In the order in which they were typed, since the first is A.
    fn models(&self) -> Vec<String> {
        let placed =
            |name| self.has(name).then(|| self.0.indices_of(name)).flatten().into_iter().flatten().zip(self.all(name));
        let mut models: Vec<(usize, String)> = placed("model").chain(placed("models")).collect();
        models.sort();
        models.into_iter().map(|(_, model)| model).collect()
    }
}

impl Invocation {
    /// The error is all that the command has to say, which may be its help.
    pub fn read(arguments: &[String], usual_hub: Option<&str>, colours: Colours) -> Result<Self, Printed> {
        let matches = flags::command(arguments).try_get_matches_from(arguments).map_err(|error| {
            let text = visible_lines(&error.render().to_string());
            match error.use_stderr() {
                true => Printed { stderr: text, code: Exit::Misused as u8, ..Printed::default() },
                false => Printed { stdout: text, ..Printed::default() },
            }
        })?;
        let (name, matches) = matches.subcommand().expect("one is required");
        let (name, matches) = matches.subcommand().unwrap_or((name, matches));
        let usual_hub = usual_hub.filter(|hub| !hub.trim().is_empty()).map(String::from);
        let mut invocation = Self { usual_hub, colours, ..Self::default() };
        let filled = invocation.fill(name, &Flags(matches), arguments);
        filled.map_err(|misuse| Printed::refusal(misuse, colours))?;
        Ok(invocation)
    }

    fn fill(&mut self, subcommand: &str, flags: &Flags, arguments: &[String]) -> Result<(), Misuse> {
        if let Some(&(name, why)) = FOREIGN.iter().find(|(name, _)| flags.has(name)) {
            return Err(idle(name, why));
        }
        let action = match subcommand {
            "serve" => Action::Serve,
            "report" => Action::Report,
            "list" => Action::ListCache,
            "clear" => Action::ClearCache,
            _ => Action::Run,
        };
        self.plan = plan(action, flags)?;
        self.format = flags.one("format").unwrap_or_default();
        self.top_k = flags.one("top-k");
        let converts = subcommand == CONVERT;
        let named =
            JOB_NAMES.into_iter().find(|&job| subcommand_of(job) == subcommand).or(converts.then_some(JOB_NAMES[0]));
        self.own_ort = flags.one::<String>("ort").filter(|value| is_a_path(value));
        self.job = job(named, flags, arguments)?;
        self.job.config.untimed |= converts;
        if named.is_some() {
            self.gates = gates(&self.job, flags)?;
            // `convert` is for Transformers.js, so a name with no ending is a folder's.
            let is_bare = |path: &&mut String| !path.ends_with(['/', '\\']) && Path::new(path).extension().is_none();
            if let Some(path) =
                self.plan.save.as_mut().filter(|path| converts && !flags.has("save-as") && is_bare(path))
            {
                path.push('/');
            }
            self.save = save(&mut self.job, self.plan.save.as_deref(), flags)?;
            self.check_run(subcommand, flags)?;
        }
        Ok(())
    }

    fn check_run(&mut self, subcommand: &str, flags: &Flags) -> Result<(), Misuse> {
        let resolved = self.job.resolved().config;
        if let Some(name) = resolved.for_other_workloads().first() {
            return Err(idle(name, "it is for another workload. Use generate or stream, or set --workload"));
        }
        let workload = resolved.work.workload;
        let plan = &mut self.plan;
        let kind = self.job.kind;
        let config = &mut self.job.config;
        if kind == JobKind::Compare && plan.models.len() > 1 && plan.models.iter().all(|path| is_outcome(path)) {
            plan.action = Action::Report;
            let why = "saved runs were not interleaved, and may be simulated. Compare the two models themselves";
            return gate_names().find(|name| flags.has(name)).map_or(Ok(()), |gate| Err(idle(gate, why)));
        }
        let too_many = |most| Misuse::TooManyModels(subcommand.into(), most, plan.models.clone());
        match (kind, plan.models.len()) {
            (_, 0) => return Err(Misuse::NoModel),
            (_, 2..) if workload == Workload::Pipeline && kind != JobKind::Compare => {}
            (_, 2..) if !kind.is_interleaved() => return Err(too_many("one model")),
            (JobKind::Compare, 3..) => return Err(too_many("two models")),
            (JobKind::Compare, 1) if !flags.has("against") => return Err(Misuse::NothingToCompare),
            _ => {}
        }
        if let Some(name) = config.for_benchmarks_alone().first().filter(|_| kind.is_interleaved()) {
            return Err(idle(name, "interleaved runs time the whole model, until their ratio is known. Use perf"));
        }
        if self.top_k.is_some() && config.module.is_none() && !config.operators {
            return Err(idle("top-k", "it shortens a list, which needs --module or --operators"));
        }
        let of_timing =
            PARAMETERS.iter().filter(|row| row.group == Group::Timing && !["threads", "untimed"].contains(&row.name));
        if let Some(name) =
            of_timing.map(|row| row.name).chain(["simulate"]).find(|name| config.untimed && flags.has(name))
        {
            return Err(idle(name, "nothing is timed. Use perf"));
        }
        if flags.has("run") && !config.run {
            return Err(idle("run", "only serve can wait for you to press Run"));
        }
        config.run = false;
        Ok(())
    }
}

pub(crate) fn is_outcome(path: &str) -> bool {
    path.to_lowercase().ends_with(".json")
}

fn is_a_path(value: &str) -> bool {
    value.starts_with('.') || value.contains(['/', '\\'])
}

/// `named` is the job that the subcommand names, if any.
fn job(named: Option<&str>, flags: &Flags, arguments: &[String]) -> Result<Job, Misuse> {
    let mut bare = Job::default();
    bare.set("job", &flags.one::<String>("job").unwrap_or(named.unwrap_or_default().into()))?;
    let name = bare.get("job");
    if let Some(named) = named.filter(|&named| subcommand_of(named) != "perf" && named != name) {
        return Err(idle("job", format!("the job is {named} already")));
    }
    let names = flags::parameters(arguments).into_keys().filter(|&name| name != "model" && name != "job");
    let given = names.filter_map(|name| Some((name.to_string(), flags.one::<String>(name)?)));
    // As `winml perf` has it.
    let given = given.filter(|(name, value)| name != "dtype" || !value.eq_ignore_ascii_case("auto"));
    let given = given.map(|(name, value)| match name == "ort" && is_a_path(&value) {
        true => (name, Ort::Own.to_string()),
        false => (name, value),
    });
    let operators = flags.has("op-tracing").then(|| ("operators".into(), "1".into()));
    let (job, errors) =
        Job::from_query(&to_query([("job".into(), name.clone())].into_iter().chain(given).chain(operators)));
    let spelled = bare.config.work.workload;
    let asked = flags.one::<String>("workload").and_then(|workload| workload.trim().parse().ok());
    match errors.into_iter().next() {
        Some(error) if error.needs_job.is_empty() => Err(error.into()),
        Some(error) => {
            let spelled = |job: &str| match named {
                Some(_) => format!("onnx-workbench {}", subcommand_of(job)),
                None => format!("--job {job}"),
            };
            Err(idle(&error.name, error.advice_with(spelled)))
        }
        None if spelled != Workload::Auto && asked.is_some_and(|asked| ![Workload::Auto, spelled].contains(&asked)) => {
            Err(idle("workload", format!("the job is {name} already")))
        }
        None => Ok(job),
    }
}

/// What `--save` is to get. Of a search, that is the winner on `--runtime`, or on the runtime that the artifact is for.
fn save(job: &mut Job, path: Option<&str>, flags: &Flags) -> Result<Option<Save>, Misuse> {
    let asked: Option<Artifact> = flags.one::<String>("save-as").and_then(|artifact| artifact.parse().ok());
    let Some(path) = path else {
        return asked.map_or(Ok(None), |_| Err(idle("save-as", "it needs a path. Add --save")));
    };
    let endings =
        [("/", SaveForm::Folder), ("\\", SaveForm::Folder), (".zip", SaveForm::Zip), (".onnx", SaveForm::Onnx)];
    let form = endings
        .into_iter()
        .find(|(ending, _)| path.to_lowercase().ends_with(ending))
        .map_or(SaveForm::Any, |own| own.1);
    let artifact = asked.unwrap_or(if form == SaveForm::Folder { Artifact::Transformers } else { Artifact::Model });
    if form == SaveForm::Onnx && artifact != Artifact::Model {
        return Err(bad_value(
            "save",
            path,
            &format!("--save-as {artifact} writes no ONNX file, so choose another ending"),
        ));
    }
    let is_placed = flags.has("ort") || ["ort", "runtime"].iter().any(|name| job.vary.contains_key(*name));
    let config = &mut job.config;
    let named = (flags.has("runtime") || !config.ort.is_auto()).then_some(config.runtime);
    // The folder is to come from a run on the build that will load it.
    if artifact == Artifact::Transformers && !is_placed && named != Some(Runtime::Rust) {
        (config.runtime, config.ort) = (Runtime::Onnxruntime, config.ort.for_transformers());
    }
    match (job.kind, artifact, named) {
        (kind @ (JobKind::Compare | JobKind::Sweep), ..) => {
            return Err(idle("save", format!("{kind} has several builds and no winner. Use perf or best")));
        }
        (_, Artifact::Snippet, Some(Runtime::Rust)) | (_, Artifact::Kit, Some(Runtime::Onnxruntime)) => {
            return Err(idle(
                "save-as",
                format!("a {artifact} is for the other runtime. Leave --runtime and --ort out"),
            ));
        }
        (JobKind::Benchmark, Artifact::Trace, _) => config.operators = true,
        (JobKind::Benchmark, _, None) => config.runtime = artifact.runtime().unwrap_or(config.runtime),
        _ => {}
    }
    Ok(Some(Save { artifact, runtime: named.or(artifact.runtime()), form }))
}

fn gate_names() -> impl Iterator<Item = &'static str> {
    ["max-slowdown"].into_iter().chain(PARAMETERS.iter().filter(|row| row.group == Group::Gates).map(|row| row.name))
}

fn gates(job: &Job, flags: &Flags) -> Result<Gates, Misuse> {
    let kind = job.kind;
    let slowdown = |text: String| {
        let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        let percent = percent.filter(|percent| percent.is_finite() && *percent > -100.0);
        match kind {
            JobKind::Compare => {
                percent.ok_or_else(|| bad_value("max-slowdown", &text, "write a percentage, such as 5%"))
            }
            _ => Err(idle("max-slowdown", "a time can be held only to another from the same run. Use compare OLD NEW")),
        }
    };
    // An unset variable in a script must not turn a gate off.
    if let Some(name) = gate_names().find(|name| flags.one::<String>(name).is_some_and(|text| text.trim().is_empty())) {
        return Err(bad_value(name, "", "give it a limit, or leave it out"));
    }
    Ok(Gates {
        max_slowdown_percent: flags.one("max-slowdown").map(slowdown).transpose()?,
        limits: if kind == JobKind::Best { Limits::default() } else { job.config.limits },
    })
}

fn plan(action: Action, flags: &Flags) -> Result<Plan, Misuse> {
    let webdrivers = flags.all("webdriver");
    let (unheeded, why): (&[&str], _) = match webdrivers.len() {
        0 => (&["capabilities", "site-url"], "it needs --webdriver"),
        _ => (&["browser", "browser-arg", "headed"], "the WebDriver endpoint starts the browser. Use --capabilities"),
    };
    if let Some(name) = unheeded.iter().find(|name| flags.has(name)) {
        return Err(idle(name, why));
    }
    if webdrivers.len() > 1 && flags.has("save") {
        return Err(idle("save", "each device may have another build. Name one endpoint"));
    }
    if flags.has("site-url") && !flags.has("port") {
        return Err(idle("site-url", "a tunnel needs a port that is known beforehand. Add --port"));
    }
    let object = |text: &String| {
        serde_json::from_str(text)
            .map_err(|error| bad_value("capabilities", text, &format!("write a JSON object ({error})")))
    };
    let mut capabilities: Vec<Map<String, Value>> =
        flags.all("capabilities").iter().map(object).collect::<Result<_, _>>()?;
    match capabilities.len() {
        1 => capabilities = vec![capabilities.remove(0); webdrivers.len()],
        count if count == 0 || count == webdrivers.len() => {}
        _ => return Err(idle("capabilities", "give it once for all endpoints, or once for each")),
    }
    Ok(Plan {
        action,
        models: flags.models(),
        examples: flags.all("examples"),
        outputs: flags.all("output"),
        save: flags.one("save"),
        cache_dir: flags.one("cache-dir"),
        browser: flags.one("browser"),
        browser_args: flags.all("browser-arg"),
        headed: flags.has("headed"),
        webdrivers,
        capabilities,
        site_url: flags.one("site-url"),
        port: flags.one("port"),
        timeout: flags.one("timeout"),
        quiet: flags.has("quiet"),
    })
}

impl Invocation {
    /// Interleaved runs go on until their ratio is known.
    pub(crate) fn has_idle_iterations(&self) -> bool {
        self.job.kind.is_interleaved() && self.job.config.iterations.is_some()
    }
}
