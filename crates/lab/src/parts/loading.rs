//! From a config to a build, reused or made, that an engine is loading.

use std::rc::Rc;

use contract::protocol::builder::{Build, BuildFile, Built, Key, RunReference, Target};
use contract::protocol::{Failure, Room};
use contract::reports::Warning;
use contract::reports::cache::{CacheMode, CacheUse};
use contract::settings::{Config, Device, Kernels, Lowering, Workload};
use data::workloads::decoding;
use futures::future::OptionFuture;
use runner::calls::{Load, Loaded};
use runner::decoder::Decoding;
use runner::{LoadOptions, Optimizer};

use super::{BoundModel, Session, export_for_ort};
use crate::host::{File, HeldBuild, Pending, Placement, Runner, Runners, Store, concurrently, pending};

/// Why a model is loaded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RunPurpose {
    /// The user waits for it, watches its text come, and may download it.
    Benchmark,
    /// It is set beside other loads, so nothing else may run while it loads, and it makes as many tokens as they do.
    Comparison,
    /// It serves another: as its source, a module or a step of it, or a stand-in.
    Auxiliary,
}

#[derive(Clone, Copy)]
pub(crate) struct LoadRequest<'a> {
    pub placement: Placement,
    /// The part's own.
    pub config: &'a Config,
    /// One that the session has cut.
    pub module: Option<&'a str>,
    /// Of a generation on an engine of fixed shapes.
    pub decoding: Option<&'a Decoding>,
    pub purpose: RunPurpose,
    pub runners: &'a Runners,
}

impl<'a> LoadRequest<'a> {
    /// For a whole model, and one inference of it.
    pub fn new(placement: Placement, config: &'a Config, purpose: RunPurpose, runners: &'a Runners) -> Self {
        Self { placement, config, module: None, decoding: None, purpose, runners }
    }
}

pub(crate) struct Loading {
    pub made: Made,
    pub options: LoadOptions,
    pub load: Pending<Result<(Rc<Runner>, Loaded), Failure>>,
}

pub(crate) struct Made {
    pub build: HeldBuild,
    pub cache: CacheUse,
    pub ms: f64,
    pub not_cached: Option<Warning>,
    pub target: Target,
    pub entry: Option<CacheEntry>,
}

/// Where a build is stored.
pub(crate) struct CacheEntry {
    store: Box<dyn Store>,
    key: String,
    model: String,
    label: String,
}

impl CacheEntry {
    /// Returns why it could not be stored.
    pub async fn put(&self, artifact: &File) -> Option<Warning> {
        self.store.put(&self.key, &self.model, &self.label, artifact).await.err().map(Warning::NotCached)
    }
}

impl Loading {
    pub async fn start(session: &Session, request: LoadRequest<'_>) -> Result<Self, Failure> {
        let LoadRequest { placement, config, module, decoding, runners, .. } = request;
        let Placement { engine, device, .. } = placement;
        let Session { lab, model, .. } = session;
        let optimizer = if placement.spares_optimizer { Optimizer::Off } else { config.optimizer() };
        let kernels = placement.kernels(config);
        if module.is_none() {
            lab.step(format!("Building for {engine}"));
            let footprint = model.footprint.at(config.export.precision());
            let widens = engine.row().lowering == Lowering::Gpu && kernels == Kernels::Stock;
            if widens { footprint.widened() } else { footprint }.room_on(engine, device)?;
        }
        let target = Target {
            module: module.map(String::from),
            export: export_for_ort(
                lab,
                &Config { runtime: engine.row().runtime, ort: placement.ort, ..config.clone() },
            )?,
            engine,
            kernels,
            has_shader_f16: model.environment.has_shader_f16(),
            decoding: decoding.cloned(),
            may_split: config.device == Device::Split && engine.row().lowering == Lowering::Gpu,
            large_values: session.large_values_for(&config.export).unwrap_or_default().into(),
            doubts_shapes: session.doubts_shapes,
        };
        let made = Made::build(session, target, CacheMode::of(config)).await?;
        let built = &made.build.built;
        let options = load_options(built, model, config, placement, optimizer)?;
        let host = lab.host.clone();
        let start = runners.get(&host, placement);
        let call = Load(options.clone());
        let files = concurrently(made.build.engine_files(), start.clone()).await?;
        let load = pending(async move {
            let runner = start.await?;
            host.quiet().await;
            let (loaded, _) = runner.call(call, files).await?;
            Ok((runner, loaded))
        });
        Ok(Self { made, options, load })
    }
}

/// Or why the build cannot be loaded there.
pub(super) fn load_options(
    built: &Built,
    model: &BoundModel,
    config: &Config,
    placement: Placement,
    optimizer: Optimizer,
) -> Result<LoadOptions, Failure> {
    let Placement { engine, device, .. } = placement;
    let summary = &model.identity.summary;
    if placement.computes_in_fp16(built) && !model.environment.has_shader_f16() {
        return Err(Failure::NoShaderF16(engine));
    }
    let carries_a_cache = config.work.workload == Workload::Generate;
    let others = summary.outputs.iter().filter(|output| !output.is_tensor() && !placement.ort.is_auto());
    Ok(LoadOptions {
        webgpu: device == Device::Webgpu,
        optimizer,
        saves_memory: built.footprint.room_on(engine, device)? == Room::Tight,
        resident: if carries_a_cache { decoding::presents(summary) } else { Vec::new() },
        is_profiled: false,
        other_outputs: others.map(|output| output.name.clone()).collect(),
    })
}

impl Made {
    pub async fn build(session: &Session, target: Target, mode: CacheMode) -> Result<Self, Failure> {
        let Session { lab, builder, .. } = session;
        if target.export.precision().row().needs_examples {
            session.send_calibration().await?;
        }
        if target.export.has_calibrated_rounding() {
            session.send_rounding_data().await?;
        }
        let start = lab.now();
        let key = builder.ask(Key(target.clone())).await?;
        let store = if mode == CacheMode::Ignore { None } else { Some(lab.host.store().await) };
        let (store, not_cached) = match store.transpose() {
            Ok(store) => (store, None),
            Err(error) => (None, Some(Warning::NotCached(error))),
        };
        let cached = match &store {
            Some(store) if mode == CacheMode::Reuse => store.get(&key).await,
            _ => None,
        };
        if target.export.has_calibrated_rounding() && cached.is_none() {
            session.round(&target.export).await?;
        }
        let (built, _) = builder.call(Build { target: target.clone() }, Vec::from_iter(cached)).await?;
        let identity = &session.model.identity;
        // A repo's downloads are listed under its id, before any hash is known.
        let model = if identity.hub.is_some() { identity.name.clone() } else { identity.label() };
        Ok(Self {
            entry: store.map(|store| CacheEntry { store, key: key.clone(), model, label: target.label() }),
            cache: CacheUse { state: mode.state(built.reused), key },
            ms: lab.now() - start,
            target,
            not_cached,
            build: HeldBuild::new(builder, built),
        })
    }

    /// Stores a new build, runs its reference, and copies out its download if that is wanted. The builder can do all
    /// that while an engine loads. Returns the reference's time, and why the build could not be stored.
    pub(super) async fn background_tasks(
        &self,
        session: &Session,
        wants_download: bool,
    ) -> Result<(f64, Option<Warning>), Failure> {
        let build = &self.build;
        let entry = self.entry.as_ref().filter(|_| !build.built.reused);
        let artifact = OptionFuture::from(entry.map(|_| build.file(BuildFile::Artifact))).await.transpose()?;
        let storing = entry.zip(artifact.as_ref()).map(|(entry, artifact)| entry.put(artifact));
        let in_builder = async {
            let ((), ms) = session.lab.timed(build.builder.ask(RunReference(build.built.id))).await?;
            OptionFuture::from(wants_download.then(|| build.model())).await.transpose().map(|_| ms)
        };
        let (stored, reference_ms) = futures::join!(OptionFuture::from(storing), in_builder);
        Ok((reference_ms?, stored.flatten()))
    }
}
