//! What a job is run on.

use std::cell::Cell;
use std::rc::Rc;

use contract::building::Opened;
use contract::config::Config;
use contract::hints::{self, Hint};
use contract::job::Job;
use contract::report::{HubIdentity, ModelIdentity};
use contract::simulate::Guess;
use contract::summary::Port;
use contract::warnings::Notice;
use hub::{Refusal, Variant};
use predict::PlanError;

use crate::builder::Builder;
use crate::host::File;
use crate::runners::Runners;

#[derive(Clone)]
pub enum Subject {
    /// With the user's own inputs, if they brought any.
    Model { model: Rc<Model>, npz: Option<File> },
    /// It can only be simulated.
    Unfetched(Rc<Unfetched>),
}

/// A model that has been read.
pub struct Model {
    pub name: String,
    pub file: File,
    pub opened: Opened,
    /// Empty for a local file.
    pub address: Address,
    pub repo: Option<Repo>,
    /// About where it came from.
    pub warnings: Vec<Notice>,
    /// Its external data, in the order that the builder asked for.
    pub(crate) data: Vec<File>,
    /// The config files beside it, and what they say.
    pub(crate) configs: Vec<File>,
    pub(crate) hints: Vec<Hint>,
    pub(crate) read_ms: f64,
    pub(crate) download_ms: Option<f64>,
    /// The builder that read it, kept for the first job.
    pub(crate) reader: Cell<Option<Builder>>,
    /// Those that were started for that job.
    pub(crate) runners: Cell<Runners>,
}

/// A model that could not be fetched.
#[derive(Clone, PartialEq)]
pub struct Unfetched {
    pub name: String,
    pub address: Address,
    pub repo: Option<Repo>,
    pub refusal: Refusal,
    /// `None` where the user has to give a family and a size.
    pub guess: Option<Guess>,
    pub(crate) hints: Vec<Hint>,
}

/// The parameters that name a model.
#[derive(Clone, Default, PartialEq)]
pub struct Address {
    pub model: Option<String>,
    pub file: Option<String>,
    pub revision: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct Repo {
    pub identity: HubIdentity,
    /// Its ONNX files.
    pub variants: Vec<Variant>,
}

impl Address {
    pub fn of(config: &Config) -> Self {
        let Config { model, file, revision, .. } = config.clone();
        Self { model, file, revision }
    }

    /// `config`, naming this model.
    pub fn within(&self, config: &Config) -> Config {
        let Self { model, file, revision } = self.clone();
        Config { model, file, revision, ..config.clone() }
    }
}

impl Model {
    pub fn hub(&self) -> Option<&HubIdentity> {
        self.repo.as_ref().map(|repo| &repo.identity)
    }

    /// Frees the memory that it holds for its first job, which can read it again.
    pub fn set_aside(&self) {
        self.reader.take();
        self.runners.take();
    }

    /// Whether it was read from this file.
    pub fn uses(&self, file: &File) -> bool {
        self.file == *file || self.data.contains(file) || self.configs.contains(file)
    }

    /// With what its config files say.
    pub fn inputs(&self) -> Vec<Port> {
        hints::added(&self.opened.summary.inputs, &self.hints)
    }

    /// The paths of its other precisions in its repo.
    pub fn siblings(&self) -> Vec<String> {
        let Some((repo, own)) = self.repo.as_ref().zip(self.hub().and_then(hub::variant_of)) else { return Vec::new() };
        let siblings = repo.variants.iter().filter(|other| other.part == own.part && other.path != own.path);
        siblings.map(|variant| variant.path.clone()).collect()
    }

    pub fn identity(&self) -> ModelIdentity {
        let Opened { hash, summary, .. } = &self.opened;
        ModelIdentity {
            name: self.name.clone(),
            hash: hash.clone(),
            hub: self.hub().cloned(),
            summary: summary.clone(),
        }
    }
}

impl Unfetched {
    pub fn corrected(&self, config: &Config) -> Result<Guess, PlanError> {
        predict::corrected(self.guess.as_ref(), config.simulate.as_deref())
    }
}

impl Subject {
    pub fn name(&self) -> &str {
        match self {
            Self::Model { model, .. } => &model.name,
            Self::Unfetched(model) => &model.name,
        }
    }

    pub fn address(&self) -> &Address {
        match self {
            Self::Model { model, .. } => &model.address,
            Self::Unfetched(model) => &model.address,
        }
    }

    pub fn repo(&self) -> Option<&Repo> {
        match self {
            Self::Model { model, .. } => model.repo.as_ref(),
            Self::Unfetched(model) => model.repo.as_ref(),
        }
    }

    /// For a simulation, those that its export would declare. `None` while nothing is known of it.
    pub fn inputs(&self, config: &Config) -> Option<Vec<Port>> {
        match self {
            Self::Model { model, .. } => Some(model.inputs()),
            Self::Unfetched(model) => Some(predict::ports(&model.corrected(config).ok()?.architecture, &model.hints)),
        }
    }

    /// Tells this subject from others: a model's hash, or else its address.
    pub fn identity(&self) -> &str {
        match self {
            Self::Model { model, .. } => &model.opened.hash,
            Self::Unfetched(model) => model.address.model.as_deref().unwrap_or_default(),
        }
    }

    /// Whether the sizes, values and modules of `job` hold for this subject. They were set for the one whose
    /// [identity](Subject::identity) is `set_for`, or by a link, for whichever comes first.
    pub fn inherits(&self, job: &Job, set_for: Option<&str>) -> bool {
        // A simulation's axes are a guess at the real model's, and at those of a corrected architecture.
        let fits = |ports: Vec<Port>| data::inputs::synthetic(&ports, &job.config.inputs).is_ok();
        match set_for {
            None => true,
            Some(earlier) if Some(earlier) == self.address().model.as_deref() => {
                self.inputs(&job.config).is_none_or(fits)
            }
            Some(earlier) => earlier == self.identity(),
        }
    }
}
