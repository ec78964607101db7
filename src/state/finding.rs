//! An outcome as the page holds it.

use std::sync::Arc;

use contract::outcome::Outcome;
use contract::report::Report;
use lab::{Finished, RunFiles, Subject};

use crate::host::browser::{ObjectUrl, blob_of};

pub struct Finding {
    pub outcome: Outcome,
    /// The outcome's, in a form that views can share.
    pub report: Option<Arc<Report>>,
    pub files: Option<FileUrls>,
    /// The model and the inputs that it was made with, if it was made in this visit.
    pub subject: Option<Subject>,
}

pub struct FileUrls {
    pub model: ObjectUrl,
    pub inputs: ObjectUrl,
    pub outputs: ObjectUrl,
}

impl Finding {
    pub fn of(outcome: Outcome) -> Self {
        Self { report: outcome.report().cloned().map(Arc::new), outcome, files: None, subject: None }
    }

    pub fn made(Finished { outcome, files }: Finished, subject: Subject) -> Self {
        let urls = |files: RunFiles| {
            let [model, inputs, outputs] =
                [files.model, files.inputs, files.outputs].map(|file| ObjectUrl::new(blob_of(&file)));
            FileUrls { model, inputs, outputs }
        };
        Self { files: files.map(urls), subject: Some(subject), ..Self::of(outcome) }
    }
}
