//! The examples of the study: bringing them, typing them, and finding out what they are.

use contract::examining::MOST_EXAMPLES;
use contract::failure::Failure;
use contract::format::first_few;
use contract::quality::Data;
use data::examples::{self, SetError};
use data::files::DropError;
use lab::{Lab, LocalFile, Subject};
use leptos::prelude::*;

use super::workbench::Workbench;

impl Workbench {
    /// `files` take the place of the study's, unless the model has no use for their kind.
    pub(super) async fn replace_examples(self, files: Vec<LocalFile>) -> Result<(), Failure> {
        let study = self.study.get_untracked();
        let Some(model) = study.model() else {
            let names = first_few(files.iter().map(|file| file.path.clone()), 2).join(", ");
            study.set_files(files);
            return Err(Failure::refused(DropError::InputsAlone(names)));
        };
        let modality = model.clues(&untrack(|| self.config())).modality;
        examples::choose(&LocalFile::paths(&files), &model.inputs(), modality).map_err(Failure::refused)?;
        study.set_files(files);
        self.survey(&self.lab()).await
    }

    /// Keeps the study's other files, but for those of the same names.
    pub fn add_examples(self, added: Vec<LocalFile>) {
        let files = self.study.get_untracked().files.get_untracked();
        let is_kept = |old: &&LocalFile| added.len() <= MOST_EXAMPLES && added.iter().all(|new| new.path != old.path);
        let all: Vec<LocalFile> = files.iter().filter(is_kept).chain(&added).cloned().collect();
        self.open_files(async { all });
    }

    pub fn type_examples(self, text: String) {
        self.study.get_untracked().set_typed(text);
        self.drop_stale_error();
        self.survey_quietly();
    }

    pub fn remove_examples(self) {
        self.study.get_untracked().set_files(Vec::new());
        self.drop_stale_error();
        self.survey_quietly();
    }

    /// Run stays within reach meanwhile, and takes over if it is pressed.
    pub(super) fn survey_quietly(self) {
        if !untrack(|| self.is_busy()) {
            self.activity.beside(async move { _ = self.survey(&Lab::new(self.browser.get_value(), drop)).await });
        }
    }

    pub(super) async fn survey(self, lab: &Lab) -> Result<(), Failure> {
        let study = self.study.get_untracked();
        let Some(Subject::Model { model, examples }) = untrack(|| study.subject()) else { return Ok(()) };
        let survey = lab.survey(&model, &examples, &untrack(|| self.config())).await;
        // They may have been changed meanwhile.
        if study.examples.get_untracked() == examples {
            study.survey.set(Some(survey.clone().map_err(|failure| failure.to_string())));
        }
        let mut remarks = survey?.remarks;
        remarks.retain(|remark| !self.activity.remarks.read_untracked().contains(remark));
        self.activity.remark(remarks);
        Ok(())
    }
}

/// The examples among what was dropped with `model`, and a remark where some cannot be.
pub(super) fn dropped_with(model: &lab::Model) -> (Vec<LocalFile>, Option<String>) {
    let files: Vec<&LocalFile> = model.dropped.iter().filter(|other| !model.uses(&other.file)).collect();
    let paths: Vec<&str> = files.iter().map(|file| file.path.as_str()).collect();
    let config = Default::default();
    match examples::choose(&paths, &model.inputs(), model.clues(&config).modality) {
        // A model's folder may hold any text, so this stops nothing.
        Ok(Some(set)) if set.data == Data::Text && !model.reads_text() => {
            (Vec::new(), Some("To use its text as examples, add the model's tokenizer.json.".into()))
        }
        Ok(set) => (set.iter().flat_map(|set| set.files()).map(|at| files[at].clone()).collect(), None),
        Err(error @ SetError::TooMany(_)) => (Vec::new(), Some(error.to_string())),
        Err(SetError::OtherKind { .. }) => (Vec::new(), None),
    }
}
