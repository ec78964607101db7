//! A model in a builder, with its inputs. When the builder crashes, the session starts another.

use std::rc::Rc;

use call::Crash;
use contract::protocol::builder::{
    Bind, Bound, Cut, OpenStandIn, Opened, Round, RoundingProgress, SetCalibrationData, SetRoundingData, Texts,
};
use contract::protocol::clues::TaskClues;
use contract::protocol::{Failure, Footprint, UserError};
use contract::reports::simulate::StandIn;
use contract::reports::{
    Adapter, Axis, AxisRole, Data, Environment, ModelIdentity, Notice, Phases, Remedy, Warning, WarningKind,
};
use contract::settings::{BuildOptions, Config, InputSettings};

use crate::host::{Builder, File, Lab, Reader};
use crate::source::{ExampleSet, Model};

#[derive(Debug, thiserror::Error)]
enum NoExamples {
    #[error("int8-static is calibrated on your examples, and there are none. int8 needs none.")]
    ForRanges,
    #[error("rounding=calibrated needs examples for this model, and there are none. rounding=nearest needs none.")]
    ForRounding,
}

impl UserError for NoExamples {
    fn remedy(&self) -> Option<Remedy> {
        Some(Remedy::AddExamples)
    }
}

pub(crate) struct Session {
    pub lab: Lab,
    pub builder: Builder,
    pub adapter: Result<Adapter, String>,
    /// As of the last binding.
    pub model: Rc<BoundModel>,
    /// The inputs that builds are calibrated on, and layers measured on.
    pub calibration: Vec<File>,
    /// `None` where no part of its workload has any.
    pub rounding: Option<RoundingData>,
    /// For each fp16 build that they were sought for, the values that are too large for it on an example.
    pub large_values: Vec<(BuildOptions, Vec<String>)>,
    /// Whether ONNX Runtime has refused a shape that the model declares.
    pub doubts_shapes: bool,
    origin: Origin,
    binding: Option<Binding>,
    /// Whether the builder must be replaced before the next build, since it gave up the trace for the last.
    is_stale: bool,
}

/// What a part's rounding is calibrated on.
pub(crate) struct RoundingData {
    /// Those of the subject's inputs, when it was collected.
    pub settings: InputSettings,
    pub feeds: Vec<File>,
    pub texts: Option<Texts>,
}

/// A model as it came, and what is known of it at some inputs.
#[derive(Clone, Default)]
pub(crate) struct BoundModel {
    /// Neither of these for a stand-in, whose answers mean nothing.
    pub source: Option<Rc<Model>>,
    pub clues: Option<TaskClues>,
    /// They may be those of another file of the model.
    pub examples: Option<Rc<ExampleSet>>,
    pub identity: ModelIdentity,
    pub file_bytes: u64,
    pub footprint: Footprint,
    pub environment: Environment,
    /// Those that hold at any inputs.
    pub warnings: Vec<Notice>,
    pub settings: InputSettings,
    pub bound: Bound,
    pub timed_on: Data,
    /// Of the sound file that fills the inputs.
    pub sound_seconds: Option<f64>,
    pub phases_ms: Phases,
}

enum Origin {
    Model(Rc<Model>),
    StandIn(StandIn),
}

/// All that another builder needs to take this one's place.
#[derive(Clone, Default)]
struct Binding {
    settings: InputSettings,
    /// In place of the timed example.
    feeds: Option<File>,
    trace_crash: Option<Crash>,
    cut: Vec<String>,
}

impl Session {
    pub async fn open(
        lab: &Lab,
        model: &Rc<Model>,
        examples: Option<Rc<ExampleSet>>,
        config: &Config,
    ) -> Result<Self, Failure> {
        // A benchmark has taken them by now, and no other job has a use for them.
        model.runners.take();
        let (builder, read) = match model.reader.take().filter(|builder| !builder.has_crashed()) {
            Some(builder) => (builder, model.read_ms),
            None => read_again(lab, model).await?,
        };
        let no_source = model.converted().and_then(|own| own.rounded_to).map(|to| Warning::NoSource(to).into());
        let unbound = BoundModel {
            source: Some(model.clone()),
            clues: Some(model.clues(config)),
            examples,
            identity: model.identity(),
            file_bytes: model.opened.file_bytes,
            footprint: model.opened.footprint,
            warnings: model.warnings.iter().cloned().chain(no_source).collect(),
            phases_ms: Phases { download: model.download_ms, read, ..Phases::default() },
            ..BoundModel::default()
        };
        Ok(Self::new(lab, builder, Origin::Model(model.clone()), unbound).await)
    }

    /// `builder` keeps the builds that it has made of other stand-ins.
    pub async fn of_stand_in(lab: &Lab, builder: &Builder, name: &str, stand_in: &StandIn) -> Result<Self, Failure> {
        let Opened { hash, file_bytes, summary, .. } = builder.ask(OpenStandIn(stand_in.clone())).await?;
        let identity = ModelIdentity { name: name.into(), hash, summary, ..ModelIdentity::default() };
        let unbound = BoundModel { identity, file_bytes, ..BoundModel::default() };
        Ok(Self::new(lab, builder.clone(), Origin::StandIn(stand_in.clone()), unbound).await)
    }

    async fn new(lab: &Lab, builder: Builder, origin: Origin, model: BoundModel) -> Self {
        let adapter = lab.host.adapter().await;
        let environment = Environment { adapter: adapter.clone().ok(), ..lab.host.environment() };
        let model = BoundModel { environment, ..model }.into();
        Self {
            lab: lab.clone(),
            builder,
            adapter,
            model,
            calibration: Vec::new(),
            rounding: None,
            large_values: Vec::new(),
            doubts_shapes: false,
            origin,
            binding: None,
            is_stale: false,
        }
    }

    pub fn refined(&self, settings: &InputSettings) -> InputSettings {
        self.model.identity.hub.as_ref().map_or(settings.clone(), |repo| hub::refine(repo, settings))
    }

    /// Makes the inputs for the builds from here on, or takes `feeds` for them, and traces the source on them. If that
    /// crashes the builder, another goes on with no trace.
    pub async fn bind(&mut self, settings: &InputSettings, feeds: Option<File>) -> Result<(), Failure> {
        let mut binding = Binding { settings: self.refined(settings), feeds, ..Binding::default() };
        self.binding.take_if(|known| known.settings != binding.settings || known.feeds != binding.feeds);
        self.revive().await?;
        if self.binding.is_none() {
            match self.make_inputs(&binding).await {
                Err(Failure::BuilderCrashed(crash)) => binding = self.start_untraced(binding, crash).await?,
                made => made?,
            }
            self.binding = Some(binding);
        }
        Ok(())
    }

    /// Lets these modules be built.
    pub async fn cut(&mut self, paths: &[String]) -> Result<(), Failure> {
        self.binding.iter_mut().for_each(|binding| binding.cut.clear());
        self.revive().await?;
        self.builder.ask(Cut(paths.to_vec())).await?;
        self.binding.iter_mut().for_each(|binding| binding.cut = paths.to_vec());
        Ok(())
    }

    pub fn large_values_for(&self, export: &BuildOptions) -> Option<&[String]> {
        let graph = |own: &BuildOptions| (own.optimize, own.opset, own.precision());
        self.large_values.iter().find(|(own, _)| graph(own) == graph(export)).map(|(_, values)| values.as_slice())
    }

    pub async fn send_calibration(&self) -> Result<(), Failure> {
        let feeds = Some(self.calibration.clone()).filter(|feeds| !feeds.is_empty()).ok_or(NoExamples::ForRanges)?;
        self.builder.call(SetCalibrationData, feeds).await.map(drop)
    }

    pub async fn send_rounding_data(&self) -> Result<(), Failure> {
        let RoundingData { feeds, texts, .. } = self.rounding.as_ref().ok_or(NoExamples::ForRounding)?;
        self.builder.call(SetRoundingData(texts.clone()), feeds.clone()).await.map(drop)
    }

    /// A build would do this by itself, with no word of its progress.
    pub async fn round(&self, export: &BuildOptions) -> Result<(), Failure> {
        while let Some(progress) = self.builder.ask(Round(export.clone())).await? {
            let show = |doing: &str, done: usize, of: usize, what: &str| {
                self.lab.progress(format!("{doing}: {done} of {of} {what}"), Some(done as f64 / of as f64))
            };
            match progress {
                RoundingProgress::Tokens(done, of) => show("Writing text to calibrate on", done, of, "tokens"),
                RoundingProgress::Activations => self.lab.progress("Measuring the activations", None),
                RoundingProgress::Layers(done, of) => show("Rounding", done, of, "layers"),
            }
        }
        Ok(())
    }

    /// Replaces a builder that has crashed, or is stale, by one in the state that it should be in.
    pub async fn revive(&mut self) -> Result<(), Failure> {
        if !self.builder.has_crashed() && !self.is_stale {
            return Ok(());
        }
        self.restart().await?;
        let Some(binding) = self.binding.take() else { return Ok(()) };
        self.make_inputs(&binding).await?;
        if !binding.cut.is_empty() {
            self.builder.ask(Cut(binding.cut.clone())).await?;
        }
        self.binding = Some(binding);
        Ok(())
    }

    /// After a build or its reference has crashed the builder: goes on with no trace, until the next
    /// [`Session::revive`]. Returns whether there was a trace to do without.
    pub async fn give_up_trace(&mut self, crash: &Crash) -> Result<bool, Failure> {
        if let Some(binding) = self.binding.clone().filter(|binding| binding.trace_crash.is_none()) {
            self.start_untraced(binding, crash.clone()).await?;
            self.is_stale = true;
        }
        Ok(self.is_stale)
    }

    pub fn is_traced(&self) -> bool {
        !self.is_stale && self.model.bound.is_traced
    }

    async fn start_untraced(&mut self, binding: Binding, crash: Crash) -> Result<Binding, Failure> {
        self.lab.note(format!("Going on without a trace, since its worker {crash}"));
        self.restart().await?;
        let binding = Binding { trace_crash: Some(crash), ..binding };
        self.make_inputs(&binding).await.map(|()| binding)
    }

    async fn restart(&mut self) -> Result<(), Failure> {
        self.builder = match &self.origin {
            Origin::Model(model) => read_again(&self.lab, model).await?.0,
            Origin::StandIn(stand_in) => {
                Self::of_stand_in(&self.lab, &self.lab.spawn_builder()?, "", stand_in).await?.builder
            }
        };
        self.is_stale = false;
        Ok(())
    }

    async fn make_inputs(&mut self, Binding { settings, feeds, trace_crash, .. }: &Binding) -> Result<(), Failure> {
        let mut model = BoundModel { settings: settings.clone(), ..BoundModel::clone(&self.model) };
        let mut arrays = feeds.clone();
        let mut is_unpacked = feeds.is_some();
        if let Some(examples) = self.model.examples.as_ref().filter(|_| feeds.is_none()) {
            let timed = examples.timed(settings).await?;
            model.timed_on = if timed.is_some() { examples.data() } else { Data::Synthetic };
            model.sound_seconds = timed.as_ref().and_then(|timed| timed.seconds);
            is_unpacked = timed.as_ref().is_some_and(|timed| timed.shapes.is_some());
            arrays = timed.map(|timed| timed.file);
        }
        let hints = model.source.as_ref().map(|source| source.hints.clone()).unwrap_or_default();
        let bind = Bind { settings: settings.clone(), hints, is_unpacked, trace_crash: trace_crash.clone() };
        ((model.bound, _), model.phases_ms.trace) =
            self.lab.timed(self.builder.call(bind, Vec::from_iter(arrays))).await?;
        if let Some(examples) =
            self.model.examples.as_ref().filter(|_| model.timed_on == Data::Images && feeds.is_none())
            && examples.evaluator().await?.info.is_size_guessed
        {
            mark_sides_as_guessed(&mut model.bound, settings);
        }
        self.model = model.into();
        Ok(())
    }
}

/// An image's array has its sizes, but they are only as good as the recipe that made it.
fn mark_sides_as_guessed(Bound { plan, warnings, .. }: &mut Bound, settings: &InputSettings) {
    let is_set = |axis: &Axis| settings.dims.contains_key(&axis.name) || !settings.shapes.is_empty();
    for axis in plan.axes.iter_mut().filter(|axis| axis.role == AxisRole::Side && !is_set(axis)) {
        axis.guessed = true;
    }
    warnings.retain(|warning| !warning.is(WarningKind::GuessedSizes));
    warnings.extend(
        Some(plan.guesses()).filter(|sizes| !sizes.is_empty()).map(|sizes| Warning::GuessedSizes(sizes).into()),
    );
}

async fn read_again(lab: &Lab, model: &Model) -> Result<(Builder, f64), Failure> {
    let (builder, _, read_ms) = Reader::read(lab, &model.name, &model.file, &model.data).await?.finish();
    Ok((builder, read_ms))
}
