//! A model that has been read, with the files that came with it.

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::Opened;
use contract::protocol::clues::TaskClues;
use contract::reports::{Converted, Data, Hint, HubIdentity, ModelIdentity, Notice, Port};
use contract::settings::{Config, ExampleSettings, Pooling, Workload};
use data::companions::Kind;
use data::examples::{self, Set, SetError};
use data::inputs::Layout;
use data::workloads::{decoding, parts};
use data::{checkpoints, hints};
use hub::Variant;

use super::LocalFile;
use super::checkpoint::Conversion;
use crate::host::{Builder, File, Reader, Runners};

/// The user's files of examples, if they brought any.
pub type Examples = Rc<[LocalFile]>;

#[derive(Clone)]
pub struct Model {
    pub name: String,
    pub file: File,
    pub opened: Opened,
    /// Empty for a local file.
    pub address: Address,
    pub repo: Option<Repo>,
    /// About where it came from.
    pub warnings: Vec<Notice>,
    /// Where it is a part of a checkpoint.
    pub(crate) conversion: Option<Rc<Conversion>>,
    /// Its external data, in the order that the builder asked for.
    pub(crate) data: Vec<File>,
    /// The files that say what its data is, those that know best first, and what they say.
    pub(crate) companions: Vec<LocalFile>,
    pub(crate) hints: Vec<Hint>,
    pub(crate) clues: TaskClues,
    /// What was dropped with it, other models perhaps among them.
    pub dropped: Vec<LocalFile>,
    /// Other models that were opened to be set against it, each with the name that `file` knows it by.
    pub challengers: Vec<(String, Rc<Model>)>,
    pub(crate) read_ms: f64,
    pub(crate) download_ms: Option<f64>,
    /// The builder that read it, kept for the first job.
    pub(crate) reader: Rc<Cell<Option<Builder>>>,
    /// Those that were started for that job.
    pub(crate) runners: Rc<Cell<Runners>>,
}

/// The parameters that name a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Address {
    pub model: Option<String>,
    pub file: Option<String>,
    pub revision: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct Repo {
    pub identity: HubIdentity,
    /// Its ONNX files, and then its checkpoints.
    pub variants: Vec<Variant>,
}

impl Address {
    pub fn of(config: &Config) -> Self {
        let Config { model, file, revision, .. } = config.clone();
        Self { model, file, revision }
    }

    /// `config`, naming this model.
    pub fn within(&self, config: &Config) -> Config {
        let Self { model, file, revision } = self.clone();
        Config { model, file, revision, ..config.clone() }
    }
}

impl Model {
    pub(super) fn new(reader: Reader, name: String, file: File, data: Vec<File>) -> Self {
        let (builder, opened, read_ms) = reader.finish();
        Self {
            name,
            file,
            opened,
            address: Address::default(),
            repo: None,
            warnings: Vec::new(),
            conversion: None,
            data,
            companions: Vec::new(),
            hints: Vec::new(),
            clues: TaskClues::default(),
            dropped: Vec::new(),
            challengers: Vec::new(),
            read_ms,
            download_ms: None,
            reader: Rc::new(Some(builder).into()),
            runners: Rc::default(),
        }
    }

    pub fn hub(&self) -> Option<&HubIdentity> {
        self.repo.as_ref().map(|repo| &repo.identity)
    }

    /// Frees the memory that it holds for its first job, which can read it again.
    pub fn set_aside(&self) {
        self.reader.take();
        self.runners.take();
    }

    /// Whether it was read from this file.
    pub fn uses(&self, file: &File) -> bool {
        self.file == *file || self.data.contains(file) || self.companions.iter().any(|own| own.file == *file)
    }

    /// With what its config files say.
    pub fn inputs(&self) -> Vec<Port> {
        hints::added(&self.opened.summary.inputs, &self.hints)
    }

    pub fn clues(&self, config: &Config) -> TaskClues {
        let settings = self.hub().map_or(config.inputs.clone(), |repo| hub::refine(repo, &config.inputs));
        let words = self.hub().and_then(|repo| repo.task.clone()).into_iter().chain(self.clues.words.clone());
        let modality = Layout::of(&self.inputs(), settings.modality).modality;
        let ExampleSettings { task, outputs, pooling, .. } = &config.examples;
        let outputs = outputs.iter().flat_map(|names| names.split(',')).map(str::trim).filter(|name| !name.is_empty());
        TaskClues {
            set: *task,
            outputs: outputs.map(String::from).collect(),
            least_agreement: config.limits.min_agreement,
            words: words.collect(),
            poolings: if *pooling == Pooling::Auto { self.clues.poolings.clone() } else { vec![*pooling] },
            modality,
            ..self.clues.clone()
        }
    }

    /// Whether it has a tokenizer, or needs none.
    pub fn reads_text(&self) -> bool {
        let takes_strings = self.opened.summary.inputs.iter().any(Port::takes_strings);
        takes_strings || self.has_tokenizer()
    }

    pub(crate) fn has_config(&self) -> bool {
        self.companions.iter().any(|file| Kind::of(&file.path) == Some(Kind::Config))
    }

    pub(crate) fn has_tokenizer(&self) -> bool {
        self.companions.iter().any(|file| Kind::of(&file.path) == Some(Kind::Tokenizer))
    }

    pub fn converted(&self) -> Option<&Converted> {
        self.conversion.as_ref().map(|conversion| &conversion.converted)
    }

    /// Whether that is the file of its drop that was opened.
    pub fn is_from(&self, dropped: &LocalFile) -> bool {
        self.conversion.as_ref().map_or(dropped.file == self.file, |conversion| conversion.path() == dropped.path)
    }

    /// The paths of the other parts that came of its checkpoint.
    pub(crate) fn converted_parts(&self) -> Vec<&str> {
        let parts = self.conversion.iter().flat_map(|conversion| &conversion.parts);
        parts.filter(|(part, _)| part.file != self.file).map(|(part, _)| part.path.as_str()).collect()
    }

    /// In its repo or its drop.
    pub fn path(&self) -> &str {
        let mut parts = self.conversion.iter().flat_map(|conversion| &conversion.parts);
        if let Some((part, _)) = parts.find(|(part, _)| part.file == self.file) {
            return &part.path;
        }
        let dropped = || Some(self.dropped.iter().find(|own| own.file == self.file)?.path.as_str());
        self.hub().and_then(|repo| repo.file.as_deref()).or_else(dropped).unwrap_or(&self.name)
    }

    /// The paths of the other models of its drop.
    pub fn dropped_models(&self) -> Vec<&str> {
        let models =
            data::files::sort(&LocalFile::paths(&self.dropped), true).models.into_iter().map(|at| &self.dropped[at]);
        models.filter(|other| other.file != self.file).map(|other| other.path.as_str()).collect()
    }

    /// The same, of its repo.
    pub fn listed_models(&self) -> Vec<&str> {
        let listed = self.repo.iter().flat_map(|repo| &repo.variants).map(|variant| variant.path.as_str());
        listed.filter(|&path| path != self.path() && !checkpoints::is_checkpoint(path)).collect()
    }

    /// The other models of its drop that are no part of the same workload, and its challengers.
    pub fn rivals(&self, workload: Workload) -> Vec<String> {
        let is_rival = |other: &&str| match workload {
            Workload::Pipeline => false,
            Workload::Generate => parts::are_alike(self.path(), other),
            _ => true,
        };
        let dropped = self.dropped_models().into_iter().filter(is_rival).map(String::from);
        dropped.chain(self.challengers.iter().map(|(name, _)| name.clone())).collect()
    }

    pub(crate) fn follows_an_encoder(&self) -> bool {
        decoding::follows_an_encoder(&self.opened.summary)
    }

    /// `None` where it takes none of them itself, which is no fault if its encoder may.
    pub fn examples_among(&self, paths: &[&str], config: &Config) -> Result<Option<Set>, SetError> {
        match examples::choose(paths, &self.inputs(), self.clues(config).modality) {
            Err(SetError::OtherKind { .. }) if self.follows_an_encoder() => Ok(None),
            chosen => chosen,
        }
    }

    /// The examples among what was dropped with it, and a remark where some cannot be.
    pub fn dropped_examples(&self) -> (Vec<LocalFile>, Option<String>) {
        let files: Vec<&LocalFile> =
            self.dropped.iter().filter(|other| !self.uses(&other.file) && !data::files::is_json(&other.path)).collect();
        let paths: Vec<&str> = files.iter().map(|file| file.path.as_str()).collect();
        match examples::choose(&paths, &self.inputs(), self.clues(&Config::default()).modality) {
            // A model's folder may hold any text, so this stops nothing.
            Ok(Some(set)) if set.data == Data::Text && !self.reads_text() => {
                (Vec::new(), Some("To use its text as examples, add the model's tokenizer.json.".into()))
            }
            Ok(set) => (set.iter().flat_map(|set| set.files()).map(|at| files[at].clone()).collect(), None),
            Err(error @ SetError::TooMany(_)) => (Vec::new(), Some(Failure::from(error).to_string())),
            Err(SetError::OtherKind { .. }) => {
                let is_the_encoders =
                    |file: &&LocalFile| self.follows_an_encoder() && examples::kind(&file.path).is_some();
                (files.into_iter().filter(is_the_encoders).cloned().collect(), None)
            }
        }
    }

    /// What to say of the files of its drop that play no part. Its other models are offered in a menu.
    pub fn unused_note(&self, examples: &[LocalFile]) -> Option<String> {
        let others = self.dropped_models();
        let paths = LocalFile::paths(&self.dropped);
        let checkpoints = Vec::from_iter(checkpoints::among(&paths).into_iter().map(|at| paths[at]));
        let examples: HashSet<&str> = LocalFile::paths(examples).into_iter().collect();
        let is_used = |LocalFile { path, file }: &LocalFile| {
            let is_anothers = |other: &&str| other == path || data::files::goes_with(other, path);
            self.uses(file)
                || examples.contains(path.as_str())
                || others.iter().any(is_anothers)
                || checkpoints::belongs_to_one(path, &checkpoints)
        };
        data::files::unused_note(&paths, |at| is_used(&self.dropped[at]))
    }

    /// The paths of its other precisions in its repo, or else its [rivals](Model::rivals).
    pub fn siblings(&self) -> Vec<String> {
        let Some((repo, own)) = self.repo.as_ref().zip(self.hub().and_then(hub::variant_of)) else {
            return self.rivals(Workload::Auto);
        };
        let siblings = repo.variants.iter().filter(|other| other.part == own.part && other.path != own.path);
        siblings.map(|variant| variant.path.clone()).collect()
    }

    pub fn identity(&self) -> ModelIdentity {
        let Opened { hash, summary, .. } = &self.opened;
        ModelIdentity {
            name: self.name.clone(),
            hash: hash.clone(),
            hub: self.hub().cloned(),
            converted: self.converted().cloned(),
            summary: summary.clone(),
        }
    }
}
