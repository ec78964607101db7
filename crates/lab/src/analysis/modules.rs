//! Times modules in rounds, each taking turns with the whole model.

use std::collections::HashMap;

use contract::protocol::Failure;
use contract::reports::cache::CacheUse;
use contract::reports::{FLOOR, ModuleResult, Notice, Report, Warning};
use contract::settings::{BuildOptions, Config, USUAL_ITERATIONS};
use stats::schedule::Rounds;

use crate::host::{PROGRESS_EVERY_MS, Runners};
use crate::parts::{LoadRequest, ModelSet, Part, RunPurpose, Session};
use crate::trial::{FailedTrial, Trial, sample, warm_up};

/// Refuses a pattern that names no module of any part.
pub(crate) fn check_pattern(models: &ModelSet, config: &Config) -> Result<(), Failure> {
    let Some(pattern) = &config.module else { return Ok(()) };
    let found = models.parts.iter().map(|(_, session)| session.model.bound.tree.select(pattern).map(drop));
    Ok(found.reduce(|first, other| first.or_else(|error| other.or(Err(error)))).unwrap_or(Ok(()))?)
}

/// Times the modules that `whole`'s config names, interleaved with it. A module's failure ends that module alone.
pub(super) async fn add_to(report: &mut Report, session: &mut Session, runners: &Runners, whole: Trial) {
    let tree = session.model.bound.tree.clone();
    let Some(Ok(paths)) = &whole.config.module.as_ref().map(|pattern| tree.select(pattern)) else { return };
    let is_idle = |path: &String| tree.index_of(path).is_some_and(|at| tree.modules[at].idle);
    let mut rounds = tree.rounds(paths);
    rounds.iter_mut().for_each(|round| round.retain(|path| !is_idle(path)));
    rounds.retain(|round| !round.is_empty());
    if let Some(first) = rounds.first_mut().filter(|_| report.device.uses_gpu()) {
        first.push(FLOOR.into());
    }

    let whole_was_right = report.check.failure().is_none();
    let mut profiler = Profiler {
        session,
        runners,
        whole,
        whole_was_right,
        results: HashMap::new(),
        cache: HashMap::new(),
        warnings: Vec::new(),
    };
    for (index, round) in rounds.iter().enumerate() {
        let title =
            if rounds.len() > 1 { format!("Level {} of {}", index + 1, rounds.len()) } else { "Modules".into() };
        if let Err(failure) = profiler.round(&title, round).await {
            round.iter().for_each(|path| profiler.fail(path, &failure));
        }
    }

    let Profiler { mut results, warnings, .. } = profiler;
    report.gpu_floor_ms = results.remove(FLOOR).and_then(|floor| floor.latency_ms.p50).or(report.gpu_floor_ms);
    report.modules =
        paths.iter().map(|path| results.remove(path).unwrap_or_else(|| ModuleResult::idle(path))).collect();
    let mut failed =
        report.modules.iter().filter(|result| !is_idle(&result.path)).filter_map(|r| Some((&r.path, r.problem()?)));
    if let Some((path, problem)) = failed.next() {
        let count = failed.count() + 1;
        let modules = paths.len();
        let path = path.clone();
        let problem = problem.into();
        report.warnings.push(Warning::ModulesFailed { count, modules, path, problem }.into());
    }
    for warning in warnings {
        if report.warnings.iter().all(|known| known.kind() != warning.kind()) {
            report.warnings.push(warning);
        }
    }
    report.module_tree = tree;
}

struct Profiler<'a> {
    session: &'a mut Session,
    runners: &'a Runners,
    /// Every module shares its config and its engine, since a module's time on another would not add up to it.
    whole: Trial,
    /// If not, its report says so already.
    whole_was_right: bool,
    results: HashMap<String, ModuleResult>,
    /// As it was when each module was first built: after a restart, it would always be a hit.
    cache: HashMap<String, CacheUse>,
    warnings: Vec<Notice>,
}

/// One module failed, and took a worker with it.
struct WorkerLost;

impl Profiler<'_> {
    async fn round(&mut self, title: &str, paths: &[String]) -> Result<(), Failure> {
        self.session.lab.step(format!("{title}: tracing their inputs"));
        self.session.cut(paths).await?;
        let mut is_alive = !self.whole.has_lost_a_builder();
        loop {
            if !is_alive {
                self.session.lab.step(format!("{title}: starting the engine again"));
                self.runners.retire_all_but(None);
                self.whole = self.prepare(None).await?;
            }
            let timed = match self.load(title, paths).await {
                Ok(parts) => self.time(title, parts).await?,
                Err(lost) => Err(lost),
            };
            match timed {
                Ok(()) => return Ok(()),
                Err(WorkerLost) => is_alive = false,
            }
        }
    }

    async fn prepare(&mut self, module: Option<&str>) -> Result<Trial, Failure> {
        let mut config = self.whole.config.clone();
        if module == Some(FLOOR) {
            config.export = BuildOptions::default();
            config.ignore_cache = true;
        }
        let request = LoadRequest {
            decoding: None,
            placement: self.whole.placement(),
            config: &config,
            module,
            purpose: RunPurpose::Auxiliary,
            runners: self.runners,
        };
        Trial::of_inference(Part::load(self.session, request, None).await?).await
    }

    /// Those of `paths` that have no result yet.
    async fn load(&mut self, title: &str, paths: &[String]) -> Result<Vec<(String, Trial)>, WorkerLost> {
        let mut parts = Vec::new();
        for (at, path) in paths.iter().enumerate() {
            if self.results.contains_key(path) {
                continue;
            }
            let doing = format!("{title}: building {} of {}", at + 1, paths.len());
            self.session.lab.progress(doing, Some(at as f64 / paths.len() as f64));
            match self.prepare(Some(path)).await {
                Ok(mut trial) => {
                    let first_use = self.cache.entry(path.clone()).or_insert_with(|| trial.parts[0].cache.clone());
                    trial.parts[0].cache = first_use.clone();
                    parts.push((path.clone(), trial));
                }
                Err(failure) => self.survive(path, &failure).await?,
            }
        }
        Ok(parts)
    }

    /// When a part fails, the others are timed afresh. When the whole model does, the round fails.
    async fn time(&mut self, title: &str, mut parts: Vec<(String, Trial)>) -> Result<Result<(), WorkerLost>, Failure> {
        let lab = self.session.lab.clone();
        let passes = self.whole.config.iterations.unwrap_or(USUAL_ITERATIONS);
        while !parts.is_empty() {
            let mut taken = Vec::new();
            let mut shown_at = f64::MIN;
            let show = async |_: &Rounds, taken: &[Vec<f64>]| {
                if lab.now() - shown_at >= PROGRESS_EVERY_MS {
                    shown_at = lab.now();
                    let pass = taken[0].len();
                    lab.progress(format!("{title}: timing {pass} of {passes}"), Some(pass as f64 / passes as f64));
                }
            };
            let mut trials: Vec<_> =
                [&mut self.whole].into_iter().chain(parts.iter_mut().map(|part| &mut part.1)).collect();
            let timing = async {
                warm_up(&lab, &mut trials, lab.budgets().warm_up_ms).await?;
                sample(&lab, &mut trials, &mut Rounds::exactly(passes), &mut taken, show).await
            };
            match timing.await {
                Ok(()) => {
                    for (_, trial) in &mut parts {
                        trial.ask_second_reference().await;
                    }
                    self.record(std::mem::take(&mut parts), &taken);
                }
                Err(FailedTrial { side: 0, failure }) => return Err(failure),
                Err(FailedTrial { side, failure }) => {
                    if let Err(lost) = self.survive(&parts.remove(side - 1).0, &failure).await {
                        return Ok(Err(lost));
                    }
                }
            }
        }
        Ok(Ok(()))
    }

    /// `taken` starts with the whole model's samples.
    fn record(&mut self, parts: Vec<(String, Trial)>, taken: &[Vec<f64>]) {
        let spoiled = self.whole.check.failure().filter(|_| self.whole_was_right);
        for ((path, trial), samples) in parts.into_iter().zip(&taken[1..]) {
            let mut report = trial.report_so_far(samples.clone());
            self.warnings.append(&mut report.warnings);
            let result = match spoiled {
                Some(reason) => {
                    ModuleResult::failed(&path, format!("The whole model's outputs went wrong beside it. {reason}"))
                }
                None => ModuleResult::timed(&path, report, &taken[0]),
            };
            self.results.insert(path, result);
        }
    }

    fn fail(&mut self, path: &str, failure: &Failure) {
        self.results.entry(path.into()).or_insert_with(|| ModuleResult::failed(path, failure.cause()));
    }

    async fn survive(&mut self, path: &str, failure: &Failure) -> Result<(), WorkerLost> {
        self.session.lab.note(format!("{path}: {}", failure.cause()));
        self.fail(path, failure);
        self.whole.is_alive().await.then_some(()).ok_or(WorkerLost)
    }
}
