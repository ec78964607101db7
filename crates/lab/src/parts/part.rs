//! One build, loaded on one engine, run once and checked.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::{BuildFile, CheckOutputs, Checked, Rebind};
use contract::protocol::clues::TaskClues;
use contract::reports::cache::CacheUse;
use contract::reports::{Check, Data, Notice, Phases, Quality, Warning};
use contract::settings::{Config, Device, Reference};
use data::workloads::parts::PartSpec;
use runner::{LoadOptions, Optimizer};

use super::loading::{CacheEntry, load_options};
use super::{BoundModel, LoadRequest, Loading, RunPurpose, Session};
use crate::host::{CompiledCode, File, HeldBuild, Lab, Placement, Runner, Runners};

/// Dropping it frees the build and the loaded model, inside workers that may go on with others.
pub(crate) struct Part {
    pub lab: Lab,
    pub spec: PartSpec,
    pub model: Rc<BoundModel>,
    pub config: Config,
    pub build: Rc<HeldBuild>,
    pub cache: CacheUse,
    pub placement: Placement,
    pub options: LoadOptions,
    pub runner: Rc<Runner>,
    pub slot: usize,
    pub check: Check,
    /// On the inputs that it is timed on.
    pub quality: Option<Quality>,
    pub phases_ms: Phases,
    /// What its worker's peak memory grew by, where there are several parts.
    pub memory_bytes: u64,
    /// Its engine's, once it has run on the CPU.
    pub code: Option<Rc<CompiledCode>>,
    /// Those of its cache and of its first check.
    pub(super) warnings: Vec<Notice>,
    /// The length of the output that is a sound, if one is.
    pub(super) sound_samples: Option<usize>,
    pub(super) is_module: bool,
    /// Whether its check has only held rten to itself.
    pub awaits_second_reference: bool,
    reference: Reference,
    cache_entry: Option<CacheEntry>,
    seeded_slot: Cell<Option<usize>>,
    /// The worker and the slot of a copy that answers in its place, with fp16's rounding.
    pub(super) emulation: RefCell<Option<(Rc<Runner>, usize)>>,
}

/// While it lasts, a random model answers with fixed draws.
pub(crate) struct FixedDraws<'a>(&'a Part);

impl Part {
    /// There or not at all. `preloaded` is a load for this request that began before the inputs were made.
    pub async fn load(
        session: &mut Session,
        request: LoadRequest<'_>,
        preloaded: Option<Loading>,
    ) -> Result<Self, Failure> {
        let LoadRequest { placement, module, runners, .. } = request;
        session.revive().await?;
        // Unboxed, this large future would be part of every job's, and be copied down the stack.
        let mut part = Box::pin(Self::attempt(session, request, preloaded)).await;
        if let Err(Failure::BuilderCrashed(crash)) = &part
            && placement.engine.row().does_without_trace()
            && module.is_none()
            && session.give_up_trace(crash).await?
        {
            part = Box::pin(Self::attempt(session, request, None)).await;
        }
        // The trace does not show a wrong shape in a branch that it did not take.
        if matches!(&part, Err(Failure::Engine(_, error)) if error.is_about_declared_shapes()) && !session.doubts_shapes
        {
            session.doubts_shapes = true;
            runners.retire(placement);
            part = Box::pin(Self::attempt(session, request, None)).await;
        }
        if placement.device == Device::Webgpu && matches!(part, Err(Failure::Engine(..))) {
            runners.retire_gpu();
        }
        part.map_err(|failure| match failure {
            Failure::Engine(..) | Failure::EngineCrashed(..) if !session.is_traced() => {
                Failure::Untraced(failure.into())
            }
            failure => failure,
        })
    }

    async fn attempt(session: &Session, request: LoadRequest<'_>, preloaded: Option<Loading>) -> Result<Self, Failure> {
        let LoadRequest { placement, config, module, purpose, .. } = request;
        let Session { lab, model, .. } = session;
        let Loading { made, options, load } = match preloaded {
            Some(mut loading) => {
                let built = &mut loading.made.build.built;
                *built = session.builder.ask(Rebind(built.id)).await?;
                loading
            }
            None => Loading::start(session, request).await?,
        };
        let step = |doing: String| module.is_none().then(|| lab.step(doing));
        step(format!("Loading on {}", placement.engine));
        let tasks = made.background_tasks(session, purpose == RunPurpose::Benchmark);
        let (loaded, done) =
            if purpose == RunPurpose::Comparison { (load.await, tasks.await) } else { futures::join!(load, tasks) };
        let (runner, loaded) = loaded?;
        // With no optimizer, rten's own reference could not disagree with it.
        let lost_its_reference = placement.spares_optimizer && placement.engine.row().is_reference;
        let mut part = Self {
            lab: lab.clone(),
            spec: PartSpec::default(),
            model: model.clone(),
            config: config.clone(),
            phases_ms: Phases {
                build: made.ms,
                start: runner.started.start_ms,
                load: loaded.load_ms,
                ..model.phases_ms.clone()
            },
            build: made.build.into(),
            cache: made.cache,
            placement,
            options,
            runner,
            slot: loaded.slot,
            check: Check::default(),
            quality: None,
            memory_bytes: 0,
            code: None,
            warnings: Vec::new(),
            sound_samples: None,
            is_module: module.is_some(),
            awaits_second_reference: false,
            reference: if lost_its_reference { Reference::Onnxruntime } else { config.reference },
            cache_entry: made.entry,
            seeded_slot: Cell::new(None),
            emulation: RefCell::default(),
        };
        let (reference_ms, not_stored) = done?;
        part.cache_entry.take_if(|_| not_stored.is_some());
        part.warnings.extend(made.not_cached.or(not_stored).map(Into::into));
        part.phases_ms.check = reference_ms;
        part.phases_ms.first_run = part.first_run().await?;
        step("Checking the outputs".into());
        let has_source = model.identity.rounded_to().is_none();
        part.first_check(model.clues.clone().filter(|_| module.is_none() && has_source)).await?;
        part.check.build_error.take_if(|_| !has_source);
        Ok(part)
    }

    /// The same part, with `build` loaded on ONNX Runtime at `placement`, run once and checked.
    pub async fn load_copy(
        &self,
        build: &Rc<HeldBuild>,
        placement: Placement,
        optimizer: Optimizer,
        runners: &Runners,
    ) -> Result<Self, Failure> {
        let options = load_options(&build.built, &self.model, &self.config, placement, optimizer)?;
        let runner = runners.get(&self.lab.host, placement).await?;
        let mut copy = Self {
            lab: self.lab.clone(),
            spec: self.spec.clone(),
            model: self.model.clone(),
            config: self.config.clone(),
            build: build.clone(),
            cache: self.cache.clone(),
            placement,
            slot: runner.load(options.clone(), build.engine_files().await?).await?,
            options,
            runner,
            check: Check::default(),
            quality: None,
            phases_ms: Phases::default(),
            warnings: Vec::new(),
            cache_entry: None,
            seeded_slot: Cell::new(None),
            emulation: RefCell::default(),
            code: None,
            ..*self
        };
        copy.phases_ms.first_run = copy.first_run().await?;
        copy.first_check(None).await.map(|()| copy)
    }

    async fn first_check(&mut self, clues: Option<TaskClues>) -> Result<(), Failure> {
        let of_seeded = if self.build.built.is_random { self.run_seeded().await.ok().flatten() } else { None };
        let outputs = self.runner.outputs(self.slot).await?.into_iter().chain(of_seeded).collect();
        let checked = self.check_outputs(outputs, clues).await?;
        self.check = checked.check;
        self.warnings.extend(checked.warnings);
        self.set_quality(checked.quality);
        Ok(())
    }

    /// Returns its time.
    async fn first_run(&mut self) -> Result<f64, Failure> {
        self.runner.feed(self.slot, &self.build).await?;
        let ms = self.runner.run_once(self.slot).await?;
        if self.placement.device == Device::Cpu && self.code.is_none() {
            self.code = Some(self.lab.compiled_code(self.placement, self.runner.is_cold));
        }
        Ok(ms)
    }

    /// Loads its build afresh on a worker of `runners`, and returns the time of its first run.
    pub async fn reload(&mut self, runners: &Runners) -> Result<f64, Failure> {
        let runner = runners.get(&self.lab.host, self.placement).await?;
        self.code.take_if(|_| runner.is_cold && !Rc::ptr_eq(&runner, &self.runner));
        // The worker that it leaves ends with its last part. Meanwhile this one has no model to unload.
        std::mem::replace(&mut self.runner, runner).unload(std::mem::replace(&mut self.slot, usize::MAX));
        self.slot = self.runner.load(self.options.clone(), self.build.engine_files().await?).await?;
        self.first_run().await
    }

    /// So that a build and its source draw alike.
    pub async fn with_fixed_draws(&self) -> Result<FixedDraws<'_>, Failure> {
        if self.build.built.is_random && !self.is_emulated() {
            self.seeded_slot.set(Some(self.load_seeded(&self.runner).await?));
        }
        Ok(FixedDraws(self))
    }

    pub fn is_emulated(&self) -> bool {
        self.emulation.borrow().is_some()
    }

    /// The worker and the slot that its answers to the examples come from.
    pub fn answering(&self) -> (Rc<Runner>, usize) {
        self.emulation
            .borrow()
            .clone()
            .unwrap_or_else(|| (self.runner.clone(), self.seeded_slot.get().unwrap_or(self.slot)))
    }

    /// Returns its slot.
    async fn load_seeded(&self, runner: &Runner) -> Result<usize, Failure> {
        runner.load(self.options.clone(), vec![self.build.file(BuildFile::SeededModel).await?]).await
    }

    /// It has a worker of its own, since this one's memory is reported.
    async fn run_seeded(&self) -> Result<Option<File>, Failure> {
        let runner = Runners::default().get(&self.lab.host, self.placement).await?;
        let slot = self.load_seeded(&runner).await?;
        runner.feed(slot, &self.build).await?;
        runner.run_once(slot).await?;
        runner.outputs(slot).await
    }

    /// Compares the last run's outputs with the reference. What follows from the build alone is known already.
    pub async fn check_again(&mut self) -> Result<(), Failure> {
        let outputs = Vec::from_iter(self.runner.outputs(self.slot).await?);
        let Checked { check, .. } = self.check_outputs(outputs, None).await?;
        self.check = Check { build_error: self.check.build_error.take(), ..check };
        Ok(())
    }

    /// Holds the outputs that were last checked to ONNX Runtime too. If that fails, the check stands as it is.
    pub async fn ask_second_reference(&mut self) {
        self.reference = Reference::Onnxruntime;
        let warnings = match self.check_outputs(Vec::new(), None).await {
            Ok(Checked { check, warnings, .. }) => {
                self.check = Check { build_error: self.check.build_error.take(), ..check };
                warnings
            }
            Err(failure) => vec![Warning::NoSecondReference(failure.cause()).into()],
        };
        self.awaits_second_reference = false;
        let is_new = |notice: &Notice| self.warnings.iter().all(|known| known.kind() != notice.kind());
        self.warnings.extend(Vec::from_iter(warnings.into_iter().filter(is_new)));
    }

    /// With `clues` it finds the agreement too.
    async fn check_outputs(&mut self, outputs: Vec<File>, clues: Option<TaskClues>) -> Result<Checked, Failure> {
        let is_plain = self.placement.is_like_a_reference() && self.options.optimizer == Optimizer::Off;
        let call = CheckOutputs { build: self.build.built.id, is_plain, reference: self.reference, clues };
        let ((checked, _), ms) = self.lab.timed(self.build.builder.call(call, outputs)).await?;
        if let Some(entry) = self.cache_entry.as_ref().filter(|_| checked.is_newly_kept) {
            // The build itself is stored already, so a failure costs only this check again.
            entry.put(&self.build.file(BuildFile::Artifact).await?).await;
        }
        self.awaits_second_reference = checked.awaits_second_reference;
        self.sound_samples = checked.sound_samples.or(self.sound_samples);
        self.phases_ms.check += ms;
        Ok(checked)
    }

    /// `quality` is on the inputs that it is timed on.
    pub fn set_quality(&mut self, quality: Option<Quality>) {
        let data = self.model.timed_on;
        self.quality = quality.map(|quality| Quality { data, real: data != Data::Synthetic, ..quality });
    }
}

impl Drop for FixedDraws<'_> {
    fn drop(&mut self) {
        self.0.seeded_slot.take().into_iter().for_each(|slot| self.0.runner.unload(slot));
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.runner.unload(self.slot);
    }
}
