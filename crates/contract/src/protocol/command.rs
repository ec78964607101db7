//! What the command asks of a page in a browser, and what it gets back. Both come from one package, so this is no
//! stored format.

use serde::{Deserialize, Serialize};

use crate::protocol::{Advice, Failure};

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
    pub wants_the_build: bool,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobResult {
    /// The outcome's JSON.
    Done(String),
    /// A file or a setting is at fault.
    Refused(String),
    Failed(String),
}

impl From<Failure> for JobResult {
    fn from(failure: Failure) -> Self {
        let is_the_inputs = matches!(failure.advice(), None | Some(Advice::OtherInputs | Advice::OtherExamples));
        if is_the_inputs { Self::Refused(failure.to_string()) } else { Self::Failed(failure.to_string()) }
    }
}
