//! Scores a build's answers example by example, on every output, and gives the worst figure.

use contract::protocol::clues::TaskClues;
use contract::reports::{Details, Measured, Quality, USUAL_LEAST_AGREEMENT, WorstExample, format_agreement};
use contract::settings::Task;
use tensor::Tensors;

use super::head::{Head, HeadError};
use super::padding::Case;
use super::score::Score;
use super::scorer::Example;
use super::scorers::{generation, tensors};
use super::spread::Spread;
use super::tally::{Tally, tensor_agreement};

pub const WORST_LISTED: usize = 5;
/// Of the source's outputs that are kept whole, to be set beside each other.
const MOST_KEPT: usize = 8;
const MOST_KEPT_BYTES: usize = 32 << 20;

const NOTHING_FOUND: &str = "The source finds nothing in these inputs, so no build can be said to agree with it. Bring \
                             examples that hold what the model looks for, and check the preprocessing.";

pub struct Judge {
    /// The main one first.
    heads: Vec<Scored>,
    least: f64,
    kept_bytes: usize,
}

struct Scored {
    head: Head,
    scores: Vec<Score>,
    spread: Spread,
}

/// Its examples are in the order that they were added in, which its quality's indices follow too.
pub struct Judgement<'a> {
    /// It leaves to the caller all that is about the data.
    pub quality: Quality,
    /// By the model's main head.
    pub scores: &'a [Score],
    pub agreements: Vec<Option<f64>>,
    /// The examples' places.
    pub worst_first: Vec<usize>,
    /// For each example, its score by another output, where that agrees less.
    pub worse: Vec<Option<(String, &'a Score)>>,
}

impl Judge {
    /// `source` holds the source's outputs for the first run.
    pub fn new(clues: &TaskClues, case: &Case, source: &Tensors) -> Result<Self, HeadError> {
        Ok(Self::of(Head::all(clues, case, source)?, clues))
    }

    /// For the tensors of [`generation::generated`].
    pub fn of_generation(clues: &TaskClues, is_transcript: bool) -> Self {
        let task = if is_transcript { Task::Transcript } else { Task::Tokens };
        Self::of(vec![Head::new(task, generation::Generated { is_transcript })], clues)
    }

    fn of(heads: Vec<Head>, clues: &TaskClues) -> Self {
        let heads = heads.into_iter().map(|head| Scored { head, scores: Vec::new(), spread: Spread::default() });
        Self { heads: heads.collect(), least: clues.least_agreement.unwrap_or(USUAL_LEAST_AGREEMENT), kept_bytes: 0 }
    }

    /// The ones that it reads.
    pub fn outputs(&self) -> Vec<String> {
        let all = self.heads.iter().flat_map(|scored| scored.head.metric.outputs());
        indexmap::IndexSet::<String>::from_iter(all).into_iter().collect()
    }

    /// Whether an output that looks like sound may be one.
    pub fn may_hear_sound(&self) -> bool {
        self.heads.first().is_some_and(|main| main.head.task == Task::Tensor)
    }

    pub fn add_run(&mut self, case: &Case, source: &Tensors, build: &Tensors) {
        (0..case.rows.len()).for_each(|row| _ = self.add(case, row, source, build));
    }

    /// One row of a run. `build` is empty where it failed. Returns the agreement, as far as it shows by itself.
    pub fn add(&mut self, case: &Case, row: usize, source: &Tensors, build: &Tensors) -> Option<f64> {
        let source = &case.row(source, row);
        let example = &Example { case, valid: &case.rows[row], source, build: &case.row(build, row) };
        for Scored { head: Head { metric, .. }, scores, spread } in &mut self.heads {
            let mut score = match metric.score(example) {
                Some(score) => {
                    // With no numbers behind it, the answer has no finer measure than its own.
                    let residual =
                        metric.rows(example, &score).map_or(Some(Default::default()), |rows| spread.add(&rows));
                    Score { residual, ..score }
                }
                None => metric.score(&Example { build: source, ..*example }).unwrap_or_default().unanswered(),
            };
            score.query = case.query;
            score.concordance = (!score.source_found).then(|| tensors::least_of(example, &metric.outputs()));
            score.output.take_if(|_| scores.len() >= MOST_KEPT || self.kept_bytes > MOST_KEPT_BYTES);
            self.kept_bytes += score.output.as_ref().map_or(0, |output| output.data.len());
            scores.push(score);
        }
        self.heads.iter().filter_map(|scored| scored.scores.last()?.agreement()).reduce(f64::min)
    }

    pub fn judgement(&mut self) -> Judgement<'_> {
        self.heads.iter_mut().for_each(|scored| scored.head.metric.settle(&mut scored.scores));
        let mut tallies = self.tallies();
        let Some(main) = self.heads.first() else {
            let quality = Quality { task: Task::Tensor, ..Quality::default() };
            return Judgement {
                quality,
                scores: &[],
                agreements: Vec::new(),
                worst_first: Vec::new(),
                worse: Vec::new(),
            };
        };
        let figure = |tally: &Tally| tally.measured.agreement.unwrap_or(-1.0);
        let passes = tallies.iter().all(|(own, tally)| own.head.backup_note.is_some() || figure(tally) >= self.least);
        tallies.retain(|(own, tally)| own.head.backup_note.is_none() || (passes && figure(tally) < self.least));
        let measures =
            Vec::from_iter(tallies.iter().flat_map(|(_, tally)| tally.coarse.iter().chain([&tally.measured]).cloned()));
        let (deciding, least) =
            tallies.iter().min_by(|a, b| figure(&a.1).total_cmp(&figure(&b.1))).unwrap_or(&tallies[0]);

        let worst_of = |at: usize| {
            let each = tallies.iter().filter_map(|(own, tally)| Some((*own, tally.each[at]?)));
            each.min_by(|a, b| a.1.total_cmp(&b.1))
        };
        let worst: Vec<Option<(&Scored, f64)>> = (0..main.scores.len()).map(worst_of).collect();
        let agreements: Vec<Option<f64>> = worst.iter().map(|worst| Some((*worst)?.1)).collect();
        let worse = worst.iter().enumerate().map(|(at, worst)| {
            let (own, _) = worst.filter(|(own, _)| own.head.metric.outputs() != main.head.metric.outputs())?;
            Some((own.head.metric.outputs().join(", "), &own.scores[at]))
        });
        let Measured { agreement, chance, .. } = least.measured;
        let worst_first = worst_first(&agreements, &main.scores);
        let listed = worst_first.iter().take(WORST_LISTED).filter(|_| agreement.is_some());
        let worst_examples: Vec<WorstExample> =
            listed.filter_map(|&index| Some(WorstExample { index, agreement: agreements[index]? })).collect();
        let measure = match least.measured.outputs == main.head.metric.outputs() {
            true => least.measured.measure.clone(),
            false => format!("{}: {}", least.measured.outputs.join(", "), least.measured.measure),
        };
        let notes = [
            agreement.is_none().then(|| NOTHING_FOUND.into()),
            least.coarse.as_ref().filter(|_| chance.is_some()).and_then(note_of_finer_measure),
            deciding.head.backup_note.map(String::from),
        ];
        let quality = Quality {
            task: main.head.task,
            examples: main.scores.len(),
            agreement,
            measure: Some(measure).filter(|measure| measure != main.head.task.measure()).unwrap_or_default(),
            chance,
            interval: least.interval,
            worst: worst_examples.first().map(|example| example.agreement),
            worst_examples,
            measures: if measures.len() > 1 { measures } else { Vec::new() },
            outputs: self.outputs(),
            details: Details {
                tensor_agreement: self.tensor_agreement().filter(|_| agreement.is_none()),
                ..self
                    .heads
                    .iter()
                    .map(|own| own.head.metric.details(&own.scores))
                    .fold(Details::default(), Details::or)
            },
            notes: notes.into_iter().flatten().collect(),
            ..Quality::default()
        };
        Judgement { quality, scores: &main.scores, worse: worse.collect(), worst_first, agreements }
    }

    /// A head in which the source finds nothing is judged as plain tensors, unless it is the model's whole answer.
    fn tallies(&self) -> Vec<(&Scored, Tally)> {
        let tally = |own: &Scored| Tally::of(&own.head, &own.scores, &own.spread, self.least);
        let all: Vec<(&Scored, Tally)> = self.heads.iter().map(|own| (own, tally(own))).collect();
        let is_main = |own: &Scored| own.head.task == self.heads[0].head.task;
        let has_finds = all.iter().any(|(own, tally)| is_main(own) && tally.measured.agreement.is_some());
        let complete =
            |(own, tally): (&'_ Scored, Tally)| if has_finds { tally.or_as_tensors(&own.scores) } else { tally };
        self.heads.iter().zip(all.into_iter().map(complete)).collect()
    }

    fn tensor_agreement(&self) -> Option<f64> {
        self.heads.iter().filter_map(|own| tensor_agreement(&own.scores)).reduce(f64::min)
    }
}

/// Among equals, those whose probabilities moved most come first.
fn worst_first(agreements: &[Option<f64>], scores: &[Score]) -> Vec<usize> {
    let rank = |at: usize| (agreements[at].unwrap_or(f64::MAX), -scores[at].probability_change.unwrap_or(0.0));
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| rank(a).0.total_cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
    order
}

fn note_of_finer_measure(coarse: &Measured) -> Option<String> {
    Some(format!(
        "The source's answers to different examples already agree at {} ({}), so that measure could not have failed. \
         The figure is a finer one, which sets the build's error against how much the outputs vary. More varied \
         examples would give a figure in the task's own terms.",
        format_agreement(coarse.chance?),
        coarse.measure
    ))
}
