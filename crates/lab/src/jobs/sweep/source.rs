//! Prepares and judges a sweep's cells, from the loaded model or from another file of its repo or its drop. Each gets a
//! worker of its own.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::{AgainstSource, BuildFile};
use contract::reports::{Cell, InputPlan, Ranking};
use contract::settings::{Config, Workload};

use super::candidates::Field;
use crate::judging::Answering;
use crate::runners::Runners;
use crate::session::{Meanwhile, Session};
use crate::trial::Trial;
use crate::work::Manner;
use crate::{Examples, Lab, Model, Reviewed};

#[derive(Debug, thiserror::Error)]
enum VariantError {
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
        session.ensemble.iter_mut().for_each(|ensemble| ensemble.manner = Manner::Interleaved);
        if let Some(exam) = &session.exam {
            exam.timed(&session.refined(&session.own_config(config)?.inputs)).await?;
        }
        Ok(Self { model, session, answering: Answering::for_many() })
    }

    /// Loaded and checked.
    pub async fn prepare(&mut self, cell: &Cell) -> Result<Trial, Failure> {
        // A cell's failure is stored, so it must not name an example.
        let unnamed = |failure| if let Failure::About(_, failure) = failure { *failure } else { failure };
        let plan = self.session.bind(&self.session.own_config(&cell.config)?.inputs).await.map_err(unnamed)?.plan;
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
        let model = self.model;
        let gpu = self.session.adapter.as_ref().ok().filter(|adapter| !adapter.software);
        Field {
            rivals: model.rivals(config.work.workload),
            siblings: if model.repo.is_some() && config.work.workload != Workload::Pipeline {
                model.siblings()
            } else {
                Vec::new()
            },
            file_bytes: self.file_bytes(),
            modality: model.clues(config).modality,
            has_own_examples: self.session.has_own_examples() && !config.work.is_whole(),
            has_cache: data::inputs::synthetic(&model.inputs(), &config.inputs).is_ok_and(|plan| plan.has_cache)
                || config.work.workload == Workload::Generate,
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

    /// On the loaded model's inputs.
    async fn prepare_variant(&self, file: &str, config: &Config, plan: &InputPlan) -> Result<Trial, Failure> {
        let model = self.session.lab.open_neighbour(self.model, file, config).await?;
        let mut variant = Session::with_exam(&self.session.lab, &model, self.session.exam.clone(), config).await?;
        variant.meanwhile = Meanwhile::Nothing;
        variant.ensemble = self.session.ensemble.as_ref().map(|ensemble| ensemble.for_variant(&model));
        let inputs = variant.bind(&self.session.own_config(config)?.inputs).await?.plan.inputs;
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
