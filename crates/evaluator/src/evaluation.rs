//! The judging of one build: each example's feeds, its mark, and what they all come to.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use contract::format::{self, first_few};
use contract::protocol::evaluator::{EvaluationResult, ScoreExample, StartEvaluation};
use contract::protocol::review::{Entry, Fed, Review};
use contract::reports::{AxisRole, Data, Fill, InputPlan, Quality};
use contract::settings::{InputSettings, Phase, Values};
use data::agreement::{self, Case, Head, Prediction, Score};
use data::inputs;
use data::workloads::sound;
use tensor::{Tensor, Tensors, wire};

use crate::dataset::Dataset;
use crate::error::ExampleError;
use crate::input_spec::InputSpec;
use crate::text::shortened;
use crate::{Content, accuracy, answers};

/// Only the worst keep their shapes and their sounds, so that memory does not grow with the count.
const MOST_DRAWN: usize = 200;
const MOST_SOUNDS: usize = 5;

pub struct Evaluation {
    settings: InputSettings,
    bound: Option<InputPlan>,
    /// Whether the odd rows of a lone example are for tuning.
    is_split_by_rows: bool,
    set_aside: usize,
    spec: Option<InputSpec>,
    asked: HashMap<usize, Asked>,
    head: Option<Head>,
    /// Worst first.
    marked: Vec<Marked>,
    left_out: Vec<(usize, String)>,
    noisy_inputs: BTreeSet<String>,
    cut: usize,
}

/// An example whose outputs are awaited.
struct Asked {
    feeds: Bytes,
    case: Case,
    fed: Fed,
}

struct Marked {
    entry: Entry,
    mark: Score,
    sounds: [Option<Vec<f32>>; 2],
}

impl Evaluation {
    pub fn start_evaluation(
        dataset: &Dataset,
        StartEvaluation { settings, bound, set_aside, .. }: StartEvaluation,
    ) -> Result<Self, ExampleError> {
        let settings =
            if dataset.request.data == Data::Tensors { settings } else { for_one_example(dataset, settings) };
        let spec = dataset.spec(&settings, bound.as_ref())?;
        if spec.as_ref().is_some_and(|spec| spec.has_past) {
            return Err(ExampleError::BoundToAStep);
        }
        let is_split_by_rows = dataset.items.len() == 1 && set_aside == [0];
        let set_aside = set_aside.len();
        Ok(Self {
            settings,
            bound,
            is_split_by_rows,
            set_aside,
            spec,
            asked: HashMap::new(),
            head: None,
            marked: Vec::new(),
            left_out: Vec::new(),
            noisy_inputs: BTreeSet::new(),
            cut: 0,
        })
    }

    pub fn feeds(&mut self, dataset: &Dataset, example: usize, content: &[Content]) -> Result<Bytes, ExampleError> {
        if let Some(asked) = self.asked.get(&example) {
            return Ok(asked.feeds.clone());
        }
        let ports = &dataset.request.inputs;
        let (brought, prepared) = dataset.prepare(example, content, self.spec.as_ref())?;
        let mut settings = self.settings.clone();
        settings.values.retain(|name, _| !brought.arrays.contains_key(name));
        let mut plan =
            self.bound.clone().map_or_else(|| inputs::plan(ports, &settings, &brought.shapes(), None), Ok)?;
        for (input, port) in plan.inputs.iter_mut().zip(ports) {
            if let Some(array) = brought.arrays.get(&input.name).filter(|array| array.shape != input.shape) {
                let [bound, given] = [&input.shape, &array.shape].map(|shape| format::shape(shape));
                return Err(ExampleError::OtherShape { input: input.name.clone(), bound, given });
            }
            // A stream starts from silence.
            if inputs::is_state(port) && input.fill == Fill::Normal {
                input.fill = Fill::Values(Values::List(vec![0.0]));
            }
        }
        self.noisy_inputs.extend(dataset.noisy_inputs(&plan, &brought));
        self.cut += usize::from(prepared.was_cut);
        let feeds = inputs::feeds(&plan, &brought.arrays);
        let mut case = Case::of(ports, dataset.request.clues.modality, &feeds);
        case.rows = prepared.valid.map_or(case.rows, |valid| vec![valid]);
        let feeds = Bytes::from(wire::encode(&feeds));
        self.asked.insert(example, Asked { feeds: feeds.clone(), case, fed: prepared.fed });
        Ok(feeds)
    }

    /// Of a lone batch, each even row gives way to a copy of an odd one, so that the shapes stay.
    pub fn calibration_feeds(
        &mut self,
        dataset: &Dataset,
        example: usize,
        content: &[Content],
    ) -> Result<Bytes, ExampleError> {
        let feeds = self.feeds(dataset, example, content)?;
        let rows = self.asked.remove(&example).map_or(1, |asked| asked.case.rows.len());
        if dataset.items.len() > 1 || rows == 1 {
            return Ok(feeds);
        }
        let mut feeds = wire::decode(&feeds).map_err(|_| ExampleError::OutOfOrder)?;
        for feed in feeds.values_mut().filter(|feed| feed.shape.first() == Some(&rows)) {
            let odd = |row: usize| feed.row(Some(row | 1).filter(|&odd| odd < rows).unwrap_or(1)).data;
            feed.data = (0..rows).flat_map(odd).collect();
        }
        Ok(wire::encode(&feeds).into())
    }

    pub fn score(
        &mut self,
        dataset: &Dataset,
        ScoreExample { example, build_failure }: ScoreExample,
        sides: &[Tensors],
    ) -> Result<(), ExampleError> {
        // Lowering may give an engine more outputs than the model has.
        let declared = |side: &Tensors| {
            dataset
                .request
                .outputs
                .iter()
                .filter_map(|port| Some((port.name.clone(), side.get(&port.name)?.clone())))
                .collect()
        };
        let sides: Vec<Tensors> = sides.iter().map(declared).collect();
        let asked = self.asked.remove(&example).zip(dataset.items.get(example)).zip(sides.first());
        let ((Asked { case, fed, .. }, item), source) = asked.ok_or(ExampleError::OutOfOrder)?;
        let none = Tensors::new();
        let build = sides.get(1).unwrap_or(if build_failure.is_some() { &none } else { source });
        let head = self.head.take().map_or_else(|| Head::of(&dataset.request.clues, &case, source), Ok)?;
        let is_split = self.is_split_by_rows;
        let marks = agreement::score(&head, &case, source, build);
        if is_split {
            self.set_aside = Some(marks.len() / 2).filter(|&odd| odd > 0).ok_or(ExampleError::AllSetAside)?;
        }
        for (row, mut mark) in marks.into_iter().enumerate().filter(|(row, _)| !is_split || row % 2 == 0) {
            let mut answers =
                [0, 1].map(|side| answers::describe(dataset, &mark.predictions[side], side, fed.figure.as_ref()));
            answers[1].lines.extend(build_failure.clone());
            if let Prediction::Mask(_) = mark.predictions[0] {
                mark.predictions = [Prediction::Values(String::new(), Vec::new()), Prediction::Nothing];
            }
            let sounds = [source, build].map(|outputs| {
                sound::among(&case.row(outputs, row)).filter(|_| head.plays_sound()).map(Tensor::to_f32s)
            });
            let name = if case.rows.len() > 1 { format!("{}, row {}", item.name, row + 1) } else { item.name.clone() };
            let entry = Entry {
                index: example,
                name,
                label: item.label.clone(),
                agreement: mark.agreement(),
                fed: fed.clone(),
                answers,
            };
            self.rank(Marked { entry, mark, sounds });
        }
        self.head = Some(head);
        Ok(())
    }

    fn rank(&mut self, new: Marked) {
        let order = |Marked { entry, mark, .. }: &Marked| {
            (entry.agreement.unwrap_or(2.0), -mark.probability_change.unwrap_or(0.0), entry.index)
        };
        let at = self.marked.partition_point(|known| order(known) <= order(&new));
        self.marked.insert(at, new);
        if let Some(Marked { entry, .. }) = self.marked.get_mut(at.max(MOST_DRAWN)) {
            entry.answers.iter_mut().for_each(|answer| answer.shapes = Vec::new());
            entry.fed.figure.iter_mut().for_each(|figure| figure.shapes = Vec::new());
        }
        if let Some(marked) = self.marked.get_mut(at.max(MOST_SOUNDS)) {
            marked.sounds = Default::default();
        }
    }

    pub fn leave_out(&mut self, example: usize, reason: String) {
        self.asked.remove(&example);
        self.left_out.push((example, reason));
    }

    pub fn finish_evaluation(&mut self, dataset: &Dataset) -> Result<EvaluationResult, ExampleError> {
        self.left_out.sort();
        let named =
            self.left_out.iter().filter_map(|(at, reason)| Some(format!("{}: {reason}", dataset.items.get(*at)?.name)));
        let left_out: Vec<String> = dataset.dataset_info.left_out.iter().cloned().chain(named).collect();
        // This goes into the report, so it names no example.
        let none =
            || ExampleError::NoneUsable(self.left_out.first().map(|(_, reason)| reason.clone()).unwrap_or_default());
        let head = self.head.as_ref().ok_or_else(none)?;
        let marks: Vec<&Score> = self.marked.iter().map(|marked| &marked.mark).collect();
        let labels: Vec<Option<&str>> = self.marked.iter().map(|marked| marked.entry.label.as_deref()).collect();
        let tallied = agreement::tally(head, &marks);
        let accuracy = accuracy::of(dataset, &marks, &labels);
        let noisy = Some(first_few(self.noisy_inputs.iter().cloned(), 4)).filter(|names| !names.is_empty());
        let cut_by = if self.bound.is_some() {
            "the one size that this build runs at. Set a larger one under Inputs"
        } else {
            "the model's input"
        };
        let notes = [
            noisy.map(|names| format!("The examples have no {}, which stayed synthetic.", names.join(", "))),
            (self.cut > 0).then(|| format!("{} of the examples were cut to fit {cut_by}.", self.cut)),
            accuracy.as_ref().err().map(|reason| reason.to_string()),
        ];
        let quality = Quality {
            real: true,
            data: dataset.request.data,
            left_out: left_out.len(),
            set_aside: self.set_aside,
            preprocessing: Some(dataset.dataset_info.preprocessing.clone()).filter(|words| !words.is_empty()),
            is_guessed: dataset.dataset_info.is_guessed,
            accuracy: accuracy.ok().flatten(),
            notes: tallied.notes.iter().cloned().chain(notes.into_iter().flatten()).collect(),
            ..tallied
        };
        Ok(EvaluationResult { quality, review: Review { entries: self.entries(&marks), left_out } })
    }

    fn entries(&self, marks: &[&Score]) -> Vec<Entry> {
        let neighbours = [0, 1].map(|side| agreement::nearest(marks, side));
        let finish = |(at, marked): (usize, &Marked)| {
            let mut entry = marked.entry.clone();
            for (side, answer) in entry.answers.iter_mut().enumerate() {
                answer.is_sound = marked.sounds[side].is_some();
                answer.lines.extend(neighbours[side].get(at).copied().flatten().map(|(other, cosine)| {
                    let other = &self.marked[other].entry;
                    format!("Nearest, at {cosine:.3}: {}", shortened(other.fed.text.as_ref().unwrap_or(&other.name)))
                }));
            }
            entry
        };
        self.marked.iter().enumerate().map(finish).collect()
    }

    pub fn sound(&self, entry: usize, side: usize) -> Option<&[f32]> {
        self.marked.get(entry)?.sounds.get(side)?.as_deref()
    }
}

/// The user's sizes hold, but an example is judged alone, and from its start.
fn for_one_example(dataset: &Dataset, settings: InputSettings) -> InputSettings {
    let axes = inputs::synthetic(&dataset.request.inputs, &settings).unwrap_or_default().axes;
    let mut settings = InputSettings { batch: None, phase: Phase::Prefill, context: None, ..settings };
    settings.dims.retain(|name, _| {
        axes.iter().any(|axis| axis.name == *name && !matches!(axis.role, AxisRole::Batch | AxisRole::Past))
    });
    settings
}
