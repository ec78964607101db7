//! The evaluation of one build: each example's feeds, its score, and what they all come to.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use contract::format::{self, first_few};
use contract::protocol::evaluator::{EvaluationResult, ScoreExample, StartEvaluation};
use contract::protocol::review::{Fed, Review};
use contract::reports::{AxisRole, Data, Fill, InputPlan, Quality};
use contract::settings::{InputSettings, Phase, Values};
use data::agreement::{Case, Judge};
use data::inputs;
use data::workloads::sound;
use tensor::{Tensor, Tensors, wire};

use crate::Content;
use crate::accuracy::{self, Classes};
use crate::dataset::Dataset;
use crate::error::ExampleError;
use crate::input_spec::InputSpec;
use crate::review::{ScoredExample, ScoredExamples};

pub struct Evaluation {
    settings: InputSettings,
    bound: Option<InputPlan>,
    /// Whether the odd rows of a lone example are for calibration.
    is_split_by_rows: bool,
    set_aside: usize,
    spec: Option<InputSpec>,
    pending: HashMap<usize, PendingExample>,
    judge: Option<Judge>,
    pub scored: ScoredExamples,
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
            judge: None,
            scored: ScoredExamples::default(),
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
        case.query = dataset.texts().and_then(|texts| texts.query(example)).unwrap_or_default();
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
        let judge = self.judge.take().map_or_else(|| Judge::new(&dataset.request.clues, &case, source), Ok)?;
        let judge = self.judge.insert(judge);
        let rows = case.rows.len();
        if self.is_split_by_rows {
            self.set_aside = Some(rows / 2).filter(|&odd| odd > 0).ok_or(ExampleError::AllSetAside)?;
        }
        for row in (0..rows).step_by(if self.is_split_by_rows { 2 } else { 1 }) {
            let agreement = judge.add(&case, row, source, build);
            let sound_of = |outputs| sound::among(&case.row(outputs, row)).map(Tensor::to_f32s);
            let scored = ScoredExample {
                example,
                place: if dataset.items.len() == 1 { row } else { example },
                name: if rows > 1 { format!("{}, row {}", item.name, row + 1) } else { item.name.clone() },
                label: item.label.clone(),
                fed: fed.clone(),
                build_failure: build_failure.clone(),
                sounds: if judge.may_hear_sound() { [source, build].map(sound_of) } else { [None, None] },
            };
            self.scored.add(scored, agreement);
        }
        Ok(())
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
        let judgement = self.judge.as_mut().filter(|_| !self.scored.is_empty()).ok_or_else(none)?.judgement();
        let entries = self.scored.entries(dataset, &judgement);
        let classes = Classes { names: &dataset.companions.classes, count: dataset.request.clues.classes };
        let accuracy = accuracy::of(judgement.quality.task, classes, judgement.scores, &self.scored.labels());
        let mut of_scores = judgement.quality;
        self.scored.place(&mut of_scores.worst_examples);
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
        Ok(EvaluationResult { quality, review: Review { entries, left_out } })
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
