//! Copies of a workload's parts that round as fp16 does, to answer in their place where the engine computes in fp32.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::{AgainstSource, Archive, BuildFile};
use contract::reports::{Environment, Quality};
use contract::settings::{Config, Device, EngineKind, Ort, Runtime};
use runner::LoadOptions;
use runner::calls::{Feed, Infer};

use super::Part;
use crate::host::{Builder, File, Lab, Placement, Runner, Runners};

/// While it lasts, the copies answer.
pub(crate) struct Fp16Emulation<'a>(&'a [Part]);

/// Loads the `files` into a worker of their own, on ONNX Runtime's CPU or else on rten. Returns their slots.
pub(crate) async fn load_on_any_cpu(
    lab: &Lab,
    config: &Config,
    environment: &Environment,
    files: impl AsyncFn(EngineKind) -> Result<Vec<File>, Failure>,
) -> Result<(Rc<Runner>, Vec<usize>), Failure> {
    let load = async |runtime: Runtime| {
        let placement = Placement::new(&Config { runtime, ort: Ort::Auto, ..config.clone() }, Device::Cpu, environment);
        let runner = Runners::default().get(&lab.host, placement).await?;
        let mut slots = Vec::new();
        for file in files(placement.engine).await? {
            slots.push(runner.load(LoadOptions::default(), vec![file]).await?);
        }
        Ok::<_, Failure>((runner, slots))
    };
    match load(Runtime::Onnxruntime).await {
        Err(first) => load(Runtime::Rust).await.map_err(|_| first),
        loaded => loaded,
    }
}

impl Part {
    /// Whether its build computes in fp16, and its engine does not.
    fn hides_fp16(&self) -> bool {
        let is_source = self.quality.as_ref().is_some_and(|quality| quality.is_source);
        self.build.built.computes_in_fp16 && !self.placement.computes_in_fp16(&self.build.built) && !is_source
    }
}

impl<'a> Fp16Emulation<'a> {
    /// `None` where no part needs one.
    pub async fn load(parts: &'a [Part]) -> Result<Option<Self>, Failure> {
        let Some(Part { lab, config, model, .. }) = parts.iter().find(|part| part.hides_fp16()) else {
            return Ok(None);
        };
        lab.step("Loading a copy that rounds as fp16 does");
        let files = async |engine: EngineKind| {
            futures::future::try_join_all(parts.iter().map(|part| part.build.file(BuildFile::Fp16Emulation(engine))))
                .await
        };
        let (runner, slots) = load_on_any_cpu(lab, config, &model.environment, files).await?;
        let emulation = Self(parts);
        for (part, slot) in parts.iter().zip(slots) {
            // A loop leaves some inputs as they are.
            runner.call(Feed { slot }, vec![part.build.file(BuildFile::Feeds).await?]).await?;
            part.emulation.replace(Some((runner.clone(), slot)));
        }
        Ok(Some(emulation))
    }

    /// That part's agreement on the inputs that it is timed on, if its own engine's would hide fp16's rounding.
    /// `source` holds the model that it is judged against, which may be another file.
    pub async fn timed_quality(&self, part: usize, source: &Builder) -> Result<Option<Quality>, Failure> {
        let part @ Part { build, model, .. } = &self.0[part];
        let Some(clues) = model.clues.clone().filter(|_| part.hides_fp16() && part.quality.is_some()) else {
            return Ok(None);
        };
        let (runner, slot) = part.answering();
        let (_, outputs) = runner.call(Infer { slot }, vec![build.file(BuildFile::Feeds).await?]).await?;
        let archive = build.builder.file(Archive, Vec::from_iter(outputs)).await?;
        let (found, _) = source.call(AgainstSource(clues), vec![archive]).await?;
        Ok(found.map(|(_, quality)| Quality { emulates_fp16: true, ..quality }))
    }
}

impl Drop for Fp16Emulation<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|part| _ = part.emulation.take());
    }
}
