//! Prepares a sweep's cells, from the loaded model or from another file of its repo. Each gets a worker of its own.

use std::rc::Rc;

use contract::building::{AgainstSource, BuildFile};
use contract::config::Config;
use contract::failure::Failure;
use contract::inputs::InputPlan;
use contract::sweep::Cell;

use crate::host::File;
use crate::runners::Runners;
use crate::session::{Meanwhile, Session};
use crate::trial::Trial;
use crate::{Address, Lab, Model};

#[derive(Debug, thiserror::Error)]
enum VariantError {
    #[error("Only a model from the Hub has other files. Leave file out, or load this model by its id.")]
    NoRepo,
    #[error("Its inputs differ in shape from the loaded model's. Load it by itself.")]
    OtherShapes,
}

pub(super) struct Source<'a> {
    model: &'a Model,
    npz: &'a Option<File>,
    session: Session,
}

impl<'a> Source<'a> {
    pub async fn open(lab: &Lab, model: &'a Rc<Model>, npz: &'a Option<File>) -> Result<Self, Failure> {
        Ok(Self { model, npz, session: undisturbed(lab, model, npz).await? })
    }

    /// Loaded and checked.
    pub async fn prepare(&mut self, cell: &Cell) -> Result<Trial, Failure> {
        let plan = self.session.bind(&cell.config.inputs).await?.plan;
        let mut trial = match cell.variant() {
            None => self.session.prepare(&cell.config, &Runners::default()).await?,
            Some(file) => self.prepare_variant(file, &cell.config, &plan).await?,
        };
        trial.note_gpu_floor().await;
        Ok(trial)
    }

    /// At the loaded model's commit, and on its inputs.
    async fn prepare_variant(&self, file: &str, config: &Config, plan: &InputPlan) -> Result<Trial, Failure> {
        let (lab, own) = (&self.session.lab, self.model.address.clone());
        let repo = self.model.hub().ok_or(VariantError::NoRepo).map_err(Failure::refused)?;
        let address = Address { file: Some(file.into()), revision: repo.commit.clone().or(own.revision), ..own };
        let model =
            lab.fetch(&address.within(config)).await?.map_err(|model| Failure::refused(model.refusal).about(file))?;
        let mut variant = undisturbed(lab, &model.into(), self.npz).await?;
        let inputs = variant.bind(&config.inputs).await?.plan.inputs;
        if !inputs.iter().map(|input| &input.shape).eq(plan.inputs.iter().map(|input| &input.shape)) {
            return Err(Failure::refused(VariantError::OtherShapes));
        }
        let mut trial = variant.prepare(config, &Runners::default()).await?;
        // Its own check holds it to itself, which says nothing of what the variant lost.
        let outputs = trial.build.file(BuildFile::Outputs).await?;
        let from_source = self.session.builder.ask(AgainstSource, vec![outputs]).await?;
        trial.report.check.build_error = from_source.filter(|_| inputs == plan.inputs);
        Ok(trial)
    }
}

async fn undisturbed(lab: &Lab, model: &Rc<Model>, npz: &Option<File>) -> Result<Session, Failure> {
    let mut session = Session::open(lab, model, npz).await?;
    session.meanwhile = Meanwhile::Nothing;
    Ok(session)
}
