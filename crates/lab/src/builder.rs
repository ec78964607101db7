//! The worker that holds the source, and makes builds and reference outputs from it.

use std::cell::OnceCell;
use std::rc::Rc;

use call::{Call, Crash};
use contract::protocol::Failure;
use contract::protocol::builder::{BUILDER_ROLE, BuildFile, Built, Release, Take};

use crate::host::{File, Host};
use crate::link::Link;

#[derive(Clone)]
pub(crate) struct Builder(Rc<Link>);

impl Builder {
    pub fn spawn(host: &dyn Host) -> Result<Self, Failure> {
        Ok(Self(Link::spawn(host, BUILDER_ROLE).map_err(Failure::BuilderCrashed)?.into()))
    }

    pub fn has_crashed(&self) -> bool {
        self.0.has_crashed()
    }

    pub async fn call<C: Call<Error = Failure>>(
        &self,
        call: C,
        parts: Vec<File>,
    ) -> Result<(C::Reply, Option<File>), Failure> {
        let (reply, file) = self.0.call(call, parts).await.map_err(Failure::BuilderCrashed)?;
        Ok((reply?, file))
    }

    pub async fn ask<C: Call<Error = Failure>>(&self, call: C, parts: Vec<File>) -> Result<C::Reply, Failure> {
        Ok(self.call(call, parts).await?.0)
    }

    pub fn hold(&self, built: &Built) -> HeldBuild {
        HeldBuild { builder: self.clone(), built: built.clone(), model: OnceCell::new() }
    }
}

/// A build inside a builder, which frees it when this is dropped.
pub(crate) struct HeldBuild {
    pub builder: Builder,
    pub built: Built,
    model: OnceCell<File>,
}

impl HeldBuild {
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
        let ((), file) = self.builder.call(Take(self.built.id, file), Vec::new()).await?;
        file.ok_or(Failure::BuilderCrashed(Crash::OtherVersion))
    }
}

impl Drop for HeldBuild {
    fn drop(&mut self) {
        self.builder.0.tell(Release(self.built.id));
    }
}
