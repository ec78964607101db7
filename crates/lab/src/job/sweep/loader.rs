//! Loads and scores a sweep's cells, from the open model or from another file of its repo or its drop. Each gets a
//! worker of its own.

use std::rc::Rc;

use contract::protocol::builder::{AgainstSource, BuildFile};
use contract::protocol::{Failure, UserError};
use contract::reports::{Cell, InputPlan, Ranking};
use contract::settings::{Config, Workload};

use super::candidates::SearchContext;
use crate::analysis::agreement::{self, SourceTrial};
use crate::analysis::{calibration, overflow, ranking, sensitivity};
use crate::host::{Lab, Runners};
use crate::parts::{ModelSet, RunPurpose};
use crate::source::{Examples, Model};
use crate::trial::{Trial, TrialLoader};

#[derive(Debug, thiserror::Error)]
#[error("Its inputs differ in shape from the loaded model's. Load it by itself.")]
struct OtherShapes;

impl UserError for OtherShapes {}

pub(super) struct CellLoader<'a> {
    model: &'a Model,
    models: ModelSet,
    source: SourceTrial,
}

async fn load(models: &mut ModelSet, source: &mut SourceTrial, config: &Config) -> Result<Trial, Failure> {
    calibration::prepare_for(models, source, config).await?;
    overflow::prepare_for(models, source, config).await?;
    let mut trial = TrialLoader::new(models, &Runners::default(), RunPurpose::Comparison).load(config).await?;
    // A cell that is wrong is not worth timing.
    trial.ask_second_reference().await;
    Ok(trial)
}

impl<'a> CellLoader<'a> {
    /// Examples that cannot be used end the job, and not each of its cells.
    pub async fn open(lab: &Lab, model: &'a Rc<Model>, examples: &Examples, config: &Config) -> Result<Self, Failure> {
        let models = ModelSet::open(lab, model, examples, config).await?;
        if let Some(examples) = &models.subject().model.examples {
            examples.timed(&models.subject().refined(&models.config_of(0, config)?.inputs)).await?;
        }
        Ok(Self { model, models, source: SourceTrial::for_many_builds() })
    }

    pub async fn load(&mut self, cell: &Cell) -> Result<Trial, Failure> {
        // A cell's failure is stored, so it must not name an example.
        let bound = self.models.bind(&cell.config).await.map_err(Failure::unnamed)?;
        let mut trial = match cell.variant() {
            None => load(&mut self.models, &mut self.source, &cell.config).await?,
            Some(file) => Box::pin(self.load_variant(file, &cell.config, &bound[0].model.bound.plan)).await?,
        };
        trial.note_gpu_floor().await;
        Ok(trial)
    }

    pub async fn score(&mut self, trial: &mut Trial, cell: &Cell) {
        agreement::measure(&mut self.models, &mut self.source, trial, cell.mixed_from.is_some()).await
    }

    pub async fn rank(&mut self, config: &Config, least_agreement: f64) -> Result<Vec<Ranking>, Failure> {
        Box::pin(ranking::rank(&mut self.models, &mut self.source, config, least_agreement)).await
    }

    pub async fn measure_sensitivity(&mut self, config: &Config) -> Result<Vec<Ranking>, Failure> {
        Box::pin(sensitivity::measure(&mut self.models, &mut self.source, config)).await
    }

    pub fn context(&self, config: &Config) -> SearchContext {
        let model = self.model;
        let workload = config.work.workload;
        let adapter = self.models.subject().adapter.as_ref().ok();
        let has_cache = data::inputs::synthetic(&model.inputs(), &config.inputs).is_ok_and(|plan| plan.has_cache);
        SearchContext {
            rivals: model.rivals(workload),
            siblings: if model.repo.is_some() && workload != Workload::Pipeline {
                model.siblings()
            } else {
                Vec::new()
            },
            file_bytes: self.file_bytes(),
            examples: self.models.with_own_examples().and_then(|model| Some(model.clues.as_ref()?.modality)),
            has_cache: has_cache || workload == Workload::Generate,
            has_gpu: adapter.is_some_and(|adapter| !adapter.software),
            has_shader_f16: adapter.is_some_and(|adapter| adapter.shader_f16),
            own_ort: self.models.lab.host.own_ort(),
        }
    }

    /// Of all the parts.
    pub fn file_bytes(&self) -> u64 {
        self.models.parts.iter().map(|(_, session)| session.model.file_bytes).sum()
    }

    /// As the Hub lists it.
    pub fn listed_bytes(&self, file: &str) -> Option<u64> {
        self.model.repo.as_ref()?.variants.iter().find(|variant| variant.path == file)?.bytes
    }

    /// On the loaded model's inputs.
    async fn load_variant(&self, file: &str, config: &Config, plan: &InputPlan) -> Result<Trial, Failure> {
        let model = self.models.lab.open_neighbour(self.model, file, config).await?;
        let mut variant = self.models.open_variant(&model, config).await?;
        let inputs = variant.bind(config).await?[0].model.bound.plan.inputs.clone();
        if !inputs.iter().map(|input| &input.shape).eq(plan.inputs.iter().map(|input| &input.shape)) {
            return Err(OtherShapes.into());
        }
        let mut trial = load(&mut variant, &mut SourceTrial::default(), config).await?;
        // Its own check holds it to itself, which says nothing of what the variant lost.
        let part = &mut trial.parts[0];
        let outputs = part.build.file(BuildFile::Outputs).await?;
        let (from_source, _) =
            self.models.subject().builder.call(AgainstSource(self.model.clues(config)), vec![outputs]).await?;
        let (build_error, quality) = from_source.filter(|_| inputs == plan.inputs).unzip();
        part.set_quality(quality);
        part.check.build_error.clone_from(&build_error);
        trial.check.build_error = build_error;
        Ok(trial)
    }
}
