//! A build with the engine that timed it, as a folder that runs in the user's own page.

use std::collections::BTreeMap;

use contract::protocol::builder::{Bind, Build, BuildFile, Target};
use contract::protocol::{Failure, UserError};
use contract::reports::{Report, WarningKind};
use contract::settings::{BuildOptions, InputSettings, Optimize};
use runner::LoadOptions;

use crate::host::{File, HeldBuild, Lab, Reader};

/// The site's list of the engine's files: where each is on the site, by its place in the folder.
const KIT: &str = "kit/files.json";
const LONGEST_LIST_BYTES: u64 = 1 << 16;

#[derive(Debug, thiserror::Error)]
#[error("The engine's file {0} could not be fetched from this site ({1}). Reload the page, and try again.")]
struct NotServed(String, String);

impl UserError for NotServed {}

/// `build` is the standard file that `report` timed. Lowered again, it gives the very file that the engine had.
pub(super) async fn files(lab: &Lab, build: &File, report: &Report) -> Result<Vec<(String, File)>, Failure> {
    let fetch = async |path: &str| lab.host.site_file(path).await.map_err(|why| NotServed(path.into(), why));
    let list = lab.host.text(&fetch(KIT).await?, LONGEST_LIST_BYTES).await;
    let list = list.and_then(|list| serde_json::from_str(&list).map_err(|error| error.to_string()));
    let list: BTreeMap<String, String> = list.map_err(|why| NotServed(KIT.into(), why))?;
    let of_engine = futures::future::try_join_all(list.values().map(|path| fetch(path))).await?;
    let (builder, ..) = Reader::read(lab, &results::kit::folder(report), build, &[]).await?.finish();
    lab.step("Packing the build with its engine");
    let shapes = report.inputs.inputs.iter().map(|input| (input.name.clone(), input.shape.clone())).collect();
    let settings =
        InputSettings { shapes, batch: None, context: None, dims: BTreeMap::new(), ..report.config.inputs.clone() };
    builder.ask(Bind { settings, hints: Vec::new(), is_unpacked: false, trace_crash: None }).await?;
    let export = BuildOptions { optimize: Optimize::None, ..BuildOptions::default() };
    let target =
        Target { export, engine: report.engine, kernels: report.kernels.unwrap_or_default(), ..Target::default() };
    let lowered = HeldBuild::new(&builder, builder.ask(Build { target }).await?);
    let load = LoadOptions {
        optimizer: report.engine_optimize.unwrap_or_default(),
        saves_memory: report.warning(WarningKind::NotPacked).is_some(),
        ..LoadOptions::default()
    };
    let description = results::kit::description(report, &load, lowered.built.is_bound || report.config.export.fix_axes);
    let own = [
        ("model.bin".into(), lowered.file(BuildFile::EngineModel).await?),
        ("model.json".into(), lab.host.text_file(&description)),
    ];
    Ok(list.into_keys().zip(of_engine).chain(own).collect())
}
