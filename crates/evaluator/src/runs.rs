//! The evaluation of a loop's whole runs: each generation's text, or each stream's outputs.

use contract::protocol::clues::TaskClues;
use contract::protocol::evaluator::{EvaluationResult, RunKind, ScoreRun, StartRuns};
use contract::protocol::review::{Answer, Entry, Fed, Review};
use contract::reports::Quality;
use data::agreement::{Case, Judge, Prediction, generated};
use tensor::Tensors;

use crate::accuracy::{self, Classes};
use crate::answers::numbers;
use crate::chat_tokenizer::ChatTokenizer;
use crate::error::ExampleError;
use crate::text::shortened;

pub struct Runs {
    kind: RunKind,
    clues: TaskClues,
    judge: Option<Judge>,
    /// In the judge's order.
    entries: Vec<Entry>,
}

impl Runs {
    pub fn new(StartRuns { kind, clues }: StartRuns) -> Self {
        let judge = (kind != RunKind::Stream).then(|| Judge::of_generation(&clues, kind == RunKind::Transcript));
        Self { kind, clues, judge, entries: Vec::new() }
    }

    /// `sides` lacks the build's where that is the source.
    pub fn score(
        &mut self,
        run: ScoreRun,
        sides: &[Tensors],
        tokenizer: Option<&ChatTokenizer>,
    ) -> Result<(), ExampleError> {
        let mut sides = [sides.first(), sides.last()].map(|outputs| outputs.cloned().unwrap_or_default());
        let mut answers: [Answer; 2] = Default::default();
        if self.kind != RunKind::Stream {
            let tokenizer = tokenizer.ok_or(ExampleError::OutOfOrder)?;
            let texts = [&run.source_tokens, &run.free_tokens].map(|tokens| tokenizer.spell(tokens));
            for (side, tokens) in [&run.source_tokens, &run.forced_tokens].into_iter().enumerate() {
                sides[side] = generated(std::mem::take(&mut sides[side]), tokens, &texts[side]);
                answers[side].lines.push(shortened(texts[side].trim()));
            }
        }
        let [source, build] = &sides;
        let judge = self.judge.take().map_or_else(|| Judge::new(&self.clues, &Case::whole(), source), Ok)?;
        self.judge.insert(judge).add_run(&Case::whole(), source, build);
        let fed = Fed { text: run.prompt.as_deref().map(shortened), ..Fed::default() };
        self.entries.push(Entry {
            index: run.index,
            name: run.item.name,
            label: run.item.label,
            agreement: None,
            fed,
            answers,
        });
        Ok(())
    }

    pub fn finish(&mut self) -> Result<EvaluationResult, ExampleError> {
        let judgement = self.judge.as_mut().ok_or(ExampleError::OutOfOrder)?.judgement();
        let labels = Vec::from_iter(self.entries.iter().map(|entry| entry.label.as_deref()));
        let accuracy = accuracy::of(judgement.quality.task, Classes::default(), judgement.scores, &labels);
        let entry = |&at: &usize| {
            let mut entry = Entry { agreement: judgement.agreements[at], ..self.entries[at].clone() };
            let score = judgement.worse[at].as_ref().map_or(&judgement.scores[at], |(_, score)| score);
            for (answer, prediction) in entry.answers.iter_mut().zip(&score.predictions) {
                if let Prediction::Values(output, values) = prediction {
                    answer.lines.push(format!("{output}: {}, …", numbers(values)));
                }
            }
            entry
        };
        let review = Review { entries: judgement.worst_first.iter().map(entry).collect(), left_out: Vec::new() };
        let mut quality = judgement.quality;
        quality.worst_examples.iter_mut().for_each(|example| example.index = self.entries[example.index].index);
        quality.notes.extend(accuracy.as_ref().err().map(|reason| reason.to_string()));
        Ok(EvaluationResult { quality: Quality { accuracy: accuracy.ok().flatten(), ..quality }, review })
    }
}
