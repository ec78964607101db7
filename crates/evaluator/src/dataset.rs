//! A model's examples, and the way in which they become its inputs.

use std::collections::BTreeSet;

use contract::protocol::evaluator::{DatasetInfo, Item, LoadDataset};
use contract::reports::{Data, Fill, InputPlan};
use contract::settings::InputSettings;
use data::inputs::{self, UserArrays};

use crate::companions::Companions;
use crate::error::ExampleError;
use crate::images::ImagePreprocessor;
use crate::input_spec::{InputSpec, Prepared};
use crate::sound::AudioPreprocessor;
use crate::text::{self, Texts};
use crate::{Content, arrays};

pub struct Dataset {
    pub request: LoadDataset,
    pub companions: Companions,
    pub items: Vec<Item>,
    pub dataset_info: DatasetInfo,
    preprocessor: Preprocessor,
}

enum Preprocessor {
    Text(Box<Texts>),
    Images(ImagePreprocessor),
    Sound(AudioPreprocessor),
    Tensors,
}

impl Dataset {
    pub fn load(mut request: LoadDataset, parts: &[Content]) -> Result<(Self, DatasetInfo), ExampleError> {
        let (of_model, of_texts) = parts.split_at_checked(request.companions.len()).ok_or(ExampleError::OutOfOrder)?;
        let mut companions = Companions::read(&request.companions, of_model, &request.metadata)?;
        let files: Vec<(&str, &[u8])> =
            request.texts.iter().map(String::as_str).zip(of_texts.iter().map(Content::bytes)).collect();
        let mut items = std::mem::take(&mut request.items);
        let mut dataset_info = DatasetInfo { data: request.data, ..DatasetInfo::default() };
        let spec = || InputSpec::of(&request.inputs, request.data.modality(), &InputSettings::default(), None);
        let preprocessor = match request.data {
            Data::Text | Data::BuiltIn => {
                let texts = Texts::read(&request, &files, &mut companions, &mut dataset_info)?;
                items = texts.items();
                Preprocessor::Text(texts.into())
            }
            Data::Images => Preprocessor::Images(
                ImagePreprocessor::of(&request, &companions, &spec()?)?.described(&mut dataset_info),
            ),
            Data::Sound => {
                Preprocessor::Sound(AudioPreprocessor::of(&request.settings, &companions, &spec()?, &mut dataset_info)?)
            }
            Data::Tensors | Data::Synthetic => Preprocessor::Tensors,
        };
        if !matches!(preprocessor, Preprocessor::Text(_)) {
            for (path, bytes) in files {
                let notes = text::label_items(path, bytes, &request.settings, &mut items);
                dataset_info.notes.extend(notes.unwrap_or_else(|error| vec![error.to_string()]));
            }
        }
        dataset_info.notes.extend(text::unify_spellings(&mut items));
        dataset_info.count = items.len();
        dataset_info.labelled = items.iter().filter(|item| item.label.is_some()).count();
        let clues = &mut request.clues;
        clues.has_queries = matches!(&preprocessor, Preprocessor::Text(texts) if texts.query(0).is_some());
        clues.has_two_labels = BTreeSet::from_iter(items.iter().filter_map(|item| item.label.as_ref())).len() == 2;
        clues.letters.clone_from(&companions.letters);
        data::clues::set_tags(clues, companions.classes.clone());
        let mut dataset = Self { request, companions, items, dataset_info, preprocessor };
        if dataset.request.data == Data::BuiltIn {
            let settings = InputSettings::default();
            let supplied = dataset.timed(dataset.dataset_info.typical, &[], &settings)?.unwrap_or_default();
            let plan = inputs::plan(&dataset.request.inputs, &settings, &supplied.shapes(), None)?;
            dataset.dataset_info.fills_every_input = dataset.noisy_inputs(&plan, &supplied).is_empty();
        }
        let dataset_info = dataset.dataset_info.clone();
        Ok((dataset, dataset_info))
    }

    pub fn texts(&self) -> Option<&Texts> {
        if let Preprocessor::Text(texts) = &self.preprocessor { Some(texts) } else { None }
    }

    /// `None` for tensors, which come with their sizes.
    pub fn spec(&self, settings: &InputSettings, bound: Option<&InputPlan>) -> Result<Option<InputSpec>, ExampleError> {
        let is_sized = matches!(self.preprocessor, Preprocessor::Tensors);
        (!is_sized)
            .then(|| InputSpec::of(&self.request.inputs, self.request.data.modality(), settings, bound))
            .transpose()
    }

    /// Its arrays are under the inputs' names, and in their types.
    pub fn prepare(
        &self,
        example: usize,
        content: &[Content],
        spec: Option<&InputSpec>,
    ) -> Result<(UserArrays, Prepared), ExampleError> {
        let ports = &self.request.inputs;
        let mut prepared = match (&self.preprocessor, spec, content) {
            (Preprocessor::Text(texts), Some(spec), _) => texts.prepare(example, ports, spec)?,
            (Preprocessor::Images(recipe), Some(spec), [Content::Image(pixels)]) => recipe.prepare(pixels, spec)?,
            (Preprocessor::Sound(audio), Some(spec), [_, ..]) => audio.prepare(content, ports, spec)?,
            (Preprocessor::Tensors, _, [tensors]) => arrays::prepare(tensors.tensors()?, ports),
            _ => return Err(ExampleError::OutOfOrder),
        };
        Ok((inputs::fit(std::mem::take(&mut prepared.arrays), ports)?, prepared))
    }

    pub fn timed(
        &self,
        example: usize,
        content: &[Content],
        settings: &InputSettings,
    ) -> Result<Option<UserArrays>, ExampleError> {
        let spec = self.spec(settings, None)?;
        if spec.as_ref().is_some_and(|spec| spec.has_past) {
            return Ok(None);
        }
        Ok(Some(self.prepare(example, content, spec.as_ref())?.0))
    }

    /// The inputs that an example leaves to chance.
    pub fn noisy_inputs(&self, plan: &InputPlan, supplied: &UserArrays) -> Vec<String> {
        let inputs = plan.inputs.iter().zip(&self.request.inputs).filter(|(input, port)| {
            let is_random =
                !matches!(input.fill, Fill::Positions(_) | Fill::Values(contract::settings::Values::List(_)));
            is_random
                && !input.shape.contains(&0)
                && !inputs::is_state(port)
                && !supplied.arrays.contains_key(&input.name)
        });
        inputs.map(|(input, _)| input.name.clone()).collect()
    }
}
