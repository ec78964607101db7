//! Shortens the wait for a benchmark on the CPU: its engine starts while the file is read, and loads while the model
//! is traced. Whatever fails here is done again in its usual turn, which gives the reason.

use contract::protocol::Failure;
use contract::protocol::builder::Bound;
use contract::settings::{Config, Job, Precision};
use futures::future::OptionFuture;

use crate::beside::beside;
use crate::fallback::certain_placement;
use crate::loading::Loading;
use crate::runners::{Placement, Runners};
use crate::session::Session;
use crate::{Lab, Model};

/// A larger model's build, held beside the trace, might fill the builder's memory.
const LARGEST_FILE_BYTES: u64 = 256 << 20;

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
            let placement = certain_placement(config, &self.host.adapter().await, &self.host.environment())?;
            runners.get(&self.host, placement).await.ok()
        };
        let model = beside(opening, start).await?;
        model.runners.set(runners);
        Ok(model)
    }
}

impl Session {
    /// As [`Session::bind`]. The first trial of `config` may then find its load under way.
    pub async fn bind_beside_a_load(&mut self, config: &Config, runners: &Runners) -> Result<Bound, Failure> {
        let placement = certain_placement(config, &self.adapter, &self.base.environment);
        runners.retire_all_but(placement);
        let Some(placement) = placement.filter(|_| self.ensemble.is_none()) else {
            return self.bind_as_a_step(config).await;
        };
        let start = runners.get(&self.lab.host, placement);
        let ahead = beside(self.load_ahead(placement, config, runners), start.clone()).await;
        let load = OptionFuture::from(ahead.as_ref().map(|ahead| ahead.load.clone()));
        let bound = beside(self.bind_as_a_step(config), futures::future::join(start, load)).await?;
        match ahead {
            // Another builder has taken over, and the worker's peak memory would be that of two loads.
            Some(ahead) if ahead.made.build.builder.has_crashed() => runners.retire(placement),
            ahead => self.ahead = ahead,
        }
        Ok(bound)
    }

    async fn bind_as_a_step(&mut self, config: &Config) -> Result<Bound, Failure> {
        self.lab.step("Making inputs and tracing");
        self.bind(&self.own_config(config)?.inputs).await
    }

    async fn load_ahead(&self, placement: Placement, config: &Config, runners: &Runners) -> Option<Loading> {
        let is_hopeless =
            !placement.engine.row().does_without_trace() && !self.base.model.summary.rten_obstacles.is_empty();
        if is_hopeless
            || config.export.precision() == Precision::Int8Static
            || self.base.file_bytes > LARGEST_FILE_BYTES
        {
            return None;
        }
        self.start_loading(placement, config, None, runners).await.ok()
    }
}
