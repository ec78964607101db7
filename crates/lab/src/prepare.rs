//! From a session and a config to a trial in one place: building, loading, running once, and checking.

use contract::protocol::Failure;
use contract::protocol::builder::{BuildFile, Built, Rebind, RunReference};
use contract::reports::{Report, Split, Warning};
use contract::settings::{Arithmetic, Config, Device, Kernels, Lowering, Storage};
use data::workloads::sound;
use futures::future::OptionFuture;
use runner::Optimizer;
use runner::calls::{Feed, Load, Loaded, Read, Run};

use crate::host::File;
use crate::loading::{Loading, Made};
use crate::runners::{Placement, Runners};
use crate::session::{Meanwhile, Session};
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
        let Some(mut ensemble) = self.ensemble.take() else {
            // Unboxed, this large future would be part of every job's, and be copied down the stack.
            return Box::pin(self.prepare_alone(placement, config, module, runners)).await;
        };
        let trial = Box::pin(ensemble.prepare(self, placement, config, runners)).await;
        self.ensemble = Some(ensemble);
        trial
    }

    /// For one inference of this session's own model.
    pub async fn prepare_alone(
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
        &mut self,
        placement: Placement,
        config: &Config,
        module: Option<&str>,
        runners: &Runners,
    ) -> Result<Trial, Failure> {
        let Loading { made, options, load } = match self.ahead.take() {
            Some(mut ahead) => {
                let built = &mut ahead.made.build.built;
                *built = self.builder.ask(Rebind(built.id), Vec::new()).await?;
                ahead
            }
            None => self.start_loading(placement, config, module, runners).await?,
        };
        let Placement { engine, device, .. } = placement;
        let built = &made.build.built;
        let step = |doing: String| module.is_none().then(|| self.lab.step(doing));

        step(format!("Loading on {engine}"));
        let mut report = Report { engine, device, config: config.clone(), ..self.base.clone() };
        report.cache = made.cache.clone();
        report.build = built.record.clone();
        report.phases_ms.build = made.ms;
        if placement.computes_in_fp16(built) {
            report.build.compute_in_fp16();
        }
        let asked = config.engine_optimize;
        let row = engine.row();
        report.engine_optimize = row.has_optimizer.then_some(row.level(options.optimizer));
        let fuses = matches!(options.optimizer, Optimizer::Extended | Optimizer::All) && device == Device::Cpu;
        if built.is_fusable && row.fuses_codes && fuses {
            report.build.compute_on_codes();
        }
        report.warnings.extend(made.not_cached.clone().map(Into::into));
        report.warnings.extend((!row.heeds(asked)).then(|| Warning::NoSuchLevel { engine, asked }.into()));
        report.warnings.extend(options.saves_memory.then(|| Warning::NotPacked.into()));
        self.note_layout(&mut report, built);
        let ports = self.ports().filter(|_| module.is_none()).unwrap_or_default();
        report.sound = sound::taken(&ports, &report.inputs, config, self.heard_seconds);
        let made_sound =
            sound::made(&ports, &report.inputs, config, &report.model.summary.outputs).filter(|_| !ports.is_empty());
        let chores =
            self.chores(&made, self.meanwhile == Meanwhile::ChoresAndDownload && module.is_none(), &mut report);
        let (loaded, done) = match self.meanwhile {
            Meanwhile::Nothing => (load.await, chores.await),
            _ => futures::join!(load, chores),
        };
        let (runner, loaded) = loaded?;
        let mut trial = Trial::new(&self.lab, made.build, runner, placement, options, loaded, report);
        done?;
        trial.made_sound =
            made_sound.filter(|made| trial.report.sound.is_none_or(|taken| taken.is_guessed && !made.is_guessed));
        trial.report.phases_ms.first_run = trial.first_run().await?;

        step("Checking the outputs".into());
        let of_twin = if trial.build.built.is_random { self.run_twin(&trial).await.ok() } else { None };
        trial.check_with(of_twin.flatten(), self.clues.clone().filter(|_| module.is_none())).await?;
        Ok(trial)
    }

    /// Says which executors the build has, and what they cost to download.
    fn note_layout(&self, report: &mut Report, Built { layout, record, .. }: &Built) {
        let engine = report.engine;
        let device = report.device;
        let host = &self.lab.host;
        let ran = if layout.is_tuned { Kernels::Tuned } else { Kernels::Stock };
        report.kernels = (engine.row().lowering == Lowering::Cpu).then_some(ran);
        let is_idle = report.kernels.is_none() && report.config.kernels == Kernels::Stock;
        report.warnings.extend(is_idle.then(|| Warning::IdleKernels(engine).into()));
        let stored = record.stored;
        let is_all_floats = record.computed != Arithmetic::Int8;
        let is_widened = engine.row().widens_codes && is_all_floats && matches!(stored, Storage::Int8 | Storage::Int4);
        report.warnings.extend(is_widened.then(|| Warning::Widened { engine, stored }.into()));
        report.gpu_read_backs = device.uses_gpu().then_some(layout.read_backs);
        report.engine_download_bytes = host.download_bytes(engine, device);
        if let Some(division) = layout.division.clone() {
            let both = report.engine_download_bytes.zip(host.download_bytes(division.cpu_engine, Device::Cpu));
            report.device = Device::Split;
            report.engine_download_bytes = both.map(|(gpu, cpu)| gpu + cpu);
            report.split = Some(Split { division, ..Split::default() }.into());
        }
    }

    /// What the engine gives for a random model with fixed draws. It has a worker of its own, since the trial's is weighed.
    async fn run_twin(&self, trial: &Trial) -> Result<Option<File>, Failure> {
        let runner = Runners::default().get(&self.lab.host, trial.placement).await?;
        let (Loaded { slot, .. }, _) =
            runner.call(Load(trial.options.clone()), vec![trial.build.file(BuildFile::SeededModel).await?]).await?;
        runner.call(Feed { slot }, vec![trial.build.file(BuildFile::EngineFeeds).await?]).await?;
        runner.call(Run { slot, samples: 1, ..Run::default() }, Vec::new()).await?;
        Ok(runner.call(Read { slot, outputs: None }, Vec::new()).await?.1)
    }

    /// Stores a new build, computes the reference, and copies out the build's download if it is wanted.
    async fn chores(&self, made: &Made, wants_download: bool, report: &mut Report) -> Result<(), Failure> {
        let Made { build, shelf, cache, .. } = made;
        // A repo's downloads are listed under its id, before any hash is known.
        let model = if report.model.hub.is_some() { report.model.name.clone() } else { report.model.label() };
        let artifact = OptionFuture::from(shelf.as_ref().map(|_| build.file(BuildFile::Artifact))).await.transpose()?;
        let to_store = shelf.as_ref().zip(artifact.as_ref());
        let store = to_store.map(|((store, label), artifact)| store.put(&cache.key, &model, label, artifact));
        let in_builder = async {
            let ((), ms) = self.lab.timed(self.builder.ask(RunReference(build.built.id), Vec::new())).await?;
            if wants_download {
                build.model().await?;
            }
            Ok::<_, Failure>(ms)
        };
        let (stored, rehearsal_ms) = futures::join!(OptionFuture::from(store), in_builder);
        report.warnings.extend(stored.and_then(Result::err).map(|error| Warning::NotCached(error).into()));
        report.phases_ms.check += rehearsal_ms?;
        Ok(())
    }
}
