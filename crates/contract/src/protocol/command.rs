//! What the command asks of a page in a browser, and what it gets back. Both come from one package, so this is no
//! stored format.

use serde::{Deserialize, Serialize};

use crate::protocol::Failure;
use crate::protocol::review::Entry;
use crate::reports::{Remedy, Reply};
use crate::settings::{Artifact, Runtime};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRequest {
    /// Whether a person is to use the page, with the files open. Otherwise it draws nothing, and runs the job.
    pub is_for_a_person: bool,
    /// The job's URL form.
    pub query: String,
    /// The subject, and then its challengers.
    pub models: Vec<NamedModel>,
    /// Examples, and companions that were named beside them.
    pub examples: Vec<ServedFile>,
    /// The command fetches the addresses that start so, since it has the token and needs no CORS.
    pub relayed: Vec<String>,
    pub save: Option<Save>,
    pub own_ort: Option<OwnOrt>,
}

/// The user's copy of ONNX Runtime Web, which the command serves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnOrt {
    pub version: String,
    /// Within its `dist` folder.
    pub script: String,
    /// Of the files that a page loads, gzipped.
    pub download_bytes: u64,
}

/// What `--save` is to get.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Save {
    pub artifact: Artifact,
    /// Whose winner, of a search. `None` for the first that it recommends.
    pub runtime: Option<Runtime>,
    pub form: SaveForm,
}

/// What the path's ending asks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SaveForm {
    Folder,
    Zip,
    /// One ONNX file, and nothing else.
    Onnx,
    /// The artifact's own.
    Any,
}

impl JobRequest {
    pub fn has_files(&self) -> bool {
        !self.examples.is_empty() || self.models.iter().any(|model| !model.files.is_empty())
    }
}

/// A model as the user named it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamedModel {
    /// With no files, a Hub id or a URL.
    pub name: String,
    /// The model first, and then what goes with it.
    pub files: Vec<ServedFile>,
}

/// A file that the command serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServedFile {
    pub id: usize,
    /// As if it had been dropped, and so without the rest of its place on the disk.
    pub path: String,
}

/// What the page says on the way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "text", rename_all = "lowercase")]
pub enum ProgressMessage {
    Step(String),
    Progress(String),
    /// Something that the user should know, and that stopped nothing.
    Remark(String),
    /// The JSON of a sweep as far as it has come, which stands if the job does not end.
    Partial(String),
}

/// Only the outcome may be stored. The rest quotes the user's examples, and is for the terminal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobOutput {
    /// Its JSON.
    pub outcome: String,
    /// Why `--save` has got nothing.
    pub not_saved: Option<String>,
    /// Of its gated run.
    pub worst_examples: Vec<Entry>,
    pub left_out: Vec<String>,
    pub withheld: Option<Reply>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobResult {
    Done(Box<JobOutput>),
    /// A file or a setting is at fault.
    Refused(String, Option<Remedy>),
    Failed(String, Option<Remedy>),
}

impl From<Failure> for JobResult {
    fn from(failure: Failure) -> Self {
        let result = if failure.is_the_users() { Self::Refused } else { Self::Failed };
        result(failure.cause(), failure.remedy())
    }
}
