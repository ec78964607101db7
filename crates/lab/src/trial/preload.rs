//! Shortens the wait for a benchmark on the CPU: its engine starts while the file is read, and loads while the model
//! is traced. Whatever fails here is done again in its usual turn, which gives the reason.

use contract::protocol::Failure;
use contract::protocol::builder::Key;
use contract::reports::{Adapter, Environment};
use contract::settings::{Config, Device, Job};
use futures::future::OptionFuture;

use super::TrialLoader;
use super::loader::webgpu_obstacle;
use crate::host::{Lab, Placement, Runners, concurrently};
use crate::parts::{LoadRequest, Loading, Made};
use crate::source::Model;

/// A larger model's build, held beside the trace, might fill the builder's memory.
const LARGEST_FILE_BYTES: u64 = 256 << 20;

/// The CPU's placement, if that is where `config` will go without trying WebGPU.
fn certain_placement(
    lab: &Lab,
    config: &Config,
    adapter: &Result<Adapter, String>,
    environment: &Environment,
) -> Option<Placement> {
    let on_cpu = config.device == Device::Cpu || webgpu_obstacle(lab, config, adapter).is_some();
    on_cpu.then(|| Placement::new(config, Device::Cpu, environment))
}

impl Lab {
    /// The model that `opening` gives, holding the engine for `next`, the job that is to follow at once.
    pub async fn open_for<E>(
        &self,
        next: Option<&Job>,
        opening: impl Future<Output = Result<Model, E>>,
    ) -> Result<Model, E> {
        let runners = Runners::default();
        let start = async {
            let config = &next.filter(|job| !job.kind.is_interleaved() && job.validate().is_ok())?.config;
            let placement = certain_placement(self, config, &self.host.adapter().await, &self.host.environment())?;
            runners.get(&self.host, placement).await.ok()
        };
        let model = concurrently(opening, start).await?;
        model.runners.set(runners);
        Ok(model)
    }
}

impl TrialLoader<'_> {
    /// Makes the inputs of `config`, whose first trial may then find its load under way.
    pub async fn bind_and_preload(&mut self, config: &Config) -> Result<(), Failure> {
        let session = self.models.subject();
        let lab = session.lab.clone();
        let placement = certain_placement(&lab, config, &session.adapter, &session.model.environment);
        self.runners.retire_all_but(placement);
        let placement = placement.filter(|_| !config.work.is_whole());
        let start = OptionFuture::from(placement.map(|placement| self.runners.get(&lab.host, placement)));
        let preloading = OptionFuture::from(placement.map(|placement| self.preload(placement, config)));
        let preloaded = concurrently(preloading, start.clone()).await.flatten();
        let load = OptionFuture::from(preloaded.as_ref().map(|loading| loading.load.clone()));
        lab.step("Making inputs and tracing");
        concurrently(self.models.bind(config), futures::future::join(start, load)).await?;
        if let Some((loading, placement)) = preloaded.zip(placement) {
            let Made { build, target, cache, .. } = &loading.made;
            // Another builder may have taken over, or the trace may have shown that the build must be another.
            if !build.builder.has_crashed() && build.builder.ask(Key(target.clone())).await? == cache.key {
                self.preloaded = Some(loading);
            } else {
                // Or its peak memory would be that of two loads.
                self.runners.retire(placement);
            }
        }
        Ok(())
    }

    async fn preload(&self, placement: Placement, config: &Config) -> Option<Loading> {
        let session = self.models.subject();
        let is_hopeless =
            !placement.engine.row().does_without_trace() && !session.model.identity.summary.rten_obstacles.is_empty();
        if is_hopeless
            || config.export.is_calibrated()
            || config.export.uses_fp16()
            || session.model.file_bytes > LARGEST_FILE_BYTES
        {
            return None;
        }
        let request = LoadRequest::new(placement, config, self.purpose, self.runners);
        Loading::start(session, request).await.ok()
    }
}
