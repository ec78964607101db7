//! What a job is run on.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::reports::simulate::Guess;
use contract::reports::{Hint, Port};
use contract::settings::{Config, Job};
use hub::Refusal;
use predict::PlanError;

use super::{Address, Examples, Model, Repo};

#[derive(Clone)]
pub enum Subject {
    Model {
        model: Rc<Model>,
        examples: Examples,
    },
    /// It can only be simulated.
    Unfetched(Rc<Unfetched>),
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

impl Unfetched {
    /// Why it could not be fetched, and what to do about it.
    pub fn reason(&self) -> String {
        Failure::from(self.refusal.clone()).to_string()
    }

    pub fn corrected(&self, config: &Config) -> Result<Guess, PlanError> {
        predict::corrected(self.guess.as_ref(), config.correction())
    }
}

impl Subject {
    pub fn model(&self) -> Option<&Rc<Model>> {
        if let Self::Model { model, .. } = self { Some(model) } else { None }
    }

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
