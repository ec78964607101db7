//! A model's examples, and the way in which they become its inputs.

use contract::config::InputSettings;
use contract::examining::{Gather, Gathered, Item, MOST_EXAMPLES};
use contract::inputs::{Fill, InputPlan};
use contract::quality::Data;
use data::inputs::{self, Brought};

use crate::companions::Companions;
use crate::error::ExampleError;
use crate::images::Recipe;
use crate::room::{Prepared, Room};
use crate::sound::Hearing;
use crate::text::{self, Texts};
use crate::{Content, arrays};

pub struct Course {
    pub gather: Gather,
    pub companions: Companions,
    pub items: Vec<Item>,
    pub gathered: Gathered,
    preprocessor: Preprocessor,
}

enum Preprocessor {
    Text(Box<Texts>),
    Images(Recipe),
    Sound(Hearing),
    Tensors,
}

impl Course {
    pub fn gather(mut gather: Gather, parts: &[Content]) -> Result<(Self, Gathered), ExampleError> {
        let (of_model, of_texts) = parts.split_at_checked(gather.companions.len()).ok_or(ExampleError::OutOfOrder)?;
        let mut companions = Companions::read(&gather.companions, of_model, &gather.metadata)?;
        let files: Vec<(&str, &[u8])> =
            gather.texts.iter().map(String::as_str).zip(of_texts.iter().map(Content::bytes)).collect();
        let (mut items, mut gathered) =
            (std::mem::take(&mut gather.items), Gathered { data: gather.data, ..Gathered::default() });
        let room = || Room::of(&gather.inputs, gather.data.modality(), &InputSettings::default(), None);
        let preprocessor = match gather.data {
            Data::Text | Data::BuiltIn => {
                let texts = Texts::gather(&gather, &files, &mut companions, &mut gathered)?;
                items = texts.items();
                Preprocessor::Text(texts.into())
            }
            Data::Images => Preprocessor::Images(Recipe::of(&gather, &companions, &room()?)?.described(&mut gathered)),
            Data::Sound => Preprocessor::Sound(Hearing::of(&gather.settings, &companions, &room()?, &mut gathered)?),
            Data::Tensors | Data::Synthetic => Preprocessor::Tensors,
        };
        if !matches!(preprocessor, Preprocessor::Text(_)) {
            let unread = files
                .iter()
                .filter_map(|(path, bytes)| text::label_items(path, bytes, &gather.settings, &mut items).err());
            gathered.unused = unread.map(|error| error.to_string()).collect();
        }
        (items.len() <= MOST_EXAMPLES).then_some(()).ok_or(ExampleError::TooMany)?;
        (gathered.count, gathered.labelled) = (items.len(), items.iter().filter(|item| item.label.is_some()).count());
        let mut course = Self { gather, companions, items, gathered, preprocessor };
        if course.gather.data == Data::BuiltIn {
            let settings = InputSettings::default();
            let brought = course.timed(course.gathered.typical, &[], &settings)?.unwrap_or_default();
            let plan = inputs::plan(&course.gather.inputs, &settings, &brought.shapes(), None)?;
            course.gathered.fills_every_input = course.noisy_inputs(&plan, &brought).is_empty();
        }
        let gathered = course.gathered.clone();
        Ok((course, gathered))
    }

    pub fn texts(&self) -> Option<&Texts> {
        if let Preprocessor::Text(texts) = &self.preprocessor { Some(texts) } else { None }
    }

    /// `None` for tensors, which come with their sizes.
    pub fn room(&self, settings: &InputSettings, bound: Option<&InputPlan>) -> Result<Option<Room>, ExampleError> {
        let is_sized = matches!(self.preprocessor, Preprocessor::Tensors);
        (!is_sized).then(|| Room::of(&self.gather.inputs, self.gather.data.modality(), settings, bound)).transpose()
    }

    /// Its arrays are under the inputs' names, and in their types.
    pub fn prepare(
        &self,
        example: usize,
        content: &[Content],
        room: Option<&Room>,
    ) -> Result<(Brought, Prepared), ExampleError> {
        let ports = &self.gather.inputs;
        let mut prepared = match (&self.preprocessor, room, content) {
            (Preprocessor::Text(texts), Some(room), _) => texts.prepare(example, ports, room)?,
            (Preprocessor::Images(recipe), Some(room), [Content::Image(pixels)]) => recipe.prepare(pixels, room)?,
            (Preprocessor::Sound(hearing), Some(room), [_, ..]) => hearing.prepare(content, ports, room)?,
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
    ) -> Result<Option<Brought>, ExampleError> {
        let room = self.room(settings, None)?;
        if room.as_ref().is_some_and(|room| room.has_past) {
            return Ok(None);
        }
        Ok(Some(self.prepare(example, content, room.as_ref())?.0))
    }

    /// The inputs that an example leaves to chance.
    pub fn noisy_inputs(&self, plan: &InputPlan, brought: &Brought) -> Vec<String> {
        let inputs = plan.inputs.iter().zip(&self.gather.inputs).filter(|(input, port)| {
            let is_chance = !matches!(input.fill, Fill::Positions(_) | Fill::Values(contract::config::Values::List(_)));
            is_chance
                && !input.shape.contains(&0)
                && !inputs::is_state(port)
                && !brought.arrays.contains_key(&input.name)
        });
        inputs.map(|(input, _)| input.name.clone()).collect()
    }
}
