//! Times modules in rounds, each taking turns with the whole model.

use std::collections::HashMap;
use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::{Build, BuildFile, Target};
use contract::reports::cache::CacheUse;
use contract::reports::{FLOOR, ModuleResult, ModuleTree, Notice, Report, Warning};
use contract::settings::{BuildOptions, Config, EngineKind};
use stats::schedule::Rounds;

use crate::host::File;
use crate::runners::Runners;
use crate::sampler::{Lost, sample, settle};
use crate::session::Session;
use crate::trial::{Trial, with_samples};
use crate::{Examples, Lab, Model, PROGRESS_EVERY_MS};

/// Times `paths` interleaved with `whole`, and adds them to its `report`. A module's failure ends that module alone.
pub(super) async fn profile(
    session: &mut Session,
    runners: Runners,
    whole: Trial,
    tree: &ModuleTree,
    paths: &[String],
    report: &mut Report,
) {
    let is_idle = |path: &String| tree.index_of(path).is_some_and(|at| tree.modules[at].idle);
    let mut rounds = tree.rounds(paths);
    rounds.iter_mut().for_each(|round| round.retain(|path| !is_idle(path)));
    rounds.retain(|round| !round.is_empty());
    if let Some(first) = rounds.first_mut().filter(|_| report.device.uses_gpu()) {
        first.push(FLOOR.into());
    }

    let (results, cache, warnings) = Default::default();
    let mut profiler = Profiler {
        session,
        runners,
        whole,
        whole_was_right: report.check.failure().is_none(),
        results,
        cache,
        warnings,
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
    report.module_tree = tree.clone();
}

struct Profiler<'a> {
    session: &'a mut Session,
    runners: Runners,
    /// Every part shares its config and its engine, since a part's time on another would not add up to it.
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
        let mut is_alive = !self.whole.build.builder.has_crashed();
        loop {
            if !is_alive {
                self.session.lab.step(format!("{title}: starting the engine again"));
                self.runners = Runners::default();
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
        let mut config = self.whole.report.config.clone();
        if module == Some(FLOOR) {
            config.export = BuildOptions::default();
            config.ignore_cache = true;
        }
        self.session.prepare_at(self.whole.placement, &config, module, &self.runners).await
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
                    let first_use = self.cache.entry(path.clone()).or_insert_with(|| trial.report.cache.clone());
                    trial.report.cache = first_use.clone();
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
        let passes = self.whole.report.config.iterations;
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
                settle(&lab, &mut trials, lab.budgets().warm_up_ms).await?;
                sample(&lab, &mut trials, &mut Rounds::exactly(passes), &mut taken, show).await
            };
            match timing.await {
                Ok(()) => self.record(std::mem::take(&mut parts), &taken),
                Err(Lost { side: 0, failure }) => return Err(failure),
                Err(Lost { side, failure }) => {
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
        let spoiled = self.whole.report.check.failure().filter(|_| self.whole_was_right);
        for ((path, trial), samples) in parts.into_iter().zip(&taken[1..]) {
            let mut report = with_samples(&self.session.lab, &trial.report, samples.clone());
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

impl Lab {
    /// Cuts `path` out again, and returns a file of it. Keeping every module of a profile would hold the model many
    /// times over.
    pub async fn module_file(
        &self,
        model: &Rc<Model>,
        examples: &Examples,
        config: &Config,
        path: &str,
        file: BuildFile,
    ) -> Result<File, Failure> {
        let mut session = Session::open(self, model, examples, config).await?;
        self.step(format!("Cutting out {path}"));
        session.bind(&config.inputs).await?;
        session.cut(&[path.into()]).await?;
        session.calibrate_for(config).await?;
        // With no lowering, a module that some engine refuses can be saved too.
        let target = Target {
            module: Some(path.into()),
            export: config.export.clone(),
            engine: EngineKind::unlowered(),
            ..Target::default()
        };
        let built = session.builder.ask(Build { target }, Vec::new()).await?;
        session.builder.hold(&built).file(file).await
    }
}
