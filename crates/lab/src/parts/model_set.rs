//! The models that a job runs: the one that was opened, and the other parts of its workload.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::reports::{Data, Notice, Warning, WarningKind};
use contract::settings::{Config, Scope, Workload};
use data::workloads::parts::{DECODER, ENCODER, PartSpec, WITH_PAST};
use data::workloads::{WorkloadError, decoding};

use super::{BoundModel, Session, resolve};
use crate::host::Lab;
use crate::source::{ExampleSet, Examples, Model, TokenizerClient};

/// A job's cells share one, since none can change which files its parts are.
pub(crate) struct ModelSet {
    pub lab: Lab,
    /// The subject's first.
    pub parts: Vec<(PartSpec, Session)>,
    /// Of a generation.
    pub tokenizer: Option<Rc<TokenizerClient>>,
    files: Examples,
}

/// A part whose inputs are made.
#[derive(Clone)]
pub(crate) struct BoundPart {
    pub spec: PartSpec,
    pub config: Config,
    pub model: Rc<BoundModel>,
}

impl ModelSet {
    pub async fn open(lab: &Lab, model: &Rc<Model>, files: &Examples, config: &Config) -> Result<Self, Failure> {
        let is_generation = config.work.workload == Workload::Generate;
        let tokenizer = is_generation.then(|| TokenizerClient::of(lab, model).into());
        let empty = Self { lab: lab.clone(), parts: Vec::new(), tokenizer, files: files.clone() };
        // In a generation, a decoder leaves them to its encoder.
        if is_generation && model.follows_an_encoder() {
            return empty.with_subject(model, None, config).await;
        }
        let examples = ExampleSet::of(lab, model, files, config)?.map(Rc::new);
        let idle = idle_settings(config, examples.as_ref().map(|examples| examples.data()).unwrap_or_default());
        let mut models = empty.with_subject(model, examples, config).await?;
        Rc::make_mut(&mut models.subject_mut().model).warnings.extend(idle.map(Into::into));
        Ok(models)
    }

    /// Of another file of the model, which gets the same examples and brings its own other parts.
    pub async fn open_variant(&self, variant: &Rc<Model>, config: &Config) -> Result<Self, Failure> {
        let empty = Self {
            lab: self.lab.clone(),
            parts: Vec::new(),
            tokenizer: self.tokenizer.clone(),
            files: self.files.clone(),
        };
        let mut models = empty.with_subject(variant, self.subject().model.examples.clone(), config).await?;
        let is_of_settings = |notice: &&Notice| notice.is(WarningKind::IdleSettings);
        Rc::make_mut(&mut models.subject_mut().model)
            .warnings
            .extend(self.subject().model.warnings.iter().filter(is_of_settings).cloned());
        Ok(models)
    }

    pub fn of_stand_in(session: Session) -> Self {
        Self {
            lab: session.lab.clone(),
            parts: vec![(PartSpec::default(), session)],
            tokenizer: None,
            files: Examples::default(),
        }
    }

    pub fn subject(&self) -> &Session {
        &self.parts[0].1
    }

    pub fn subject_mut(&mut self) -> &mut Session {
        &mut self.parts[0].1
    }

    /// The part that gets the user's examples, if they brought any.
    pub fn with_own_examples(&self) -> Option<&BoundModel> {
        let mut models = self.parts.iter().map(|(_, session)| &*session.model);
        models.find(|model| model.examples.as_ref().is_some_and(|examples| examples.are_own()))
    }

    /// What that part is built and bound with.
    pub fn config_of(&self, part: usize, config: &Config) -> Result<Config, Failure> {
        let (spec, session) = &self.parts[part];
        Ok(resolve::config_of(&session.model, &spec.name, part == 0, config)?)
    }

    /// Makes each part's inputs, unless it has these.
    pub async fn bind(&mut self, config: &Config) -> Result<Vec<BoundPart>, Failure> {
        let mut bound = Vec::new();
        for at in 0..self.parts.len() {
            let config = self.config_of(at, config)?;
            let (spec, session) = &mut self.parts[at];
            if at > 0 {
                self.lab.step(format!("Making inputs for {}", spec.name));
            }
            let made = session.bind(&config.inputs, None).await;
            made.map_err(|failure| if at > 0 { failure.about(&spec.path) } else { failure })?;
            bound.push(BoundPart { spec: spec.clone(), config, model: session.model.clone() });
        }
        Ok(bound)
    }

    async fn with_subject(
        mut self,
        model: &Rc<Model>,
        examples: Option<Rc<ExampleSet>>,
        config: &Config,
    ) -> Result<Self, Failure> {
        let mut specs = resolve::first_parts(model, config)?;
        self.parts.push((specs.remove(0), Session::open(&self.lab, model, examples, config).await?));
        for spec in specs {
            self.add(model, spec, config).await?;
        }
        if config.work.workload == Workload::Generate {
            self.add_parts_of_generation(model, config).await?;
        }
        Ok(self)
    }

    async fn add_parts_of_generation(&mut self, model: &Model, config: &Config) -> Result<(), Failure> {
        let own = self.parts[0].0.name.clone();
        let find = |part: &str| resolve::find(model, part, config);
        if config.work.names_file_of(&own) {
            return Err(WorkloadError::Setting("A file for the loaded part", "load that file in its place").into());
        }
        if own != DECODER {
            let missing = if own == ENCODER { WorkloadError::NoDecoder } else { WorkloadError::NoPart(DECODER) };
            self.add(model, find(DECODER)?.ok_or(missing)?, config).await?;
        }
        let decoder = self.parts[usize::from(own != DECODER)].1.model.clone();
        match (decoding::follows_an_encoder(&decoder.identity.summary), own == ENCODER) {
            (true, false) => self.add(model, find(ENCODER)?.ok_or(WorkloadError::NoPart(ENCODER))?, config).await?,
            (false, true) => return Err(WorkloadError::NoDecoder.into()),
            _ => {}
        }
        if own != WITH_PAST
            && !decoding::has_cache(&decoder.identity.summary)
            && let Some(spec) = find(WITH_PAST)?
        {
            self.add(model, spec, config).await?;
        }
        let known: Vec<String> = self.parts.iter().map(|(spec, _)| spec.name.clone()).collect();
        let unknown = config.work.parts.keys().find(|name| !known.contains(name));
        unknown.map_or(Ok(()), |name| Err(WorkloadError::NoSuchPart { name: name.clone(), known }.into()))
    }

    async fn add(&mut self, subject: &Model, spec: PartSpec, config: &Config) -> Result<(), Failure> {
        let mut model = self.lab.open_neighbour(subject, &spec.path, config).await?;
        let mut examples = None;
        if let Some(tokenizer) = &self.tokenizer {
            model = self.lab.add_companions(&model, tokenizer.companions().to_vec()).await.into();
            if spec.name == ENCODER {
                examples = ExampleSet::of(&self.lab, &model, &self.files, config)?.map(Rc::new);
            }
        }
        // What the user said of the task is about the subject's outputs.
        let config = &config.without(|name| ["task", "outputs", "pooling"].contains(&name));
        self.parts.push((spec, Session::open(&self.lab, &model, examples, config).await?));
        Ok(())
    }
}

/// The warning of settings that are for another kind of example than there is.
fn idle_settings(config: &Config, data: Data) -> Option<Warning> {
    let scoped = config.scoped(|scope| if let Scope::ForExamples(kinds) = scope { Some(kinds) } else { None });
    let idle = scoped.into_iter().filter(|(_, kinds)| data == Data::BuiltIn || !kinds.contains(&data.modality()));
    Some(Vec::from_iter(idle.map(|(name, _)| name))).filter(|names| !names.is_empty()).map(Warning::IdleSettings)
}
