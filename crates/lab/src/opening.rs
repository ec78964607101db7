//! From files, or from an address, to a model.

use std::cell::Cell;

use contract::building::{Open, Opened, Parse, Sha256};
use contract::config::Config;
use contract::failure::Failure;
use contract::format::file_name;
use data::files::{self, DropError};

use crate::builder::Builder;
use crate::host::{Download, File};
use crate::{Address, Lab, Model, Repo, Unfetched};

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
}

pub struct NotOpened {
    pub failure: Failure,
    /// Whether the model itself is sound, so that other data files may mend it.
    pub awaits_data: bool,
}

/// A builder that is reading one model.
pub struct Reader {
    pub lab: Lab,
    builder: Builder,
    read_ms: Cell<f64>,
}

impl Reader {
    pub(crate) fn new(lab: &Lab) -> Result<Self, Failure> {
        Ok(Self { lab: lab.clone(), builder: Builder::spawn(&*lab.host)?, read_ms: 0.0.into() })
    }

    pub async fn sha256(&self, file: &File) -> Result<String, Failure> {
        self.builder.ask(Sha256, vec![file.clone()]).await
    }

    /// Returns the locations of the model's external data, relative to its folder.
    pub async fn parse(&self, path: &str, model: &File) -> Result<Vec<String>, Failure> {
        self.lab.step(format!("Reading {path}"));
        let (locations, ms) = self.lab.timed(self.builder.ask(Parse, vec![model.clone()])).await?;
        self.read_ms.set(ms);
        Ok(locations)
    }

    /// `data` holds a file for each of those locations. Returns the time of both steps too.
    pub(crate) async fn open(self, data: &[File]) -> Result<(Builder, Opened, f64), Failure> {
        let (opened, ms) = self.lab.timed(self.builder.ask(Open, data.to_vec())).await?;
        Ok((self.builder, opened, self.read_ms.get() + ms))
    }

    async fn into_model(self, name: String, file: File, data: Vec<File>) -> Result<Model, Failure> {
        let (builder, opened, read_ms) = self.open(&data).await?;
        let (address, reader) = (Address::default(), Some(builder).into());
        Ok(Model { name, file, opened, address, repo: None, data, read_ms, download_ms: None, reader })
    }
}

impl Lab {
    /// Opens `files[model]`, with its external data from among the others.
    pub async fn open(&self, files: &[LocalFile], model: usize) -> Result<Model, NotOpened> {
        let (LocalFile { path, file }, paths) = (&files[model], LocalFile::paths(files));
        let refuse = |awaits_data| move |failure: Failure| NotOpened { failure: failure.about(path), awaits_data };
        let reader = Reader::new(self).map_err(refuse(false))?;
        let locations = reader.parse(path, file).await.map_err(refuse(false))?;
        let (mut data, mut missing) = (Vec::new(), Vec::new());
        for location in locations {
            match files::find_data(&location, path, &paths) {
                Some(at) => data.push(files[at].file.clone()),
                None => missing.push(location),
            }
        }
        if !missing.is_empty() {
            return Err(refuse(true)(Failure::refused(DropError::MissingData(missing))));
        }
        let name = if file_name(path).eq_ignore_ascii_case("model.onnx") { path } else { file_name(path) };
        let has_data = !data.is_empty();
        reader.into_model(name.into(), file.clone(), data).await.map_err(refuse(has_data))
    }

    /// Opens what `config` names, or tells what could be learnt of it. It fails where the address, or what came, is at fault.
    pub async fn fetch(&self, config: &Config) -> Result<Result<Model, Unfetched>, Failure> {
        let reader = Reader::new(self)?;
        let Download { fetched, ms: download_ms } = self.host.fetch(config, &reader).await?;
        let (name, address) = (fetched.name, Address::of(config));
        let repo = fetched.repo.map(|identity| Repo { identity, variants: fetched.variants });
        Ok(match fetched.files {
            Ok((file, data)) => {
                let model =
                    reader.into_model(name.clone(), file, data).await.map_err(|failure| failure.about(&name))?;
                Ok(Model { address, repo, download_ms, ..model })
            }
            Err((refusal, clues)) => Err(Unfetched { name, address, repo, refusal, guess: predict::learn(&clues) }),
        })
    }
}
