//! One module as a file of its own.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::{BuildFile, Target};
use contract::reports::cache::CacheMode;
use contract::settings::{Config, EngineKind};

use crate::analysis::calibration;
use crate::host::{File, Lab};
use crate::parts::{Made, ModelSet, export_for_ort};
use crate::source::{Examples, Model};

impl Lab {
    /// Cuts `path` out again, since keeping every module of a profile would hold the model many times over.
    pub async fn module_file(
        &self,
        model: &Rc<Model>,
        examples: &Examples,
        config: &Config,
        path: &str,
        file: BuildFile,
    ) -> Result<File, Failure> {
        let config = &Config { work: Default::default(), ..config.clone() };
        let mut models = ModelSet::open(self, model, examples, config).await?;
        self.step(format!("Cutting out {path}"));
        models.bind(config).await?;
        models.subject_mut().cut(&[path.into()]).await?;
        calibration::prepare_for(&mut models, &mut Default::default(), config).await?;
        // With no lowering, a module that some engine refuses can be saved too.
        let engine = EngineKind::unlowered();
        let target =
            Target { module: Some(path.into()), export: export_for_ort(self, config)?, engine, ..Target::default() };
        Made::build(models.subject(), target, CacheMode::Ignore).await?.build.file(file).await
    }
}
