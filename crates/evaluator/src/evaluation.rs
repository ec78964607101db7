//! The evaluation of one build: each example's feeds, its score, and what they all come to.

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
    /// Whether the odd rows of a lone example are for calibration.
    is_split_by_rows: bool,
    set_aside: usize,
    spec: Option<InputSpec>,
    pending: HashMap<usize, PendingExample>,
    head: Option<Head>,
    /// Worst first.
    scored: Vec<ScoredExample>,
    left_out: Vec<(usize, String)>,
    noisy_inputs: BTreeSet<String>,
    cut: usize,
}

/// An example whose outputs are awaited.
struct PendingExample {
    feeds: Bytes,
    case: Case,
    fed: Fed,
}

struct ScoredExample {
    entry: Entry,
    score: Score,
    sounds: [Option<Vec<f32>>; 2],
}

impl Evaluation {
    pub fn new(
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
            pending: HashMap::new(),
            head: None,
            scored: Vec::new(),
            left_out: Vec::new(),
            noisy_inputs: BTreeSet::new(),
            cut: 0,
        })
    }

    pub fn feeds(&mut self, dataset: &Dataset, example: usize, content: &[Content]) -> Result<Bytes, ExampleError> {
        if let Some(pending) = self.pending.get(&example) {
            return Ok(pending.feeds.clone());
        }
        let ports = &dataset.request.inputs;
        let (supplied, prepared) = dataset.prepare(example, content, self.spec.as_ref())?;
        let mut settings = self.settings.clone();
        settings.values.retain(|name, _| !supplied.arrays.contains_key(name));
        let mut plan =
            self.bound.clone().map_or_else(|| inputs::plan(ports, &settings, &supplied.shapes(), None), Ok)?;
        for (input, port) in plan.inputs.iter_mut().zip(ports) {
            if let Some(array) = supplied.arrays.get(&input.name).filter(|array| array.shape != input.shape) {
                let [bound, given] = [&input.shape, &array.shape].map(|shape| format::shape(shape));
                return Err(ExampleError::OtherShape { input: input.name.clone(), bound, given });
            }
            // A stream starts from silence.
            if inputs::is_state(port) && input.fill == Fill::Normal {
                input.fill = Fill::Values(Values::List(vec![0.0]));
            }
        }
        self.noisy_inputs.extend(dataset.noisy_inputs(&plan, &supplied));
        self.cut += usize::from(prepared.was_cut);
        let feeds = inputs::feeds(&plan, &supplied.arrays);
        let mut case = Case::of(ports, dataset.request.clues.modality, &feeds);
        case.rows = prepared.valid.map_or(case.rows, |valid| vec![valid]);
        let feeds = Bytes::from(wire::encode(&feeds));
        self.pending.insert(example, PendingExample { feeds: feeds.clone(), case, fed: prepared.fed });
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
        let rows = self.pending.remove(&example).map_or(1, |pending| pending.case.rows.len());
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
        let pending = self.pending.remove(&example).zip(dataset.items.get(example)).zip(sides.first());
        let ((PendingExample { case, fed, .. }, item), source) = pending.ok_or(ExampleError::OutOfOrder)?;
        let none = Tensors::new();
        let build = sides.get(1).unwrap_or(if build_failure.is_some() { &none } else { source });
        let head = self.head.take().map_or_else(|| Head::of(&dataset.request.clues, &case, source), Ok)?;
        let is_split = self.is_split_by_rows;
        let scores = agreement::score(&head, &case, source, build);
        if is_split {
            self.set_aside = Some(scores.len() / 2).filter(|&odd| odd > 0).ok_or(ExampleError::AllSetAside)?;
        }
        for (row, mut score) in scores.into_iter().enumerate().filter(|(row, _)| !is_split || row % 2 == 0) {
            let mut answers =
                [0, 1].map(|side| answers::describe(dataset, &score.predictions[side], side, fed.figure.as_ref()));
            answers[1].lines.extend(build_failure.clone());
            if let Prediction::Mask(_) = score.predictions[0] {
                score.predictions = [Prediction::Values(String::new(), Vec::new()), Prediction::Nothing];
            }
            let sounds = [source, build].map(|outputs| {
                sound::among(&case.row(outputs, row)).filter(|_| head.plays_sound()).map(Tensor::to_f32s)
            });
            let name = if case.rows.len() > 1 { format!("{}, row {}", item.name, row + 1) } else { item.name.clone() };
            let entry = Entry {
                index: example,
                name,
                label: item.label.clone(),
                agreement: score.agreement(),
                fed: fed.clone(),
                answers,
            };
            self.rank(ScoredExample { entry, score, sounds });
        }
        self.head = Some(head);
        Ok(())
    }

    fn rank(&mut self, new: ScoredExample) {
        let order = |ScoredExample { entry, score, .. }: &ScoredExample| {
            (entry.agreement.unwrap_or(2.0), -score.probability_change.unwrap_or(0.0), entry.index)
        };
        let at = self.scored.partition_point(|known| order(known) <= order(&new));
        self.scored.insert(at, new);
        if let Some(ScoredExample { entry, .. }) = self.scored.get_mut(at.max(MOST_DRAWN)) {
            entry.answers.iter_mut().for_each(|answer| answer.shapes = Vec::new());
            entry.fed.figure.iter_mut().for_each(|figure| figure.shapes = Vec::new());
        }
        if let Some(scored) = self.scored.get_mut(at.max(MOST_SOUNDS)) {
            scored.sounds = Default::default();
        }
    }

    pub fn leave_out(&mut self, example: usize, reason: String) {
        self.pending.remove(&example);
        self.left_out.push((example, reason));
    }

    pub fn finish(&mut self, dataset: &Dataset) -> Result<EvaluationResult, ExampleError> {
        self.left_out.sort();
        let named =
            self.left_out.iter().filter_map(|(at, reason)| Some(format!("{}: {reason}", dataset.items.get(*at)?.name)));
        let left_out: Vec<String> = dataset.dataset_info.left_out.iter().cloned().chain(named).collect();
        // This goes into the report, so it names no example.
        let none =
            || ExampleError::NoneUsable(self.left_out.first().map(|(_, reason)| reason.clone()).unwrap_or_default());
        let head = self.head.as_ref().ok_or_else(none)?;
        let scores: Vec<&Score> = self.scored.iter().map(|scored| &scored.score).collect();
        let labels: Vec<Option<&str>> = self.scored.iter().map(|scored| scored.entry.label.as_deref()).collect();
        let of_scores = agreement::tally(head, &scores);
        let accuracy = accuracy::of(dataset, &scores, &labels);
        let noisy = Some(first_few(self.noisy_inputs.iter().cloned(), 4)).filter(|names| !names.is_empty());
        let cut_by = if self.bound.is_some() {
            "the one size that this build runs at. Set a larger shape"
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
            notes: of_scores.notes.iter().cloned().chain(notes.into_iter().flatten()).collect(),
            ..of_scores
        };
        Ok(EvaluationResult { quality, review: Review { entries: self.entries(&scores), left_out } })
    }

    fn entries(&self, scores: &[&Score]) -> Vec<Entry> {
        let neighbours = [0, 1].map(|side| agreement::nearest(scores, side));
        let finish = |(at, scored): (usize, &ScoredExample)| {
            let mut entry = scored.entry.clone();
            for (side, answer) in entry.answers.iter_mut().enumerate() {
                answer.is_sound = scored.sounds[side].is_some();
                answer.lines.extend(neighbours[side].get(at).copied().flatten().map(|(other, cosine)| {
                    let other = &self.scored[other].entry;
                    format!("Nearest, at {cosine:.3}: {}", shortened(other.fed.text.as_ref().unwrap_or(&other.name)))
                }));
            }
            entry
        };
        self.scored.iter().enumerate().map(finish).collect()
    }

    pub fn sound(&self, entry: usize, side: usize) -> Option<&[f32]> {
        self.scored.get(entry)?.sounds.get(side)?.as_deref()
    }
}

/// The user's sizes hold, but an example is scored alone, and from its start.
fn for_one_example(dataset: &Dataset, settings: InputSettings) -> InputSettings {
    let axes = inputs::synthetic(&dataset.request.inputs, &settings).unwrap_or_default().axes;
    let mut settings = InputSettings { batch: None, phase: Phase::Prefill, context: None, ..settings };
    settings.dims.retain(|name, _| {
        axes.iter().any(|axis| axis.name == *name && !matches!(axis.role, AxisRole::Batch | AxisRole::Past))
    });
    settings
}
