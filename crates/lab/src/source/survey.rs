//! A first look at a model's examples, before any job.

use std::rc::Rc;

use contract::format::first_few;
use contract::protocol::Failure;
use contract::protocol::builder::InspectNpz;
use contract::protocol::evaluator::{DatasetInfo, LARGEST_TENSOR_FILE_BYTES};
use contract::reports::{Data, Shapes};
use contract::settings::{Config, InputSettings};

use super::{ExampleSet, Examples, LocalFile, Model};
use crate::host::Lab;

/// What a model's examples turn out to be, before any run.
#[derive(Clone, Default, PartialEq)]
pub struct Survey {
    pub dataset_info: DatasetInfo,
    /// Of the example that would be timed.
    pub shapes: Shapes,
    pub remarks: Vec<String>,
}

impl Lab {
    /// What `files` hold for `model`, or why they cannot be its examples.
    pub async fn survey(&self, model: &Rc<Model>, files: &Examples, config: &Config) -> Result<Survey, Failure> {
        let examples = ExampleSet::of(self, model, files, config)?.filter(|examples| examples.data() != Data::BuiltIn);
        let Some(examples) = examples else {
            let remark = "These examples are for the model's encoder, so only a generation uses them.";
            let is_for_encoder = !files.is_empty() && model.follows_an_encoder() && !config.work.is_whole();
            return Ok(Survey { remarks: Vec::from_iter(is_for_encoder.then(|| remark.into())), ..Survey::default() });
        };
        let used: std::collections::HashSet<usize> = examples.set.files().collect();
        let mut remarks = Vec::from_iter(data::files::unused_note(&LocalFile::paths(files), |at| used.contains(&at)));
        if let Some(npz) = examples.lone_npz() {
            examples.admit(&npz.file, LARGEST_TENSOR_FILE_BYTES).map_err(|failure| failure.about(&npz.path))?;
            let builder = model.reader.take().filter(|builder| !builder.has_crashed());
            model.reader.set(builder.clone());
            let builder = builder.map_or_else(|| self.spawn_builder(), Ok)?;
            let contents = builder.call(InspectNpz(model.opened.summary.inputs.clone()), vec![npz.file.clone()]).await;
            let (contents, _) = contents.map_err(|failure| failure.about(&npz.path))?;
            let unused = Some(first_few(contents.unused, 8).join(", ")).filter(|names| !names.is_empty());
            remarks.extend(unused.map(|names| {
                format!("The .npz has arrays that are no input of the model, and were not used: {names}.")
            }));
            let dataset_info = DatasetInfo { data: Data::Tensors, count: 1, ..DatasetInfo::default() };
            return Ok(Survey { dataset_info, shapes: contents.shapes, remarks });
        }
        let dataset_info = examples.evaluator().await?.info.clone();
        let settings = InputSettings { modality: config.inputs.modality, ..InputSettings::default() };
        let shapes = examples.timed(&settings).await?.and_then(|timed| timed.shapes).unwrap_or_default();
        remarks.extend(dataset_info.notes.iter().cloned());
        Ok(Survey { dataset_info, shapes, remarks })
    }
}
