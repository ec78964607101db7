//! The examples of the open model: bringing them, typing them, and finding out what they are.

use contract::format::first_few;
use contract::protocol::Failure;
use data::files::DropError;
use lab::{Lab, LocalFile, Subject};
use leptos::prelude::*;

use super::workbench::Workbench;

impl Workbench {
    /// `files` take the place of those that are there, unless the model has no use for their kind.
    pub(super) async fn replace_examples(self, files: Vec<LocalFile>) -> Result<(), Failure> {
        let model_state = self.model_state.get_untracked();
        let Some(model) = model_state.model() else {
            let names = first_few(files.iter().map(|file| file.path.clone()), 2).join(", ");
            model_state.set_files(files);
            return Err(Failure::refused(DropError::InputsAlone(names)));
        };
        model.examples_among(&LocalFile::paths(&files), &untrack(|| self.config())).map_err(Failure::refused)?;
        model_state.set_files(files);
        self.survey(&self.lab()).await
    }

    /// Keeps the files that are there.
    pub fn add_examples(self, added: Vec<LocalFile>) {
        let files = self.model_state.get_untracked().files.get_untracked();
        self.open_files(async move { self.lab().with_added(files, added).await });
    }

    pub fn type_examples(self, text: String) {
        self.model_state.get_untracked().set_typed(text);
        self.drop_stale_error();
        self.survey_quietly();
    }

    pub fn remove_examples(self) {
        self.model_state.get_untracked().set_files(Vec::new());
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
        let model_state = self.model_state.get_untracked();
        let Some(Subject::Model { model, examples }) = untrack(|| model_state.subject()) else { return Ok(()) };
        let survey = lab.survey(&model, &examples, &untrack(|| self.config())).await;
        // They may have been changed meanwhile.
        if model_state.examples.get_untracked() == examples {
            model_state.survey.set(Some(survey.clone().map_err(|failure| failure.to_string())));
        }
        let mut remarks = survey?.remarks;
        remarks.retain(|remark| !self.activity.remarks.read_untracked().contains(remark));
        self.activity.remark(remarks);
        Ok(())
    }
}
