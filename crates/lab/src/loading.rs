//! From a config to a build, reused or made, that an engine is loading.

use std::rc::Rc;

use contract::protocol::builder::{Build, Key, Target};
use contract::protocol::{Failure, Room};
use contract::reports::Warning;
use contract::reports::cache::{CacheMode, CacheUse};
use contract::settings::{Config, Device, Kernels, Lowering};
use runner::calls::{Load, Loaded};
use runner::{LoadOptions, Optimizer};

use crate::beside::{Pending, beside, pending};
use crate::builder::HeldBuild;
use crate::host::Store;
use crate::runners::{Placement, Runner, Runners};
use crate::session::Session;

pub(crate) struct Loading {
    pub made: Made,
    pub options: LoadOptions,
    pub load: Pending<Result<(Rc<Runner>, Loaded), Failure>>,
}

pub(crate) struct Made {
    pub build: HeldBuild,
    pub cache: CacheUse,
    pub ms: f64,
    /// Where a new build is to be stored, and under which label.
    pub shelf: Option<(Box<dyn Store>, String)>,
    pub not_cached: Option<Warning>,
}

impl Session {
    /// `module` is one that the session has cut.
    pub async fn start_loading(
        &self,
        placement: Placement,
        config: &Config,
        module: Option<&str>,
        runners: &Runners,
    ) -> Result<Loading, Failure> {
        let Placement { engine, device, .. } = placement;
        if module.is_none() {
            self.lab.step(format!("Building for {engine}"));
            self.footprint.at(config.export.precision()).room_on(engine, device)?;
        }
        self.calibrate_for(config).await?;
        let optimizer = if placement.spares_optimizer { Optimizer::Off } else { config.optimizer() };
        let target = Target {
            module: module.map(String::from),
            export: config.export.clone(),
            engine,
            // Ours are fusions too, so they go with the engine's own.
            kernels: if optimizer == Optimizer::Off { Kernels::Stock } else { config.kernels },
            may_split: config.device == Device::Split && engine.row().lowering == Lowering::Gpu,
        };
        let made = self.build(target, CacheMode::of(config)).await?;
        let built = &made.build.built;
        let webgpu = device == Device::Webgpu;
        if placement.computes_in_fp16(built) && !self.adapter.as_ref().is_ok_and(|adapter| adapter.shader_f16) {
            return Err(Failure::NoShaderF16(engine));
        }

        let saves_memory = built.footprint.room_on(engine, device)? == Room::Tight;
        let options =
            LoadOptions { webgpu, optimizer, saves_memory, resident: self.resident.clone(), is_profiled: false };
        let host = self.lab.host.clone();
        let start = runners.get(&self.lab.host, placement);
        let call = Load(options.clone());
        let files = beside(made.build.engine_files(), start.clone()).await?;
        let load = pending(async move {
            let runner = start.await?;
            host.quiet().await;
            let (loaded, _) = runner.call(call, files).await?;
            Ok((runner, loaded))
        });
        Ok(Loading { made, options, load })
    }

    async fn build(&self, target: Target, mode: CacheMode) -> Result<Made, Failure> {
        let start = self.lab.now();
        let label = target.label();
        let key = self.builder.ask(Key(target.clone()), Vec::new()).await?;
        let store = if mode == CacheMode::Ignore { None } else { Some(self.lab.host.store().await) };
        let (store, not_cached) = match store.transpose() {
            Ok(store) => (store, None),
            Err(error) => (None, Some(Warning::NotCached(error))),
        };
        let cached = match &store {
            Some(store) if mode == CacheMode::Reuse => store.get(&key).await,
            _ => None,
        };
        let built = self.builder.ask(Build { target }, Vec::from_iter(cached)).await?;
        Ok(Made {
            build: self.builder.hold(&built),
            cache: CacheUse { state: mode.state(built.reused), key },
            ms: self.lab.now() - start,
            shelf: store.filter(|_| !built.reused).map(|store| (store, label)),
            not_cached,
        })
    }
}
