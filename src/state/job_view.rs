//! An outcome as the page holds it.

use std::rc::Rc;
use std::sync::Arc;

use contract::reports::{Outcome, Report};
use lab::host::File;
use lab::{Finished, Reviewed, RunFiles, Subject};

use crate::host::browser::{ObjectUrl, blob_of};

pub struct JobView {
    pub outcome: Outcome,
    /// The outcome's, in a form that views can share.
    pub report: Option<Arc<Report>>,
    pub files: Option<FileUrls>,
    /// Each recommended cell, with its build.
    pub winners: Vec<(usize, File)>,
    pub reviews: Vec<Rc<Reviewed>>,
    /// The model and the inputs that it was made with, if it was made in this visit.
    pub subject: Option<Subject>,
}

pub struct FileUrls {
    /// What `model` leads to.
    pub build: File,
    pub model: ObjectUrl,
    pub inputs: ObjectUrl,
    pub outputs: ObjectUrl,
}

impl JobView {
    pub fn of(outcome: Outcome) -> Self {
        Self {
            report: outcome.report().cloned().map(Arc::new),
            outcome,
            files: None,
            winners: Vec::new(),
            reviews: Vec::new(),
            subject: None,
        }
    }

    pub fn made(Finished { outcome, files, winners, reviews }: Finished, subject: Subject) -> Self {
        let urls = |files: RunFiles| {
            let [model, inputs, outputs] =
                [&files.model, &files.inputs, &files.outputs].map(|file| ObjectUrl::new(blob_of(file)));
            FileUrls { build: files.model, model, inputs, outputs }
        };
        let reviews = reviews.into_iter().map(Rc::new).collect();
        Self { files: files.map(urls), winners, reviews, subject: Some(subject), ..Self::of(outcome) }
    }

    pub fn build_of(&self, winner: usize) -> Option<&File> {
        self.winners.iter().find(|(cell, _)| *cell == winner).map(|(_, build)| build)
    }

    /// Of that cell of its sweep, or with none of its report.
    pub fn review(&self, cell: Option<usize>) -> Option<Rc<Reviewed>> {
        let cell = cell.or_else(|| Some(self.outcome.sweep()?.winner()?.0));
        self.reviews.iter().find(|reviewed| reviewed.cell == cell).cloned()
    }
}
