//! From a session and a config to a trial in one place: building, loading, running once, and checking.

use contract::building::{Build, BuildFile, Key, Rehearse, Target};
use contract::cache::{CacheMode, CacheUse};
use contract::config::{Config, Device};
use contract::failure::Failure;
use contract::memory::Room;
use contract::report::Report;
use contract::warnings::Warning;
use runner::calls::{Feed, Load, Loaded, Read, Run};
use runner::{LoadOptions, Optimizer};

use crate::builder::HeldBuild;
use crate::host::{File, Store};
use crate::runners::{Placement, Runners};
use crate::session::{Meanwhile, Session};
use crate::trial::Trial;

/// Where a new build is to be stored, and under which label.
type Shelf = Option<(Box<dyn Store>, String)>;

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
        let (build, shelf) = self.build(target, CacheMode::of(config), &mut report).await?;
        if device == Device::Webgpu && engine.row().keeps_fp16 && build.built.computes_in_fp16 {
            if !self.adapter.as_ref().is_ok_and(|adapter| adapter.shader_f16) {
                return Err(Failure::NoShaderF16(engine));
            }
            report.build.compute_in_fp16();
        }

        step(format!("Loading on {engine}"));
        let (asked, row) = (config.engine_optimize, engine.row());
        let optimizer = if placement.spares_optimizer { Optimizer::Off } else { config.optimizer() };
        let saves_memory = build.built.footprint.room_on(engine, device)? == Room::Tight;
        report.engine_optimize = row.has_optimizer.then_some(row.level(optimizer));
        report.warnings.extend((!row.heeds(asked)).then(|| Warning::NoSuchLevel { engine, asked }.into()));
        report.warnings.extend(saves_memory.then(|| Warning::NotPacked.into()));
        report.gpu_read_backs = (device == Device::Webgpu).then_some(build.built.read_backs);
        report.engine_download_bytes = host.download_bytes(engine, device);
        let options = LoadOptions { webgpu: device == Device::Webgpu, optimizer, saves_memory, resident: Vec::new() };
        let (runner, files) = futures::try_join!(runners.get(host, placement), build.engine_files())?;
        host.quiet().await;
        let load = runner.call(Load(options.clone()), files);
        let chores = async {
            self.store_and_rehearse(&build, shelf, &mut report).await?;
            if self.meanwhile == Meanwhile::ChoresAndDownload && module.is_none() {
                build.model().await?;
            }
            Ok::<_, Failure>(())
        };
        let (loaded, done) = match self.meanwhile {
            Meanwhile::Nothing => (load.await, chores.await),
            _ => futures::join!(load, chores),
        };
        let mut trial = Trial::new(&self.lab, build, runner, placement, options, loaded?.0, report);
        done?;
        trial.report.phases_ms.first_run = trial.first_run().await?;

        step("Checking the outputs".into());
        let of_twin = if trial.build.built.is_random { self.run_twin(&trial).await.ok() } else { None };
        trial.check_with(of_twin.flatten()).await?;
        Ok(trial)
    }

    /// What the engine gives for a random model with fixed draws. It has a worker of its own, since the trial's is weighed.
    async fn run_twin(&self, trial: &Trial) -> Result<Option<File>, Failure> {
        let runner = Runners::default().get(&*self.lab.host, trial.placement).await?;
        let (Loaded { slot, .. }, _) =
            runner.call(Load(trial.options.clone()), vec![trial.build.file(BuildFile::Twin).await?]).await?;
        runner.call(Feed { slot }, vec![trial.build.file(BuildFile::EngineFeeds).await?]).await?;
        runner.call(Run { slot, samples: 1, ..Run::default() }, Vec::new()).await?;
        Ok(runner.call(Read { slot, outputs: None }, Vec::new()).await?.1)
    }

    /// Reuses or makes the artifact, and notes how in `report`.
    async fn build(&self, target: Target, mode: CacheMode, report: &mut Report) -> Result<(HeldBuild, Shelf), Failure> {
        let (start, label) = (self.lab.now(), target.label());
        let key = self.builder.ask(Key(target.clone()), Vec::new()).await?;
        let store = if mode == CacheMode::Ignore { None } else { Some(self.lab.host.store().await) };
        let store = store.transpose().map_err(|error| report.warnings.push(Warning::NotCached(error).into()));
        let store = store.ok().flatten();
        let cached = match &store {
            Some(store) if mode == CacheMode::Reuse => store.get(&key).await,
            _ => None,
        };
        let built = self.builder.ask(Build { target }, Vec::from_iter(cached)).await?;
        let build = self.builder.hold(&built);
        report.phases_ms.build = self.lab.now() - start;
        (report.cache, report.build) = (CacheUse { state: mode.state(built.reused), key }, built.record);
        Ok((build, store.filter(|_| !built.reused).map(|store| (store, label))))
    }

    async fn store_and_rehearse(&self, build: &HeldBuild, shelf: Shelf, report: &mut Report) -> Result<(), Failure> {
        // A repo's downloads are listed under its id, before any hash is known.
        let model = if report.model.hub.is_some() { report.model.name.clone() } else { report.model.label() };
        // One thing at a time, so that two cores are enough for this and a load.
        if let Some((store, label)) = shelf {
            let stored = store.put(&report.cache.key, &model, &label, &build.file(BuildFile::Artifact).await?).await;
            report.warnings.extend(stored.err().map(|error| Warning::NotCached(error).into()));
        }
        report.phases_ms.check += self.lab.timed(self.builder.ask(Rehearse(build.built.id), Vec::new())).await?.1;
        Ok(())
    }
}
