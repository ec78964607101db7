//! From a checkpoint to a model. Its ONNX files are then read like any others.

use std::rc::Rc;

use contract::protocol::{Failure, UserError};
use contract::reports::{Converted, Warning};
use contract::settings::{Config, HeadChoice};
use data::checkpoints::{self, ADAPTER_CONFIG, WEIGHTS};
use data::companions::{self, Kind};
use data::workloads::decoding;
use hub::{CheckpointFile, Files, Location};
use serde_json::Value;

use super::{Address, LocalFile, Model, conversion_cache};
use crate::host::{Converter, File, Lab, Reader};

#[derive(Debug, thiserror::Error)]
enum AdapterError {
    #[error("An adapter needs its {ADAPTER_CONFIG}, which names its base. Bring its whole folder.")]
    NoConfig,
    #[error(
        "This adapter is for \"{0}\", which is no Hugging Face id and did not come with it. Put that model's files in a folder \
         called base, inside the adapter's folder."
    )]
    NoBase(String),
}

impl UserError for AdapterError {}

/// A checkpoint as it came.
pub(super) struct Checkpoint {
    /// In its drop or its repo.
    pub path: String,
    pub files: Vec<CheckpointFile<File>>,
    pub companions: Vec<LocalFile>,
}

/// What a converted model's parts share.
pub(crate) struct Conversion {
    checkpoint: Rc<Checkpoint>,
    head: HeadChoice,
    pub converted: Converted,
    /// Each one's ONNX file and its external data. Their folder is the checkpoint's own path, so no other file lies beside them.
    pub parts: Vec<(LocalFile, File)>,
}

impl Checkpoint {
    pub fn among(dropped: &[LocalFile], own: usize) -> Self {
        let paths = LocalFile::paths(dropped);
        let file = |(name, at): (String, usize)| CheckpointFile { name, file: dropped[at].file.clone(), bytes: None };
        Self {
            path: paths[own].into(),
            // Files that were added later win.
            files: checkpoints::files_of(paths[own], &paths).into_iter().rev().map(file).collect(),
            companions: companions::among(paths[own], &paths).into_iter().map(|at| dropped[at].clone()).collect(),
        }
    }
}

impl Conversion {
    pub fn path(&self) -> &str {
        &self.checkpoint.path
    }

    /// Whether `config` would make the same of its checkpoint.
    fn suits(&self, config: &Config) -> bool {
        self.head == config.head && self.converted.rounded_to.is_none_or(|rounded| rounded == config.export.precision())
    }
}

impl Lab {
    /// An adapter's base may be among the files that were `dropped` with it.
    pub(super) async fn open_checkpoint(
        &self,
        name: &str,
        mut checkpoint: Checkpoint,
        dropped: &[LocalFile],
        config: &Config,
    ) -> Result<Model, Failure> {
        if checkpoints::is_adapter(&checkpoint.path) {
            let base = self.base_of(&checkpoint, dropped, config).await?;
            checkpoint.files.extend(base.files);
            checkpoint.companions.extend(base.companions);
        }
        let companions = checkpoint.companions.clone();
        let (model, mut written) = self.convert(name, checkpoint.into(), config).await?;
        let has_tokenizer = companions.iter().any(|own| Kind::of(&own.path) == Some(Kind::Tokenizer));
        written.retain(|own| !has_tokenizer || Kind::of(&own.path) != Some(Kind::Tokenizer));
        let mut model = self.add_companions(&Model { companions, ..model }, written).await;
        let lacks_tokenizer = decoding::takes_ids(&model.opened.summary) && !model.has_tokenizer();
        model.warnings.extend(lacks_tokenizer.then(|| Warning::NoTokenizer.into()));
        Ok(model)
    }

    /// `model` itself, unless it is of a checkpoint that `config` converts otherwise.
    pub(crate) async fn converted_for(&self, model: &Rc<Model>, config: &Config) -> Result<Rc<Model>, Failure> {
        let Some(conversion) = model.conversion.as_ref().filter(|conversion| !conversion.suits(config)) else {
            return Ok(model.clone());
        };
        model.set_aside();
        let (fresh, mut written) = self.convert(&model.name, conversion.checkpoint.clone(), config).await?;
        // The user may have brought other companions since, and only this one tells of the head.
        written.extend(conversion.checkpoint.companions.iter().cloned());
        let config_json = written.into_iter().find(|own| Kind::of(&own.path) == Some(Kind::Config));
        let Model { file, data, opened, conversion, read_ms, reader, .. } = fresh;
        let again = Model { file, data, opened, conversion, read_ms, reader, ..Model::clone(model) };
        Ok(self.add_companions(&again, Vec::from_iter(config_json)).await.into())
    }

    /// Its first part, and the companions that the converter wrote.
    async fn convert(
        &self,
        name: &str,
        checkpoint: Rc<Checkpoint>,
        config: &Config,
    ) -> Result<(Model, Vec<LocalFile>), Failure> {
        self.step(format!("Converting {name}"));
        let converter = Converter::plan(self, &checkpoint.files, config).await?;
        let files = conversion_cache::files(self, &converter, name, config).await?;
        let planned = converter.conversion.clone();
        drop(converter);
        let paths = planned.parts.iter().map(|part| format!("{}/{}", checkpoint.path, part.file_name));
        let parts = paths
            .zip(files.chunks(2))
            .map(|(path, own)| (LocalFile { path, file: own[0].clone() }, own[1].clone()))
            .collect();
        let conversion = Conversion { checkpoint, head: config.head, converted: planned.converted, parts };
        let written =
            planned.companions.into_iter().map(|(path, text)| LocalFile { path, file: self.host.text_file(&text) });
        Ok((self.open_part(name, &conversion.into(), 0).await?, written.collect()))
    }

    pub(super) async fn open_part(
        &self,
        name: &str,
        conversion: &Rc<Conversion>,
        part: usize,
    ) -> Result<Model, Failure> {
        let (LocalFile { file, .. }, data) = &conversion.parts[part];
        // A tiny model has no weight that is worth keeping outside.
        let data = Vec::from_iter(Some(data.clone()).filter(|data| self.host.size(data) > 0));
        let reader = Reader::read(self, name, file, &data).await?;
        Ok(Model { conversion: Some(conversion.clone()), ..Model::new(reader, name.into(), file.clone(), data) })
    }

    async fn base_of(
        &self,
        adapter: &Checkpoint,
        dropped: &[LocalFile],
        config: &Config,
    ) -> Result<Checkpoint, Failure> {
        let own = adapter.files.iter().find(|file| file.name == ADAPTER_CONFIG).ok_or(AdapterError::NoConfig)?;
        let text = self.host.text(&own.file, Kind::Config.largest_bytes()).await.unwrap_or_default();
        let own: Value = serde_json::from_str(&text).map_err(|_| AdapterError::NoConfig)?;
        let named = own["base_model_name_or_path"].as_str().unwrap_or_default();
        if let Some(at) = checkpoints::base_of(&adapter.path, named, &LocalFile::paths(dropped)) {
            return Ok(Checkpoint::among(dropped, at));
        }
        // A file may name a repo, and never an address.
        let is_an_id = matches!(Location::parse(named), Ok(Location::Repo(repo)) if repo.id == named);
        is_an_id.then_some(()).ok_or_else(|| AdapterError::NoBase(named.chars().take(120).collect()))?;
        let address = Address {
            model: Some(named.into()),
            file: Some(WEIGHTS.into()),
            revision: own["revision"].as_str().map(String::from),
        };
        // The head is the adapter's to name.
        let config = Config { head: HeadChoice::None, ..address.within(config) };
        let fetched = self.host.fetch(&config, &Reader::for_fetching(self, &config)?).await?.fetched;
        match fetched.files.map_err(|(refusal, _)| Failure::from(refusal).about(&format!("Its base, {named}")))? {
            Files::Checkpoint(files) => {
                Ok(Checkpoint { path: WEIGHTS.into(), files, companions: LocalFile::all(fetched.configs) })
            }
            Files::Onnx(..) => Err(AdapterError::NoBase(named.into()).into()),
        }
    }
}
