//! Reads a model's files into a builder, as they are dropped or downloaded.

use std::cell::Cell;

use contract::protocol::Failure;
use contract::protocol::builder::{Open, Opened, Parse, Sha256};
use contract::settings::Config;
use hub::{CheckpointFile, ModelReader, Refusal};

use super::{Builder, Converter, File, Lab};

/// A builder that is reading one model.
pub struct Reader {
    pub lab: Lab,
    builder: Builder,
    read_ms: Cell<f64>,
    opened: Cell<Option<Opened>>,
    /// What a checkpoint would be converted with.
    config: Config,
}

impl Reader {
    pub(crate) fn new(lab: &Lab) -> Result<Self, Failure> {
        Ok(Self {
            lab: lab.clone(),
            builder: lab.spawn_builder()?,
            read_ms: 0.0.into(),
            opened: None.into(),
            config: Config::default(),
        })
    }

    /// For what `config` names, which may be a checkpoint.
    pub(crate) fn for_fetching(lab: &Lab, config: &Config) -> Result<Self, Failure> {
        Ok(Self { config: config.clone(), ..Self::new(lab)? })
    }

    pub async fn sha256(&self, file: &File) -> Result<String, Failure> {
        Ok(self.builder.call(Sha256, vec![file.clone()]).await?.0)
    }

    /// Of a model whose external data is known.
    pub(crate) async fn read(lab: &Lab, name: &str, model: &File, data: &[File]) -> Result<Self, Failure> {
        let reader = Self::new(lab)?;
        reader.parse(name, model).await?;
        reader.open(data).await.map(|()| reader)
    }

    /// Once it has opened the model: the builder, what it found, and the time that it took.
    pub(crate) fn finish(self) -> (Builder, Opened, f64) {
        (self.builder, self.opened.take().expect("the model was opened"), self.read_ms.get())
    }
}

impl ModelReader<File> for Reader {
    type Error = Failure;

    async fn parse(&self, path: &str, model: &File) -> Result<Vec<String>, Failure> {
        self.lab.step(format!("Reading {path}"));
        let ((locations, _), ms) = self.lab.timed(self.builder.call(Parse, vec![model.clone()])).await?;
        self.read_ms.set(ms);
        Ok(locations)
    }

    async fn open(&self, data: &[File]) -> Result<(), Failure> {
        let ((opened, _), ms) = self.lab.timed(self.builder.call(Open, data.to_vec())).await?;
        self.read_ms.set(self.read_ms.get() + ms);
        self.opened.set(Some(opened));
        Ok(())
    }

    async fn refusal_of(&self, checkpoint: &[CheckpointFile<File>]) -> Result<Option<Refusal>, Failure> {
        match Converter::plan(&self.lab, checkpoint, &self.config).await {
            Ok(_) => Ok(None),
            Err(Failure::Refused(cause, remedy)) => Ok(Some(Refusal::NotConverted(cause, remedy))),
            Err(failure) => Err(failure),
        }
    }
}
