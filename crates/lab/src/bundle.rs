//! A build as one archive: with its companions, as Transformers.js reads a model, or with the engine that timed it.

use std::collections::BTreeMap;

use contract::protocol::Failure;
use contract::protocol::builder::{Bind, Build, Pack, PackKit, Target};
use contract::protocol::companions::Kind;
use contract::reports::{Report, WarningKind};
use contract::settings::{BuildOptions, Optimize};
use hub::ModelReader;
use runner::LoadOptions;

use crate::builder::Builder;
use crate::host::File;
use crate::{Lab, Model, Reader};

/// The site's list of the engine's files: where each is on the site, by its place in the folder.
const KIT: &str = "kit/files.json";
const LONGEST_LIST_BYTES: u64 = 1 << 16;

#[derive(Debug, thiserror::Error)]
#[error("The engine's file {0} could not be fetched from this site ({1}). Reload the page, and try again.")]
struct NotServed(String, String);

impl Lab {
    /// `path` is the build's place in `folder`.
    pub async fn bundle(&self, model: &Model, folder: &str, path: &str, build: &File) -> Result<Option<File>, Failure> {
        let mut paths = vec![format!("{folder}/{path}")];
        let mut files = vec![build.clone()];
        for companion in &model.companions {
            let path = Kind::usual_name(&companion.path).map(|name| format!("{folder}/{name}"));
            if let Some(path) = path.filter(|path| !paths.contains(path)) {
                paths.push(path);
                files.push(companion.file.clone());
            }
        }
        Ok(Builder::spawn(&*self.host)?.call(Pack(paths), files).await?.1)
    }

    /// `build` is the standard file that `report` timed. Lowered again, it gives the very file that the engine had.
    /// `describe` is told how it is loaded, and whether it is tied to the sizes that were timed.
    pub async fn kit(
        &self,
        build: &File,
        report: &Report,
        folder: String,
        describe: fn(&Report, &LoadOptions, bool) -> String,
    ) -> Result<Option<File>, Failure> {
        let unserved = |path: &str, why: String| Failure::refused(NotServed(path.into(), why));
        let fetch = async |path: &str| self.host.site_file(path).await.map_err(|why| unserved(path, why));
        let list = self.host.text(&fetch(KIT).await?, LONGEST_LIST_BYTES).await;
        let list = list.and_then(|list| serde_json::from_str(&list).map_err(|error| error.to_string()));
        let list: BTreeMap<String, String> = list.map_err(|why| unserved(KIT, why))?;
        let files = futures::future::try_join_all(list.values().map(|path| fetch(path))).await?;

        let reader = Reader::new(self)?;
        reader.parse(&folder, build).await?;
        reader.open(&[]).await?;
        let builder = reader.finish().0;
        let mut settings = report.config.inputs.clone();
        self.step("Packing the build with its engine");
        settings.shapes = report.inputs.inputs.iter().map(|input| (input.name.clone(), input.shape.clone())).collect();
        (settings.batch, settings.context, settings.dims) = Default::default();
        builder.ask(Bind { settings, hints: Vec::new(), is_unpacked: false, trace_crash: None }, Vec::new()).await?;
        let export = BuildOptions { optimize: Optimize::None, ..BuildOptions::default() };
        let target =
            Target { export, engine: report.engine, kernels: report.kernels.unwrap_or_default(), ..Target::default() };
        let built = builder.ask(Build { target }, Vec::new()).await?;

        let optimizer = report.engine_optimize.unwrap_or_default();
        let saves_memory = report.warning(WarningKind::NotPacked).is_some();
        let load = LoadOptions { optimizer, saves_memory, ..LoadOptions::default() };
        let description = describe(report, &load, built.is_bound || report.config.export.fix_axes);
        Ok(builder
            .call(PackKit { build: built.id, folder, paths: list.into_keys().collect(), description }, files)
            .await?
            .1)
    }
}

impl Model {
    /// Transformers.js cannot do without one.
    pub fn has_config(&self) -> bool {
        self.companions.iter().any(|file| Kind::of(&file.path) == Some(Kind::Config))
    }
}
