//! Prepares and judges a sweep's cells, from the loaded model or from another file of its repo or its drop. Each gets a
//! worker of its own.

use std::rc::Rc;

use contract::building::{AgainstSource, BuildFile};
use contract::config::Config;
use contract::failure::Failure;
use contract::format::file_name;
use contract::inputs::InputPlan;
use contract::sweep::Cell;
use contract::tuning::Ranking;

use super::candidates::Field;
use crate::judging::Answering;
use crate::runners::Runners;
use crate::session::{Meanwhile, Session};
use crate::trial::Trial;
use crate::{Address, Examples, Lab, Model, Reviewed};

#[derive(Debug, thiserror::Error)]
enum VariantError {
    #[error("No model called {0} came with this one. Drop both together, or load this model from the Hub by its id.")]
    NotDropped(String),
    #[error("Its inputs differ in shape from the loaded model's. Load it by itself.")]
    OtherShapes,
}

pub(super) struct Source<'a> {
    model: &'a Model,
    session: Session,
    /// The unbuilt model, which answers the examples beside each cell.
    answering: Answering,
}

impl<'a> Source<'a> {
    /// Examples that cannot be used end the job, and not each of its cells.
    pub async fn open(lab: &Lab, model: &'a Rc<Model>, examples: &Examples, config: &Config) -> Result<Self, Failure> {
        let mut session = Session::open(lab, model, examples, config).await?;
        session.meanwhile = Meanwhile::Nothing;
        if let Some(exam) = &session.exam {
            exam.timed(&session.refined(&config.inputs)).await?;
        }
        Ok(Self { model, session, answering: Answering::for_many() })
    }

    /// Loaded and checked.
    pub async fn prepare(&mut self, cell: &Cell) -> Result<Trial, Failure> {
        // A cell's failure is stored, so it must not name an example.
        let unnamed = |failure| if let Failure::About(_, failure) = failure { *failure } else { failure };
        let plan = self.session.bind(&cell.config.inputs).await.map_err(unnamed)?.plan;
        let mut trial = match cell.variant() {
            None => self.session.prepare(&cell.config, &Runners::default()).await?,
            Some(file) => self.prepare_variant(file, &cell.config, &plan).await?,
        };
        trial.note_gpu_floor().await;
        Ok(trial)
    }

    pub async fn judge(&mut self, trial: &mut Trial, cell: &Cell) -> Option<Reviewed> {
        self.session.judge(trial, &mut self.answering, cell.mixed_from.is_some()).await
    }

    pub async fn rank_layers(&mut self, config: &Config, least_agreement: f64) -> Result<Ranking, Failure> {
        self.session.rank_layers(config, least_agreement).await
    }

    pub fn field(&self, config: &Config) -> Field {
        let (model, gpu) = (self.model, self.session.adapter.as_ref().ok().filter(|adapter| !adapter.software));
        Field {
            rivals: model.rivals(),
            siblings: if model.repo.is_some() { model.siblings() } else { Vec::new() },
            file_bytes: self.file_bytes(),
            modality: model.clues(config).modality,
            has_own_examples: self.session.has_own_examples(),
            has_cache: data::inputs::synthetic(&model.inputs(), &config.inputs).is_ok_and(|plan| plan.has_cache),
            has_gpu: gpu.is_some(),
            has_shader_f16: self.session.adapter.as_ref().is_ok_and(|adapter| adapter.shader_f16),
        }
    }

    pub fn file_bytes(&self) -> u64 {
        self.session.base.file_bytes
    }

    /// As the Hub lists it.
    pub fn listed_bytes(&self, file: &str) -> Option<u64> {
        self.model.repo.as_ref()?.variants.iter().find(|variant| variant.path == file)?.bytes
    }

    /// From the loaded model's drop, or from its repo at its commit.
    async fn open_variant(&self, file: &str, config: &Config) -> Result<Model, Failure> {
        let (lab, own, dropped) = (&self.session.lab, self.model.address.clone(), &self.model.dropped);
        let Some(repo) = self.model.hub() else {
            let by_name = || dropped.iter().position(|other| file_name(&other.path) == file);
            let at = dropped.iter().position(|other| other.path == file).or_else(by_name);
            let at = at.ok_or_else(|| Failure::refused(VariantError::NotDropped(file.into())))?;
            return lab.open(dropped, at).await.map_err(|refused| refused.failure);
        };
        let address = Address { file: Some(file.into()), revision: repo.commit.clone().or(own.revision), ..own };
        lab.fetch(&address.within(config)).await?.map_err(|model| Failure::refused(model.refusal).about(file))
    }

    /// On the loaded model's inputs.
    async fn prepare_variant(&self, file: &str, config: &Config, plan: &InputPlan) -> Result<Trial, Failure> {
        let model = self.open_variant(file, config).await?.into();
        let mut variant = Session::with_exam(&self.session.lab, &model, self.session.exam.clone(), config).await?;
        variant.meanwhile = Meanwhile::Nothing;
        let inputs = variant.bind(&config.inputs).await?.plan.inputs;
        if !inputs.iter().map(|input| &input.shape).eq(plan.inputs.iter().map(|input| &input.shape)) {
            return Err(Failure::refused(VariantError::OtherShapes));
        }
        let mut trial = variant.prepare(config, &Runners::default()).await?;
        // Its own check holds it to itself, which says nothing of what the variant lost.
        let outputs = trial.build.file(BuildFile::Outputs).await?;
        let from_source = self.session.builder.ask(AgainstSource(self.model.clues(config)), vec![outputs]).await?;
        let (build_error, quality) = from_source.filter(|_| inputs == plan.inputs).unzip();
        trial.report.check.build_error = build_error;
        trial.set_timed_quality(quality);
        Ok(trial)
    }
}
