//! One inference of one model: the simplest workload. The evaluator makes its examples' inputs, and scores its answers.

use std::rc::Rc;

use async_trait::async_trait;
use contract::protocol::Failure;
use contract::protocol::builder::Translate;
use contract::protocol::evaluator::{
    CalibrationFeeds, EvaluationResult, Feeds, FinishEvaluation, LeaveOut, ScoreExample, Sound, StartEvaluation,
};
use contract::reports::{Check, Quality, Report};
use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use runner::calls::{Infer, Run};

use super::{Answer, Reviewed, Score, Source, Step, Workload};
use crate::host::{File, PROGRESS_EVERY_MS};
use crate::parts::{BoundModel, Part};
use crate::source::ExampleSet;

/// So that one example is prepared and another scored while the engines run a third.
const IN_FLIGHT: usize = 3;

#[derive(Clone)]
pub(crate) struct Inference {
    model: Rc<BoundModel>,
    /// Whether its part has run since its last check.
    has_run: bool,
}

impl Inference {
    pub fn of(model: &Rc<BoundModel>) -> Self {
        Self { model: model.clone(), has_run: false }
    }

    fn example_set(&self) -> &ExampleSet {
        self.examples().expect("an example is asked of a model that has some")
    }

    /// Each example comes with whether the evaluator still has the source's answer to it.
    async fn score_each(
        &self,
        parts: &[Part],
        source: Option<Source<'_>>,
        examples: &[(usize, bool)],
    ) -> Result<(), Failure> {
        let evaluator = self.example_set().evaluator().await?;
        let score = async |example: usize, is_cached: bool| {
            self.example_set().load_example(&evaluator, example).await?;
            let of_build = OptionFuture::from(source.map(|_| self.answer(parts, Some(example), None)));
            let Source { workload, parts, .. } = source.unwrap_or(Source { workload: self, parts, id: None });
            let of_source = OptionFuture::from((!is_cached).then(|| workload.answer(parts, Some(example), None)));
            let (of_source, of_build) = futures::join!(of_source, of_build);
            let (of_build, build_failure) = match of_build.transpose() {
                Err(failure) if failure.is_the_examples() => (None, Some(failure.cause())),
                of_build => (of_build?, None),
            };
            let outputs = of_source.transpose()?.into_iter().chain(of_build).filter_map(|answer| answer.outputs);
            evaluator.client.call(ScoreExample { example, build_failure }, outputs.collect()).await.map(drop)
        };
        let score_or_leave_out = async |(example, is_cached): (usize, bool)| match score(example, is_cached).await {
            Err(failure) if failure.is_the_examples() => evaluator.client.ask(LeaveOut(example, failure.cause())).await,
            scored => scored,
        };
        let lab = &parts[0].lab;
        let count = examples.len();
        let mut shown_at = lab.now();
        lab.step("Judging the examples");
        let mut all = stream::iter(examples.iter().copied()).map(&score_or_leave_out).buffered(IN_FLIGHT).enumerate();
        while let Some((done, scored)) = all.next().await {
            scored?;
            if lab.now() - shown_at >= PROGRESS_EVERY_MS {
                shown_at = lab.now();
                lab.progress(format!("Judging: {done} of {count} examples"), Some(done as f64 / count as f64));
            }
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Workload for Inference {
    async fn start(&mut self, _: &[Part]) -> Result<Option<f64>, Failure> {
        Ok(None)
    }

    fn copy(&self) -> Box<dyn Workload> {
        Box::new(Self::of(&self.model))
    }

    async fn time(&mut self, parts: &[Part], samples: usize, runs_per_sample: usize) -> Result<Vec<f64>, Failure> {
        self.has_run = true;
        parts[0].runner.ask(Run { slot: parts[0].slot, samples, runs_per_sample, ..Run::default() }).await
    }

    async fn check(&mut self, parts: &mut [Part]) -> Result<Check, Failure> {
        if std::mem::take(&mut self.has_run) {
            parts[0].check_again().await?;
        }
        Ok(parts[0].check.clone())
    }

    /// The evaluator has loaded the example.
    async fn answer(&self, parts: &[Part], example: Option<usize>, _: Option<Vec<i64>>) -> Result<Answer, Failure> {
        let build = &parts[0].build;
        let examples = self.example_set();
        let needs_translating = build.built.is_wired || examples.model.opened.hash != self.model.identity.hash;
        let translated = async |tensors: File, are_inputs: bool| {
            let call = Translate { build: build.built.id, are_inputs, is_emulated: parts[0].is_emulated() };
            if needs_translating { build.builder.file(call, vec![tensors]).await } else { Ok(tensors) }
        };
        let example = example.unwrap_or(examples.timed_example());
        let feeds = examples.evaluator().await?.client.file(Feeds(example), Vec::new()).await?;
        let (runner, slot) = parts[0].answering();
        let ((), outputs) = runner.call(Infer { slot }, vec![translated(feeds, true).await?]).await?;
        let outputs = OptionFuture::from(outputs.map(|outputs| translated(outputs, false))).await.transpose()?;
        Ok(Answer { outputs, ..Answer::default() })
    }

    async fn is_scored(&self) -> Result<bool, Failure> {
        let Some(examples) = self.examples().filter(|examples| examples.is_judged()) else { return Ok(false) };
        // The built-in sentences may not suit the model.
        Ok(examples.are_own() || examples.evaluator().await?.info.fills_every_input)
    }

    async fn score(&self, parts: &[Part], source: Option<Source<'_>>, set_aside: Vec<usize>) -> Result<Score, Failure> {
        let sides = Vec::from_iter([&parts[0]].into_iter().chain(source.map(|source| &source.parts[0])));
        // The examples are made for the source, which a build of another file follows.
        let model = &sides[sides.len() - 1].model;
        let evaluator = self.example_set().evaluator().await?;
        let count = evaluator.info.count;
        let scored = Vec::from_iter((0..count).filter(|example| count == 1 || !set_aside.contains(example)));
        let bound = sides.iter().any(|side| side.build.built.is_bound).then(|| model.bound.plan.clone());
        let start = StartEvaluation {
            settings: model.settings.clone(),
            bound,
            set_aside,
            source: source.and_then(|source| source.id),
        };
        let cached = evaluator.client.ask(start).await?;
        let examples = Vec::from_iter(scored.into_iter().map(|example| (example, cached.contains(&example))));
        let scoring = async {
            let _seeded = futures::future::try_join_all(sides.iter().map(|side| side.with_fixed_draws())).await?;
            self.score_each(parts, source, &examples).await
        };
        let scored = scoring.await;
        parts[0].runner.feed(parts[0].slot, &parts[0].build).await?;
        scored?;
        let EvaluationResult { quality, review } = evaluator.client.ask(FinishEvaluation).await?;
        let originals = self.example_set().originals(&review.entries).await?;
        let mut sounds = Vec::new();
        for (entry, own) in review.entries.iter().enumerate() {
            let of = |side: usize| {
                OptionFuture::from(
                    own.answers[side].is_sound.then(|| evaluator.client.file(Sound { entry, side }, Vec::new())),
                )
            };
            sounds.push([of(0).await, of(1).await].map(|sound| sound?.ok()));
        }
        let review = Some(Reviewed { review, originals, sounds }.into());
        Ok(Score { quality: Quality { is_source: source.is_none(), ..quality }, review, source_text: None })
    }

    async fn steps(&self, _: &[Part], example: Option<usize>, _: usize) -> Result<Vec<Step>, Failure> {
        let mut feeds = None;
        if let Some(example) = example {
            let evaluator = self.example_set().evaluator().await?;
            evaluator
                .client
                .ask(StartEvaluation { settings: self.model.settings.clone(), ..StartEvaluation::default() })
                .await?;
            self.example_set().load_example(&evaluator, example).await?;
            feeds = Some(evaluator.client.file(CalibrationFeeds(example), Vec::new()).await?);
        }
        Ok(vec![Step { name: "inference".into(), part: 0, feeds, calls: 1 }])
    }

    fn describe(&self, parts: &[Part], _: &[f64], _: usize, score: Option<&Score>) -> Report {
        let report = parts[0].report();
        Report { quality: score.map(|score| score.quality.clone()).or(report.quality), ..report }
    }

    fn examples(&self) -> Option<&Rc<ExampleSet>> {
        self.model.examples.as_ref()
    }
}
