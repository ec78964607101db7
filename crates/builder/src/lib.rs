//! The builder worker's side of the pipeline, in plain Rust: it answers [`BuilderRequest`]s.

mod artifact;
mod build;
mod sizes;
mod source;
mod subject;

use std::collections::HashMap;
use std::rc::Rc;

use bytes::Bytes;
use contract::check::Difference;
use contract::protocol::{BuilderRequest, Built, Failure, Target};
use model::file::{self, Parsed, limits};
use model::{npz, stand_in};
use serde::Serialize;
use sha2::{Digest, Sha256};

use build::Build;
use source::Source;
use subject::Subject;

/// Bytes that go with a reply, as chunks to be joined.
pub enum Part {
    /// To keep: a download, or an entry of the cache.
    File(Vec<Bytes>),
    /// To hand to an engine.
    Buffer(Vec<Bytes>),
}

pub struct Reply {
    pub json: String,
    pub parts: Vec<Part>,
}

fn reply(value: impl Serialize, parts: Vec<Part>) -> Result<Reply, Failure> {
    Ok(Reply { json: serde_json::to_string(&value).map_err(Failure::refused)?, parts })
}

fn out_of_order() -> Failure {
    Failure::refused("The builder was asked for a step before the one that it needs. Load the model again.")
}

/// Refuses files of `bytes` in all that are too large to read, by their kind if `head`, the first one's start, tells it.
pub fn admit(bytes: u64, head: &[u8]) -> Result<(), Failure> {
    limits::check_file_bytes(bytes).map_err(|error| Failure::refused(file::other_kind(head).unwrap_or(error)))
}

pub struct Builder {
    parsed: Option<(Bytes, Parsed)>,
    source: Option<Rc<Source>>,
    whole: Option<Rc<Subject>>,
    modules: HashMap<String, Result<Rc<Subject>, Failure>>,
    builds: Vec<Option<Build>>,
    memory_bytes: fn() -> u64,
}

impl Builder {
    /// `memory_bytes` tells how much memory the builder has taken so far.
    pub fn new(memory_bytes: fn() -> u64) -> Self {
        Self { parsed: None, source: None, whole: None, modules: HashMap::new(), builds: Vec::new(), memory_bytes }
    }

    /// The size of the model that is waiting for its external data.
    pub fn parsed_bytes(&self) -> u64 {
        self.parsed.as_ref().map_or(0, |(bytes, _)| bytes.len() as u64)
    }

    pub fn handle(&mut self, request: BuilderRequest, parts: Vec<Bytes>) -> Result<Reply, Failure> {
        let first = parts.first().cloned();
        match request {
            BuilderRequest::Sha256 => reply(format!("{:x}", Sha256::digest(first.unwrap_or_default())), vec![]),
            BuilderRequest::Parse => {
                let bytes = first.ok_or_else(out_of_order)?;
                let parsed = Parsed::new(bytes.clone()).map_err(Failure::refused)?;
                let locations = parsed.data_locations().map_err(Failure::refused)?;
                self.parsed = Some((bytes, parsed));
                reply(locations, vec![])
            }
            BuilderRequest::Open => {
                let (bytes, parsed) = self.parsed.take().ok_or_else(out_of_order)?;
                self.open(Source::of_files(&bytes, parsed, parts).map_err(Failure::refused)?)
            }
            BuilderRequest::OpenStandIn(stand_in) => {
                let model = stand_in::generate(&stand_in).map_err(Failure::refused)?;
                self.open(Source::generated(model, &stand_in))
            }
            BuilderRequest::Bind(settings) => {
                let arrays = first
                    .map(|npz| npz::read(&npz))
                    .transpose()
                    .map_err(|e| Failure::refused(format!("The .npz cannot be used. {e}")))?;
                (self.whole, self.modules) = Default::default();
                let (subject, bound) =
                    Subject::bind(self.source.as_ref().ok_or_else(out_of_order)?, &settings, arrays)?;
                self.whole = Some(subject.into());
                reply(bound, vec![])
            }
            BuilderRequest::Cut(paths) => {
                let cuts = self.whole.as_ref().ok_or_else(out_of_order)?.cut(&paths)?;
                self.modules = paths.into_iter().zip(cuts.into_iter().map(|cut| cut.map(Rc::new))).collect();
                reply((), vec![])
            }
            BuilderRequest::Key(target) => reply(build::key(&self.subject(&target)?.spec(&target)), vec![]),
            BuilderRequest::Build { target, to_store } => {
                let subject = self.subject(&target)?;
                let spec = subject.spec(&target);
                let cached = first.and_then(|artifact| Build::from_artifact(&subject, &spec, artifact));
                let reused = cached.is_some();
                let build = cached.map_or_else(|| Build::make(&subject, &spec), Ok)?;
                let artifact = (to_store && !reused).then(|| Part::File(build.to_artifact()));
                let mut built = Built { id: self.builds.len(), reused, record: build.record().clone() };
                built.record.builder_bytes = (self.memory_bytes)();
                self.builds.push(Some(build));
                reply(built, artifact.into_iter().collect())
            }
            BuilderRequest::EngineFiles(id) => reply((), self.build(id)?.engine_files()?),
            BuilderRequest::Check(id) => reply(self.build(id)?.check(&first.ok_or_else(out_of_order)?)?, vec![]),
            BuilderRequest::FromSource => {
                let outputs = npz::read(&first.ok_or_else(out_of_order)?).map_err(Failure::refused)?;
                let source = self.whole.as_ref().ok_or_else(out_of_order)?.trace().ok();
                let repeatable = source.filter(|source| source.random_node().is_none());
                reply(repeatable.map(|source| Difference::between(&outputs, &source.outputs)), vec![])
            }
            BuilderRequest::Downloads(id) => reply((), self.build(id)?.downloads()?),
            BuilderRequest::Release(id) => reply(self.builds.get_mut(id).and_then(Option::take).is_some(), vec![]),
        }
    }

    fn open(&mut self, source: Source) -> Result<Reply, Failure> {
        let opened = source.opened();
        (self.source, self.whole, self.modules) = (Some(source.into()), None, HashMap::new());
        reply(opened, vec![])
    }

    fn subject(&self, target: &Target) -> Result<Rc<Subject>, Failure> {
        let subject = match &target.module {
            Some(path) => self.modules.get(path).cloned(),
            None => self.whole.clone().map(Ok),
        };
        subject.ok_or_else(out_of_order)?
    }

    fn build(&mut self, id: usize) -> Result<&mut Build, Failure> {
        self.builds.get_mut(id).and_then(Option::as_mut).ok_or_else(out_of_order)
    }
}
