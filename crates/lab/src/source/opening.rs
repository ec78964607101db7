//! From files, or from an address, to a model.

use std::rc::Rc;

use contract::format::{self, file_name};
use contract::protocol::{Failure, UserError};
use contract::reports::{Notice, Warning, WarningKind};
use contract::settings::Config;
use data::checkpoints::is_checkpoint;
use data::companions::{self, Kind};
use data::files::{self, DropError};
use data::{clues, hints};
use hub::{Files, ModelReader};
use serde_json::Value;

use super::checkpoint::Checkpoint;
use super::{Address, Model, Repo, Unfetched};
use crate::host::{Download, File, Lab, Reader};

#[derive(Clone, PartialEq)]
pub struct LocalFile {
    /// With the folders that it was dropped in.
    pub path: String,
    pub file: File,
}

impl LocalFile {
    pub fn paths(files: &[Self]) -> Vec<&str> {
        files.iter().map(|file| file.path.as_str()).collect()
    }

    pub(super) fn all(files: Vec<(String, File)>) -> Vec<Self> {
        files.into_iter().map(|(path, file)| Self { path, file }).collect()
    }

    /// The companions, and the rest.
    pub fn split_companions(files: Vec<Self>) -> (Vec<Self>, Vec<Self>) {
        files.into_iter().partition(|file| Kind::of(&file.path).is_some())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("No model called {0} came with this one. Bring both together, or load this model from the Hub by its id.")]
struct NotDropped(String);

impl UserError for NotDropped {}

pub struct NotOpened {
    pub failure: Failure,
    /// Whether the model itself is sound, so that other data files may mend it.
    pub awaits_data: bool,
}

impl Lab {
    /// Opens `files[model]`, with its external data from among the others. A checkpoint is converted as `config` says.
    pub async fn open(&self, files: &[LocalFile], model: usize, config: &Config) -> Result<Model, NotOpened> {
        let LocalFile { path, file } = &files[model];
        let paths = LocalFile::paths(files);
        let refuse = |awaits_data| move |failure: Failure| NotOpened { failure: failure.about(path), awaits_data };
        if is_checkpoint(path) {
            let opened = self.open_checkpoint(path, Checkpoint::among(files, model), files, config).await;
            return Ok(Model { dropped: files.to_vec(), ..opened.map_err(refuse(false))? });
        }
        let reader = Reader::new(self).map_err(refuse(false))?;
        let locations = reader.parse(path, file).await.map_err(refuse(false))?;
        let mut data = Vec::new();
        let mut missing = Vec::new();
        for location in locations {
            match files::find_data(&location, path, &paths) {
                Some(at) => data.push(files[at].file.clone()),
                None => missing.push(location),
            }
        }
        if !missing.is_empty() {
            return Err(refuse(true)(Failure::refused(DropError::of_missing_data(missing, &paths))));
        }
        let name = if file_name(path).eq_ignore_ascii_case("model.onnx") { path } else { file_name(path) };
        reader.open(&data).await.map_err(refuse(!data.is_empty()))?;
        let companions = companions::among(path, &paths).into_iter().map(|at| files[at].clone()).collect();
        let model = Model { dropped: files.to_vec(), ..Model::new(reader, name.into(), file.clone(), data) };
        Ok(self.with_companions(model, companions).await)
    }

    /// One of `model`'s challengers, or another file of its drop, or of its repo at its commit.
    pub(crate) async fn open_neighbour(
        &self,
        model: &Model,
        file: &str,
        config: &Config,
    ) -> Result<Rc<Model>, Failure> {
        if let Some((_, challenger)) = model.challengers.iter().find(|(name, _)| name == file) {
            return Ok(challenger.clone());
        }
        if let Some(conversion) = &model.conversion
            && let Some(part) = conversion.parts.iter().position(|(part, _)| part.path == file)
        {
            return Ok(Model { repo: model.repo.clone(), ..self.open_part(file, conversion, part).await? }.into());
        }
        let own = model.address.clone();
        let dropped = &model.dropped;
        let Some(repo) = model.hub() else {
            let by_name = || dropped.iter().position(|other| file_name(&other.path) == file);
            let at = dropped.iter().position(|other| other.path == file).or_else(by_name);
            let at = at.ok_or_else(|| Failure::refused(NotDropped(file.into())))?;
            return self.open(dropped, at, config).await.map(Rc::new).map_err(|refused| refused.failure);
        };
        let address = Address { file: Some(file.into()), revision: repo.commit.clone().or(own.revision), ..own };
        let fetched = self.fetch(&address.within(config)).await?;
        fetched.map(Rc::new).map_err(|model| Failure::refused(model.refusal).about(file))
    }

    /// `model` again, with `added` in place of its own files of those kinds.
    pub async fn add_companions(&self, model: &Model, added: Vec<LocalFile>) -> Model {
        let kept =
            model.companions.iter().filter(|own| added.iter().all(|new| Kind::of(&new.path) != Kind::of(&own.path)));
        let companions = added.iter().chain(kept).cloned().collect();
        let mut again = Model { companions: Vec::new(), hints: Vec::new(), ..model.clone() };
        again.warnings.retain(|warning| !warning.is(WarningKind::UnreadConfig));
        self.with_companions(again, companions).await
    }

    async fn with_companions(&self, mut model: Model, companions: Vec<LocalFile>) -> Model {
        model.clues = clues::of_metadata(&model.opened.metadata);
        model.clues.has_type_ids = model.opened.summary.inputs.iter().any(|input| input.name == "token_type_ids");
        for companion in companions {
            match self.read_companion(&companion).await {
                Ok(config) => {
                    model.hints.extend(hints::of_config(&companion.path, &config));
                    clues::add_config(&mut model.clues, &config);
                    model.companions.push(companion);
                }
                Err(reason) => model.warnings.push(Warning::UnreadConfig { path: companion.path, reason }.into()),
            }
        }
        model
    }

    /// `Null` for a file that only the evaluator reads.
    async fn read_companion(&self, LocalFile { path, file }: &LocalFile) -> Result<Value, String> {
        let Some(kind) = Kind::of(path) else { return Ok(Value::Null) };
        let limit = format::bytes(kind.largest_bytes());
        if !kind.has_hints() {
            return (self.host.size(file) <= kind.largest_bytes())
                .then_some(Value::Null)
                .ok_or(format!("It has more than {limit}."));
        }
        let text = self
            .host
            .text(file, kind.largest_bytes())
            .await
            .map_err(|error| format!("It could not be read ({error})."))?;
        serde_json::from_str(&text).map_err(|error| format!("It is not JSON in UTF-8, of at most {limit} ({error})."))
    }

    /// Opens what `config` names, or tells what could be learnt of it. It fails where the address, or what came, is at fault.
    pub async fn fetch(&self, config: &Config) -> Result<Result<Model, Unfetched>, Failure> {
        let reader = Reader::for_fetching(self, config)?;
        let Download { fetched, ms: download_ms } = self.host.fetch(config, &reader).await?;
        let name = fetched.name;
        let address = Address::of(config);
        let repo = fetched.repo.map(|identity| Repo { identity, variants: fetched.variants });
        let warnings: Vec<Notice> = fetched.warnings.into_iter().map(Into::into).collect();
        let companions = LocalFile::all(fetched.configs);
        Ok(match fetched.files {
            Ok(Files::Onnx(file, data)) => {
                let model = Model { address, repo, download_ms, warnings, ..Model::new(reader, name, file, data) };
                Ok(self.with_companions(model, companions).await)
            }
            Ok(Files::Checkpoint(files)) => {
                // Hashing the download has made its worker as large as that.
                drop(reader);
                let path = repo.as_ref().and_then(|repo| repo.identity.file.clone()).unwrap_or_default();
                let model = self.open_checkpoint(&name, Checkpoint { path, files, companions }, &[], config).await;
                let model = model.map_err(|failure| failure.about(&name))?;
                Ok(Model { address, repo, download_ms, warnings: [warnings, model.warnings.clone()].concat(), ..model })
            }
            Err((refusal, clues)) => {
                let guess = predict::learn(&clues);
                let mut model = Unfetched { name, address, repo, refusal, guess, hints: clues.hints() };
                if let Some(Repo { identity, .. }) = &mut model.repo {
                    identity.model_type = predict::model_type(&clues).or(identity.model_type.take());
                }
                Err(model)
            }
        })
    }
}
