//! A model in a builder, with its inputs. When the builder crashes, the session starts another.

use std::rc::Rc;

use call::Crash;
use contract::protocol::builder::{Bind, Bound, Cut, OpenStandIn, Opened};
use contract::protocol::clues::TaskClues;
use contract::protocol::{Failure, Footprint};
use contract::reports::simulate::StandIn;
use contract::reports::{Adapter, Environment, Memory, ModelIdentity, Port, Report, SCHEMA, Warning};
use contract::settings::{Config, InputSettings};
use futures::future::OptionFuture;
use hub::ModelReader;

use crate::builder::Builder;
use crate::exam::{Exam, idle_settings};
use crate::loading::Loading;
use crate::work::{Ensemble, takes_examples};
use crate::{Examples, Lab, Model, Reader};

/// What the builder does on another core while an engine loads, which would else lengthen the wait.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Meanwhile {
    /// Where loads are set beside each other, nothing may slow one.
    Nothing,
    /// It stores the build, and runs its reference.
    Chores,
    /// It copies out the whole model's file too.
    ChoresAndDownload,
}

pub(crate) struct Session {
    pub lab: Lab,
    pub builder: Builder,
    /// What the reports of this model at the bound inputs have in common.
    pub base: Report,
    pub adapter: Result<Adapter, String>,
    /// Of the source.
    pub footprint: Footprint,
    pub meanwhile: Meanwhile,
    /// For the next trial, and made before the inputs were.
    pub ahead: Option<Loading>,
    pub exam: Option<Rc<Exam>>,
    /// `None` for a stand-in, whose answers mean nothing.
    pub clues: Option<TaskClues>,
    /// Where a run is more than one inference.
    pub ensemble: Option<Box<Ensemble>>,
    /// The outputs that are carried to inputs.
    pub resident: Vec<String>,
    /// Of the sound file that fills the bound inputs.
    pub heard_seconds: Option<f64>,
    idle_settings: Option<Warning>,
    origin: Origin,
    binding: Option<Binding>,
    /// Whether the builder does without the trace for the sake of one build, which others may not need.
    is_borrowed: bool,
}

enum Origin {
    Model(Rc<Model>),
    StandIn(StandIn),
}

/// All that another builder needs to take this one's place.
#[derive(Clone)]
struct Binding {
    settings: InputSettings,
    trace_crash: Option<Crash>,
    cut: Vec<String>,
    bound: Bound,
}

impl Session {
    pub async fn open(lab: &Lab, model: &Rc<Model>, examples: &Examples, config: &Config) -> Result<Self, Failure> {
        let exam = if takes_examples(model, config) { Exam::of(lab, model, examples, config)? } else { None };
        let session = Self::with_exam(lab, model, exam.map(Rc::new), config).await?;
        Ok(Self { ensemble: Ensemble::of(model, examples, config), ..session })
    }

    /// `exam` may be that of another file of the model.
    pub async fn with_exam(
        lab: &Lab,
        model: &Rc<Model>,
        exam: Option<Rc<Exam>>,
        config: &Config,
    ) -> Result<Self, Failure> {
        // A benchmark has taken them by now, and no other job has a use for them.
        model.runners.take();
        let (builder, read_ms) = match model.reader.take().filter(|builder| !builder.has_crashed()) {
            Some(builder) => (builder, model.read_ms),
            None => read_again(lab, model).await?,
        };
        let origin = Origin::Model(model.clone());
        let file_bytes = model.opened.file_bytes;
        let mut session = Self::new(lab, builder, origin, model.identity(), file_bytes).await;
        session.base.phases_ms.download = model.download_ms;
        session.base.phases_ms.read = read_ms;
        session.idle_settings =
            idle_settings(&config.examples, exam.as_ref().map(|exam| exam.data()).unwrap_or_default())
                .filter(|_| takes_examples(model, config));
        session.exam = exam;
        session.clues = Some(model.clues(config));
        session.footprint = model.opened.footprint;
        Ok(session)
    }

    /// `builder` keeps the builds that it has made of other stand-ins.
    pub async fn of_stand_in(lab: &Lab, builder: &Builder, name: &str, stand_in: &StandIn) -> Result<Self, Failure> {
        let Opened { hash, file_bytes, summary, .. } = builder.ask(OpenStandIn(stand_in.clone()), Vec::new()).await?;
        let model = ModelIdentity { name: name.into(), hash, hub: None, summary };
        Ok(Self::new(lab, builder.clone(), Origin::StandIn(stand_in.clone()), model, file_bytes).await)
    }

    async fn new(lab: &Lab, builder: Builder, origin: Origin, model: ModelIdentity, file_bytes: u64) -> Self {
        let adapter = lab.host.adapter().await;
        let environment = Environment { adapter: adapter.clone().ok(), ..lab.host.environment() };
        let memory = Memory::estimated(file_bytes);
        let base = Report { schema: SCHEMA, file_bytes, memory, model, environment, ..Report::default() };
        let (footprint, exam, clues, ensemble, resident, heard_seconds, idle_settings, binding) = Default::default();
        let meanwhile = Meanwhile::Chores;
        Self {
            lab: lab.clone(),
            builder,
            base,
            adapter,
            footprint,
            meanwhile,
            ahead: None,
            origin,
            exam,
            clues,
            ensemble,
            resident,
            heard_seconds,
            idle_settings,
            binding,
            is_borrowed: false,
        }
    }

    /// Makes the inputs for the trials prepared from here on, and traces the source on them. If that crashes the
    /// builder, another goes on with no trace.
    pub async fn bind(&mut self, settings: &InputSettings) -> Result<Bound, Failure> {
        let settings = self.refined(settings);
        self.binding.take_if(|binding| binding.settings != settings);
        self.revive().await?;
        if let Some(binding) = &self.binding {
            return Ok(binding.bound.clone());
        }
        let (bound, trace_crash) = match self.make_inputs(&settings, None).await {
            Err(Failure::BuilderCrashed(crash)) => (self.start_untraced(&settings, &crash).await?, Some(crash)),
            bound => (bound?, None),
        };
        self.binding = Some(Binding { settings, trace_crash, cut: Vec::new(), bound: bound.clone() });
        Ok(bound)
    }

    pub fn refined(&self, settings: &InputSettings) -> InputSettings {
        self.base.model.hub.as_ref().map_or(settings.clone(), |repo| hub::refine(repo, settings))
    }

    /// With what its config files say. `None` for a stand-in.
    pub fn ports(&self) -> Option<Vec<Port>> {
        if let Origin::Model(model) = &self.origin { Some(model.inputs()) } else { None }
    }

    pub fn has_tokenizer(&self) -> bool {
        matches!(&self.origin, Origin::Model(model) if model.has_tokenizer())
    }

    pub fn is_traced(&self) -> bool {
        !self.is_borrowed && self.binding.as_ref().is_some_and(|binding| binding.bound.is_traced)
    }

    /// Lets trials be prepared of these modules.
    pub async fn cut(&mut self, paths: &[String]) -> Result<(), Failure> {
        self.binding.iter_mut().for_each(|binding| binding.cut.clear());
        self.revive().await?;
        self.builder.ask(Cut(paths.to_vec()), Vec::new()).await?;
        self.binding.iter_mut().for_each(|binding| binding.cut = paths.to_vec());
        Ok(())
    }

    /// Replaces a builder that has crashed, or was borrowed, by one in the state that it should be in.
    pub async fn revive(&mut self) -> Result<(), Failure> {
        if !self.builder.has_crashed() && !self.is_borrowed {
            return Ok(());
        }
        self.restart().await?;
        let Some(Binding { settings, trace_crash, cut, .. }) = self.binding.take() else { return Ok(()) };
        let bound = self.make_inputs(&settings, trace_crash.clone()).await?;
        if !cut.is_empty() {
            self.builder.ask(Cut(cut.clone()), Vec::new()).await?;
        }
        self.binding = Some(Binding { settings, trace_crash, cut, bound });
        Ok(())
    }

    /// After a build or its reference has crashed the builder: goes on with no trace, until the next
    /// [`Session::revive`]. Returns whether there was a trace to do without.
    pub async fn borrow_untraced(&mut self, crash: &Crash) -> Result<bool, Failure> {
        let Some(binding) = self.binding.clone().filter(|binding| binding.trace_crash.is_none()) else {
            return Ok(false);
        };
        self.start_untraced(&binding.settings, crash).await?;
        self.is_borrowed = true;
        Ok(true)
    }

    async fn start_untraced(&mut self, settings: &InputSettings, crash: &Crash) -> Result<Bound, Failure> {
        self.lab.note(format!("Going on without a trace, since its worker {crash}"));
        self.restart().await?;
        self.make_inputs(settings, Some(crash.clone())).await
    }

    async fn restart(&mut self) -> Result<(), Failure> {
        self.builder = match &self.origin {
            Origin::Model(model) => read_again(&self.lab, model).await?.0,
            Origin::StandIn(stand_in) => {
                let builder = Builder::spawn(&*self.lab.host)?;
                builder.ask(OpenStandIn(stand_in.clone()), Vec::new()).await?;
                builder
            }
        };
        self.is_borrowed = false;
        Ok(())
    }

    async fn make_inputs(&mut self, settings: &InputSettings, trace_crash: Option<Crash>) -> Result<Bound, Failure> {
        let hints = if let Origin::Model(model) = &self.origin { model.hints.clone() } else { Vec::new() };
        let timed =
            OptionFuture::from(self.exam.as_ref().map(|exam| exam.timed(settings))).await.transpose()?.flatten();
        self.base.timed_on = Some(timed.as_ref().and(self.exam.as_ref()).map(|exam| exam.data()).unwrap_or_default());
        self.heard_seconds = timed.as_ref().and_then(|timed| timed.seconds);
        let is_unpacked = timed.as_ref().is_some_and(|timed| timed.shapes.is_some());
        let bind = Bind { settings: settings.clone(), hints, is_unpacked, trace_crash };
        let (bound, trace_ms) =
            self.lab.timed(self.builder.ask(bind, Vec::from_iter(timed.map(|timed| timed.file)))).await?;
        self.base.inputs = bound.plan.clone();
        self.base.work = bound.work.clone();
        self.base.warnings = bound.warnings.clone();
        self.base.phases_ms.trace = trace_ms;
        if let Origin::Model(model) = &self.origin {
            self.base.warnings.extend(model.warnings.iter().cloned().chain(self.idle_settings.clone().map(Into::into)));
        }
        Ok(bound)
    }
}

async fn read_again(lab: &Lab, model: &Model) -> Result<(Builder, f64), Failure> {
    let reader = Reader::new(lab)?;
    reader.parse(&model.name, &model.file).await?;
    reader.open(&model.data).await?;
    let (builder, _, read_ms) = reader.finish();
    Ok((builder, read_ms))
}
