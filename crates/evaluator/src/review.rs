//! The examples that were scored, and how each is shown: worst first, with both answers.

use contract::protocol::review::{Entry, Fed};
use contract::reports::WorstExample;
use data::agreement::{Judgement, nearest};

use crate::answers;
use crate::dataset::Dataset;
use crate::text::shortened;

/// Only the worst keep their shapes and their sounds, so that memory does not grow with the count.
const MOST_DRAWN: usize = 200;
const MOST_SOUNDS: usize = 5;

pub struct ScoredExample {
    pub example: usize,
    /// As a report gives it.
    pub place: usize,
    pub name: String,
    pub label: Option<String>,
    pub fed: Fed,
    pub build_failure: Option<String>,
    pub sounds: [Option<Vec<f32>>; 2],
}

#[derive(Default)]
pub struct ScoredExamples {
    /// In the judge's order.
    all: Vec<ScoredExample>,
    /// Each one's agreement as it first showed, and its place in `all`. Worst first.
    ranked: Vec<(f64, usize)>,
    /// The places of the last entries that were made.
    shown: Vec<usize>,
}

impl ScoredExamples {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn add(&mut self, scored: ScoredExample, agreement: Option<f64>) {
        let agreement = agreement.unwrap_or(f64::MAX);
        let rank = self.ranked.partition_point(|&(known, _)| known <= agreement);
        self.ranked.insert(rank, (agreement, self.all.len()));
        self.all.push(scored);
        if let Some(&(_, at)) = self.ranked.get(rank.max(MOST_DRAWN)) {
            self.all[at].fed.figure.iter_mut().for_each(|figure| figure.shapes = Vec::new());
        }
        if let Some(&(_, at)) = self.ranked.get(rank.max(MOST_SOUNDS)) {
            self.all[at].sounds = Default::default();
        }
    }

    pub fn labels(&self) -> Vec<Option<&str>> {
        self.all.iter().map(|scored| scored.label.as_deref()).collect()
    }

    /// From the judge's order to the examples' own.
    pub fn place(&self, worst: &mut [WorstExample]) {
        worst.iter_mut().for_each(|example| example.index = self.all[example.index].place);
    }

    pub fn entries(&mut self, dataset: &Dataset, judgement: &Judgement) -> Vec<Entry> {
        self.shown = judgement.worst_first.clone();
        let neighbours = [0, 1].map(|side| nearest(judgement.scores, side));
        let entry = |(rank, &at): (usize, &usize)| {
            let ScoredExample { example, name, label, fed, build_failure, sounds, .. } = &self.all[at];
            let mut answers = [0, 1].map(|side| {
                let describe = |score| answers::describe(dataset, *example, score, side, fed.figure.as_ref());
                let mut answer = describe(&judgement.scores[at]);
                answer.is_sound = sounds[side].is_some();
                answer.shapes.retain(|_| rank < MOST_DRAWN);
                answer.lines.extend(neighbours[side].get(at).copied().flatten().map(|(other, cosine)| {
                    let other = &self.all[other];
                    format!("Nearest, at {cosine:.3}: {}", shortened(other.fed.text.as_ref().unwrap_or(&other.name)))
                }));
                if let Some((outputs, score)) = &judgement.worse[at] {
                    let own = describe(score).lines.into_iter().next();
                    answer.lines.extend(
                        own.map(|own| if own.starts_with(outputs) { own } else { format!("{outputs}: {own}") }),
                    );
                }
                answer
            });
            answers[1].lines.extend(build_failure.clone());
            let agreement = judgement.agreements[at];
            Entry { index: *example, name: name.clone(), label: label.clone(), agreement, fed: fed.clone(), answers }
        };
        self.shown.iter().enumerate().map(entry).collect()
    }

    /// One side's, in that one of the last entries.
    pub fn sound(&self, entry: usize, side: usize) -> Option<&[f32]> {
        self.all[*self.shown.get(entry)?].sounds.get(side)?.as_deref()
    }
}
