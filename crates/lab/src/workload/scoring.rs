//! Judges a loop by its whole runs, beside the source's.

use contract::protocol::clues::TaskClues;
use contract::protocol::evaluator::{EvaluationResult, FinishRuns, Item, RunKind, ScoreRun, StartRuns};
use contract::protocol::{Failure, UserError};
use contract::reports::{Data, Quality};
use contract::settings::Task;
use futures::future::OptionFuture;

use super::looping::Loop;
use super::{Answer, Reviewed, Score, Source};
use crate::host::Client;
use crate::source::ExampleSet;

/// Each takes a whole run of the source and of the build.
const MOST_SCORED: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("The build was calibrated on the only example, so none is left to judge it on. Bring more.")]
struct NoneLeft;

impl UserError for NoneLeft {}

pub(super) struct Scoring<'a> {
    pub of: &'a Loop,
    pub kind: RunKind,
    /// The example that the timed input is, if any.
    pub timed_example: Option<usize>,
}

impl Scoring<'_> {
    /// Those of the timed input's kind. A built-in prompt is joined by the built-in sentences.
    fn examples(&self) -> Option<&ExampleSet> {
        self.of.examples.as_deref().filter(|all| all.is_judged() && all.data() == self.of.data)
    }

    /// The timed input as `None`, and then the other examples. Returns how many more there are too.
    pub async fn inputs(&self, set_aside: &[usize]) -> Result<(Vec<Option<usize>>, usize), Failure> {
        let count = OptionFuture::from(self.examples().map(|all| all.count())).await.transpose()?.unwrap_or_default();
        let others = (0..count).filter(|&example| Some(example) != self.timed_example).map(Some);
        let is_free = |input: &Option<usize>| input.or(self.timed_example).is_none_or(|own| !set_aside.contains(&own));
        let mut inputs = Vec::from_iter([None].into_iter().chain(others).filter(is_free));
        let beyond = inputs.drain(inputs.len().min(MOST_SCORED)..).count();
        Ok((inputs, if self.of.data == Data::BuiltIn { 0 } else { beyond }))
    }

    /// Whether a build that is its source has anything to show: how right it is by the labels.
    pub async fn has_labels(&self) -> Result<bool, Failure> {
        let Some(examples) = self.examples().filter(|_| self.kind == RunKind::Transcript) else { return Ok(false) };
        Ok(examples.evaluator().await?.info.labelled > 0)
    }

    /// The score of a build that is its source, with no run.
    pub fn of_source(&self) -> Score {
        let task = match self.kind {
            RunKind::Stream => Task::Tensor,
            RunKind::Text => Task::Tokens,
            RunKind::Transcript => Task::Transcript,
        };
        let quality = Quality { task, examples: 1, agreement: Some(1.0), worst: Some(1.0), ..self.about_data(true) };
        Score { quality, ..Score::default() }
    }

    fn about_data(&self, is_source: bool) -> Quality {
        Quality { data: self.of.data, real: self.of.data != Data::Synthetic, is_source, ..Quality::default() }
    }

    /// Returns the source's tokens for the timed input too.
    pub async fn score(
        &self,
        evaluator: &Client,
        build: Source<'_>,
        source: Option<Source<'_>>,
        set_aside: &[usize],
    ) -> Result<(Score, Option<Vec<i64>>), Failure> {
        let lab = &build.parts[0].lab;
        lab.step("Judging beside the source");
        let clues = TaskClues { set: Task::Tensor, ..build.parts[0].model.clues.clone().unwrap_or_default() };
        evaluator.ask(StartRuns { kind: self.kind, clues }).await?;
        let (inputs, beyond) = self.inputs(set_aside).await?;
        let mut left_out = Vec::new();
        let mut timed_tokens = None;
        for (done, &input) in inputs.iter().enumerate() {
            lab.progress(format!("Judging: {done} of {} examples", inputs.len()), None);
            let run = self.described(input).await?;
            let name = run.item.name.clone();
            match self.score_one(evaluator, build, source, input, run).await {
                Ok(tokens) => timed_tokens = timed_tokens.or(input.is_none().then_some(tokens)),
                Err(failure) if input.is_some() && failure.is_the_examples() => {
                    left_out.push(format!("{name}: {}", failure.cause()))
                }
                Err(failure) => return Err(failure),
            }
        }
        (left_out.len() < inputs.len()).then_some(()).ok_or(NoneLeft)?;
        let EvaluationResult { mut quality, mut review } = evaluator.ask(FinishRuns).await?;
        if let Some(examples) = self.examples().filter(|all| all.data() == Data::Text) {
            left_out.splice(..0, examples.evaluator().await?.info.left_out.iter().cloned());
        }
        let Quality { data, real, is_source, .. } = self.about_data(source.is_none());
        quality = Quality {
            data,
            real,
            is_source,
            left_out: left_out.len(),
            set_aside: set_aside.len(),
            skipped: beyond,
            ..quality
        };
        quality.interval.take_if(|_| quality.examples < 2);
        quality.notes.extend(
            (beyond > 0).then(|| format!("Only the first {MOST_SCORED} examples were judged, and {beyond} were not.")),
        );
        if let Some(examples) = self.examples().filter(|all| ![Data::Tensors, Data::BuiltIn].contains(&all.data())) {
            let info = &examples.evaluator().await?.info;
            quality.preprocessing = Some(info.preprocessing.clone()).filter(|_| data != Data::Text);
            quality.is_guessed = info.is_guessed;
        }
        review.left_out = left_out;
        let sounds = self.examples().filter(|all| all.data() == Data::Sound);
        let originals = OptionFuture::from(sounds.map(|all| all.originals(&review.entries))).await.transpose()?;
        let originals = originals.unwrap_or_else(|| vec![None; review.entries.len()]);
        let review = Some(Reviewed { review, originals, sounds: Vec::new() }.into());
        Ok((Score { quality, review, source_text: None }, timed_tokens))
    }

    async fn described(&self, input: Option<usize>) -> Result<ScoreRun, Failure> {
        let examples = self.of.examples.as_deref();
        let Some((index, examples)) = input.or(self.timed_example).zip(examples) else {
            let index =
                OptionFuture::from(self.examples().map(|all| all.count())).await.transpose()?.unwrap_or_default();
            return Ok(ScoreRun {
                index,
                item: Item { name: "The timed input".into(), label: None },
                ..ScoreRun::default()
            });
        };
        Ok(ScoreRun {
            index,
            item: examples.item(index).await?,
            prompt: examples.line(index).await?,
            ..ScoreRun::default()
        })
    }

    /// Returns the source's tokens. A stream runs whole, since its error builds up in its state.
    async fn score_one(
        &self,
        evaluator: &Client,
        build: Source<'_>,
        source: Option<Source<'_>>,
        input: Option<usize>,
        run: ScoreRun,
    ) -> Result<Vec<i64>, Failure> {
        let answer =
            async |side: Source<'_>, forced: Option<Vec<i64>>| side.workload.answer(side.parts, input, forced).await;
        let right = answer(source.unwrap_or(build), None).await?;
        let forced = match source {
            Some(_) => answer(build, Some(right.tokens.clone())).await?,
            None => Answer { tokens: right.tokens.clone(), outputs: None },
        };
        // Until it first chooses otherwise, a build that runs freely is fed the same tokens.
        let free_tokens =
            if forced.tokens == right.tokens { right.tokens.clone() } else { answer(build, None).await?.tokens };
        let run = ScoreRun { source_tokens: right.tokens.clone(), forced_tokens: forced.tokens, free_tokens, ..run };
        evaluator.call(run, right.outputs.into_iter().chain(forced.outputs).collect()).await?;
        Ok(right.tokens)
    }
}
