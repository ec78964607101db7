//! The worker that holds the source, and makes builds and reference outputs from it.

use std::cell::OnceCell;

use contract::protocol::Failure;
use contract::protocol::builder::{BuildFile, Built, Release, Take, Translate};

use super::{Client, File};

pub(crate) type Builder = Client;

/// A build inside a builder, which frees it when this is dropped.
pub(crate) struct HeldBuild {
    pub builder: Builder,
    pub built: Built,
    model: OnceCell<File>,
}

impl HeldBuild {
    pub fn new(builder: &Builder, built: Built) -> Self {
        Self { builder: builder.clone(), built, model: OnceCell::new() }
    }

    /// The parts of a runner's `Load`.
    pub async fn engine_files(&self) -> Result<Vec<File>, Failure> {
        let mut files = vec![self.file(BuildFile::EngineModel).await?];
        if self.built.has_data {
            files.push(self.file(BuildFile::EngineData).await?);
        }
        Ok(files)
    }

    /// The standard file. Copying it out takes a while, so that is done once.
    pub async fn model(&self) -> Result<File, Failure> {
        if let Some(model) = self.model.get() {
            return Ok(model.clone());
        }
        let model = self.file(BuildFile::Model).await?;
        Ok(self.model.get_or_init(|| model).clone())
    }

    pub async fn file(&self, file: BuildFile) -> Result<File, Failure> {
        self.builder.file(Take(self.built.id, file), Vec::new()).await
    }

    /// All of its engine's inputs, from some of the model's.
    pub async fn feeds(&self, tensors: File) -> Result<File, Failure> {
        self.builder.file(Translate { build: self.built.id, are_inputs: true, is_emulated: false }, vec![tensors]).await
    }
}

impl Drop for HeldBuild {
    fn drop(&mut self) {
        self.builder.link.tell(Release(self.built.id));
    }
}
