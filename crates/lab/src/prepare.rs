//! From a session and a config to a trial in one place: building, loading, running once, and checking.

use contract::building::{Build, BuildFile, Key, Target};
use contract::cache::{CacheMode, CacheUse};
use contract::config::{Config, Device};
use contract::failure::Failure;
use contract::memory::Room;
use contract::precision::{self, Arithmetic, Storage};
use contract::report::Report;
use contract::spec::Optimize;
use contract::warnings::Warning;
use runner::calls::{Feed, Load, Loaded, Read, Run};
use runner::{LoadOptions, Optimizer};

use crate::builder::HeldBuild;
use crate::host::File;
use crate::runners::{Placement, Runners};
use crate::session::Session;
use crate::trial::Trial;

impl Session {
    /// There or not at all. `module` is one that the session has cut.
    pub async fn prepare_at(
        &mut self,
        placement: Placement,
        config: &Config,
        module: Option<&str>,
        runners: &Runners,
    ) -> Result<Trial, Failure> {
        self.revive().await?;
        let mut trial = self.attempt(placement, config, module, runners).await;
        if let Err(Failure::BuilderCrashed(crash)) = &trial
            && placement.engine.row().does_without_trace()
            && module.is_none()
            && self.borrow_untraced(crash).await?
        {
            trial = self.attempt(placement, config, module, runners).await;
        }
        if placement.device == Device::Webgpu && matches!(trial, Err(Failure::Engine(..))) {
            runners.retire_gpu();
        }
        trial.map_err(|failure| match failure {
            Failure::Engine(..) | Failure::EngineCrashed(..) if !self.is_traced() => Failure::Untraced(failure.into()),
            failure => failure,
        })
    }

    async fn attempt(
        &self,
        placement: Placement,
        config: &Config,
        module: Option<&str>,
        runners: &Runners,
    ) -> Result<Trial, Failure> {
        let (Placement { engine, device, .. }, host) = (placement, &*self.lab.host);
        let step = |doing: String| module.is_none().then(|| self.lab.step(doing));
        let mut report = Report { engine, device, config: config.clone(), ..self.base.clone() };

        step(format!("Building for {engine}"));
        if module.is_none() {
            self.footprint.at(config.export.precision()).room_on(engine, device)?;
        }
        let target = Target { module: module.map(String::from), export: config.export.clone(), engine };
        let build = self.build(target, CacheMode::of(config), &mut report).await?;
        if device == Device::Webgpu && engine.row().keeps_fp16 && report.build.floats == Storage::Fp16 {
            if !self.adapter.as_ref().is_ok_and(|adapter| adapter.shader_f16) {
                return Err(Failure::NoShaderF16(engine));
            }
            if report.build.computed == Arithmetic::Fp32 {
                report.build.computed = Arithmetic::Fp16;
                report.build.arithmetic = precision::describe(report.build.stored, Arithmetic::Fp16);
            }
        }

        step(format!("Loading on {engine}"));
        let optimizer = if placement.spares_optimizer { Optimizer::Off } else { optimizer(config.export.optimize) };
        let saves_memory = build.built.footprint.room_on(engine, device)? == Room::Tight;
        report.engine_optimize = engine.row().has_optimizer.then_some(engine.row().level(optimizer));
        report.warnings.extend(saves_memory.then(|| Warning::NotPacked.into()));
        let options = LoadOptions { webgpu: device == Device::Webgpu, optimizer, saves_memory, resident: Vec::new() };
        let (runner, files) = futures::try_join!(runners.get(host, placement), build.engine_files())?;
        host.quiet().await;
        let (loaded, _) = runner.call(Load(options.clone()), files).await?;
        let mut trial = Trial::new(&self.lab, build, runner, placement, loaded, report);
        trial.first_run().await?;

        step("Checking the outputs".into());
        let of_twin = if trial.build.built.is_random { self.run_twin(&trial, options).await.ok() } else { None };
        trial.check_with(of_twin.flatten()).await?;
        Ok(trial)
    }

    /// What the engine gives for a random model with fixed draws. It has a worker of its own, since the trial's is weighed.
    async fn run_twin(&self, trial: &Trial, options: LoadOptions) -> Result<Option<File>, Failure> {
        let runner = Runners::default().get(&*self.lab.host, trial.placement).await?;
        let (Loaded { slot, .. }, _) =
            runner.call(Load(options), vec![trial.build.file(BuildFile::Twin).await?]).await?;
        runner.call(Feed { slot }, vec![trial.build.file(BuildFile::EngineFeeds).await?]).await?;
        runner.call(Run { slot, samples: 1, ..Run::default() }, Vec::new()).await?;
        Ok(runner.call(Read { slot, outputs: None }, Vec::new()).await?.1)
    }

    /// Reuses or makes the artifact, and notes how in `report`.
    async fn build(&self, target: Target, mode: CacheMode, report: &mut Report) -> Result<HeldBuild, Failure> {
        let start = self.lab.now();
        let key = self.builder.ask(Key(target.clone()), Vec::new()).await?;
        let store = if mode == CacheMode::Ignore { None } else { Some(self.lab.host.store().await) };
        let cached = match &store {
            Some(Ok(store)) if mode == CacheMode::Reuse => store.get(&key).await,
            _ => None,
        };
        let (label, to_store) = (target.label(), matches!(store, Some(Ok(_))));
        let (built, artifact) = self.builder.call(Build { target, to_store }, Vec::from_iter(cached)).await?;
        let build = self.builder.hold(&built);
        report.phases_ms.build = self.lab.now() - start;
        // A repo's downloads are listed under its id, before any hash is known.
        let model = if report.model.hub.is_some() { report.model.name.clone() } else { report.model.label() };
        let stored = match (store, artifact) {
            (Some(Ok(store)), Some(artifact)) => store.put(&key, &model, &label, &artifact).await,
            (Some(Err(error)), _) => Err(error),
            _ => Ok(()),
        };
        report.warnings.extend(stored.err().map(|error| Warning::NotCached(error).into()));
        (report.cache, report.build) = (CacheUse { state: mode.state(built.reused), key }, built.record);
        Ok(build)
    }
}

fn optimizer(level: Optimize) -> Optimizer {
    match level {
        Optimize::None => Optimizer::Off,
        Optimize::O1 => Optimizer::Basic,
        Optimize::O2 => Optimizer::Extended,
        Optimize::O3 | Optimize::O4 => Optimizer::All,
    }
}
